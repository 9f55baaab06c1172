"""Patterns as CSR matrices for the kernels, including hypersparse ones with too many rows."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from sparsekit.storage.arrays import MAX_LENGTH, Array, Shape
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.positions import can_count, run_starts
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import index_dtype

_KEYS_PER_ROW = 1024


def rows_in_use(a: Pattern) -> tuple[Array | None, Array]:
    """Return the coordinates of the non-empty rows, and their row pointers.

    If there are only O(nnz) rows, return None and the pointers of all rows instead.
    """
    if can_count(a.height, a.nnz, bytes_each=32):  # kernels keep several numbers for each row
        return None, a.indptr
    rows = a.coords[:-1]
    indptr = run_starts(rows).astype(index_dtype(a.nnz))
    return rows[:, indptr[:-1]], indptr


def pattern_of_rows(shape: Shape, names: Array | None, indptr: Array, cols: Array) -> Pattern:
    """Return the pattern of ``cols`` in rows as `rows_in_use` describes them."""
    if names is None:
        return Pattern.from_rows(shape, indptr, cols)
    return Pattern.from_coords(shape, np.vstack([names.repeat(np.diff(indptr), 1), cols]))


def as_rows(*patterns: Pattern) -> tuple[list[CsrMatrix], Callable[[CsrMatrix], Pattern]]:
    """Return patterns of one shape as CSR matrices to merge, and a function that converts back.

    If there are too many rows for row pointers, each entry gets one sortable key as its column, and
    the keys are split into artificial rows so that threads can share the work.
    """
    shape = patterns[0].shape
    pointer_bytes = 4 * (len(patterns) + 1)  # the result has pointers too
    if can_count(patterns[0].height, sum([one.nnz for one in patterns]), pointer_bytes):
        given = [one.rows for one in patterns]
        return given, lambda rows: Pattern.from_rows(shape, rows.indptr, rows.indices)
    if 0 < math.prod(shape) <= MAX_LENGTH:
        cells, keys = None, [one.offsets(shape) for one in patterns]
    else:
        cells, keys = _rank_keys(patterns)

    def to_pattern(rows: CsrMatrix) -> Pattern:
        coords = np.unravel_index(rows.indices, shape) if cells is None else cells[:, rows.indices]
        return Pattern.from_coords(shape, coords)

    cuts = max(keys, key=len)[_KEYS_PER_ROW::_KEYS_PER_ROW]
    width = math.prod(shape) if cells is None else cells.shape[1]
    rows = [CsrMatrix(np.r_[0, one.searchsorted(cuts), len(one)], one, width) for one in keys]
    return rows, to_pattern


def _rank_keys(patterns: Sequence[Pattern]) -> tuple[Array, list[Array]]:
    """Return the cell of each key, and each pattern's keys, where flat indices would overflow.

    An entry's key is the number of entries, in all the patterns, that precede it.
    """
    # Big-endian coordinates compare as strings do, and each run of strings is already sorted.
    dtype, rank = patterns[0].cols.dtype, len(patterns[0].shape)
    digit, size = dtype.newbyteorder(">"), dtype.itemsize * rank
    words = [np.asarray(one.coords.T, digit, "C").view(f"S{size}").ravel() for one in patterns]
    keys = [np.arange(len(own)) for own in words]
    for own, other in itertools.permutations(range(len(words)), 2):
        keys[own] += words[other].searchsorted(words[own])
    del words
    cells = np.empty((rank, sum(map(len, keys))), dtype)
    for one, own_keys in zip(patterns, keys, strict=True):
        cells[:, own_keys] = one.coords
    return cells, keys
