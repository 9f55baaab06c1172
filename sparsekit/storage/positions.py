"""Index arithmetic: flat row-major positions, row pointers, and runs of entries."""

import math
from typing import cast

import numpy as np

from sparsekit.storage.arrays import MAX_LENGTH, Array, Shape, require_entries
from sparsekit_kernels.cpu.structure.compress import compress_rows
from sparsekit_kernels.runtime import index_dtype

_BYTES_PER_ENTRY = 32


def can_count(length: int, entries: int, bytes_each: int = 4) -> bool:
    """Return whether an array of ``length`` counters or pointers takes O(entries) memory.

    If so, a counting sort beats a comparison sort. If not, as in a hypersparse matrix, only the
    indices in use may be listed.
    """
    return length * bytes_each <= _BYTES_PER_ENTRY * entries


def raveled(coords: Array, shape: Shape) -> Array:
    """Return the row-major position of each column of ``coords``; Python ints past 2**63 cells."""
    dtype = np.int64 if math.prod(shape) <= MAX_LENGTH else object
    positions = np.zeros(coords.shape[1], dtype)
    for axis, length in zip(coords, shape, strict=True):
        positions *= length
        positions += axis.astype(dtype, copy=False)
    return positions


def unraveled(positions: Array, shape: Shape) -> Array:
    """Return the coordinates of row-major positions. This is the inverse of `raveled`."""
    coords = np.empty((len(shape), len(positions)), np.int64)
    for axis in range(len(shape) - 1, 0, -1):
        leading = positions // shape[axis]
        coords[axis] = positions - leading * shape[axis]
        positions = leading
    coords[:1] = positions
    return coords


def runs(starts: Array, lengths: Array) -> Array:
    """Return the concatenation of ``range(start, start + length)`` for each pair."""
    total = int(lengths.sum())
    require_entries(total)
    return cast(Array, np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(total))


def pointers(rows: Array, count: int) -> Array:
    """Return the row pointers of ``count`` rows, given each entry's row in ascending order."""
    indptr = np.zeros(count + 1, index_dtype(len(rows)))
    compress_rows(rows, indptr)
    return indptr


def run_starts(coords: Array) -> Array:
    """Return where each run of equal columns of ``coords`` starts, and where the last ends."""
    is_start = np.ones(coords.shape[1] + 1, bool)
    np.any(coords[:, 1:] != coords[:, :-1], axis=0, out=is_start[1:-1])
    return np.flatnonzero(is_start)
