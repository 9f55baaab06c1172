"""Products of two sparse factors, in memory that follows the entries and never an axis."""

import math

import numpy as np

from sparsekit.ops.engine.reshape import raveled
from sparsekit.storage.arrays import (
    Array,
    DType,
    Shape,
    broadcast_shapes,
    computed_in,
    require_memory,
)
from sparsekit.storage.listing import labelled
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.places import CPU, converted
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.records import Sparse
from sparsekit_kernels import spgemm
from sparsekit_kernels.compress import compress_rows
from sparsekit_kernels.masked_spgemm import dot_rows
from sparsekit_kernels.merge import Rows
from sparsekit_kernels.runtime import index_dtype

MAX_DIRECT_WIDTH = 1 << 16  # an accumulator may be this wide, or as wide as there are entries


def sparse_by_sparse(a: Sparse, b: Sparse) -> Sparse | Array:
    """``a @ b`` for shapes that fit. That of two vectors is a 0-d array."""
    if a.place != CPU:
        raise TypeError("sparse by sparse has no GPU kernel; move the operands with cpu() first")
    left = a.flat.with_axis(0) if a.ndim == 1 else a.flat
    right = b.flat.with_axis(1) if b.ndim == 1 else b.flat
    product = _of_matrices(left, right)
    if a.ndim == b.ndim == 1:
        return product.to_array().reshape(())
    if a.ndim == 1:
        product = product.without_axis(product.ndim - 2)
    if b.ndim == 1:
        product = product.without_axis(product.ndim - 1)
    return a.like(product.pattern, product.values, product.fill)


def _of_matrices(a: Sparse, b: Sparse) -> Sparse:
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if a.shape[:-2] != batch:
        copies = math.prod(batch) // max(math.prod(a.shape[:-2]), 1)
        if copies * a.pattern.nnz > 2 * (a.pattern.nnz + b.pattern.nnz):
            return _side_by_side(a.with_rank(len(batch) + 2), b.with_rank(len(batch) + 2), batch)
        a = a.broadcast_to(batch + a.shape[-2:])
    shape, dtype = a.shape[:-1] + b.shape[-1:], np.promote_types(a.dtype, b.dtype)
    working = computed_in(dtype)

    row_names, a_indptr = _rows_in_use(a.pattern)
    a_cols, b_indptr = _inner_axis(a.pattern, b.pattern)
    column_names, b_cols, width = None, b.pattern.cols, shape[-1]
    if width > max(MAX_DIRECT_WIDTH, a.pattern.nnz + b.pattern.nnz):
        (column_names,), (b_cols,) = labelled((width,), b_cols[None])
        width = len(column_names)
    left, right = Rows(a_indptr, a_cols), Rows(b_indptr, b_cols)

    effort, at_least = spgemm.survey(left, right)
    _require_room("at least ", at_least, b_cols.dtype, working)  # counting could take hours
    indptr = spgemm.count_entries(left, right, width, effort)
    _require_room("", indptr.item(-1), b_cols.dtype, working)
    a_values, b_values = converted(a.values, working), converted(b.values, working)
    cols, values = spgemm.multiply(left, a_values, right, b_values, width, effort, indptr)

    cols = cols if column_names is None else column_names[cols]
    if row_names is None:
        pattern = Pattern.from_rows(shape, indptr, cols)
    else:
        pattern = Pattern.from_coords(
            shape, np.vstack([row_names.repeat(np.diff(indptr), 1), cols])
        )
    return a.like(pattern, converted(values, dtype), dtype.type(0))


def _side_by_side(a: Sparse, b: Sparse, batch: Shape) -> Sparse:
    """Rather than repeat ``a``, join the matrices of ``b`` that share it into one wide matrix."""
    shape = (*batch, a.shape[-2], b.shape[-1])
    joined = [axis for axis, length in enumerate(batch) if a.shape[axis] != length]
    outer = [*joined, -1]
    names, (cols,) = labelled(tuple(shape[axis] for axis in outer), b.coords[outer])

    rows = [1 if axis in joined else length for axis, length in enumerate(b.shape[:-1])]
    coords = np.vstack([b.coords[:-1], cols])
    coords[joined] = 0
    wide = b.like(*Rearrangement.sorting((*rows, names.shape[1]), coords).move(b.values))

    product = _of_matrices(a, wide)
    coords, values = product.coords.astype(coordinate_dtype(shape)), product.values
    del product  # its indices need not outlive the sort
    coords[outer] = names[:, coords[-1]]
    pattern, values = Rearrangement.sorting(shape, coords).move(values)
    return a.like(pattern, values, values.dtype.type(0))


