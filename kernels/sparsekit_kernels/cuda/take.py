"""``out[i, j, k] = array[i, indices[j], k]``."""

import math

from numba import cuda

from .launch import Kernel, Pointer, ceil_div
from .strided import Strided
from .target import BLOCK


def take_along(array: Strided, indices: Strided, axis: int, out: Strided) -> None:
    """Gather along `axis`. All three are contiguous, and every index is in bounds."""
    length, inner = array.shape[axis], math.prod(array.shape[axis + 1 :])
    _gather(ceil_div(out.size, BLOCK), array, length, inner, indices, indices.size, out, out.size)


@Kernel
def _gather(
    array: Pointer, length: int, inner: int, indices: Pointer, count: int, out: Pointer, size: int
) -> None:
    position = cuda.grid(1)
    if position < size:
        line, k = divmod(position, inner)
        i, j = divmod(line, count)
        index = indices[j]
        out[position] = array[(i * length + (index + length if index < 0 else index)) * inner + k]
