"""``a @ b`` at the stored cells of a mask, for any mix of sparse and dense factors."""

from typing import cast

import numpy as np

from sparsekit.ops.products import sparse_sparse
from sparsekit.ops.products.sparse_dense import sampled_product
from sparsekit.storage.arrays import Array, Shape, computed_in, padded
from sparsekit.storage.keys import pattern_keys
from sparsekit.storage.places import converted, require_cpu
from sparsekit.storage.positions import pointers
from sparsekit.storage.sparse import Data, Sparse, SparseBase, Triplets, coo_of
from sparsekit_kernels.cpu.products.masked_spgemm import count_steps, dot_dense, dot_rows, sum_rows
from sparsekit_kernels.csr import CsrMatrix

STEPS_TO_TRANSPOSE = 8  # for each entry


def masked_product(a: Data, b: Data, mask: Sparse) -> Sparse:
    """Return ``a @ b`` at the entries of ``mask``, to whose shape the product broadcasts.

    Two sparse factors may also have batch axes that the mask lacks, and are summed over them.
    """
    if not isinstance(a, Sparse) and not isinstance(b, Sparse):
        return sampled_product(a, b, mask)
    for factor in (a, b):
        if isinstance(factor, Sparse):
            require_cpu(factor, "this product of sparse operands")
            factor.require_zero_fill()
    dtype = np.promote_types(a.dtype, b.dtype)
    if isinstance(a, Sparse) and isinstance(b, Sparse):
        values = _of_sparse(a.flat, b.flat, mask.flat)
    elif isinstance(a, Sparse):
        values = _with_dense(a.flat, cast(Array, b).swapaxes(-1, -2), mask.flat, -2, -1)
    else:
        values = _with_dense(cast(Sparse, b).flat.mT, a, mask.flat, -1, -2)
    return mask.with_values(converted(values, dtype).reshape(mask.values.shape), dtype.type(0))


def _with_dense(sparse: Sparse, dense: Array, mask: Sparse, own: int, other: int) -> Array:
    """Return, for each entry of the mask, the dot product of a sparse row and a dense row.

    The mask's axis ``own`` indexes the rows of ``sparse``, and its axis ``other`` those of
    ``dense``.
    """
    dtype = computed_in(np.promote_types(sparse.dtype, dense.dtype))
    batch = _batch_axes(sparse, mask)
    count, (rows, picked) = pattern_keys(
        (sparse.pattern, [*batch, -2]), (mask.pattern, [*batch, own])
    )
    values = converted(sparse.values, dtype)
    left = CsrMatrix(pointers(rows, count), sparse.pattern.cols, sparse.shape[-1], values)

    dense = dense.reshape(padded(dense.shape, mask.ndim))
    if dense.flags.c_contiguous:
        dense = memory = converted(dense, dtype)
    else:  # most likely the transpose of a contiguous array, which is then read in place
        memory = converted(dense.swapaxes(-1, -2), dtype)
        dense = memory.swapaxes(-1, -2)
    *strides, stride = (nbytes // dtype.itemsize for nbytes in dense.strides)
    firsts = np.zeros(mask.pattern.nnz, np.int64)
    for axis, length, step in zip(
        [*range(mask.ndim - 2), other], dense.shape, strides, strict=False
    ):
        if length != 1:
            firsts += mask.coords[axis] * np.int64(step)
    return dot_dense(left, picked, memory, firsts, stride)


def _of_sparse(a: Sparse, b: Sparse, mask: Sparse) -> Array:
    """Return the masked product of sparse batches, by reducing it to that of three matrices.

    A batch axis that two operands share is merged into the row, inner or column axis that they
    share. The matrices have no more rows or columns than entries, and no operand is repeated.
    """
    entries = a.pattern.nnz + b.pattern.nnz + mask.pattern.nnz
    is_small = max(*a.shape, *b.shape) <= max(sparse_sparse.MAX_DIRECT_WIDTH, entries)
    if is_small and a.ndim == b.ndim == mask.ndim == 2:
        return _of_matrices(a, b, mask)
    height, (a_rows, mask_rows) = _merged_axis(a, -2, mask, -2)
    depth, (a_cols, b_rows) = _merged_axis(a, -1, b, -2)
    width, (b_cols, mask_cols) = _merged_axis(b, -1, mask, -1)
    dtype = computed_in(np.promote_types(a.dtype, b.dtype))
    left = _coo_matrix((height, depth), a_rows, a_cols, converted(a.values, dtype))
    right = _coo_matrix((depth, width), b_rows, b_cols, converted(b.values, dtype))
    cells = _coo_matrix((height, width), mask_rows, mask_cols, np.zeros(len(mask_rows), dtype))
    values = _of_matrices(left.coalesced, right.coalesced, cells.coalesced)
    return cells.uncoalesced.spread(values) if isinstance(cells, Triplets) else values


def _batch_axes(x: Sparse, y: Sparse) -> list[int]:
    """Return the batch axes, as negative numbers, on which neither operand broadcasts."""
    return [axis for axis in range(-min(x.ndim, y.ndim), -2) if x.shape[axis] != 1 != y.shape[axis]]


def _merged_axis(x: Sparse, x_axis: int, y: Sparse, y_axis: int) -> tuple[int, list[Array]]:
    """Merge a shared axis with the shared batch axes. Return its length and each side's indices."""
    batch = _batch_axes(x, y)
    return pattern_keys((x.pattern, [*batch, x_axis]), (y.pattern, [*batch, y_axis]))


def _coo_matrix(shape: Shape, rows: Array, cols: Array, values: Array) -> SparseBase:
    return coo_of(shape, np.stack([rows, cols]), values, values.dtype.type(0), rows.dtype)


def _of_matrices(a: Sparse, b: Sparse, mask: Sparse) -> Array:
    """Return the masked product by rows or by inner products, whichever takes fewer steps."""
    dtype = computed_in(np.promote_types(a.dtype, b.dtype))
    left, cells = a.rows(dtype), mask.pattern.rows
    method, steps = sum_rows, count_steps(cells, left, b.pattern.rows)
    if steps[-1] > STEPS_TO_TRANSPOSE * b.pattern.nnz:
        by_columns = count_steps(left, cells, b.mT.pattern.rows)
        if by_columns[-1] < steps[-1]:
            method, steps, b = dot_rows, by_columns, b.mT
    return method(left, b.rows(dtype), cells, steps)
