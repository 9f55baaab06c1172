"""The ``k`` largest cells of each row of a dense matrix, which arrives one tile at a time.

Each row keeps a min-heap from tile to tile, so a row of n cells costs O(n log k) at worst. Once the
heap is full few cells exceed its root, and one vector comparison rejects a whole run of them.
"""

import functools
from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.reduce.topk import offer, sort_key, value_of_key, values_of_keys
from sparsekit_kernels.csr import CsrMatrix, Numeric, starts_of
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, run, threads_for
from sparsekit_kernels.runtime.simd.floats import any_lane
from sparsekit_kernels.runtime.simd.intrinsics import (
    as_item,
    counting,
    keep_rolled,
    load,
    lowest_bit,
    select,
    total,
    zeros,
)
from sparsekit_kernels.runtime.simd.outer import add_outer, register_file_bytes
from sparsekit_kernels.runtime.simd.tiles import store_tile, zero_tile

MAX_GROUPS_PER_BLOCK = 40  # a block of rows shares each packed panel of columns

_GROUP = 6  # rows of a product whose sums stay in registers together
_RUN = 32  # cells that are compared at once


class _Heaps(NamedTuple):
    """Row ``i`` has a heap at ``i * k``, and skips the columns ``excluded[cursors[i]:ends[i]]``."""

    keys: Array
    columns: Array
    sizes: Array
    k: int
    threshold: Array
    excluded: Array
    cursors: Array
    ends: Array


