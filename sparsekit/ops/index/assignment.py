"""Assignment and addition to a selection of a sparse tensor. The input is never changed."""

from typing import Any, cast

import numpy as np

from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.ops.index.indexers import Indexer
from sparsekit.ops.index.selection import Selection
from sparsekit.ops.index.take import (
    entries_at,
    listed_cells,
    selected_entries,
    without_whole_blocks,
)
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.storage.align import values_at
from sparsekit.storage.arrays import (
    Array,
    DType,
    Shape,
    allocate,
    as_array_for,
    broadcast_shapes,
    differs,
    require_finite_for,
)
from sparsekit.storage.keys import unique_cells
from sparsekit.storage.merging import merged
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.positions import raveled
from sparsekit.storage.sparse import Sparse, sparsified


def as_assigned(value: Any, dtype: DType) -> Any:
    """Cast a number, list, array or sparse data to ``dtype``, as NumPy's assignment does.

    Python's integers go straight to ``dtype``, so none wraps around or is rounded.
    """
    if type(value) is np.ndarray and value.dtype is dtype:
        return converted(value)
    if isinstance(value, Sparse):
        return value.with_values(
            as_assigned(value.values, dtype), as_assigned(value.fill, dtype)[()]
        )
    checked = as_array_for(value, dtype) if isinstance(value, list | tuple) else value
    require_assignable(checked, dtype)
    with np.errstate(all="ignore"):
        return np.asarray(value, dtype, "C")


def as_addend(value: Any, dtype: DType) -> Any:
    """Return ``value`` as sparse or dense data that can be added to cells of ``dtype``."""
    require_assignable(value, dtype)
    value = value if isinstance(value, Sparse) else np.asarray(value)
    # NumPy would add int64 to uint64 in float64, and round the sum.
    are_integers = dtype.kind in "iu" and value.dtype.kind in "iu"
    return as_assigned(value, dtype) if are_integers else value


def require_assignable(value: object, dtype: DType) -> None:
    """Raise if ``value`` is complex, NaN or infinite, and ``dtype`` cannot hold that."""
    is_complex = isinstance(value, complex) or getattr(value, "dtype", dtype).kind == "c"
    if is_complex and dtype.kind not in "cb":
        raise TypeError(f"a complex value does not fit into {dtype}; cast the tensor first")
    require_finite_for(dtype, value)


def assigned(x: Sparse, selection: Selection, value: Any) -> Sparse:
    """Return ``x`` with the selected cells set to ``value``, which has the dtype of ``x``.

    Cells that are set to the fill become unstored.
    """
    value = _as_broadcastable(value, selection.shape)
    if 0 in selection.shape:
        return x
    if (found := _stored_targets(x, selection, value, x.fill)) is not None:
        values = converted(x.flat.values, copy=True)
        values[found] = value
        return x.like(x.flat.pattern, values)
    value = broadcast_value(value, selection.shape, x.fill)
    source, indexers = _prepare_blocks(x, selection, value)
    cleared = selected_entries(source.pattern, indexers)[0]
    if not value.pattern.nnz:
        return without_entries(source, cleared)
    coords, is_last = value.coords, np.ones(value.pattern.nnz, bool)
    for indexer in indexers:
        lengths = tuple(x.shape[axis] for axis in indexer.axes)
        is_last &= indexer.is_last(_positions(indexer, coords), lengths)
    cells = _source_coords(indexers, coords[:, is_last], x.ndim)
    dropped = cleared[np.isin(cleared, entries_at(source.pattern, cells), invert=True)]
    pattern, values, entries = _with_cells_added(without_entries(source, dropped), cells)
    values[entries] = value.values[is_last]
    return x.like(pattern, values)


def accumulated(x: Sparse, selection: Selection, value: Any) -> Sparse:
    """Return ``x`` with ``value`` added to each selected cell, as often as it is selected."""
    value = _as_broadcastable(value, selection.shape)
    if 0 in selection.shape:
        return x
    if (entries := _stored_targets(x, selection, value, 0)) is not None:
        pattern, values = x.flat.pattern, converted(x.flat.values, copy=True)
        addends = np.broadcast_to(value, entries.shape)
    else:
        value = broadcast_value(value, selection.shape, 0)
        if not value.pattern.nnz:
            return x
        cells, addends = _source_coords(selection.indexers, value.coords, x.ndim), value.values
        pattern, values, entries = _with_cells_added(x.flat, cells)
    with np.errstate(all="ignore"):
        np.add.at(values, entries.ravel(), addends.ravel())
    return x.like(pattern, values)


