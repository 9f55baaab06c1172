"""Check results past 2**31 stored entries and 2**32 dense cells against values in closed form.

    python tools/check_huge.py [--small] [case ...]

Each case runs in a process of its own, which may not take more than 14 GiB, so Linux is needed.
``--small`` runs the same steps on matrices of a few hundred rows.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import sparsekit as sk
from sparsekit.storage.arrays import Array

MEMORY_CAP = 14 * 2**30
SIDE_PAST_INT32 = 46_400  # its square is just over 2**31
SIDE_PAST_UINT32 = 65_600  # and over 2**32
SMALL_SIDE = 320

Steps = Iterator[tuple[str, Callable[[], bool]]]  # what is checked, and whether it holds


def cycle(length: int, period: int = 251) -> Array:
    """Return 1, 2, ..., period, 1, 2, ... An odd period exposes offsets that wrap at 2**k."""
    return np.tile(np.arange(1, period + 1, dtype=np.uint8), length // period + 1)[:length]


def same(result: sk.Tensor | Array, expected: object) -> bool:
    """Return whether a tensor or an array has the ``expected`` cells."""
    cells = result.to_numpy() if hasattr(result, "to_numpy") else result
    return bool(np.array_equal(cells, expected))


def has_rows(matrix: sk.Tensor | Array, row: Callable[[int], Array]) -> bool:
    """Return whether row ``i`` of ``matrix`` equals ``row(i)``, checking one row at a time."""
    return all(same(matrix[at], row(at)) for at in range(matrix.shape[0]))


def steps_on_outer_product(x: sk.CSRTensor, u: Array, v: Array) -> Steps:
    """Yield checks of many ops on ``x``, which stores ``u[i] * v[j]`` modulo 256 in every cell."""
    n = len(u)
    table = np.arange(256, dtype=np.uint8)[:, None] * v  # the row for each value of u
    yield "row pointers", lambda: same(x.crows(), np.arange(n + 1) * n)
    yield "every row", lambda: has_rows(x, lambda at: table[u[at]])
    yield "last cell", lambda: same(x[-1, -1], table[u[-1], -1])
    yield "last rows, listed", lambda: same(x[[n - 1, 0, n - 2]], table[u[[n - 1, 0, n - 2]]])
    yield "last columns", lambda: same(x[:, -3:], table[u, -3:])
    yield "x @ vector", lambda: same(x @ v, (table @ v)[u])
    block = np.stack([u, v], 1)
    yield "x @ matrix", lambda: same(x @ block, (table @ block)[u])
    yield "row sums", lambda: same(x.sum(1), table.sum(1)[u])
    yield "column sums", lambda: same(x.sum(0), np.bincount(u, minlength=256) @ table)
    yield "sum", lambda: same(x.sum(), table.sum(1)[u].sum())
    yield "row maxima", lambda: same(x.max(1), table.max(1)[u])
    yield "x * 3", lambda: has_rows(x * 3, lambda at: table[u[at]] * 3)


def sparse_product(small: bool) -> Steps:
    """Yield checks of a sparse product with over 2**31 entries."""
    n = SMALL_SIDE if small else SIDE_PAST_INT32
    u, v = cycle(n), cycle(n, 241)
    x = sk.from_dense(u[:, None], "csr") @ sk.from_dense(v[None], "csr")
    yield f"column @ row stores {n * n:,} entries", lambda: x.nnz() == n * n
    yield from steps_on_outer_product(x, u, v)


def concatenation(small: bool) -> Steps:
    """Yield checks of a concatenation with over 2**31 entries."""
    n = SMALL_SIDE if small else SIDE_PAST_INT32
    u, v = cycle(n, 5), cycle(n, 241)
    x = sk.concatenate([sk.from_dense(u[:5, None], "csr") @ sk.from_dense(v[None])] * (n // 5))
    table = np.arange(6, dtype=np.uint8)[:, None] * v
    yield f"concatenate stores {n * n:,} entries", lambda: x.nnz() == n * n
    yield "every row", lambda: has_rows(x, lambda at: table[u[at]])


def dense_matrix(small: bool) -> Steps:
    """Yield checks of ops that combine a sparse matrix with a dense one of over 2**32 cells."""
    n = SMALL_SIDE if small else SIDE_PAST_UINT32
    line, steps = cycle(2 * n - 1), np.arange(n)
    dense = sliding_window_view(line, n).copy()  # dense[i, j] is line[i + j]
    ones = np.ones(n, np.uint8)
    flip = sk.sparse_coo_tensor([steps, steps[::-1]], ones).to_sparse_csr()
    eye, diagonal = sk.eye(n, dtype="uint8"), line[::2]

    def flipped(at: int) -> Array:
        return dense[n - 1 - at]

    def plus_eye(at: int) -> Array:
        return dense[at] + (steps == at)

    yield f"flip @ dense of {n * n:,} cells", lambda: has_rows(flip @ dense, flipped)
    yield "dense @ sparse", lambda: same(dense @ flip[:, :2], dense[:, :-3:-1])
    yield "eye * dense", lambda: same((eye * dense).values(), diagonal)
    yield "eye + dense", lambda: has_rows(eye + dense, plus_eye)
    yield "mask_as", lambda: same(sk.mask_as(dense, eye).values(), diagonal)
    squares = np.cumsum(np.append(0, line.astype(np.int64) ** 2))
    dots = (squares[n:] - squares[:n]).astype(np.uint8)
    yield "masked_matmul", lambda: same(sk.masked_matmul(dense, dense.T, eye).values(), dots)
    yield "to_dense", lambda: has_rows(flip.to_numpy(), lambda at: steps == n - 1 - at)


def dense_to_sparse(small: bool) -> Steps:
    """Yield checks of `from_dense` on a matrix of over 2**32 cells."""
    n = SMALL_SIDE if small else SIDE_PAST_UINT32
    dense = np.zeros((n, n), np.uint8)
    np.fill_diagonal(dense, cycle(n))
    x = sk.from_dense(dense)
    yield f"from_dense of {n * n:,} cells", lambda: same(x.indices(), [range(n), range(n)])
    yield "values", lambda: same(x.values(), cycle(n))


def dense_vector(small: bool) -> Steps:
    """Yield checks of products with a dense vector of over 2**32 cells."""
    length = (SMALL_SIDE if small else SIDE_PAST_UINT32) ** 2
    vector, places = cycle(length), np.linspace(0, length - 1, 1001).astype(np.int64)
    ones, expected = np.ones(len(places), np.uint8), places % 251 + 1
    picks = sk.sparse_coo_tensor([np.arange(len(places)), places], ones).to_sparse_csr()
    comb = sk.sparse_coo_tensor([places], ones)
    yield f"x @ vector of {length:,} cells", lambda: same(picks @ vector, expected)
    yield "sparse vector @ vector", lambda: same(comb @ vector, expected.sum() % 256)
    yield "sparse vector * vector", lambda: same((comb * vector).values(), expected)


CASES = {
    case.__name__: case
    for case in (sparse_product, concatenation, dense_matrix, dense_to_sparse, dense_vector)
}


def run_case(name: str, small: bool) -> None:
    """Run one case under the memory cap, and exit with its number of failures."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    start, failures = time.perf_counter(), 0
    for step, holds in CASES[name](small):
        try:
            verdict = "ok" if holds() else "WRONG"
        except MemoryError as error:
            verdict = f"REFUSED ({error})"
        failures += verdict != "ok"
        peak, now = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, time.perf_counter()
        print(f"{name}: {step}: {verdict}, {now - start:.1f} s, peak {peak:.1f} GiB", flush=True)
        start = now
    sys.exit(failures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}; by default all")
    options, has_failed = parser.parse_args(), False
    for name in options.cases or CASES:
        process = multiprocessing.Process(target=run_case, args=(name, options.small))
        process.start()
        process.join()
        print(f"{name}: exit code {process.exitcode}", flush=True)
        has_failed |= process.exitcode != 0
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
