"""A dense product sampled on a pattern: ``out[p] = dot(x[rows[p], :], y[cols[p], :])``.

Working by entries balances any pattern. The start of a row of ``x`` stays in registers for as long
as the entries stay in that row.
"""

import functools

from sparsekit_kernels.cpu.products.locality import fits_near_cache, is_scattered
from sparsekit_kernels.runtime import Array, Kernel, kernel, run
from sparsekit_kernels.runtime.simd.intrinsics import (
    CACHE_LINE,
    REGISTER_BYTES,
    keep_rolled,
    load,
    multiply_add,
    prefetch,
    total,
)
from sparsekit_kernels.runtime.simd.tiles import lane_dots, load_tile, zero_tile

MAX_REGISTERS = 12
PREFETCH_DISTANCE = 8


def sddmm(rows: Array, cols: Array, x: Array, y: Array, out: Array) -> None:
    """Set ``out[p] = dot(x[rows[p]], y[cols[p]])``, for matrices of the dtype of ``out``."""
    rank = x.shape[1]
    if rank == 0:
        out[...] = 0
        return
    scattered = not fits_near_cache(y.nbytes) and is_scattered(cols)
    work = len(out) * (2 + rank * out.itemsize // 64)
    run(sddmm_kernel(rank, out.itemsize, scattered), len(out), work, rows, cols, x, y, out, rank)


def sddmm_kernel(rank: int, itemsize: int, scattered: bool) -> Kernel:
    """Return the kernel for rows of ``rank > 0`` items. ``scattered`` makes it prefetch ``y``."""
    lanes = min(REGISTER_BYTES // itemsize, 1 << rank.bit_length() - 1)
    return _tiled(lanes, min(rank // lanes, MAX_REGISTERS), CACHE_LINE // itemsize, scattered)


@functools.cache
def _tiled(lanes: int, registers: int, line: int, scattered: bool) -> Kernel:
    """Return the kernel that holds ``registers`` vectors of ``lanes`` items of a row of ``x``."""
    length = lanes * registers

    @kernel
    def sddmm_entries(
        start: int, stop: int, rows: Array, cols: Array, x: Array, y: Array, out: Array, rank: int
    ) -> None:
        """Set ``out[start:stop]``."""
        held, held_at = zero_tile(out, lanes, registers), -1
        for entry in range(start, stop):
            if scattered:
                coming = cols[min(entry + PREFETCH_DISTANCE, len(cols) - 1)] * rank
                for offset in range(0, length, line):
                    prefetch(y, coming + offset)
                prefetch(y, coming + length - 1)  # rows seldom start a cache line
            left, right = rows[entry] * rank, cols[entry] * rank
            if left != held_at:
                held, held_at = load_tile(held, x, left, length), left
            sums, done = lane_dots(held, load_tile(held, y, right, length)), length
            while done + lanes <= rank:
                sums = multiply_add(load(x, left + done, lanes), load(y, right + done, lanes), sums)
                done += lanes
                keep_rolled()
            result = total(sums)
            while done < rank:
                result = multiply_add(x[left + done], y[right + done], result)
                done += 1
                keep_rolled()
            out[entry] = result

    return sddmm_entries
