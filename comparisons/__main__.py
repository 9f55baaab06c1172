"""Compare sparsekit with whichever peers are installed. Run it on an otherwise idle machine."""

import argparse
import shlex
import sys
import warnings
from functools import partial
from pathlib import Path

from asv_benchmarks.cases import TABLE
from asv_benchmarks.table import Skip
from comparisons import files, report
from comparisons.measure import WrongResultError, measure


def make_parser():
    parser = argparse.ArgumentParser(prog="python -m comparisons", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="Matrix Market or .tns files, or folders of them")
    add("--ops", nargs="+", choices=TABLE, metavar="OP", help="any of: %(choices)s")
    add("--output", type=Path, default=report.PAGE, help="the page to write (docs/performance.md)")
    add("--generated", action="store_true", help="use the generated inputs as well as the files")
    add("--entries", type=int, default=1_000_000, help="of a generated matrix (%(default)s)")
    add("--seconds", type=float, default=0.1, help="to spend on each timing (%(default)s)")
    return parser


def inputs_of(benchmark, loaded, options):
    """Yield the name of each input of a benchmark, with a function that makes it.

    Files replace the generated inputs, except files of counts, which are too rare for that.
    """
    kind = benchmark.inputs.files
    from_files = loaded.get(kind, {})
    if options.generated or not from_files or kind == "counts":
        for name in benchmark.inputs.generators:
            yield name, partial(benchmark.generate, name, options.entries)
    for name, array in from_files.items():
        yield name, array.copy


def main(arguments):
    parser = make_parser()
    options = parser.parse_args(arguments)
    if options.entries < 1000:
        parser.error(f"--entries must be at least 1000, not {options.entries}")
    if options.output.suffix != ".md" or not options.output.parent.is_dir():
        parser.error(f"--output must be a .md file in an existing folder, not {options.output}")
    try:
        loaded = files.read(options.files)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    machine = report.machine()  # imports every peer, so that a broken one fails now

    results = {}
    for operation in options.ops or TABLE:
        benchmark = TABLE[operation]
        for name, make in inputs_of(benchmark, loaded, options):
            try:
                times = measure(benchmark.case(make()), options.seconds)
            except Skip as reason:
                print(f"{operation} on {name}: skipped, since {reason}")
                continue
            except WrongResultError as error:
                sys.exit(f"{operation} on {name}: {error}")
            results.setdefault(operation, {})[name] = times
            figures = ", ".join(f"{who} {time * 1e3:.4g}" for who, time in times.items())
            print(f"{operation} on {name}, in ms: {figures}", flush=True)
    if not results:
        sys.exit("Nothing was measured.")
    print(f"\nEach library's time divided by sparsekit's:\n\n{report.summary(results)}")
    command = shlex.join(["python", "-m", "comparisons", *arguments])
    report.write_times(results, options.output.with_suffix(".csv"))
    report.write_page(options.output, f"Measured with `{command}` on {machine}.")
    print(f"\nWrote {options.output}, with its chart and its CSV file beside it.")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")  # PyTorch's
    main(sys.argv[1:])
