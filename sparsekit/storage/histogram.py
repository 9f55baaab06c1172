"""A two-dimensional histogram of where the entries are, for `spy` and notebook thumbnails."""

from typing import NamedTuple

import numpy as np

from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import SparseBase

ENTRIES_PER_PASS = 1 << 18  # bounds the temporary arrays

_MAX_ASPECT = 4  # a more slender picture would show nothing


class Histogram(NamedTuple):
    """``counts[i, j]`` entries lie in block ``(i, j)``. The last blocks may overhang the tensor."""

    counts: Array
    block: tuple[int, int]


def pictured_axes(data: SparseBase) -> tuple[int | None, int]:
    """Return the axes to draw: the last two sparse ones, or the first two. A vector is a row."""
    last = max(data.sparse_dim - 1, 1)
    return (last - 1, last) if data.ndim > 1 else (None, 0)


def pictured_shape(data: SparseBase) -> tuple[int, int]:
    """Return the lengths of the two axes to draw."""
    down, across = pictured_axes(data)
    return 1 if down is None else data.shape[down], data.shape[across]


def aspect_of(data: SparseBase) -> float:
    """Return the picture's height over its width: the tensor's own, limited to 4:1 either way."""
    height, width = (max(length, 1) for length in pictured_shape(data))
    return min(max(height / width, 1 / _MAX_ASPECT), _MAX_ASPECT)


def block_histogram(
    data: SparseBase, most_blocks: tuple[int, int], sample: Array | None = None
) -> Histogram:
    """Count the entries in each block of a grid: all, or those whose indices are in ``sample``.

    A block spans the whole of a dense axis, and of each axis that is not pictured.
    """
    axes = [axis if axis in range(data.sparse_dim) else None for axis in pictured_axes(data)]
    height, width = (max(length, 1) for length in pictured_shape(data))
    tall = height if axes[0] is None else -(-height // most_blocks[0])
    wide = width if axes[1] is None else -(-width // most_blocks[1])
    counts = np.zeros((-(-height // tall), -(-width // wide)), np.int64)

    total = len(data.values) if sample is None else len(sample)
    for start in range(0, total, ENTRIES_PER_PASS):
        part = np.arange(start, min(start + ENTRIES_PER_PASS, total))
        coords = data.coords_of(part if sample is None else sample[part])
        rows, cols = (
            0 if axis is None else coords[axis] // step
            for axis, step in zip(axes, (tall, wide), strict=True)
        )
        np.add.at(counts.reshape(-1), rows * counts.shape[1] + cols, 1)
    return Histogram(counts, (tall, wide))
