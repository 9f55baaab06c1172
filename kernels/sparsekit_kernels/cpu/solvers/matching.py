"""A matching of rows to columns of nearly the least total cost, by shortest augmenting paths.

This is the method of Duff and Koster (2001). Dual variables keep every reduced cost
``cost - row_dual - column_dual`` at zero or above, and within `SLACK` on the matching. Each
unmatched row then searches by Dijkstra's algorithm for the nearest unmatched column. The worst case
takes O(n nnz log n) time, but with that slack most searches end after a few rows.
"""

from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.structure.heap import Heap, remove_first, sift_up
from sparsekit_kernels.cpu.structure.locate import first_at_least
from sparsekit_kernels.csr import CsrArrays, CsrMatrix
from sparsekit_kernels.runtime import Array, kernel, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

SLACK = 4.0

_ROWS_PER_CALL = 1024  # Ctrl-C is noticed between calls
_NOT_QUEUED, _FINISHED = -1, -2


class _Matching(NamedTuple):
    """A partial matching with its dual variables, and the record of one search."""

    row_duals: Array
    column_duals: Array
    column_of: Array
    row_of: Array
    reached_from: Array  # the row before each column on its shortest path
    reached: Array  # the columns that the search has seen


def cheap_matching(costs: CsrMatrix, preferred: Array) -> tuple[Array, Array, Array, bool]:
    """Return the row and column duals, each row's column or -1, and whether all rows have one.

    The matrix is square, and no cost is negative. An infinite cost counts as no entry. Each row
    first tries its column in ``preferred``, whose items are distinct or -1.
    """
    size = costs.height
    row_duals, column_duals = np.zeros(size), np.full(size, np.inf)
    column_of, row_of, places = np.full((3, size), -1)
    _match_preferred(costs.arrays, preferred, column_duals, column_of, row_of)
    queue = Heap(np.empty(size, np.int64), places, np.full(size, np.inf))
    state = _Matching(row_duals, column_duals, column_of, row_of, *np.empty((2, size), np.int64))
    roots = np.flatnonzero(column_of < 0)
    is_complete = all(
        _augment(roots[first : first + _ROWS_PER_CALL], costs.arrays, state, queue)
        for first in range(0, len(roots), _ROWS_PER_CALL)
    )
    return row_duals, column_duals, column_of, is_complete


@kernel
def _match_preferred(
    costs: CsrArrays, preferred: Array, column_duals: Array, column_of: Array, row_of: Array
) -> None:
    """Set each column's dual to its least cost, and match entries near it, the preferred first."""
    indptr, indices, values = costs
    for entry in range(len(indices)):
        column_duals[indices[entry]] = min(column_duals[indices[entry]], values[entry])
        keep_rolled()
    for row in range(len(column_of)):
        column_duals[row] = column_duals[row] if column_duals[row] < np.inf else 0
    for row in range(len(column_of)):
        column = preferred[row]
        entry = first_at_least(indices, widened(indptr[row]), widened(indptr[row + 1]), column)
        is_stored = entry < indptr[row + 1] and indices[entry] == column
        if is_stored and values[entry] <= column_duals[column] + SLACK:
            column_of[row], row_of[column] = column, row
    for row in range(len(column_of)):
        best, least = -1, SLACK
        for entry in range(indptr[row], indptr[row + 1] if column_of[row] < 0 else 0):
            if row_of[indices[entry]] < 0 and values[entry] - column_duals[indices[entry]] < least:
                best, least = widened(indices[entry]), values[entry] - column_duals[indices[entry]]
        if best >= 0:
            column_of[row], row_of[best] = best, row


@kernel
def _augment(roots: Array, costs: CsrArrays, state: _Matching, queue: Heap) -> bool:
    """Match each root along a shortest augmenting path, and return False if one has none."""
    indptr, indices, values = costs
    row_duals, column_duals, column_of, row_of, reached_from, reached = state
    heap, places, distances = queue
    for at in range(len(roots)):
        row, distance, shortest, end, queued, count = roots[at], 0.0, np.inf, -1, 0, 0
        while True:
            for entry in range(indptr[row], indptr[row + 1]):
                column = widened(indices[entry])
                length = distance + (values[entry] - row_duals[row] - column_duals[column])
                if places[column] == _FINISHED or not length < min(distances[column], shortest):
                    continue
                if distances[column] == np.inf:
                    reached[count] = column
                    count += 1
                distances[column], reached_from[column] = length, row
                if row_of[column] < 0:
                    shortest, end = length, column
                elif places[column] == _NOT_QUEUED:
                    sift_up(queue, queued, column)
                    queued += 1
                else:
                    sift_up(queue, places[column], column)
            if not queued or distances[heap[0]] >= shortest - SLACK:
                break
            column, queued = heap[0], queued - 1
            remove_first(queue, queued)
            places[column], distance, row = _FINISHED, distances[column], row_of[column]
        if end < 0:
            return False

        shortest = min(shortest, distances[heap[0]]) if queued else shortest
        row_duals[roots[at]] += shortest
        for position in range(count):
            column = reached[position]
            if places[column] == _FINISHED:
                row_duals[row_of[column]] += shortest - distances[column]
                column_duals[column] -= shortest - distances[column]
            places[column], distances[column] = _NOT_QUEUED, np.inf
        while end >= 0:
            row = row_of[end] = reached_from[end]
            column_of[row], end = end, column_of[row]
    return True


def pair_leaders(column_of: Array, is_weak: Array) -> Array:
    """Pair rows with a weak diagonal along a matching, and return the first of each row's pair.

    A row without a pair gets -1. Each pair's entries make a good 2 x 2 pivot (Duff and Pralet,
    2005).
    """
    leaders = np.full(len(column_of), -1)
    _pair(column_of, is_weak, leaders)
    return leaders


@kernel
def _pair(column_of: Array, is_weak: Array, leaders: Array) -> None:
    for first in range(len(leaders)):
        row = first
        while column_of[row] >= 0 and column_of[row] != row:
            other = column_of[row]
            if leaders[row] >= 0 or leaders[other] >= 0 or not is_weak[row]:
                break
            leaders[row] = leaders[other] = min(row, other)
            row = max(column_of[other], 0)
