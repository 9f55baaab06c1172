"""A threaded copy, which leaves each part in the cache of the core that will use it."""

from typing import Any

import numpy as np

from sparsekit_kernels.runtime import Array, as_bits, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

MIN_THREADED_BYTES = 1 << 17

_TILE = 128
_COLUMNS = 8


def copy(array: Array, dtype: np.dtype[Any]) -> Array:
    """Return a C-contiguous copy of ``array`` in ``dtype``."""
    if array.nbytes < MIN_THREADED_BYTES or array.dtype != dtype:
        return array.astype(dtype, order="C", subok=False)
    if array.flags.c_contiguous:
        out = empty(array.shape, dtype)
        run(_copy_bytes, array.nbytes, array.nbytes // 8, array.view(np.uint8), out.view(np.uint8))
    elif array.ndim == 2 and array.flags.f_contiguous:
        out, (height, width) = empty(array.shape, dtype), array.shape
        tiles = -(-height // _TILE) * -(-width // _TILE)
        run(_copy_columns, tiles, array.size, as_bits(array.T), as_bits(out), height, width)
    else:
        out = array.astype(dtype, order="C", subok=False)
    return out


@kernel
def _copy_columns(
    start: int, stop: int, columns: Array, out: Array, height: int, width: int
) -> None:
    """Copy tiles of a column-major matrix to a row-major one.

    It takes a few columns at a time, since they share cache sets if the height is a power of two.
    """
    across = (width + _TILE - 1) // _TILE
    for tile in range(start, stop):
        top, left = tile // across * _TILE, tile % across * _TILE
        right = min(left + _TILE, width)
        for first in range(left, right, _COLUMNS):
            for row in range(top, min(top + _TILE, height)):
                if first + _COLUMNS <= right:
                    for column in range(first, first + _COLUMNS):
                        out[row * width + column] = columns[column * height + row]
                else:
                    for column in range(first, right):
                        out[row * width + column] = columns[column * height + row]
                        keep_rolled()
                keep_rolled()


@kernel
def _copy_bytes(start: int, stop: int, source: Array, target: Array) -> None:
    for at in range(start, stop):
        target[at] = source[at]