def masked(x: Sparse, mask: Any, value: Array) -> Sparse:
    """Return ``x`` with the 0-d ``value`` wherever ``mask``, which broadcasts to it, is True."""
    x = x.flat
    if not differs(value, x.fill):
        return x.keeping(~values_at(mask, x))
    if not isinstance(mask, Sparse):
        mask = sparsified(np.atleast_1d(mask), max(mask.ndim, 1))
    return cast(Sparse, elementwise(np.where, mask.without_false, value, x)).in_layout_of(x)


def without_entries(x: Sparse, dropped: Array) -> Sparse:
    """Return ``x`` without the entries at the ascending positions ``dropped``."""
    if not len(dropped):
        return x
    old, values = x.pattern, np.delete(x.values, dropped, axis=0)
    if len(old.shape) > 1 and old.has_cheap_rows:
        indptr = old.indptr - dropped.searchsorted(old.indptr)
        return x.like(Pattern.from_rows(old.shape, indptr, np.delete(old.cols, dropped)), values)
    return x.like(Pattern.from_coords(old.shape, np.delete(old.coords, dropped, axis=1)), values)


def _stored_targets(x: Sparse, selection: Selection, value: Any, unstored: Any) -> Array | None:
    """Return the entries of ``x.flat`` that an update changes, or None if the pattern might.

    The pattern stays if the index lists only stored cells, and ``value`` is dense and nowhere equal
    to ``unstored``. The entries have the selection's shape.
    """
    if isinstance(value, Sparse) or (cells := listed_cells(selection.indexers, x.ndim)) is None:
        return None
    if not differs(value, unstored).all():
        return None
    entries = entries_at(x.flat.pattern, cells)
    return entries.reshape(selection.shape or 1) if entries.min() >= 0 else None


def _prepare_blocks(x: Sparse, selection: Selection, value: Sparse) -> tuple[Sparse, list[Indexer]]:
    """Expand the dense blocks of ``x`` for an assignment; return it and the indexers to use.

    Blocks that the assignment only drops whole are not expanded.
    """
    if value.pattern.nnz:
        return x.flat, selection.indexers
    source, rest = without_whole_blocks(x, selection, min_rank=0)
    return source, rest.indexers


def _as_broadcastable(value: Any, shape: Shape) -> Any:
    """Return ``value`` reshaped to broadcast to ``shape``, with at least one axis.

    Surplus leading axes of length 1 are dropped, as in NumPy's assignment.
    """
    own = value.shape
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    if broadcast_shapes(own, shape) != shape:
        raise ValueError(
            f"a value of shape {value.shape} does not fit a selection of shape {shape}"
        )
    return reshaped(value, own or (1,))


def broadcast_value(value: Any, shape: Shape, fill: Any) -> Sparse:
    """Return ``value`` as sparse data with this fill, broadcast to ``shape`` or else to (1,)."""
    value = _as_broadcastable(value, shape)
    if isinstance(value, Sparse) and differs(value.fill, fill):
        value = value.to_array()
    data: Sparse = value.flat if isinstance(value, Sparse) else sparsified(value, value.ndim, fill)
    return data.broadcast_to(shape or (1,))


def _positions(indexer: Indexer, coords: Array) -> Array:
    """Return the indexer's position for each column of ``coords``, which index the selection."""
    return raveled(coords[list(indexer.outputs)], indexer.shape)


def _source_coords(indexers: list[Indexer], coords: Array, rank: int) -> Array:
    """Map coordinates in the selection to coordinates in the indexed tensor."""
    source_coords = np.empty((rank, coords.shape[1]), np.int64)
    for indexer in indexers:
        source_coords[list(indexer.axes)] = indexer.source_coords(_positions(indexer, coords))
    return source_coords


def _with_cells_added(x: Sparse, coords: Array) -> tuple[Pattern, Array, Array]:
    """Add the cells ``coords`` to the pattern of ``x``.

    Return the new pattern, a writable copy of the values on it, and the entry of each of those
    cells.
    """
    entries = entries_at(x.pattern, coords)
    if entries.min(initial=0) >= 0:
        return x.pattern, converted(x.values, copy=True), entries
    distinct, (labels,) = unique_cells(x.shape, coords)
    pattern, in_x, in_new = merged(x.pattern, Pattern.from_coords(x.shape, distinct), is_union=True)
    is_old, entries = in_x >= 0, np.flatnonzero(in_new >= 0)[labels]
    del in_x, in_new
    values = allocate((pattern.nnz,), x.fill)
    values[is_old] = x.values
    return pattern, values, entries
