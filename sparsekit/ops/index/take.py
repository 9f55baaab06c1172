"""Reading a selection from a sparse tensor.

A list of cells is looked up by binary search, and rows or columns of a matrix are copied by CSR
kernels. Any other selection tests each entry of the rows that it touches, and sorts the result.
"""

import bisect
import copy
import math
import operator
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from sparsekit.ops.index.indexers import Indexer, Lookup, Stride
from sparsekit.ops.index.selection import Selection, plain_positions
from sparsekit.storage.align import values_at
from sparsekit.storage.arrays import Array, Shape, require_entries
from sparsekit.storage.keys import unique_cells
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.positions import raveled, run_starts, runs, unraveled
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.structure import copying
from sparsekit_kernels.cpu.structure.gather import gather
from sparsekit_kernels.cpu.structure.locate import locate_in_coords, locate_in_rows
from sparsekit_kernels.cpu.structure.select import (
    pointers_of_rows,
    slice_columns,
    take_columns,
    take_rows,
)
from sparsekit_kernels.csr import CsrMatrix

MIN_ENTRIES_PER_SEARCH = 8  # with fewer, looking at every entry beats searching for some

_ALL = slice(None)
_COLUMNS_PER_ENTRY = 32  # up to here, a table with a number for each column beats searching
_SMALL_TABLE = 1 << 15  # up to this many columns, the table is always worth making
_MAX_KEPT_ALIVE = 3  # a view may keep alive an array this many times its own size


def read_selection(x: Sparse, selection: Selection) -> Data:
    """Return the selected cells, as `Sparse` or, if there are no axes, as a 0-d array."""
    if 0 in selection.shape:
        return x.like(Pattern.without_entries(selection.shape), np.empty(0, x.dtype))
    if x.source and (swapped := _transposed_selection(selection, x.shape)):
        rows = cast(Sparse, read_selection(x.source, swapped))
        return rows.mT if rows.ndim == 2 else rows
    if x.values.ndim > 1:  # expand only the dense blocks that may be read
        entries, coords = _candidate_entries(x.pattern, selection.indexers)
        if len(entries) < x.pattern.nnz:
            x = x.like(Pattern.from_coords(x.pattern.shape, coords), x.values[entries])
    x, (shape, indexers) = without_whole_blocks(x, selection, min_rank=1)
    if not shape:
        cell = [[indexer.span.start] for indexer in indexers if isinstance(indexer, Stride)]
        entry = entries_at(x.pattern, np.array(cell, np.int64)).item()
        return np.array(x.fill if entry < 0 else x.values[entry])
    if len(indexers) == 1 and isinstance(lookup := indexers[0], Lookup):  # a list of cells
        is_in_order = list(lookup.axes) == sorted(lookup.axes)
        cells = lookup.cells if is_in_order else lookup.cells[np.argsort(lookup.axes)]
        return from_entries(x, entries_at(x.pattern, cells), shape)
    found = _select_in_csr(x, shape, indexers)
    if found is not None:
        return x.like(*found)
    entries, coords = selected_entries(x.pattern, indexers)
    result = np.empty((len(shape), len(entries)), coordinate_dtype(shape))
    for indexer in indexers:
        repeats, positions = indexer.positions_reading(*_on_axes_of(indexer, coords, x.shape))
        if repeats is not None and len(positions) > len(entries):
            entries, coords, result = (one.repeat(repeats, -1) for one in (entries, coords, result))
        result[list(indexer.outputs)] = unraveled(positions, indexer.shape)
    return x.like(*Rearrangement.sorting(shape, result, entries).move(x.values))


def _transposed_selection(selection: Selection, shape: Shape) -> Selection | None:
    """Turn a selection of whole columns into one of rows of the transpose; else return None."""
    if len(selection.indexers) != 2:
        return None
    rows, columns = sorted(selection.indexers, key=operator.attrgetter("axes"))
    is_whole = rows.axes == rows.outputs == (0,) and _is_whole(rows, shape)
    if not (is_whole and columns.axes == (1,) and len(columns.outputs) < 2):
        return None
    picked = copy.copy(columns)
    picked.axes, picked.outputs = (0,), (0,) * len(columns.outputs)
    whole = Stride(1, len(picked.outputs), range(shape[0]))
    return Selection(selection.shape[::-1], [picked, whole])