def sampled_dots(a: Sparse, b: Sparse, mask: Sparse) -> Sparse:
    """``a @ b.mT`` at the stored cells of ``mask``, summed over the batch axes that it lacks.

    ``a`` has the whole batch, to which those of ``b`` and ``mask`` together broadcast. The work is
    that of ``mask @ b``.
    """
    b, cells = (one.flat.with_rank(a.ndim) for one in (b, mask))
    batch, row = range(a.ndim - 2), a.ndim - 2
    summed = [axis for axis in batch if cells.shape[axis] != a.shape[axis]]
    kept = [axis for axis in batch if axis not in summed]
    a, b = (one.flat.permuted((*kept, row, *summed, row + 1)) for one in (a, b))
    split = len(kept) + 1  # the axes after these are all summed over, as one

    at = cells.coords
    height, (a_rows, mask_rows) = _keys(a.shape[:split], a.coords[:split], at[[*kept, row]])
    met = at[[*kept, row + 1]]
    met[[length == 1 for length in b.shape[:split]]] = 0
    depth, (b_rows, mask_cols) = _keys(b.shape[:split], b.coords[:split], met)
    width, (a_cols, b_cols) = _keys(a.shape[split:], a.coords[split:], b.coords[split:])

    dtype = computed_in(np.promote_types(a.dtype, b.dtype))
    left = Rows(_pointers(a_rows, height), a_cols), converted(a.values, dtype)
    right = Rows(_pointers(b_rows, depth), b_cols), converted(b.values, dtype)
    values = dot_rows(*left, *right, Rows(_pointers(mask_rows, height), mask_cols), width)
    return mask.with_values(values.reshape(mask.values.shape), dtype.type(0))


def _keys(shape: Shape, *parts: Array) -> tuple[int, list[Array]]:
    """A count that is O(entries), and keys below it in the order of the given coordinates."""
    count = math.prod(shape)
    if count > max(MAX_DIRECT_WIDTH, sum(part.shape[1] for part in parts)):
        names, keys = labelled(shape, *parts)
        count = names.shape[1]
    else:
        keys = [part[0] if len(shape) == 1 else raveled(part, shape) for part in parts]
    return count, [converted(one, index_dtype(count)) for one in keys]


def _require_room(bound: str, count: int, index: DType, dtype: DType) -> None:
    nbytes = count * (index.itemsize + dtype.itemsize)
    require_memory(nbytes, f"a product with {bound}{count:,} entries")


def _pointers(rows: Array, count: int) -> Array:
    indptr = np.zeros(count + 1, index_dtype(len(rows)))
    compress_rows(rows, indptr)
    return indptr


def _rows_in_use(a: Pattern) -> tuple[Array | None, Array]:
    """Row pointers: of all rows, or of those whose coordinates are returned too."""
    if a.height <= a.nnz:
        return None, a.indptr
    rows = a.coords[:-1]
    is_start = np.ones(a.nnz + 1, bool)
    is_start[1:-1] = (rows[:, 1:] != rows[:, :-1]).any(axis=0)
    indptr = np.flatnonzero(is_start).astype(index_dtype(a.nnz))
    return rows[:, indptr[:-1]], indptr


def _inner_axis(a: Pattern, b: Pattern) -> tuple[Array, Array]:
    """For each entry of ``a``, the row of ``b`` that it meets; and the pointers of those rows."""
    stack: Shape = (1,) * (len(a.shape) - len(b.shape)) + b.shape[:-2]
    if b.has_cheap_rows or math.prod(b.shape[:-1]) <= a.nnz:
        return a.offsets((*stack, 1, a.shape[-1])), b.indptr
    axes = [axis - len(stack) - 2 for axis, length in enumerate(stack) if length != 1]
    shape = tuple(b.shape[axis] for axis in [*axes, -2])
    names, (cols, rows) = labelled(shape, a.coords[[*axes, -1]], b.coords[[*axes, -2]])
    return cols, _pointers(rows, names.shape[1])
