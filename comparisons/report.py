"""Write the performance page's chart and table from its CSV file of times.

    python -m comparisons.report [page]

does that without measuring anything. In this module, ``results[operation][input][library]`` is a
time in seconds, and each key is a name.
"""

import argparse
import csv
import importlib.metadata
import os
import platform
import re
from pathlib import Path
from statistics import geometric_mean

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

import sparsekit as sk
from asv_benchmarks.libraries import LIBRARIES, OURS, SCIPY, installed

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
START, END = "<!-- make bench: start -->", "<!-- make bench: end -->"
FASTEST = "Fastest library"

# The benchmarks that the page shows, in order. The others appear only in the CSV file.
HEADLINES = {
    "tanh": "Hyperbolic tangent, `tanh(A)`",
    "scale": "Scaling, `A * 2.5`",
    "add": "Sum of two matrices, `A + B`",
    "coalesce": "Sorting triplets and summing duplicates",
    "mv": "Matrix times vector, in a loop",
    "mv_once": "Matrix times vector, once",
    "mv_transposed": "Transpose times vector, in a loop",
    "mv_transposed_once": "Transpose times vector, once",
    "matmul_64": "Matrix times 64 dense columns, in a loop",
    "sparse_product": "Sparse times sparse, `A @ A.T`",
    "masked_matmul": "Masked product of rank 64, in a loop",
    "addmm": "Scaled product plus a matrix, `addmm`",
    "cell": "Reading one cell, `A[1, 1]`",
    "factorize": "Factorising and solving once",
    "refactor": "Factorising new values and solving",
    "solve_factorized": "Solving with kept factors",
    "solve": "`solve`, which picks the method",
    "vibration_modes": "Ten vibration modes of a solid",
    "group_variances": "Variances by group, beside scikit-learn",
    "cosine_neighbours": "Nearest neighbours, beside scikit-learn",
    "pagerank": "Whole job: PageRank",
    "poisson": "Whole job: assemble and solve a Poisson problem",
    "unchanged_scipy": "Whole job: scikit-learn under `accelerate()`",
}


def speedups(cases, peer):
    """Return the peer's time divided by sparsekit's, for each input on which the peer ran."""
    ratios = {}
    for name, times in cases.items():
        peers = times.keys() - {OURS.name}
        rivals = [times[who] for who in peers if peer in (who, FASTEST)]
        if rivals:
            ratios[name] = min(rivals) / times[OURS.name]
    return ratios


def mean_speedup(cases, peer):
    """Format the geometric mean of the speed-ups, or return "" if the peer never ran."""
    ratios = speedups(cases, peer).values()
    return f"{geometric_mean(ratios):.2f}" if ratios else ""


def summary(results):
    """Return a table of every operation against every library, with the least favourable input."""
    libraries = [*_libraries(results)[1:], FASTEST]
    rows = []
    for operation, cases in results.items():
        ratios = speedups(cases, FASTEST)
        worst = min(ratios, key=ratios.get, default=None)
        means = [mean_speedup(cases, peer) for peer in libraries]
        rows.append(
            [f"`{operation}`", len(cases), *means, worst and f"{ratios[worst]:.2f}, {worst}"]
        )
    return table(["Operation", "Inputs", *libraries, "Worst input"], rows)


def headlines(results):
    """Return the results that the page shows, by label. A run of few operations shows them all."""
    names = [name for name in HEADLINES if name in results]
    if len(results) <= len(HEADLINES) or not names:
        names = results
    return {HEADLINES.get(name, f"`{name}`"): results[name] for name in names}