def read_matrix(x: Sparse, index: object) -> Data | None:
    """Return ``x[index]`` for a matrix and integers, slices or vectors; or else None.

    This fast path exists because parsing a general index costs more than most such selections.
    """
    items: Any = index if type(index) is tuple and len(index) == 2 else (index, _ALL)
    if not x.ndim == x.sparse_dim == 2:
        return None
    is_pair = type(items[0]) is type(items[1]) is np.ndarray
    if is_pair and not (items[0].shape == items[1].shape and items[0].dtype.kind == "i"):
        return None
    rows, columns = plain_positions(items[0], 0, x.shape), plain_positions(items[1], 1, x.shape)
    if rows is None or columns is None:
        return None
    if x.source and isinstance(rows, range) and len(rows) == x.shape[0]:
        return None  # whole columns of a lazy transpose are rows of its source
    if not x.pattern.has_cheap_rows:
        return None
    indptr, cols = x.pattern.indptr, x.pattern.cols
    if isinstance(rows, int) and isinstance(columns, int):
        end = indptr.item(rows + 1)
        entry = bisect.bisect_left(cols, columns, indptr.item(rows), end)
        return np.array(x.values[entry] if entry < end and cols[entry] == columns else x.fill)
    if isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray):
        if len(rows) != len(columns):
            return None
        return from_entries(x, locate_in_rows(indptr, cols, rows, columns), rows.shape)
    shape = tuple([len(one) for one in (rows, columns) if not isinstance(one, int)])
    listed = range(rows, rows + 1) if isinstance(rows, int) else rows
    found = _rows_and_columns(x, listed, columns, shape)
    return None if found is None else x.like(*found)


def read_masked(x: Sparse, mask: Sparse) -> Sparse:
    """Return ``x[mask]`` for a mask of the same shape whose fill is False, without sorting."""
    x, mask = x.flat, mask.flat
    entry_numbers = x.with_values(np.arange(x.pattern.nnz), np.int64(-1))
    entries = values_at(entry_numbers, mask).compress(mask.values)
    return from_entries(x, entries, entries.shape)


def without_whole_blocks(
    x: Sparse, selection: Selection, min_rank: int
) -> tuple[Sparse, Selection]:
    """Drop from a selection the trailing dense axes that it takes whole.

    Return ``x`` with its other dense axes made sparse, and the remaining selection, which keeps at
    least ``min_rank`` axes.
    """
    shape, indexers, sparse_dim = selection.shape, list(selection.indexers), x.ndim
    while sparse_dim > x.sparse_dim and len(shape) > min_rank:
        last = indexers[-1]
        is_last = last.axes == (sparse_dim - 1,) and last.outputs == (len(shape) - 1,)
        if not (is_last and _is_whole(last, x.shape)):
            break
        shape, indexers, sparse_dim = shape[:-1], indexers[:-1], sparse_dim - 1
    return x.with_sparse_dim(sparse_dim), Selection(shape, indexers)


def selected_entries(pattern: Pattern, indexers: list[Indexer]) -> tuple[Array, Array]:
    """Return the entries that a non-empty selection reads, and their coordinates."""
    if (cells := listed_cells(indexers, len(pattern.shape))) is not None:
        found = entries_at(pattern, cells)
        entries = _distinct(found[found >= 0])
        return entries, pattern.coords_of(entries)
    entries, coords = _candidate_entries(pattern, indexers)
    for indexer in indexers:
        if not _is_whole(indexer, pattern.shape):
            inside = indexer.covers(*_on_axes_of(indexer, coords, pattern.shape)).nonzero()[0]
            entries, coords = entries[inside], coords.take(inside, axis=1)
    return entries, coords


