"""Find listed cells among entries in row-major order, by bisection."""

import numpy as np

from sparsekit_kernels.runtime import Array, index_dtype, inline, kernel, run, widened
from sparsekit_kernels.runtime.simd.intrinsics import prefetch

_PREFETCH_DISTANCE = 8
_WORK_PER_SEARCH = 20


def locate_in_rows(indptr: Array, cols: Array, rows: Array, wanted: Array) -> Array:
    """Return the position of the entry at each ``(rows[i], wanted[i])`` of a CSR pattern, or -1."""
    found = np.empty(len(rows), index_dtype(len(cols)))
    run(_search_rows, len(rows), _WORK_PER_SEARCH * len(rows), indptr, cols, rows, wanted, found)
    return found


def locate_diagonal(indptr: Array, cols: Array, offset: int, length: int) -> Array:
    """Return the position of the entry in each of a diagonal's first ``length`` cells, or -1."""
    found = np.empty(length, indptr.dtype)
    run(_search_diagonal, length, _WORK_PER_SEARCH * length, indptr, cols, offset, found)
    return found


def locate_in_coords(coords: Array, cells: Array) -> Array:
    """Return the position in the sorted ``coords`` of each column of ``cells``, or -1."""
    found = np.empty(cells.shape[1], index_dtype(coords.shape[1]))
    run(
        _search_coords, len(found), _WORK_PER_SEARCH * cells.size, coords, len(coords), cells, found
    )
    return found


@inline
def first_at_least(items: Array, low: int, high: int, bound: int) -> int:
    """Return where ``bound`` would go in the sorted ``items[low:high]``, as ``bisect_left``."""
    while low < high:
        middle = (low + high) >> 1
        if items[middle] < bound:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _search_rows(
    start: int, stop: int, indptr: Array, cols: Array, rows: Array, wanted: Array, found: Array
) -> None:
    """Compute `locate_in_rows` for queries ``start:stop``, by binary search in each row."""
    for at in range(start, stop):
        prefetch(indptr, rows[min(at + 2 * _PREFETCH_DISTANCE, stop - 1)])
        prefetch(cols, indptr[rows[min(at + _PREFETCH_DISTANCE, stop - 1)]])
        found[at] = _search_row(indptr, cols, rows[at], wanted[at])


@kernel
def _search_diagonal(
    start: int, stop: int, indptr: Array, cols: Array, offset: int, found: Array
) -> None:
    for at in range(start, stop):
        row = at + max(-offset, 0)
        found[at] = _search_row(indptr, cols, row, row + offset)


@inline
def _search_row(indptr: Array, cols: Array, row: int, column: int) -> int:
    """Return the position of the entry at a row and a column, or -1."""
    entry, length = widened(indptr[row]), widened(indptr[row + 1] - indptr[row])
    if not length:
        return -1
    while length > 1:  # by a sign mask: a comparison would become a mispredicted branch
        half = length >> 1
        entry += half & ((cols[entry + half] - column - 1) >> 63)
        length -= half
    return entry if cols[entry] == column else -1


@kernel
def _search_coords(
    start: int, stop: int, coords: Array, rank: int, cells: Array, found: Array
) -> None:
    """Compute `locate_in_coords` for queries ``start:stop``, by binary search."""
    count = len(coords) // rank
    for at in range(start, stop):
        low, high = 0, count
        found[at] = -1
        while low < high:
            middle = (low + high) >> 1
            excess = _first_difference(coords, count, middle, cells, len(found), at, rank)
            if excess == 0:
                found[at] = middle
                break
            low, high = (middle + 1, high) if excess < 0 else (low, middle)


@inline
def _first_difference(
    coords: Array, count: int, entry: int, cells: Array, searches: int, at: int, rank: int
) -> int:
    """Return an entry's coordinate minus a cell's, on the first axis where they differ, or 0."""
    for axis in range(rank):
        excess: int = coords[axis * count + entry] - cells[axis * searches + at]
        if excess:
            return excess
    return 0
