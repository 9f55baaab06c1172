"""Sparse by dense matrix: ``out[i, :] = sum(values[p] * dense[indices[p], :] for p in row i)``.

A tile of the output row stays in vector registers while the row's entries go by. The last tile ends
at the last column; where it overlaps the one before, it computes the same sums again.
"""

import functools
from typing import Any

from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, widened
from sparsekit_kernels.runtime.simd.intrinsics import (
    CACHE_LINE,
    REGISTER_BYTES,
    keep_rolled,
    prefetch,
    usually,
)
from sparsekit_kernels.runtime.simd.tiles import (
    add_scaled,
    add_tiles,
    load_tile,
    store_tile,
    zero_tile,
)

MAX_REGISTERS = 14  # of the sixteen that AVX2 has
MAX_NARROW_REGISTERS = 3  # narrower tiles take four entries at once, to hide the latency of adds
PREFETCH_BYTES = 2048  # of dense rows in flight

_ROWS_AT_ONCE = 64  # whose entries stay in the cache from one tile to the next


@functools.lru_cache(maxsize=1024)
def spmm_kernel(width: int, itemsize: int, scattered: bool, in_order: bool) -> Kernel:
    """Return the kernel for dense rows of this width. ``scattered`` makes it prefetch them.

    ``in_order`` adds a row's terms one after the other, however narrow the tile is.
    """
    lanes = min(REGISTER_BYTES // itemsize, 1 << width.bit_length() - 1)
    needed = -(-width // lanes)
    registers = -(-needed // -(-needed // MAX_REGISTERS))
    ahead = min(max(PREFETCH_BYTES // (registers * lanes * itemsize), 8), 64) if scattered else 0
    is_narrow = registers <= MAX_NARROW_REGISTERS and not in_order
    return _tiled(lanes, registers, CACHE_LINE // itemsize, ahead, is_narrow)


@inline
def scaled_tile(
    sums: Numeric, zeros: Numeric, scales: Array, addend: Array, at: int, length: int
) -> Numeric:
    """Return the tile ``scales[0] * sums + scales[1] * addend[at : at + length]``."""
    sums = add_scaled(scales[0], sums, zeros)
    return add_scaled(scales[1], load_tile(zeros, addend, at, length), sums)


@functools.cache
def _tiled(lanes: int, registers: int, line: int, ahead: int, is_narrow: bool) -> Kernel:
    """Return the kernel for tiles of ``registers`` vectors, which prefetches ``ahead`` entries."""

    @inline
    def add_entry(sums: Numeric, position: int, source: tuple[Any, ...]) -> Numeric:
        """Return ``sums`` plus one entry's value times a tile of its dense row."""
        indices, values, dense, width, column, length = source
        if ahead:
            coming = indices[min(position + ahead, len(indices) - 1)] * width + column
            for offset in range(0, lanes * registers, line):
                prefetch(dense, coming + offset)
            prefetch(dense, coming + length - 1)  # rows seldom start a cache line
        tile = load_tile(sums, dense, indices[position] * width + column, length)
        return add_scaled(values[position], tile, sums)

    @kernel
    def spmm_rows(
        start: int,
        stop: int,
        dense: Array,
        out: Array,
        scales: Array,
        addend: Array,
        indptr: Array,
        indices: Array,
        values: Array,
        width: int,
    ) -> None:
        """Multiply rows ``start:stop`` as `spmv_rows` does, for ``width`` dense columns."""
        length, zeros = min(lanes * registers, width), zero_tile(out, lanes, registers)
        for first in range(start, stop, _ROWS_AT_ONCE):
            for done in range(0, width, length):
                column, end = min(done, width - length), widened(indptr[first])
                source = indices, values, dense, width, column, length
                for row in range(first, min(first + _ROWS_AT_ONCE, stop)):
                    position, end, sums = end, widened(indptr[row + 1]), zeros
                    if is_narrow and position + 4 <= end:
                        a = b = c = d = zeros
                        while position + 4 <= end:
                            a = add_entry(a, position, source)
                            b = add_entry(b, position + 1, source)
                            c = add_entry(c, position + 2, source)
                            d = add_entry(d, position + 3, source)
                            position += 4
                            keep_rolled()
                        sums = add_tiles(add_tiles(a, c), add_tiles(b, d))
                    while position < end:
                        sums = add_entry(sums, position, source)
                        position += 1
                        keep_rolled()
                    at = row * width + column
                    if not usually(len(scales) == 0):
                        sums = scaled_tile(sums, zeros, scales, addend, at, length)
                    store_tile(out, at, length, sums)

    return spmm_rows
