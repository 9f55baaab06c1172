"""Reshaping of sparse data. Row-major order is preserved, so nothing is sorted."""

import math
from collections.abc import Iterator
from typing import overload

import numpy as np

from sparsekit.storage.arrays import MAX_LENGTH, Array, Shape
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.positions import raveled, unraveled
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.structure.compress import refold
from sparsekit_kernels.runtime.buffers import empty


@overload
def reshaped(x: Array, shape: Shape) -> Array: ...
@overload
def reshaped(x: Data, shape: Shape) -> Data: ...
def reshaped(x: Data, shape: Shape) -> Data:
    """Reshape sparse or dense data to a shape of as many cells. A 0-d result is dense."""
    if not isinstance(x, Sparse):
        return x.reshape(shape)
    if shape == x.shape:
        return x
    if not shape:
        return x.to_array().reshape(())
    if 0 in shape:
        return x.like(Pattern.without_entries(shape), np.empty(0, x.dtype))
    sparse_dim = len(shape) if x.sparse_dim == x.ndim else _sparse_dim_under(x, shape)
    if sparse_dim is None:
        x, sparse_dim = x.flat, len(shape)
    values = x.values.reshape(x.pattern.nnz, *shape[sparse_dim:])
    return x.like(_reshaped_pattern(x.pattern, shape[:sparse_dim]), values)


def _sparse_dim_under(x: Sparse, shape: Shape) -> int | None:
    """Return how many leading axes of ``shape`` are sparse, or None if dense blocks must split."""
    cells, usual = math.prod(x.pattern.shape), len(shape) - (x.ndim - x.sparse_dim)
    fitting = (count for count in range(1, len(shape) + 1) if math.prod(shape[:count]) == cells)
    return min(fitting, key=lambda count: abs(count - usual), default=None)


def _reshaped_pattern(pattern: Pattern, shape: Shape) -> Pattern:
    """Reshape a pattern, sharing its CSR arrays if the last axis keeps its length."""
    if shape == pattern.shape:
        return pattern
    keeps_rows = min(len(shape), len(pattern.shape)) > 1 and shape[-1] == pattern.shape[-1]
    if keeps_rows and pattern.has_cheap_rows:
        return Pattern.from_rows(shape, pattern.indptr, pattern.cols)
    is_matrix = len(shape) == 2 and math.prod(shape) <= MAX_LENGTH
    if is_matrix and len(pattern.shape) > 1 and pattern.has_cheap_rows:
        refold(pattern.rows, shape[1], coords := empty((2, pattern.nnz), coordinate_dtype(shape)))
        return Pattern.from_coords(shape, coords)
    coords = np.zeros((len(shape), pattern.nnz), coordinate_dtype(shape))
    for old, new in _matching_runs(pattern.shape, shape):
        coords[new] = unraveled(raveled(pattern.coords[old], pattern.shape[old]), shape[new])
    return Pattern.from_coords(shape, coords)


def _matching_runs(old: Shape, new: Shape) -> Iterator[tuple[slice, slice]]:
    """Yield the shortest runs of old and new axes that have equally many cells.

    Converting coordinates run by run keeps the intermediate offsets small, so they seldom overflow
    int64.
    """
    old_start = new_start = 0
    old_stop = new_stop = 1
    while old_stop <= len(old) and new_stop <= len(new):
        before, after = math.prod(old[old_start:old_stop]), math.prod(new[new_start:new_stop])
        if before == after:
            yield slice(old_start, old_stop), slice(new_start, new_stop)
            old_start, new_start = old_stop, new_stop
        old_stop += before <= after
        new_stop += after <= before
