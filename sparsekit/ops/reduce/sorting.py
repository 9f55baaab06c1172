"""Ranking the cells along an axis."""

from typing import cast

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import DenseOperand, Operand
from sparsekit.dispatch.results import Dense, Sparsified
from sparsekit.ops.arguments import as_axis, as_count
from sparsekit.ops.shape.transposes import swapped
from sparsekit.storage.arrays import Array, DType, Shape, allocate, as_dtype, as_shape, computed_in
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.rows import pattern_of_rows, rows_in_use
from sparsekit.storage.sparse import COO, CSR, INT64, Data, Sparse
from sparsekit_kernels.cpu.reduce.dense_topk import RowHeaps
from sparsekit_kernels.cpu.reduce.fold import identity
from sparsekit_kernels.cpu.reduce.topk import largest_of_rows
from sparsekit_kernels.cpu.structure.gather import gather
from sparsekit_kernels.csr import CsrMatrix


@op(method=True)
def argsort(
    x: DenseOperand,
    axis: int | None = -1,
    descending: bool = False,
    stable: bool = True,
    name: str | None = None,
) -> Dense:
    """Return the indices that sort a dense tensor along ``axis``, or flattened if that is None.

    NaN is the largest value. Ties keep their order in either direction, whatever ``stable`` is.

    Examples
    --------
    >>> sk.argsort(sk.to_tensor([3, 1, 3]), descending=True)
    DenseTensor([0, 2, 1])
    """
    if axis is None or x.ndim == 0:
        x, axis = x.ravel(), axis or 0
    axis = as_axis("argsort", axis, x.shape)
    return _descending_order(x, axis) if descending else np.argsort(x, axis, kind="stable")


def _descending_order(x: Array, axis: int) -> Array:
    """Return the indices that sort ``x`` in descending order, with ties in their original order."""
    from_the_end = np.argsort(np.flip(x, axis), axis, kind="stable")
    return cast(Array, x.shape[axis] - 1 - np.flip(from_the_end, axis))


@op(method=True)
def topk(
    x: Operand, k: int, axis: int = -1, *, ranked: bool = False
) -> Sparsified | tuple[Dense, Dense]:
    """Keep the ``k`` largest stored entries of each row, which runs along ``axis``.

    Only stored entries compete, zeros and negative ones included, and a row with fewer keeps all.
    In a dense ``x`` every cell does. Ties go to the lower column. NaN is the largest, as in
    ``np.sort``. ``x`` must be real, and have a zero fill.

    Returns
    -------
    A sparse tensor of the shape of ``x``, and in its layout if it has one. With ``ranked``, dense
    ``values`` and ``indices`` of length ``k`` on ``axis`` instead, best first. A row with fewer
    entries ends in the index -1, beside the lowest value of the dtype.

    Examples
    --------
    >>> x = sk.from_dense([[3.0, 5.0, 3.0, 1.0], [0.0, -2.0, 0.0, 0.0]])
    >>> sk.topk(x, 2).to_numpy()
    array([[ 3.,  5.,  0.,  0.],
           [ 0., -2.,  0.,  0.]])
    >>> sk.topk(x, 2, ranked=True)[1]
    DenseTensor([[ 1,  0],
                 [ 1, -1]])
    """
    x, k = as_rankable("x", x), as_count("k", k)
    if not x.ndim:
        raise ValueError("x must have an axis to rank along, but is a single number")
    axes = as_axis("topk", axis, x.shape), x.ndim - 1
    rows = swapped(x, *axes)
    kept = largest_entries(rows, k) if isinstance(rows, Sparse) else _largest_cells(rows, k)
    if not ranked:
        return swapped(kept, *axes)
    values, indices = ranked_rows(kept, k)
    return converted(swapped(values, *axes)), converted(swapped(indices, *axes))


def as_rankable(name: str, x: Data) -> Data:
    """Return ``x`` without dense blocks; raise if it is complex or has a nonzero fill."""
    if x.dtype.kind == "c":
        raise TypeError(f"{name} is {x.dtype}, which has no order; rank its abs() or real part")
    if not isinstance(x, Sparse):
        return x
    x.require_zero_fill()
    return x.flat


def largest_entries(x: Sparse, k: int) -> Sparse:
    """Keep the ``k`` largest stored entries of each row."""
    if not k or not x.pattern.nnz:
        return empty_result(x, x.shape, x.dtype)
    names, indptr = rows_in_use(x.pattern)
    indptr, kept = largest_of_rows(indptr, converted(x.values, computed_in(x.dtype)), k)
    pattern = pattern_of_rows(x.shape, names, indptr, gather(x.pattern.cols, kept))
    return x.like(pattern, gather(x.values, kept))


def empty_result(like: Sparse, shape: Shape, dtype: DType) -> Sparse:
    """Return sparse data without entries, in the layout of ``like``."""
    return like.like(Pattern.without_entries(shape), np.empty(0, dtype), dtype.type(0))


def _largest_cells(x: Array, k: int) -> Sparse:
    """Return the ``k`` largest cells of each row of an array, as sparse data."""
    dtype, width = as_dtype(x.dtype), x.shape[-1]
    if not (k and x.size):
        return new_sparse(Pattern.without_entries(x.shape), np.empty(0, dtype))
    cells = converted(x, computed_in(dtype)).reshape(-1, width)
    none = CsrMatrix(np.zeros(2, np.int64), np.empty(0, np.int32), width)
    leaders = RowHeaps(len(cells), none, min(k, width), np.empty(0, cells.dtype))
    leaders.offer(cells, 0)
    rows = leaders.rows()
    pattern = Pattern.from_rows(x.shape, rows.indptr, rows.indices)
    return new_sparse(pattern, converted(gather(cells.ravel(), pattern.offsets(x.shape)), dtype))


def new_sparse(pattern: Pattern, values: Array) -> Sparse:
    """Return sparse data with a zero fill: CSR if it has 2 or 3 axes, and otherwise COO."""
    kind = CSR if len(pattern.shape) in (2, 3) else COO
    return kind(pattern, values, values.dtype.type(0), INT64)


def ranked_rows(kept: Sparse, k: int) -> tuple[Array, Array]:
    """Return each row's values in descending order and their columns, padded to length ``k``."""
    shape, lowest = as_shape((*kept.shape[:-1], k)), identity(np.maximum, kept.dtype)
    values, indices = allocate(shape, lowest), allocate(shape, np.int64(-1))
    if kept.pattern.nnz:
        lengths = np.diff(kept.pattern.indptr)
        longest = int(lengths.max())
        is_used = np.arange(longest) < lengths[:, None]
        used_values, used_indices = (one.reshape(-1, k)[:, :longest] for one in (values, indices))
        used_values[is_used], used_indices[is_used] = kept.values, kept.pattern.cols
        order = _descending_order(used_values, 1)
        for one in (used_values, used_indices):
            one[...] = np.take_along_axis(one, order, 1)
    return values, indices
