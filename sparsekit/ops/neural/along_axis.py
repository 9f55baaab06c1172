"""Run a kernel over each fibre: the cells, or the stored ones, that differ only on one axis."""

from collections.abc import Callable

import numpy as np

from sparsekit.storage.arrays import Array, computed_in
from sparsekit.storage.cache import FIBRES
from sparsekit.storage.grouping import Runs, in_runs
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Data, Sparse


def along(function: Callable[..., Array], like: Data, axis: int, *arrays: Array) -> Array:
    """Return ``function(starts, *arrays)``, with the arrays reordered so each fibre is one run.

    The arrays, and the result, have one dtype and are shaped like ``like`` or like its values.
    """
    dtype, shape = arrays[0].dtype, arrays[0].shape
    working = computed_in(dtype)
    if not arrays[0].size:
        return np.empty(shape, dtype)
    if isinstance(like, Sparse) and axis < like.sparse_dim:
        pattern, blocks = like.pattern, arrays[0].size // shape[0]
        runs = pattern.cache.fetch(FIBRES, lambda: _fibres(pattern, axis), axis)
        starts = runs.starts
        if blocks > 1:  # each cell of a dense block has fibres of its own, one after the other
            starts = np.append(starts[:-1] + shape[0] * np.arange(blocks)[:, None], arrays[0].size)
        arranged = (runs.arranged(converted(one, working)).reshape(-1, blocks).T for one in arrays)
        result = function(starts, *map(converted, arranged)).T
        if runs.order is not None:
            result[runs.order] = result.copy()
        return converted(result, dtype).reshape(shape)
    axis += len(shape) - like.ndim
    starts = np.arange(0, arrays[0].size + 1, shape[axis])
    result = function(starts, *(converted(one.swapaxes(axis, -1), working) for one in arrays))
    return converted(result.swapaxes(axis, -1), dtype)


def _fibres(pattern: Pattern, axis: int) -> Runs:
    """Group the entries of a pattern into its fibres along ``axis``."""
    rank = len(pattern.shape)
    if axis == rank - 1 and pattern.has_cheap_rows:
        return Runs(pattern.indptr)
    return in_runs(pattern, tuple(other for other in range(rank) if other != axis))
