"""Sparse matrix by dense vector: ``out[i] = sum(values[p] * x[indices[p]] for p in row i)``.

Entry ``k`` of a row goes to partial sum ``k % 4``, and the four are added as ``(0 + 2) + (1 + 3)``.
"""

import functools

from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, widened
from sparsekit_kernels.runtime.simd.gathering import gathered, load_as, replace_first
from sparsekit_kernels.runtime.simd.intrinsics import (
    keep_rolled,
    multiply_add,
    plus,
    prefetch,
    store,
    times,
    total,
    usually,
    zeros,
)

_LANES = 4
_SKIP = 8  # empty rows at once
_PREFETCH_DISTANCE = 256


@inline
def _row_sum(
    indices: Array, values: Array, x: Array, position: int, end: int, streams: bool
) -> Numeric:
    """Return the dot product of the entries ``position:end`` with ``x``.

    To avoid a branch, the last step reads on into the next rows and discards those lanes.
    """
    sums = zeros(x, _LANES)
    while True:
        if streams:
            prefetch(indices, position + _PREFETCH_DISTANCE)
            prefetch(values, position + _PREFETCH_DISTANCE)
        if position + _LANES >= end:
            break
        picked = gathered(sums, x, indices, position)
        sums = multiply_add(load_as(sums, values, position), picked, sums)
        position += _LANES
        keep_rolled()
    if usually(position + _LANES <= len(indices)):
        picked = gathered(sums, x, indices, position)
        more = multiply_add(load_as(sums, values, position), picked, sums)
        return total(replace_first(end - position, more, sums))
    more = sums
    while end > position:  # the matrix's last few entries
        term = multiply_add(values[end - 1], x[indices[end - 1]], sums)
        more = replace_first(end - position, term, more)
        end -= 1
        keep_rolled()
    return total(more)


@inline
def scale(start: int, stop: int, out: Array, scales: Array, addend: Array) -> None:
    """Set ``out = scales[0] * out + scales[1] * addend`` on a range, unless ``scales`` is empty."""
    for row in range(start, stop if len(scales) else start):
        out[row] = plus(times(scales[0], out[row]), times(scales[1], addend[row]))
        keep_rolled()


@functools.cache
def spmv_kernel(streams: bool, skips: bool) -> Kernel:
    """Return the SpMV kernel.

    ``streams`` adds prefetching, for a matrix that exceeds the caches. ``skips`` passes over
    several empty rows at once.
    """

    @kernel
    def spmv_rows(
        start: int,
        stop: int,
        x: Array,
        out: Array,
        scales: Array,
        addend: Array,
        indptr: Array,
        indices: Array,
        values: Array,
    ) -> None:
        """Set rows ``start:stop`` of ``out``, which overlaps no input, to those of ``A @ x``.

        With ``scales = [alpha, beta]``, to those of ``alpha * (A @ x) + beta * addend``.
        """
        row, end = start, widened(indptr[start])
        while row < stop:
            if skips and row + _SKIP <= stop and indptr[row + _SKIP] == end:
                store(out, row, zeros(out, _SKIP))
                row += _SKIP
            else:
                first, end = end, widened(indptr[row + 1])
                out[row] = _row_sum(indices, values, x, first, end, streams)
                row += 1
        scale(start, stop, out, scales, addend)

    return spmv_rows
