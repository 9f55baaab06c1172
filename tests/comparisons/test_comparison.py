import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sparsekit as sk
from asv_benchmarks.cases import TABLE
from asv_benchmarks.libraries import LIBRARIES, OURS, SCIPY, installed
from asv_benchmarks.matrices import dense, uniform
from asv_benchmarks.table import Case, benchmark
from comparisons import report
from comparisons.measure import WrongResultError, measure

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.filterwarnings("ignore:Sparse")  # PyTorch's
def test_every_benchmark_runs_and_is_checked(name):
    entry = TABLE[name]
    for each in entry.inputs.generators:
        case = entry.case(entry.generate(each, 1000))
        assert list(measure(case, budget=0)) == [
            one.name for one in installed() if one in case.calls
        ]
        assert SCIPY in case.calls or case.expected is not None or entry.area == "convolution"


def test_a_name_is_entered_once():
    with pytest.raises(ValueError, match="already a benchmark named 'mv'"):
        benchmark("mv")


def test_the_asv_suite_stands_alone_and_has_the_whole_table(tmp_path, monkeypatch):
    monkeypatch.delenv("SPARSEKIT_BENCH_QUICK", raising=False)
    shutil.copytree(ROOT / "asv_benchmarks", tmp_path / "alone")
    absent = [each.module_name for each in LIBRARIES if each not in (OURS, SCIPY)]
    program = f"""
import sys
sys.modules.update(dict.fromkeys({[*absent, "asv_benchmarks", "comparisons", "examples"]}))
from alone import suite
for name, entry in suite.TABLE.items():
    assert getattr(suite, entry.area + "_" + name).track_peak_memory
suite.ENTRIES, mv = 1000, suite.products_mv_once()
mv.setup("uniform", "float64", "one")
first = mv.arguments[0]
mv.setup("uniform", "float64", "one")
assert mv.arguments[0] is not first and mv.track_peak_memory() > 0
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "wrong", [lambda a: a * 1.001, lambda a: a.T, lambda a: a * float("nan"), lambda a: a * 0j + a]
)
def test_a_wrong_result_is_not_timed(wrong):
    with pytest.raises(WrongResultError):
        measure(Case((uniform(100),), {OURS: wrong, SCIPY: lambda a: a}), budget=0)


def test_only_the_checked_part_of_a_result_must_agree():
    calls = {OURS: lambda x: x, SCIPY: lambda x: -x}
    assert len(measure(Case((dense(3),), calls, checked=abs), budget=0)) == 2


def test_fresh_cases_never_reuse_a_tensor():
    seen = []
    calls = {OURS: lambda a, x: seen.append(a) or a @ x, SCIPY: lambda a, x: a @ x}
    measure(Case((uniform(100), dense(10)), calls, fresh=True), budget=0)
    assert len(set(map(id, seen))) == len(seen) > 1


def test_the_summary_has_geometric_means_and_the_worst_input():
    results = {
        "mv": {"a": {"sparsekit": 1, "SciPy": 8}, "b": {"sparsekit": 2, "SciPy": 1}},
        "sum": {"c": {"sparsekit": 1}},
    }
    assert report.summary(results).splitlines()[2:] == [
        "| `mv` | 2 | 2.00 | 2.00 | 0.50, b |",
        "| `sum` | 1 |  |  |  |",
    ]


def test_the_page_shows_the_headlines_of_a_full_run_and_all_of_a_short_one():
    assert list(report.headlines(dict.fromkeys(TABLE))) == list(report.HEADLINES.values())
    assert list(report.headlines(dict.fromkeys(["sum", "mv"]))) == ["`sum`", report.HEADLINES["mv"]]


def test_the_published_page_follows_from_the_published_times(tmp_path):
    page = Path(shutil.copy(report.PAGE, tmp_path))
    times = Path(shutil.copy(report.PAGE.with_suffix(".csv"), tmp_path))
    report.write_page(page)
    assert page.read_text("utf-8") == report.PAGE.read_text("utf-8")
    assert report.read_times(times).keys() <= TABLE.keys()


def test_a_run_rewrites_only_its_section(tmp_path):
    sk.save(tmp_path / "mine.mtx.gz", uniform(200))
    page = tmp_path / "page.md"
    page.write_text(f"before\n{report.START}\nstale\n{report.END}\nafter\n")
    options = ["--ops", "mv", "add", "--seconds", "0", "--entries", "1000", "--output", page]
    command = [sys.executable, "-m", "comparisons", tmp_path, *options]
    subprocess.run(command, cwd=ROOT, check=True)
    text = page.read_text()
    assert text.startswith(f"before\n{report.START}")
    assert text.endswith(f"{report.END}\nafter\n")
    assert "stale" not in text.split()
    assert "(<page.csv>)" in text
    assert report.HEADLINES["add"] in text
    assert list(report.read_times(tmp_path / "page.csv")["add"]) == ["mine"]
    assert "<svg" in (tmp_path / "page.svg").read_text()
