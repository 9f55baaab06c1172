"""``out = alpha * (A @ x) + beta * addend`` for one stage of a CSR matrix and a vector.

A block multiplies one tile of consecutive entries into shared memory, which is coalesced and
balanced whatever the row lengths are. It then sums each segment of the tile with as many lanes
as it can spare, so a tile of few long rows gets wide groups, and one of short rows narrow ones.
"""

import functools
from typing import Any

import numpy as np
from numba import cuda

from .intrinsics import read_once, sum_lanes
from .launch import Kernel, Number, Pointer
from .segments import TILE, Stage
from .strided import Strided
from .target import BLOCK, WARP

_PER_THREAD = TILE // BLOCK


def multiply_vector(
    stage: Stage,
    values: Strided,
    x: Strided,
    out: Strided,
    partial: Strided,
    alpha: Number,
    beta: Number,
    addend: Strided | None,
) -> None:
    """Run one stage of the product with a vector; long rows' sums go to `partial`."""
    tiling = stage.tiling
    blocks = tiling.first_segments.size - 1
    kernel = _kernel(out.dtype)
    kernel(blocks, *tiling, stage.indices, values, x, out, partial, alpha, beta, addend)


@functools.cache
def _kernel(dtype: np.dtype[Any]) -> Kernel:
    """Build the matrix-vector kernel for one dtype."""
    real = dtype.type

    def spmv(
        first_segments: Pointer,
        first_entries: Pointer,
        bounds: Pointer,
        targets: Pointer | None,
        indices: Pointer,
        values: Pointer,
        x: Pointer,
        out: Pointer,
        partial: Pointer,
        alpha: Number,
        beta: Number,
        addend: Pointer | None,
    ) -> None:
        tile, thread = cuda.blockIdx.x, cuda.threadIdx.x
        first_segment, stop_segment = first_segments[tile], first_segments[tile + 1]
        first_entry, stop_entry = first_entries[tile], first_entries[tile + 1]

        products = cuda.shared.array(0, dtype)
        if first_entry < stop_entry:
            columns = cuda.local.array(_PER_THREAD, np.int64)
            factors = cuda.local.array(_PER_THREAD, dtype)
            for turn in range(_PER_THREAD):
                # Clamping, unlike a branch, lets all the loads be in flight at once.
                entry = min(first_entry + turn * BLOCK + thread, stop_entry - 1)
                columns[turn] = read_once(indices, entry)
                factors[turn] = read_once(values, entry)
            for turn in range(_PER_THREAD):
                factors[turn] *= x[columns[turn]]
            for turn in range(_PER_THREAD):
                products[np.uint32(turn * BLOCK + thread)] = factors[turn]
        cuda.syncthreads()

        shift = 0
        while 1 << shift < WARP and (stop_segment - first_segment) << (shift + 1) <= BLOCK:
            shift += 1
        lanes = 1 << shift
        lane = thread & (lanes - 1)

        while first_segment < stop_segment:
            segment = first_segment + (thread >> shift)
            first_segment += BLOCK >> shift
            total = real(0)
            if segment < stop_segment:
                slot = np.uint32(bounds[segment] - first_entry + lane)
                stop = np.uint32(bounds[segment + 1] - first_entry)
                while slot < stop:
                    total += products[slot]
                    slot = np.uint32(slot + lanes)
            total = sum_lanes(total, lanes, 1)
            if segment < stop_segment and lane == 0:
                target = segment if targets is None else targets[segment]
                if target < 0:
                    partial[~target] = total
                elif addend is None:
                    out[target] = alpha * total
                else:
                    out[target] = alpha * total + beta * addend[target]

    return Kernel(spmv, shared_bytes=TILE * dtype.itemsize, resident=8)