def listed_cells(indexers: list[Indexer], rank: int) -> Array | None:
    """Return the selected cells' coordinates if the index lists them all, or else None."""
    varying = [indexer for indexer in indexers if math.prod(indexer.shape) != 1]
    if len(varying) > 1 or not all(isinstance(indexer, Lookup) for indexer in varying):
        return None
    cells = np.empty((rank, math.prod(varying[0].shape) if varying else 1), np.int64)
    for one in indexers:
        own = one.cells if isinstance(one, Lookup) else one.source_coords(np.zeros(1, np.int64))
        cells[list(one.axes)] = own
    return cells


def entries_at(pattern: Pattern, cells: Array) -> Array:
    """Return for each column of ``cells`` the entry that is stored there, or -1."""
    if len(cells) > 1 and pattern.has_cheap_rows:
        rows = cells[0] if len(cells) == 2 else raveled(cells[:-1], pattern.shape[:-1])
        return locate_in_rows(pattern.indptr, pattern.cols, rows, cells[-1])
    if cells.shape[1] == 1:
        return locate_in_coords(pattern.coords, cells)
    distinct, (labels,) = unique_cells(pattern.shape, cells)  # sorted searches hit the cache
    return gather(locate_in_coords(pattern.coords, distinct.astype(np.int64, order="C")), labels)


def from_entries(x: Sparse, entries: Array, shape: Shape) -> Sparse:
    """Return a tensor whose cells, in row-major order, are ``entries`` of ``x``; -1 is unstored."""
    stored = (entries >= 0).nonzero()[0]
    coords = stored[None] if len(shape) == 1 else unraveled(stored, shape)
    return x.like(Pattern.from_coords(shape, coords), gather(x.values, gather(entries, stored)))


def _distinct(positions: Array) -> Array:
    """Return the sorted distinct positions; faster than ``np.unique``, which hashes."""
    positions = np.sort(positions)
    return positions[run_starts(positions[None])[:-1]]


def _on_axes_of(indexer: Indexer, coords: Array, shape: Shape) -> tuple[Array, Shape]:
    """Restrict coordinates and a shape to the tensor axes of an indexer."""
    return coords[list(indexer.axes)], tuple(shape[axis] for axis in indexer.axes)


def _is_whole(indexer: Indexer, shape: Shape) -> bool:
    """Return whether an indexer is the slice ``:``."""
    return isinstance(indexer, Stride) and indexer.span == range(shape[indexer.axes[0]])


def _as_array(positions: range | Array) -> Array:
    if isinstance(positions, range):
        steps = np.arange(len(positions))
        if positions == range(len(steps)):
            return steps
        return positions.start + positions.step * steps
    return positions


def _candidate_entries(pattern: Pattern, indexers: list[Indexer]) -> tuple[Array, Array]:
    """Return a superset of the selected entries, and their coordinates.

    It is the entries of the selected rows if searching for those pays, and otherwise all entries.
    """
    has_rows = len(pattern.shape) > 1 and pattern.has_cheap_rows
    axes = range(len(pattern.shape) - 1 if has_rows else 1)
    listed = [one.indices_on(axis) for axis in axes for one in indexers if axis in one.axes]
    searches = math.prod(pattern.nnz if one is None else len(one) for one in listed)
    if searches * MIN_ENTRIES_PER_SEARCH >= pattern.nnz:
        return np.arange(pattern.nnz), pattern.coords
    wanted: list[Array] = [_distinct(_as_array(one)) for one in listed if one is not None]
    if not has_rows:
        firsts, keys = pattern.coords[0], wanted[0].astype(pattern.cols.dtype)
        starts = firsts.searchsorted(keys)
        entries = runs(starts, firsts.searchsorted(keys, "right") - starts)
        return entries, pattern.coords.take(entries, axis=1)
    rows = _row_numbers(wanted, pattern.shape)
    starts = pattern.indptr[rows]
    lengths = pattern.indptr[rows + 1] - starts
    entries = runs(starts, lengths)
    coords = unraveled(rows, pattern.shape[:-1]).repeat(lengths, axis=1)
    return entries, np.vstack([coords, pattern.cols[entries]])


