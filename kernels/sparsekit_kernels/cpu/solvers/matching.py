"""A matching of rows to columns of least total cost, by shortest augmenting paths.

This is the method of Duff and Koster (2001). Dual variables keep every reduced cost
``cost - row_dual - column_dual`` at zero or above, and at zero on the matching. Each unmatched row
then searches by Dijkstra's algorithm for the nearest unmatched column. The worst case takes
O(n nnz log n) time, but most searches end after a few rows.
"""

import numpy as np

from sparsekit_kernels.csr import CsrArrays, CsrMatrix
from sparsekit_kernels.runtime import Array, inline, kernel, widened

_ROWS_PER_CALL = 1024  # Ctrl-C is noticed between calls
_NOT_QUEUED, _FINISHED = -1, -2


def complete_matching(
    costs: CsrMatrix, row_duals: Array, column_duals: Array, column_of: Array
) -> bool:
    """Match each row whose ``column_of`` is -1, update the duals, and return whether that worked.

    The matrix is square. An infinite cost counts as no entry. The duals must be feasible, and the
    rows that are already matched must have a reduced cost of zero.
    """
    size, matched = costs.height, np.flatnonzero(column_of >= 0)
    row_of, places = np.full((2, size), -1)
    row_of[column_of[matched]] = matched
    queue = np.empty(size, np.int64), places, np.full(size, np.inf)
    state = row_duals, column_duals, column_of, row_of, *np.empty((2, size), np.int64)
    roots = np.flatnonzero(column_of < 0)
    return all(
        _augment(roots[first : first + _ROWS_PER_CALL], costs.arrays, state, queue)
        for first in range(0, len(roots), _ROWS_PER_CALL)
    )


@inline
def _sift_up(queue: tuple[Array, Array, Array], place: int, item: int) -> None:
    """Put ``item`` into the binary heap at ``place``, or above it if its key is smaller."""
    heap, places, keys = queue
    while place and keys[item] < keys[heap[(place - 1) >> 1]]:
        heap[place] = heap[(place - 1) >> 1]
        places[heap[place]] = place
        place = (place - 1) >> 1
    heap[place], places[item] = item, place


@inline
def _remove_first(queue: tuple[Array, Array, Array], remaining: int) -> None:
    """Remove the heap's first item, after which it holds ``remaining`` items."""
    heap, places, keys = queue
    place = 0
    while 2 * place + 1 < remaining:
        child = 2 * place + 1
        if child + 1 < remaining and keys[heap[child + 1]] < keys[heap[child]]:
            child += 1
        heap[place] = heap[child]
        places[heap[place]] = place
        place = child
    _sift_up(queue, place, heap[remaining])


@kernel
def _augment(
    roots: Array, costs: CsrArrays, state: tuple[Array, ...], queue: tuple[Array, Array, Array]
) -> bool:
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
                    _sift_up(queue, queued, column)
                    queued += 1
                else:
                    _sift_up(queue, places[column], column)
            if not queued or distances[heap[0]] >= shortest:
                break
            column, queued = heap[0], queued - 1
            _remove_first(queue, queued)
            places[column], distance, row = _FINISHED, distances[column], row_of[column]
        if end < 0:
            return False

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
