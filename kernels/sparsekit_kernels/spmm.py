"""Sparse by dense matrix: ``out[i, :] = sum(values[p] * dense[indices[p], :] for p in row i)``.

A tile of the output row stays in vector registers while the row's entries go by. The last tile ends
at the last column; where it overlaps the one before, it computes the same sums again.
"""

import functools

from sparsekit_kernels.runtime import Array, Kernel, kernel
from sparsekit_kernels.runtime.simd import CACHE_LINE, REGISTER_BYTES, keep_rolled, prefetch
from sparsekit_kernels.runtime.tiles import add_scaled, load_tile, store_tile, zero_tile

MAX_REGISTERS = 14  # of the sixteen that AVX2 has
PREFETCH_BYTES = 2048  # of dense rows in flight


@functools.lru_cache(maxsize=1024)
def spmm_kernel(width: int, itemsize: int, scattered: bool) -> Kernel:
    """The kernel for dense rows of this width; ``scattered`` makes it prefetch them."""
    lanes = min(REGISTER_BYTES // itemsize, 1 << width.bit_length() - 1)
    needed = -(-width // lanes)
    registers = -(-needed // -(-needed // MAX_REGISTERS))
    ahead = min(max(PREFETCH_BYTES // (registers * lanes * itemsize), 8), 32) if scattered else 0
    return _tiled(lanes, registers, CACHE_LINE // itemsize, ahead)


@functools.cache
def _tiled(lanes: int, registers: int, line: int, ahead: int) -> Kernel:
    @kernel
    def spmm_rows(
        start: int,
        stop: int,
        indptr: Array,
        indices: Array,
        values: Array,
        dense: Array,
        out: Array,
        scales: Array,
        addend: Array,
        width: int,
    ) -> None:
        """As `spmv_rows`, for ``width`` columns."""
        length, last_entry = min(lanes * registers, width), len(indices) - 1
        zeros = zero_tile(out, lanes, registers)
        for row in range(start, stop):
            done = 0
            while done < width:
                column, sums = min(done, width - length), zeros
                position, end = indptr[row] + 0, indptr[row + 1]
                while position < end:
                    if ahead:
                        coming = indices[min(position + ahead, last_entry)] * width + column
                        for offset in range(0, lanes * registers, line):
                            prefetch(dense, coming + offset)
                        prefetch(dense, coming + length - 1)  # rows seldom start a cache line
                    tile = load_tile(zeros, dense, indices[position] * width + column, length)
                    sums = add_scaled(values[position], tile, sums)
                    position += 1
                    keep_rolled()
                at = row * width + column
                if len(scales):
                    sums = add_scaled(scales[0], sums, zeros)
                    sums = add_scaled(scales[1], load_tile(zeros, addend, at, length), sums)
                store_tile(out, at, length, sums)
                done += length

    return spmm_rows
