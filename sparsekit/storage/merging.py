"""The union and the intersection of two patterns, which may broadcast."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsekit.storage.arrays import MAX_LENGTH, Array, DType, require_memory
from sparsekit.storage.listing import labelled
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.rearrange import Rearrangement
from sparsekit_kernels.merge import Rows, merge_positions, merge_values

_KEYS_PER_ROW = 1024


def _as_rows(a: Pattern, b: Pattern) -> tuple[Rows, Rows, Callable[[Rows], Pattern]]:
    """Two patterns of one shape as rows for the merge kernel, and the way back for its result.

    Where there are more rows than entries, each entry gets one sortable key instead, and the
    keys are cut into rows at will.
    """
    shape = a.shape
    if a.height <= a.nnz + b.nnz:
        return (
            Rows(a.indptr, a.cols),
            Rows(b.indptr, b.cols),
            lambda r: Pattern.from_rows(shape, *r),
        )
    if 0 < math.prod(shape) <= MAX_LENGTH:
        cells, keys = None, [a.offsets(shape), b.offsets(shape)]
    else:
        cells, keys = _ranked(a, b)

    def to_pattern(rows: Rows) -> Pattern:
        coords = np.unravel_index(rows.indices, shape) if cells is None else cells[:, rows.indices]
        return Pattern.from_coords(shape, coords)

    cuts = max(keys, key=len)[_KEYS_PER_ROW::_KEYS_PER_ROW]
    a_rows, b_rows = (Rows(np.r_[0, one.searchsorted(cuts), len(one)], one) for one in keys)
    return a_rows, b_rows, to_pattern


def _ranked(a: Pattern, b: Pattern) -> tuple[Array, list[Array]]:
    """Cells by key, and keys where offsets would overflow: how many entries of both come first."""
    # Big-endian coordinates compare as strings do, and both runs of strings are already sorted.
    digit, size = a.cols.dtype.newbyteorder(">"), a.cols.itemsize * len(a.shape)
    words = [np.asarray(one.coords.T, digit, "C").view(f"S{size}").ravel() for one in (a, b)]
    keys = [other.searchsorted(own) + np.arange(len(own)) for own, other in (words, words[::-1])]
    del words
    cells = np.empty((len(a.shape), a.nnz + b.nnz), a.cols.dtype)
    cells[:, keys[0]], cells[:, keys[1]] = a.coords, b.coords
    return cells, keys


def merged(a: Pattern, b: Pattern, is_union: bool) -> tuple[Pattern, Array, Array]:
    """The merge of patterns of one shape, and each cell's position in ``a`` and ``b``, or -1."""
    a_rows, b_rows, to_pattern = _as_rows(a, b)
    rows, in_a, in_b = merge_positions(a_rows, b_rows, is_union)
    return to_pattern(rows), in_a, in_b


def merged_values(
    a: Pattern, b: Pattern, is_union: bool, combine: Any, operands: Any, dtype: DType
) -> tuple[Pattern, Array]:
    """The merge of patterns of one shape, with values computed on the way; see `merge_values`."""
    a_rows, b_rows, to_pattern = _as_rows(a, b)
    rows, values = merge_values(a_rows, b_rows, is_union, combine, operands, dtype)
    return to_pattern(rows), values


def union(a: Pattern, b: Pattern) -> Pattern:
    return a if a.same_as(b) else merged(a, b, is_union=True)[0]


def intersection(a: Pattern, b: Pattern) -> Pattern:
    """The cells that both store once they are broadcast together, without broadcasting either."""
    if a.shape == b.shape:
        return a if a.same_as(b) else merged(a, b, is_union=False)[0]
    shape = tuple(m if n == 1 else n for m, n in zip(a.shape, b.shape, strict=True))
    a_keys, b_keys, count = shared_keys(a, b)
    matches = np.bincount(b_keys, minlength=count)
    repeats = matches[a_keys]
    total = int(repeats.sum())
    require_memory(total * 8 * (len(shape) + 2), f"a result with {total:,} entries")
    # Each entry of `a` pairs with the run of entries of `b` that has its key.
    run_starts = (matches.cumsum() - matches)[a_keys] - (repeats.cumsum() - repeats)
    partners = b_keys.argsort(kind="stable")[np.repeat(run_starts, repeats) + np.arange(total)]
    coords = np.maximum(np.repeat(a.coords, repeats, axis=1), b.coords[:, partners])
    return Rearrangement.sorting(shape, coords).pattern


def shared_keys(a: Pattern, b: Pattern) -> tuple[Array, Array, int]:
    """Keys below a count, equal for entries that agree on every axis where neither broadcasts."""
    axes = [axis for axis, length in enumerate(a.shape) if length == b.shape[axis]]
    shape = tuple(a.shape[axis] for axis in axes)
    if math.prod(shape) <= a.nnz + b.nnz:  # so few that cells can be numbered without a sort
        common = tuple(length if axis in axes else 1 for axis, length in enumerate(a.shape))
        return a.offsets(common), b.offsets(common), math.prod(shape)
    cells, (a_keys, b_keys) = labelled(shape, a.coords[axes], b.coords[axes])
    return a_keys, b_keys, cells.shape[1]
