"""``out[p] = dot(x[rows[p]], y[cols[p]])``: a dense product, sampled at given cells.

A group of lanes takes one cell and walks its rows of `x` and `y` in vectors. Every cell costs the
same, so the pattern needs no plan.
"""

import functools
from typing import Any

import numpy as np
from numba import cuda

from .intrinsics import are_aligned, sum_lanes, vector_moves, vector_size
from .launch import Kernel, Pointer, ceil_div, narrow
from .strided import Strided, require_float
from .target import BLOCK, WARP

# More lanes, or fewer loads for each, would only add shuffles.
_MAX_LANES = min(8, WARP)
_LOADS_PER_LANE = 4


def sddmm(rows: Strided, cols: Strided, x: Strided, y: Strided, out: Strided) -> None:
    """Set ``out[p] = dot(x[rows[p], :], y[cols[p], :])``, bit-identically on every call.

    All arrays are C-contiguous, the last three of one float dtype, and indices are in bounds.
    """
    require_float(out.dtype)
    rank = x.shape[1]
    size = vector_size(rank, out.dtype)
    lanes = min(1 << max(ceil_div(rank // size, _LOADS_PER_LANE) - 1, 0).bit_length(), _MAX_LANES)
    blocks = ceil_div(out.size * lanes, BLOCK)
    kernel = _kernel(out.dtype, size, are_aligned(x, y), lanes)
    kernel(blocks, rows, cols, x, y, narrow(rank), out, out.size)


@functools.cache
def _kernel(dtype: np.dtype[Any], size: int, aligned: bool, lanes: int) -> Kernel:
    """Build the kernel in which `lanes` threads share a cell, and load `size` items at once."""
    load_vector, _ = vector_moves(size, aligned)
    real = dtype.type

    def sddmm(
        rows: Pointer, cols: Pointer, x: Pointer, y: Pointer, rank: int, out: Pointer, cells: int
    ) -> None:
        cell = cuda.blockIdx.x * (BLOCK // lanes) + cuda.threadIdx.x // lanes
        lane = cuda.threadIdx.x % lanes

        total = real(0)
        if cell < cells:
            left = cuda.local.array(size, dtype)
            right = cuda.local.array(size, dtype)
            x_start, y_start = rows[cell] * rank, cols[cell] * rank
            column = lane * size
            while column < rank:
                load_vector(x, x_start + column, left)
                load_vector(y, y_start + column, right)
                for item in range(size):
                    total += left[item] * right[item]
                column += lanes * size
        total = sum_lanes(total, lanes, 1)
        if cell < cells and lane == 0:
            out[cell] = total

    return Kernel(sddmm, resident=8)
