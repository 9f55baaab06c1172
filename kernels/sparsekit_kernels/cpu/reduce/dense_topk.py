"""The ``k`` largest cells of each row of a dense matrix, which arrives one tile at a time.

Each row keeps a min-heap from tile to tile, so a row of n cells costs O(n log k) at worst. Once the
heap is full few cells exceed its root, and one vector comparison rejects a whole run of them.
"""

import numpy as np

from sparsekit_kernels.cpu.reduce.topk import offer, sort_key, value_of_key, values_of_keys
from sparsekit_kernels.csr import CsrMatrix, Numeric, starts_of
from sparsekit_kernels.runtime import Array, inline, kernel, run, widened
from sparsekit_kernels.runtime.simd.floats import any_lane
from sparsekit_kernels.runtime.simd.intrinsics import (
    counting,
    keep_rolled,
    load,
    lowest_bit,
    select,
    total,
    zero,
    zeros,
)

_RUN = 32  # cells that are compared at once


class RowHeaps:
    """A min-heap for each row, which holds the ``k`` largest cells seen so far.

    The entries of ``excluded``, which has either every row or one row for all, are skipped. ``k``
    is from 1 to the width. ``threshold`` is empty, or has a value that cells must exceed.
    """

    def __init__(self, height: int, excluded: CsrMatrix, k: int, threshold: Array) -> None:
        self._width, self._threshold = excluded.width, threshold
        self._keys, self._columns = np.zeros((2, height, k), np.int64)
        self._sizes = np.zeros(height, np.int64)
        bounds = np.empty((2, height), np.int64)
        bounds[:] = excluded.indptr[:-1], excluded.indptr[1:]
        self._excluded = *bounds, excluded.indices

    def offer(self, tile: Array, first_column: int) -> None:
        """Push the cells of a tile onto the heaps.

        Tiles come from left to right. Each has every row, and the dtype of the threshold.
        """
        (height, width), k = tile.shape, self._keys.shape[1]
        work = height * (width // 4 + 16 * k)
        heaps = self._keys, self._columns, self._sizes
        args = tile, width, first_column, self._excluded, self._threshold, k, heaps
        run(_offer_rows, height, work, *args)

    def rows(self) -> CsrMatrix:
        """Return the cells in the heaps as a CSR matrix."""
        is_used = np.arange(self._keys.shape[1]) < self._sizes[:, None]
        order = np.where(is_used, self._columns, self._width).argsort()
        keys, columns = (
            np.take_along_axis(one, order, 1)[is_used] for one in (self._keys, self._columns)
        )
        values = values_of_keys(keys, self._threshold.dtype)
        return CsrMatrix(starts_of(self._sizes), columns, self._width, values)


@inline
def _next_candidates(
    tile: Array, at: int, end: int, cutoff: Numeric, keys: Array
) -> tuple[int, int]:
    """Skip the runs of cells that do not exceed ``cutoff``.

    Return where the next run starts, and a bit mask of its cells that may exceed it.
    """
    while at + _RUN <= end:
        beats = ~(load(tile, at, _RUN) <= cutoff)  # true for NaN too
        if any_lane(beats):
            none = zeros(keys, _RUN)
            return at, total(select(beats, (none + 1) << counting(none, 0), none))
        at += _RUN
    return at, (1 << end - at) - 1


@kernel
def _offer_rows(
    start: int,
    stop: int,
    tile: Array,
    width: int,
    first_column: int,
    excluded: tuple[Array, Array, Array],
    threshold: Array,
    k: int,
    heaps: tuple[Array, Array, Array],
) -> None:
    """Push the cells of some rows of a tile onto their heaps; see `RowHeaps`."""
    (cursors, ends, excluded_columns), (keys, columns, sizes) = excluded, heaps
    has_floor = len(threshold) > 0
    floor = threshold[0] if has_floor else zero(tile)
    for row in range(start, stop):
        root, size, cursor = row * k, sizes[row], widened(cursors[row])
        at, end = row * width, (row + 1) * width
        while at < end:
            candidates = (1 << min(end - at, _RUN)) - 1
            if size == k or has_floor:
                cutoff = value_of_key(keys[root], tile) if size == k else floor
                at, candidates = _next_candidates(tile, at, end, cutoff, keys)
            while candidates:
                cell = at + lowest_bit(candidates)
                candidates &= candidates - 1
                value, column = tile[cell], first_column + cell - row * width
                while cursor < ends[row] and excluded_columns[cursor] < column:
                    cursor += 1
                    keep_rolled()
                is_excluded = cursor < ends[row] and excluded_columns[cursor] == column
                if not is_excluded and (not has_floor or value > floor):
                    size = offer(sort_key(value, False), column, keys, columns, root, size, k)
            at += _RUN
        sizes[row], cursors[row] = size, cursor
