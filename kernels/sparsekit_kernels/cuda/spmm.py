"""``out = alpha * (A @ dense) + beta * addend`` for a CSR matrix and a row-major dense one.

A group of lanes owns one segment of a row and one tile of columns. Neighbouring lanes read
neighbouring vectors of a dense row and keep their sums in registers. Where the dense rows are too
narrow to occupy a group, its lanes also share out the entries.
"""

import functools
from typing import Any

import numpy as np
from numba import cuda

from .intrinsics import are_aligned, sum_lanes, vector_moves, vector_size
from .launch import Kernel, Number, Pointer, ceil_div, narrow
from .segments import SegmentedPattern, Stage
from .spmv import multiply_vector
from .strided import Strided, require_float
from .target import BLOCK, WARP

_MAX_COLUMN_LANES = WARP
_MIN_GROUP = min(8, WARP)
_MIN_ENTRIES_PER_LANE = 2


def spmm(
    matrix: SegmentedPattern,
    values: Strided,
    dense: Strided,
    out: Strided,
    alpha: float = 1,
    beta: float = 0,
    addend: Strided | None = None,
) -> None:
    """Set ``out[m, n] = alpha * (A @ dense[k, n]) + beta * addend[m, n]``, deterministically.

    All arrays are C-contiguous and of one float dtype; a 1-D one stands for a single column.
    `addend` may be `out` itself, or None to add nothing. `dense` must not overlap `out`.
    """
    require_float(out.dtype)
    if out.size == 0:
        return
    width = out.size // matrix.shape[0]
    multiply = multiply_vector if width == 1 else _multiply_matrix
    dtype = out.dtype
    scales = dtype.type(alpha), dtype.type(beta)
    for depth, stage in enumerate(matrix.stages):
        partial = Strided.empty((stage.partial_sums, width), dtype) if stage.partial_sums else out
        stage_values = stage.ones(dtype) if depth else values
        multiply(stage, stage_values, dense, out, partial, *scales, addend)
        dense = partial


def _multiply_matrix(
    stage: Stage,
    values: Strided,
    dense: Strided,
    out: Strided,
    partial: Strided,
    alpha: Number,
    beta: Number,
    addend: Strided | None,
) -> None:
    """Run one stage of the product with a dense matrix; long rows' sums go to `partial`."""
    schedule = stage.schedule
    segments, width = schedule.targets.size, out.shape[1]
    size = vector_size(width, out.dtype)
    column_lanes = min(1 << (width // size - 1).bit_length(), _MAX_COLUMN_LANES)
    entry_lanes = _entry_lanes(column_lanes, values.size // segments)

    blocks_per_tile = ceil_div(segments * column_lanes * entry_lanes, BLOCK)
    blocks = blocks_per_tile * ceil_div(width, column_lanes * size)
    kernel = _kernel(out.dtype, size, are_aligned(dense, out, addend), column_lanes, entry_lanes)
    operands = (stage.indices, values, dense, out, partial, alpha, beta, addend)
    kernel(blocks, blocks_per_tile, segments, narrow(width), *schedule, *operands)


def _entry_lanes(column_lanes: int, mean_length: int) -> int:
    """Return how many lanes share a segment's entries: enough to fill a group, if all get work."""
    most = min(_MIN_GROUP // column_lanes, mean_length // _MIN_ENTRIES_PER_LANE)
    return 1 << (max(most, 1).bit_length() - 1)


@functools.cache
def _kernel(
    dtype: np.dtype[Any], size: int, aligned: bool, column_lanes: int, entry_lanes: int
) -> Kernel:
    """Build the kernel for groups of `column_lanes` by `entry_lanes` threads."""
    load_vector, store_vector = vector_moves(size, aligned)
    group = column_lanes * entry_lanes

    def spmm(
        blocks_per_tile: int,
        segments: int,
        width: int,
        starts: Pointer,
        stops: Pointer,
        targets: Pointer,
        indices: Pointer,
        values: Pointer,
        dense: Pointer,
        out: Pointer,
        partial: Pointer,
        alpha: Number,
        beta: Number,
        addend: Pointer | None,
    ) -> None:
        # One tile of columns is finished before the next begins, to keep its dense rows in cache.
        tile = np.int64(np.uint32(cuda.blockIdx.x) // np.uint32(blocks_per_tile))
        block, thread = cuda.blockIdx.x - tile * blocks_per_tile, cuda.threadIdx.x
        segment = block * (BLOCK // group) + thread // group
        entry_lane = thread % group // column_lanes
        column = (tile * column_lanes + thread % column_lanes) * size
        is_active = segment < segments and column < width

        totals = cuda.local.array(size, dtype)
        vector = cuda.local.array(size, dtype)
        for item in range(size):
            totals[item] = 0
        if is_active:
            entry, stop = starts[segment] + entry_lane, stops[segment]
            while entry < stop:
                load_vector(dense, indices[entry] * width + column, vector)
                value = values[entry]
                for item in range(size):
                    totals[item] += value * vector[item]
                entry += entry_lanes
        for item in range(size):
            totals[item] = sum_lanes(totals[item], entry_lanes, column_lanes)
        if not is_active or entry_lane != 0:
            return

        target = targets[segment]
        if target < 0:
            store_vector(partial, ~target * width + column, totals)
            return
        for item in range(size):
            totals[item] *= alpha
        if addend is not None:
            load_vector(addend, target * width + column, vector)
            for item in range(size):
                totals[item] += beta * vector[item]
        store_vector(out, target * width + column, totals)

    return Kernel(spmm, resident=8)
