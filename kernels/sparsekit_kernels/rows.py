"""A CSR pattern as the product kernels see it, with the order in which its rows are best visited.

A loop over short rows of uneven length mispredicts its exit on most of them. Visiting the rows of
each small window by length makes the exits predictable, and lets the core overlap consecutive rows.
The order of rows changes no sum.
"""

import numpy as np

from sparsekit_kernels.runtime import Array, inline, kernel, run

WINDOW = 1024
USES_BEFORE_PLANNING = 2
MIN_PLANNED_ROWS = 2048  # the branch predictor learns a smaller matrix by heart
NEAR_CACHE_BYTES = 1 << 20

_SAMPLE = 1024
_LONG = 63  # beyond this length, one miss per row hardly shows
_NATURAL_ORDER = np.empty(0, np.uint16)


class Matrix:
    """Row ``i`` has the columns ``indices[indptr[i]:indptr[i + 1]]``, all below ``width``."""

    def __init__(self, indptr: Array, indices: Array, width: int) -> None:
        self.indptr, self.indices, self.width = indptr, indices, width
        self._jumps: bool | None = None
        self._order: Array = _NATURAL_ORDER
        self._uses_left = USES_BEFORE_PLANNING if len(indptr) > MIN_PLANNED_ROWS else -1

    def order(self) -> Array:
        """For each step, which row of the step's window to visit; empty for the natural order."""
        if self._uses_left >= 0:  # threads may race here; each would plan the same order
            self._uses_left -= 1
            if self._uses_left < 0:
                self._order = _plan(self.indptr)
        return self._order

    def is_scattered(self, row_bytes: int) -> bool:
        """Whether gathering dense rows of this size would mostly miss the near caches."""
        if self.width * row_bytes < NEAR_CACHE_BYTES:
            return False
        if self._jumps is None:
            self._jumps = jumps(self.indices)
        return self._jumps


def jumps(indices: Array) -> bool:
    """Whether a sample of ``indices`` seldom returns to, or next to, where it has just been."""
    middle = len(indices) // 2
    sample = indices[middle : middle + _SAMPLE]
    return 4 * int(np.count_nonzero(np.diff(np.sort(sample)) > 1)) > len(sample)


@inline
def row_at(order: Array, step: int) -> int:
    return (step & -WINDOW) + order[step] if len(order) else step


def _plan(indptr: Array) -> Array:
    lengths = np.minimum(np.diff(indptr), _LONG).astype(np.uint8)
    misses = np.count_nonzero(lengths[1:] != lengths[:-1])
    if misses * 100 < len(lengths) + indptr.item(-1):
        return _NATURAL_ORDER
    order = np.empty(len(lengths), np.uint16)
    windows = -(-len(lengths) // WINDOW)
    run(_sort_windows, windows, 2 * len(lengths), lengths, order, scratch=[(_LONG + 2, np.int64)])
    return order


@kernel
def _sort_windows(start: int, stop: int, lengths: Array, order: Array, starts: Array) -> None:
    for window in range(start, stop):
        first = window * WINDOW
        last = min(first + WINDOW, len(lengths))
        for length in range(len(starts)):
            starts[length] = 0
        for row in range(first, last):
            starts[lengths[row] + 1] += 1
        for length in range(1, len(starts)):
            starts[length] += starts[length - 1]
        for row in range(first, last):
            order[first + starts[lengths[row]]] = row - first
            starts[lengths[row]] += 1
