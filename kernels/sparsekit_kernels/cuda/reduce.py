"""Sums over axes, in an order that the shape alone decides."""

import functools
import itertools
import math
from typing import Any

import numpy as np
from numba import cuda

from .elementwise import assign
from .launch import Kernel, Pointer, ceil_div
from .strided import Strided
from .target import BLOCK, WARP

_TERMS_PER_THREAD = WARP
# Fewer neighbouring threads than this would use only part of each memory sector they read.
_MIN_NEIGHBOURS = WARP // 4


def sum_axes(array: Strided, axes: tuple[int, ...], out: Strided) -> None:
    """Set `out` to the sums of `array` over `axes`, accumulated in 64 bits. Both are contiguous."""
    if array.size == 0:
        assign(out, 0)
        return
    accumulator = np.dtype(np.float64 if array.dtype.kind == "f" else np.int64)
    shape = array.shape
    outer, stop = 1, 0
    for is_summed, run in itertools.groupby(range(len(shape)), key=axes.__contains__):
        start, stop = stop, stop + len(list(run))
        length = math.prod(shape[start:stop])
        if is_summed:
            array = _sum_middle(array, outer, length, math.prod(shape[stop:]), accumulator)
        else:
            outer *= length
    assign(out, array.restride(out.shape, out.steps))


def _sum_middle(
    array: Strided, outer: int, length: int, inner: int, accumulator: np.dtype[Any]
) -> Strided:
    """Sum ``array[outer, length, inner]`` over its middle axis, which each pass shortens."""
    while length > 1:
        parts = ceil_div(length, _TERMS_PER_THREAD)
        if parts > 1:
            parts = max(parts, _MIN_NEIGHBOURS // inner)
        sums = Strided.empty((outer, parts, inner), accumulator)
        blocks = ceil_div(sums.size, BLOCK)
        _kernel(accumulator)(blocks, array, length * inner, sums, parts * inner, sums.size)
        array, length = sums, parts
    return array


@functools.cache
def _kernel(accumulator: np.dtype[Any]) -> Kernel:
    """Build the kernel for one pass of `_sum_middle`."""
    widen = accumulator.type

    def fold_rows(terms: Pointer, width: int, sums: Pointer, folded_width: int, size: int) -> None:
        """Set ``sums[i, j]`` to the sum of ``terms[i, j::folded_width]``."""
        index = cuda.grid(1)
        if index < size:
            row, column = divmod(index, folded_width)
            total = widen(0)
            for turn in range(_TERMS_PER_THREAD):
                position = column + turn * folded_width
                total += widen(terms[row * width + position]) if position < width else widen(0)
            sums[index] = total

    return Kernel(fold_rows)
