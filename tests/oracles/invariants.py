"""What must hold inside every sparse tensor: sorted indices, and cached data that is up to date.

This alone of the oracles reads private storage, since a public accessor would fill the caches.
"""

import math

import numpy as np

from sparsekit.storage.cache import (
    COALESCED,
    EXPANDED_PATTERN,
    OTHER_FORM,
    PRODUCT_PLAN,
    TRANSPOSED_PATTERN,
    UPLOADED,
)
from sparsekit.storage.sparse import Sparse


def same(x, y):
    return x.shape == y.shape and bool(((x == y) | ((x != x) & (y != y))).all())


def checked_cells(tensor):
    """The dense array and the stored cells of a tensor, whose storage is checked on the way."""
    data = tensor._storage
    assert tensor.is_coalesced() == isinstance(data, Sparse)
    if isinstance(data, Sparse):
        dense, stored = _cells(data, _checked_coords(data.pattern))
        _check_caches(data, dense, stored)
        return dense, stored
    coords = data.uncoalesced.coords
    _check_indices(coords, data.uncoalesced.shape)
    assert not _ascend(coords), "ordered entries are said to be uncoalesced"
    dense, stored = _cells(data, coords)
    if summed := data.cache.get(COALESCED):
        _check_equal(summed, dense, stored, "the cached coalesced form")
    return dense, stored


def _cells(data, coords):
    values = data.values
    assert values.shape == (coords.shape[1], *data.shape[len(coords) :]), values.shape
    assert values.flags.c_contiguous, "values are strided"
    assert values.dtype.isnative, values.dtype
    assert isinstance(data.fill, np.generic), type(data.fill)
    assert data.fill.dtype == values.dtype, (data.fill.dtype, values.dtype)  # int64 has two types
    assert data.layout == "coo" or (data.ndim in (2, 3) and values.ndim == 1), data.shape
    dense, stored = np.full(data.shape, data.fill), np.zeros(data.shape, bool)
    dense[tuple(coords)], stored[tuple(coords)] = 0, True
    if isinstance(data, Sparse):
        dense[tuple(coords)] = values
    else:
        with np.errstate(all="ignore"):
            np.add.at(dense, tuple(coords), values)
    return dense, stored


def _ascend(coords):
    cells = coords.T.tolist()
    return all(map(list.__lt__, cells, cells[1:]))


def _check_width(array, largest):
    assert array.dtype == (np.int32 if largest < 2**31 else np.int64), (array.dtype, largest)
    assert array.flags.c_contiguous, "indices are strided"
    assert not array.flags.writeable, "indices are writable"


def _check_indices(coords, shape):
    _check_width(coords, max(shape))
    assert len(coords) == len(shape), (coords.shape, shape)
    assert ((coords >= 0) & (shape > coords.T).T).all(), f"{coords} is outside {shape}"


def _checked_coords(pattern):
    """The coordinates, from whichever forms the pattern holds; they must agree."""
    forms = pattern._coords, pattern._indptr
    coords, indptr = (pattern.cache.get(OTHER_FORM) if one is None else one for one in forms)
    _check_width(pattern.cols, max(pattern.shape))
    if indptr is not None:
        _check_width(indptr, pattern.nnz)
        assert len(indptr) == math.prod(pattern.shape[:-1]) + 1, (indptr, pattern.shape)
        assert (indptr[0], indptr[-1]) == (0, pattern.nnz), indptr
        rows = np.argwhere(np.ones((*pattern.shape[:-1], 1), bool))
        from_rows = rows.repeat(np.diff(indptr), axis=0).T.astype(pattern.cols.dtype, "C")
        from_rows[-1] = pattern.cols
        from_rows.setflags(write=False)
        assert coords is None or same(coords, from_rows), "coords and indptr disagree"
        coords = from_rows if coords is None else coords
    _check_indices(coords, pattern.shape)
    assert same(coords[-1], pattern.cols), "coords and cols disagree"
    assert _ascend(coords), f"{coords} is unsorted or has duplicates"
    return coords


def _check_equal(data, dense, stored, what):
    found, found_stored = _cells(data, _checked_coords(data.pattern))
    assert same(found, dense), f"{what} has other values"
    assert same(found_stored, stored), f"{what} has other cells"


def _unsplit_pointers(plan):
    """Return a plan's row pointers, without those that it added inside its long rows."""
    indptr = plan.matrix.indptr
    assert (np.diff(indptr) >= 0).all(), "the plan's row pointers decrease"
    if getattr(plan, "_finish", None) is None:
        return indptr
    long_rows = np.repeat(*plan._finish.call.args)  # the row of each added pointer
    return np.delete(indptr, long_rows + 1 + np.arange(len(long_rows)))


def _check_caches(data, dense, stored):
    """Transposes, permutations, expansions and product plans describe this very tensor."""
    pattern = data.pattern
    if transpose := data.kept_transpose:
        _check_equal(transpose, dense.mT, stored.mT, "the cached transpose")
    if plan := data.cache.get(PRODUCT_PLAN):
        own = data.source or data
        assert same(_unsplit_pointers(plan), own.pattern.indptr), "the plan has other rows"
        assert same(plan.matrix.indices, own.pattern.cols), "the plan has other columns"
        assert same(plan.matrix.values, own.values), "the plan has other values"
    for slot, cached in list(pattern.cache.items()):
        kind, key = slot if isinstance(slot, tuple) else (slot, None)
        if kind is TRANSPOSED_PATTERN:
            assert same(_mask(cached[0]), _mask(pattern).mT), "the cached pattern is no transpose"
        elif kind is UPLOADED and key[0] == "transpose":
            moved = _checked_coords(pattern)[:, cached]
            moved[[-2, -1]] = moved[[-1, -2]]
            transposed, _ = pattern.cache[TRANSPOSED_PATTERN]
            assert same(moved, _checked_coords(transposed)), "the cached order is no transpose"
        elif kind is EXPANDED_PATTERN:
            assert (_mask(cached[0]).T == _mask(pattern).T).all(), "the blocks have other cells"


def _mask(pattern):
    mask = np.zeros(pattern.shape, bool)
    mask[tuple(_checked_coords(pattern))] = True
    return mask
