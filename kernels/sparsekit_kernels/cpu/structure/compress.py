"""Convert between the sorted row numbers of COO and the row pointers of CSR."""

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, kernel, run, run_rows
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled


def compress_rows(rows: Array, indptr: Array) -> None:
    """Fill the zeroed ``indptr`` with the pointers of sorted ``rows``, in O(rows + entries)."""
    run(_mark_row_ends, len(rows), len(rows), rows, indptr)
    np.maximum.accumulate(indptr, out=indptr)


@kernel
def _mark_row_ends(start: int, stop: int, rows: Array, indptr: Array) -> None:
    """Set the end pointer of each row whose last entry is in ``start:stop``."""
    next_row = rows[stop] if stop < len(rows) else -1
    while start < stop and rows[stop - 1] == next_row:
        stop -= 1
    for entry in range(start, stop):
        indptr[rows[entry] + 1] = entry + 1
        keep_rolled()


def expand_rows(indptr: Array, out: Array) -> None:
    """Set ``out`` to the row of each entry."""
    run_rows(_expand_rows, indptr, 1, out)


def runs_of_members(runs: CsrMatrix) -> Array:
    """Return the row of each column, for a pattern with exactly one entry in every column."""
    in_order, rows = np.empty_like(runs.indices), np.empty_like(runs.indices)
    expand_rows(runs.indptr, in_order)
    rows[runs.indices] = in_order
    return rows


@kernel
def _expand_rows(start: int, stop: int, indptr: Array, out: Array) -> None:
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            out[entry] = row


def refold(pattern: CsrMatrix, width: int, coords: Array) -> None:
    """Set ``coords`` to each entry's row and column, if the same cells form rows of ``width``."""
    run_rows(_refold, pattern.indptr, 2, pattern.indices, pattern.width, width, coords)


@kernel
def _refold(
    start: int, stop: int, indptr: Array, cols: Array, width: int, new_width: int, coords: Array
) -> None:
    for row in range(start, stop):
        first_row, first_col = divmod(np.uint64(row * width), np.uint64(new_width))
        for entry in range(indptr[row], indptr[row + 1]):
            col = first_col + np.uint64(cols[entry])
            if new_width >= width:  # the row is broken once at most, so no division is needed
                later = np.uint64(col >= np.uint64(new_width))
            else:
                later = col // np.uint64(new_width)
            coords[entry] = first_row + later
            coords[len(cols) + entry] = col - later * np.uint64(new_width)
            keep_rolled()