class RowHeaps:
    """A min-heap for each row, which holds the ``k`` largest cells seen so far.

    The entries of ``excluded``, which has either every row or one row for all, are skipped. ``k``
    is from 1 to the width. ``threshold`` is empty, or has a value that cells must exceed.
    """

    def __init__(self, height: int, excluded: CsrMatrix, k: int, threshold: Array) -> None:
        keys, columns = np.zeros((2, height, k), np.int64)
        sizes, cursors, ends = np.zeros((3, height), np.int64)
        cursors[:], ends[:] = excluded.indptr[:-1], excluded.indptr[1:]
        self._heaps = _Heaps(keys, columns, sizes, k, threshold, excluded.indices, cursors, ends)
        self._width = excluded.width

    def offer(self, tile: Array, first_column: int) -> None:
        """Push the cells of a tile onto the heaps.

        Tiles come from left to right. Each has every row, and the dtype of the threshold.
        """
        height, width = tile.shape
        work = height * (width // 4 + 16 * self._heaps.k)
        run(_offer_rows, height, work, tile, width, first_column, self._heaps)

    def offer_product(self, a: Array, b: Array) -> None:
        """Push all cells of ``a @ b``, which are floats of the threshold's dtype.

        A few rows times a few columns are summed in registers, and mostly rejected there.
        """
        (height, depth), width = a.shape, b.shape[1]
        padded = np.zeros((-(-height // _GROUP) * _GROUP, depth), a.dtype)
        padded[:height] = a
        strides = (1, depth) if b.flags.f_contiguous else (width, 1)
        cells = b.ravel("F" if b.flags.f_contiguous else "C")
        work = height * (width * (depth + 4) // 32 + 16 * self._heaps.k)
        block = _GROUP * min(-(-height // (_GROUP * threads_for(work))), MAX_GROUPS_PER_BLOCK)
        lanes = min(register_file_bytes() // 8, 128) // a.itemsize
        scratch = [(size, a.dtype) for size in (lanes * depth, block, lanes * _GROUP)]
        args = block, padded, cells, b.shape, strides, self._heaps
        run(_product_kernel(lanes), -(-height // block), work, *args, scratch=scratch)

    def rows(self) -> CsrMatrix:
        """Return the cells in the heaps as a CSR matrix."""
        heaps = self._heaps
        is_used = np.arange(heaps.k) < heaps.sizes[:, None]
        order = np.where(is_used, heaps.columns, self._width).argsort()
        keys, columns = (
            np.take_along_axis(one, order, 1)[is_used] for one in (heaps.keys, heaps.columns)
        )
        values = values_of_keys(keys, heaps.threshold.dtype)
        return CsrMatrix(starts_of(heaps.sizes), columns, self._width, values)


@inline
def _cutoff(heaps: _Heaps, row: int) -> Numeric:
    """Return the value that a row's next cell must exceed, or NaN if there is none yet."""
    if heaps.sizes[row] == heaps.k:
        return value_of_key(heaps.keys[row * heaps.k], heaps.threshold)
    return heaps.threshold[0] if len(heaps.threshold) else as_item(heaps.threshold, np.nan)


@inline
def _bits_of(flags: Numeric, none: Numeric) -> int:
    """Return a vector of flags as a bit mask. ``none`` is as many zeros of int64."""
    bits: int = total(select(flags, (none + 1) << counting(none, 0), none))
    return bits


@inline
def _push(heaps: _Heaps, row: int, cells: Array, at: int, column: int, candidates: int) -> None:
    """Push the cells from ``at`` on that a bit mask picks. The first is in ``column``."""
    size, cursor, end = heaps.sizes[row], heaps.cursors[row], heaps.ends[row]
    while candidates:
        bit = lowest_bit(candidates)
        candidates &= candidates - 1
        while cursor < end and heaps.excluded[cursor] < column + bit:
            cursor += 1
            keep_rolled()
        is_excluded = cursor < end and heaps.excluded[cursor] == column + bit
        if not is_excluded and (not len(heaps.threshold) or cells[at + bit] > heaps.threshold[0]):
            key, root = sort_key(cells[at + bit], False), row * heaps.k
            size = offer(key, column + bit, heaps.keys, heaps.columns, root, size, heaps.k)
    heaps.sizes[row], heaps.cursors[row] = size, cursor


@kernel
def _offer_rows(
    start: int, stop: int, tile: Array, width: int, first_column: int, heaps: _Heaps
) -> None:
    """Push the cells of some rows of a tile onto their heaps."""
    for row in range(start, stop):
        at, end = row * width, (row + 1) * width
        while at < end:
            candidates = (1 << min(end - at, _RUN)) - 1
            if heaps.sizes[row] == heaps.k or len(heaps.threshold):
                at, candidates = _next_candidates(tile, at, end, _cutoff(heaps, row), heaps.keys)
            _push(heaps, row, tile, at, first_column + at - row * width, candidates)
            at += _RUN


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
            return at, _bits_of(beats, zeros(keys, _RUN))
        at += _RUN
    return at, (1 << end - at) - 1


@functools.cache
def _product_kernel(lanes: int) -> Kernel:
    """Return the kernel of `RowHeaps.offer_product` for panels of ``lanes`` columns."""

    @kernel
    def offer_blocks(
        start: int,
        stop: int,
        block: int,
        a: Array,
        b: Array,
        shape: tuple[int, int],
        strides: tuple[int, int],
        heaps: _Heaps,
        panel: Array,
        cutoffs: Array,
        cells: Array,
    ) -> None:
        """Multiply each block of rows by one panel after another, and push the cells that beat."""
        (depth, width), height = shape, len(heaps.sizes)
        for top in range(start * block, min(stop * block, height), block):
            bottom = min(top + block, height)
            for row in range(top, bottom):
                cutoffs[row - top] = _cutoff(heaps, row)
            for column in range(0, width, lanes):
                used = min(width - column, lanes)
                for lane in range(used):
                    source = (column + lane) * strides[1]
                    for term in range(depth):
                        panel[term * lanes + lane] = b[source + term * strides[0]]
                        keep_rolled()
                for first in range(top, bottom, _GROUP):
                    sums = zero_tile(a, lanes, _GROUP)
                    for term in range(depth):
                        terms = load(panel, term * lanes, lanes)
                        sums = add_outer(terms, a, first * depth + term, depth, sums)
                    beats = ~(sums[0] <= cutoffs[first - top])
                    for member in range(1, _GROUP):
                        beats |= ~(sums[member] <= cutoffs[first - top + member])
                    if not any_lane(beats):
                        continue
                    store_tile(cells, 0, lanes * _GROUP, sums)
                    for row in range(first, min(first + _GROUP, bottom)):
                        at = (row - first) * lanes
                        beats = ~(load(cells, at, lanes) <= cutoffs[row - top])
                        if any_lane(beats):
                            candidates = _bits_of(beats, zeros(heaps.keys, lanes)) & (1 << used) - 1
                            _push(heaps, row, cells, at, column, candidates)
                            cutoffs[row - top] = _cutoff(heaps, row)

    return offer_blocks
