"""``out[p] = dot(x[rows[p]], y[cols[p]])``: a dense product, sampled at given cells.

A group of lanes takes a few consecutive cells and walks their rows of `x` and `y` together, in
vectors. Every cell costs the same, so the pattern needs no plan.
"""

import functools
from typing import Any

import numpy as np
from numba import cuda

from .intrinsics import are_aligned, sum_lanes, vector_moves, vector_size
from .launch import Kernel, Pointer, ceil_div, narrow
from .strided import Strided
from .target import BLOCK, WARP

_CELLS_PER_GROUP = 2
_MAX_LANES = WARP // 4


def sddmm(rows: Strided, cols: Strided, x: Strided, y: Strided, out: Strided) -> None:
    """Set ``out[p] = dot(x[rows[p], :], y[cols[p], :])``, the same bits each time.

    All arrays are C-contiguous, the last three of one float dtype, and indices are in bounds.
    """
    rank = x.shape[1]
    size = vector_size(rank, out.dtype)
    lanes = min(1 << max(rank // size - 1, 0).bit_length(), _MAX_LANES)
    blocks = ceil_div(ceil_div(out.size, _CELLS_PER_GROUP) * lanes, BLOCK)
    kernel = _kernel(out.dtype, size, are_aligned(x, y), lanes)
    kernel(blocks, rows, cols, x, y, narrow(rank), out, out.size)


@functools.cache
def _kernel(dtype: np.dtype[Any], size: int, aligned: bool, lanes: int) -> Kernel:
    load_vector, _ = vector_moves(size, aligned)

    def sddmm(
        rows: Pointer, cols: Pointer, x: Pointer, y: Pointer, rank: int, out: Pointer, cells: int
    ) -> None:
        thread = cuda.threadIdx.x
        first = (cuda.blockIdx.x * (BLOCK // lanes) + thread // lanes) * _CELLS_PER_GROUP
        lane = thread % lanes

        x_starts = cuda.local.array(_CELLS_PER_GROUP, np.int64)
        y_starts = cuda.local.array(_CELLS_PER_GROUP, np.int64)
        totals = cuda.local.array(_CELLS_PER_GROUP, dtype)
        for turn in range(_CELLS_PER_GROUP):
            # Clamping, unlike a branch, lets all the loads be in flight at once.
            cell = min(first + turn, cells - 1)
            x_starts[turn] = rows[cell] * rank
            y_starts[turn] = cols[cell] * rank
            totals[turn] = 0

        left = cuda.local.array(size, dtype)
        right = cuda.local.array(size, dtype)
        column = lane * size
        while column < rank:
            for turn in range(_CELLS_PER_GROUP):
                load_vector(x, x_starts[turn] + column, left)
                load_vector(y, y_starts[turn] + column, right)
                for item in range(size):
                    totals[turn] += left[item] * right[item]
            column += lanes * size

        for turn in range(_CELLS_PER_GROUP):
            total = sum_lanes(totals[turn], lanes, 1)
            if lane == turn % lanes and first + turn < cells:
                out[first + turn] = total

    return Kernel(sddmm)
