"""Measure how near each kernel comes to memory bandwidth, and how it grows with the entries.

Prints a CSV file. Its "bandwidth" columns are the bytes of the operands and the result per second,
as a percentage of what the faster of a threaded dot product and a threaded scaling reaches.
"""

import argparse
import csv
import operator
import statistics
import sys
import time
import tracemalloc
from functools import partial

import numpy as np

import sparsekit as sk
from asv_benchmarks.matrices import KINDS, dense, shifted, triplets
from sparsekit_kernels.runtime import buffers

MAX_PRODUCT_ENTRIES = 5e8
PATIENCE = 4  # seconds for one timing
PROBE_ITEMS = 1 << 26


def seconds(function, make_operands, warm_ups=2, repeats=3):
    """The median after the warm-up calls; or, if these take long, the least time so far."""
    samples = []
    for _ in range(warm_ups + repeats):
        operands = make_operands()
        start = time.perf_counter()
        function(*operands)
        samples.append(time.perf_counter() - start)
        if sum(samples) > PATIENCE:
            return min(samples)
    return statistics.median(samples[warm_ups:])


def bandwidth():
    """Bytes a second, read or written."""
    a, b = np.ones(PROBE_ITEMS), np.ones(PROBE_ITEMS)
    calls = [lambda: sk.matmul(a, b), lambda: sk.multiply(a, 1.0, out=b)]
    return 2 * a.nbytes / min(seconds(call, tuple, repeats=9) for call in calls)


def moved_transpose(matrix):
    """A transpose moves no data until its rows are read."""
    transpose = matrix.T
    transpose.crows()
    return transpose


def operations(matrix):
    """Each one's name, its function, a maker of operands, and its number of warm-up calls."""

    def fresh(*matrices):
        return lambda: [sk.from_scipy(one, copy=False) for one in matrices]

    def kept(*operands):
        return lambda: operands

    (height, width), single = matrix.shape, sk.from_scipy(matrix).astype("float32")
    yield "mv", operator.matmul, kept(sk.from_scipy(matrix), dense(width)), 20
    for columns in (8, 64):
        operands = kept(single, dense((width, columns), np.float32))
        yield f"matmul_{columns}", operator.matmul, operands, 2
    u, v = (dense((length, 64), np.float32) for length in (height, width))
    yield "masked_matmul", sk.masked_matmul, kept(u, v.T, single), 2
    del operands, u, v
    yield "tanh", sk.tanh, fresh(matrix), 2
    yield "transpose", moved_transpose, fresh(matrix), 2
    other = shifted(matrix)
    yield "add", operator.add, fresh(matrix, other), 2
    yield "multiply", operator.mul, fresh(matrix, other), 2
    del other
    listed = partial(sk.sparse_coo_tensor, *triplets(matrix), matrix.shape)
    yield "coalesce", sk.coalesce, lambda: [listed()], 2
    sample = sk.from_scipy(matrix[: height // 100]) @ sk.from_scipy(matrix)
    if 100 * sample.nnz() < MAX_PRODUCT_ENTRIES:
        yield "sparse_product", operator.matmul, fresh(matrix, matrix), 0


def measure(name, function, make_operands, warm_ups):
    """Seconds, peak bytes, and the bytes that must move."""
    operands = make_operands()
    buffers.RECENT.clear()
    tracemalloc.start()
    result = function(*operands)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    moved = sum(one.nbytes for one in (*operands, result))
    if name == "tanh":  # which touches only the values
        moved = 2 * result.values().nbytes
    elif name == "masked_matmul":  # which reads the mask's pattern, and writes values for it
        moved -= result.nbytes
    del operands, result
    return seconds(function, make_operands, warm_ups), peak, moved


def main():
    parser = argparse.ArgumentParser(prog="python -m comparisons.scale", description=__doc__)
    parser.add_argument("--entries", type=int, default=10**8, help="of the larger matrices")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=["stencil", "uniform"])
    options = parser.parse_args()
    speed = bandwidth()
    print(f"Bandwidth: {speed / 1e9:.1f} GB/s", file=sys.stderr)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    counts = [options.entries // 10, options.entries]
    columns = [f"{what} at {count} entries" for count in counts for what in ("ms", "bandwidth %")]
    writer.writerow(["operation", "matrix", *columns, "time growth", "peak memory growth"])
    for kind in options.kinds:
        for _, function, make_operands, warm_ups in operations(KINDS[kind](options.entries // 30)):
            for _ in range(warm_ups or 1):  # which compiles
                function(*make_operands())
        small = {case[0]: measure(*case) for case in operations(KINDS[kind](options.entries // 10))}
        for name, *case in operations(KINDS[kind](options.entries)):
            sizes = small[name], measure(name, *case)
            del case
            cells = []
            for taken, _, moved in sizes:
                cells += [f"{1e3 * taken:.1f}", f"{100 * moved / speed / taken:.0f}"]
            growth = [f"{after / before:.1f}" for before, after in zip(*sizes, strict=True)]
            writer.writerow([name, kind, *cells, *growth[:2]])
            sys.stdout.flush()


if __name__ == "__main__":
    main()