def write_page(page, caption=None):
    """Draw the chart and rewrite the marked section of ``page``, from the CSV file beside it.

    ``caption`` says how the times were measured; by default the page's own is kept. A page without
    markers gets the section at its end.
    """
    chart, times = page.with_suffix(".svg"), page.with_suffix(".csv")
    text = page.read_text(encoding="utf-8") if page.exists() else ""
    before, _, rest = text.partition(START)
    section, _, after = rest.partition(END)
    shown = headlines(read_times(times))
    rows = [
        [label, mean_speedup(cases, SCIPY.name), mean_speedup(cases, FASTEST), len(cases)]
        for label, cases in shown.items()
    ]
    parts = [
        START,
        f"![Speed-up of sparsekit over SciPy and over the fastest other library](<{chart.name}>)",
        "A speed-up is the other library's time divided by sparsekit's, so above 1 sparsekit is "
        "faster.\nEach figure is a geometric mean over the inputs.",
        table(["Operation", "Over SciPy", "Over the fastest library", "Inputs"], rows),
        f"[{times.name}](<{times.name}>) has the time of every operation, input and library, in "
        "milliseconds.",
        caption or section.strip().rpartition("\n\n")[2],
        END,
    ]
    page.write_text(before + "\n\n".join(parts) + (after or "\n"), encoding="utf-8")
    draw(shown, chart)


def read_times(path):
    """Read the results that `write_times` wrote."""
    results = {}
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            cases, name = results.setdefault(row.pop("operation"), {}), row.pop("input")
            cases[name] = {who: float(time) / 1e3 for who, time in row.items() if time}
    return results


def write_times(results, path):
    """Write a row for each case and a column for each library, in milliseconds to four digits."""
    with path.open("w", encoding="utf-8", newline="") as file:
        headings = ["operation", "input", *_libraries(results)]
        writer = csv.DictWriter(file, headings, lineterminator="\n")
        writer.writeheader()
        for operation, cases in results.items():
            for name, times in cases.items():
                cells = {who: f"{time * 1e3:.4g}" for who, time in times.items()}
                writer.writerow({"operation": operation, "input": name, **cells})


def draw(results, path):
    """Save a bar chart of the speed-ups, with one row for each label of ``results``."""
    figure = Figure(figsize=(9, 1.4 + 0.26 * len(results)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, peer in zip(panels, (SCIPY.name, FASTEST), strict=True):
        for row, cases in enumerate(results.values()):
            if ratios := list(speedups(cases, peer).values()):
                mean = geometric_mean(ratios)
                axes.barh(row, mean - 1, 0.7, left=1, color="#6baed6" if mean >= 1 else "#fd8d3c")
                axes.plot(ratios, [row] * len(ratios), ".", color="#222222", markersize=4)
        axes.axvline(1, color="#222222", linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axes.use_sticky_edges = False
        title = "Over the fastest library" if peer == FASTEST else f"Over {peer}"
        axes.set(title=title, axisbelow=True)
        axes.grid(axis="x", color="#dddddd")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(results)), [label.replace("`", "") for label in results])
    panels[0].set_ylim(len(results) - 0.4, -0.6)
    figure.supxlabel(
        "Speed-up of sparsekit. Dots are inputs, and bars their geometric mean.", size=10
    )
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS.name}):
        figure.savefig(path, metadata={"Date": None})


def _libraries(results):
    timed = {who for cases in results.values() for times in cases.values() for who in times}
    return [library.name for library in LIBRARIES if library.name in timed]


def table(headings, rows):
    """Format a Markdown table."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(str(cell or '') for cell in line)} |" for line in lines)


def machine():
    """Describe the hardware, and the version of each library."""
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    versions = [f"{each.name} {each.version(each.module)}" for each in installed()]
    versions += [f"{name} {importlib.metadata.version(name)}" for name in ("NumPy", "Numba")]
    return (
        f"{model[1] if model else platform.machine()} ({os.cpu_count()} logical CPUs, "
        f"{sk.get_num_threads()} used by sparsekit), {platform.system()}, "
        f"Python {platform.python_version()}, {', '.join(versions)}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m comparisons.report", description=__doc__.splitlines()[0]
    )
    parser.add_argument("page", nargs="?", type=Path, default=PAGE)
    page = parser.parse_args().page
    if not page.with_suffix(".csv").is_file():
        parser.error(f"there is no {page.with_suffix('.csv')}; run make bench first")
    write_page(page)