def _row_numbers(leading: Sequence[range | Array], shape: Shape) -> Array:
    """Return the CSR row number of each combination of indices on all axes but the last."""
    rows = _as_array(leading[0])
    for length, positions in zip(shape[1:], leading[1:], strict=False):
        rows = np.add.outer(rows * length, _as_array(positions)).ravel()
    return rows


def _select_in_csr(
    x: Sparse, shape: Shape, indexers: list[Indexer]
) -> tuple[Pattern, Array] | None:
    """Select rows and then columns with the CSR kernels; return None if they do not apply."""
    pattern, rank = x.pattern, x.sparse_dim
    if rank < 2 or x.values.ndim > 1 or not pattern.has_cheap_rows:
        return None
    if len(indexers) != rank or any(len(indexer.axes) != 1 for indexer in indexers):
        return None
    in_order = sorted(indexers, key=operator.attrgetter("axes"))
    outputs = [output for indexer in in_order for output in indexer.outputs]
    if outputs != sorted(outputs) or len(in_order[-1].outputs) > 1:
        return None
    leading: list[Any] = [indexer.indices_on(axis) for axis, indexer in enumerate(in_order)]
    if any(one is None for one in leading):
        return None
    columns = leading.pop()
    if math.prod(map(len, leading)) > pattern.height + sum(map(len, leading)):
        return None  # index lists cross into a huge grid
    rows = leading[0] if rank == 2 else _row_numbers(leading, x.shape)
    return _rows_and_columns(x, rows, columns if in_order[-1].outputs else columns[0], shape)


def _rows_and_columns(
    x: Sparse, rows: range | Array, columns: int | range | Array, shape: Shape
) -> tuple[Pattern, Array] | None:
    """Return some columns of some rows, of this ``shape``; or None if a search would be faster."""
    if not isinstance(columns, range | np.ndarray):  # one column, so each row is one cell
        wanted = np.empty(len(rows), np.int64)
        wanted.fill(columns)
        entries = locate_in_rows(x.pattern.indptr, x.pattern.cols, _as_array(rows), wanted)
        cells = from_entries(x, entries, shape)
        return cells.pattern, cells.values
    if isinstance(columns, range) and columns.step == 1:
        matrix = _take_rows(x.rows(), rows)
        if len(columns) < matrix.width:
            matrix = slice_columns(matrix, columns.start, len(columns))
    else:
        expected_entries = x.pattern.nnz * len(rows) // x.pattern.height
        if x.shape[-1] > _COLUMNS_PER_ENTRY * expected_entries + _SMALL_TABLE:
            return None
        matrix = take_columns(_take_rows(x.rows(), rows), _as_array(columns), require_entries)
    return Pattern.from_rows(shape, matrix.indptr, matrix.indices), matrix.values


def _take_rows(matrix: CsrMatrix, rows: range | Array) -> CsrMatrix:
    """Return some rows of a matrix. A long contiguous range shares its read-only arrays."""
    indptr, cols, width, values = matrix
    if isinstance(rows, range) and rows.step == 1:
        if len(rows) == len(indptr) - 1:
            return matrix
        first, last = indptr.item(rows.start), indptr.item(rows.stop)
        if first:
            pointers = indptr[rows.start : rows.stop + 1] - first
        else:
            pointers = _view_or_copy(indptr, rows.start, rows.stop + 1)
        cols, values = _view_or_copy(cols, first, last), _view_or_copy(values, first, last)
        return CsrMatrix(pointers, cols, width, values)
    listed = _as_array(rows)
    pointers = pointers_of_rows(indptr, listed)
    require_entries(pointers.item(-1))
    return take_rows(matrix, listed, pointers)


def _view_or_copy(array: Array, start: int, stop: int) -> Array:
    """Return ``array[start:stop]``, copied if a view would keep far more memory alive."""
    part = array[start:stop]
    owner = part.base if isinstance(part.base, np.ndarray) else array
    return part if _MAX_KEPT_ALIVE * part.nbytes >= owner.nbytes else copying.copy(part, part.dtype)
