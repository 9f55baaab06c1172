"""Products of two sparse factors, in memory proportional to the entries, whatever the shape."""

import math

import numpy as np

from sparsekit.storage.arrays import (
    Array,
    DType,
    Shape,
    broadcast_shapes,
    computed_in,
    require_memory,
)
from sparsekit.storage.keys import find_cells, pattern_keys, unique_cells
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.places import converted, require_cpu
from sparsekit.storage.positions import pointers, raveled
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.rows import pattern_of_rows, rows_in_use
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.products import spgemm
from sparsekit_kernels.csr import CsrMatrix

MAX_DIRECT_WIDTH = 1 << 16  # an accumulator may be this wide, or as wide as there are entries


def sparse_by_sparse(a: Sparse, b: Sparse) -> Sparse | Array:
    """Return ``a @ b`` for shapes that fit. The product of two vectors is a 0-d array."""
    require_cpu(a, "this product of sparse operands")
    left = a.flat.with_axis(0) if a.ndim == 1 else a.flat
    right = b.flat.with_axis(1) if b.ndim == 1 else b.flat
    product = _of_matrices(left, right)
    if a.ndim == b.ndim == 1:
        return product.to_array().reshape(())
    if a.ndim == 1:
        product = product.without_axis(product.ndim - 2)
    if b.ndim == 1:
        product = product.without_axis(product.ndim - 1)
    return product.in_layout_of(a)


class Factors:
    """Two flat sparse tensors as CSR matrices ``left`` and ``right``, for the kernels.

    ``a`` must have the whole batch. Very long axes are renumbered to the indices in use. If
    ``dtype`` is given, as for a semiring, it is the result's, and the matrices have no values.
    """

    def __init__(self, a: Sparse, b: Sparse, dtype: DType | None = None) -> None:
        self._a, self._shape = a, a.shape[:-1] + b.shape[-1:]
        self.dtype = np.promote_types(a.dtype, b.dtype) if dtype is None else dtype
        self._used_rows, a_indptr = rows_in_use(a.pattern)
        a_cols, b_indptr = _inner_axis(a.pattern, b.pattern)
        self._used_columns: Array | None = None
        b_cols, width = b.pattern.cols, b.shape[-1]
        if width > max(MAX_DIRECT_WIDTH, a.pattern.nnz + b.pattern.nnz):
            (self._used_columns,), (b_cols,) = unique_cells((width,), b_cols[None])
            width = len(self._used_columns)
        self.left = CsrMatrix(a_indptr, a_cols, len(b_indptr) - 1)
        self.right = CsrMatrix(b_indptr, b_cols, width)
        if dtype is None:
            self.left = self.left._replace(values=converted(a.values, computed_in(self.dtype)))
            self.right = self.right._replace(values=converted(b.values, computed_in(self.dtype)))

    def require_room(self, count: int, is_exact: bool) -> None:
        """Raise MemoryError unless the product has room for ``count`` entries."""
        nbytes = count * (self.right.indices.itemsize + computed_in(self.dtype).itemsize)
        require_memory(nbytes, f"a product with {'' if is_exact else 'at least '}{count:,} entries")

    def cells_of(self, pattern: Pattern | None) -> CsrMatrix:
        """Return a pattern of the result's shape in the kernels' numbering. None gives no cells."""
        height, width, dtype = self.left.height, self.right.width, self.right.indices.dtype
        if pattern is None:
            return CsrMatrix(np.zeros(height + 1, np.int32), np.empty(0, dtype), width)
        if self._used_rows is None and self._used_columns is None:
            return pattern.rows
        rows, cols = pattern.coords[:-1], pattern.cols
        if self._used_rows is None:
            rows = raveled(rows, self._shape[:-1])
        else:
            rows = find_cells(self._shape[:-1], self._used_rows, rows)
        if self._used_columns is not None:
            cols = find_cells(self._shape[-1:], self._used_columns[None], cols[None])
        is_used = (rows >= 0) & (cols >= 0)
        return CsrMatrix(pointers(rows[is_used], height), cols[is_used].astype(dtype), width)

    def result(self, product: CsrMatrix) -> Sparse:
        """Return the kernels' product as a tensor, in the original shape and numbering."""
        indptr, cols, values = product.arrays
        cols = cols if self._used_columns is None else self._used_columns[cols]
        pattern = pattern_of_rows(self._shape, self._used_rows, indptr, cols)
        return self._a.like(pattern, converted(values, self.dtype), self.dtype.type(0))


def is_cheap_to_repeat(a: Sparse, b: Sparse, batch: Shape) -> bool:
    """Return whether ``a``, broadcast to ``batch``, stays about as small as both factors."""
    copies = math.prod(batch) // max(math.prod(a.shape[:-2]), 1)
    return copies * a.pattern.nnz <= 2 * (a.pattern.nnz + b.pattern.nnz)


def _of_matrices(a: Sparse, b: Sparse) -> Sparse:
    """Return ``a @ b`` for flat factors of two or more axes."""
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if not is_cheap_to_repeat(a, b, batch):
        return _side_by_side(a.with_rank(len(batch) + 2), b.with_rank(len(batch) + 2), batch)
    factors = Factors(a.broadcast_to(batch + a.shape[-2:]), b)
    return factors.result(spgemm.multiply(factors.left, factors.right, factors.require_room))


def _side_by_side(a: Sparse, b: Sparse, batch: Shape) -> Sparse:
    """Return ``a @ b`` without repeating ``a``, by joining the matrices of ``b`` that share it."""
    shape = (*batch, a.shape[-2], b.shape[-1])
    joined = [axis for axis, length in enumerate(batch) if a.shape[axis] != length]
    outer = [*joined, -1]
    used_columns, (cols,) = unique_cells(tuple(shape[axis] for axis in outer), b.coords[outer])

    rows = [1 if axis in joined else length for axis, length in enumerate(b.shape[:-1])]
    coords = np.vstack([b.coords[:-1], cols])
    coords[joined] = 0
    wide = b.like(*Rearrangement.sorting((*rows, used_columns.shape[1]), coords).move(b.values))

    product = _of_matrices(a, wide)
    coords, values = product.coords.astype(coordinate_dtype(shape)), product.values
    del product  # its indices need not outlive the sort
    coords[outer] = used_columns[:, coords[-1]]
    pattern, values = Rearrangement.sorting(shape, coords).move(values)
    return a.like(pattern, values, values.dtype.type(0))


def _inner_axis(a: Pattern, b: Pattern) -> tuple[Array, Array]:
    """Return the row of ``b`` that each entry of ``a`` meets, and the pointers of those rows."""
    stack: Shape = (1,) * (len(a.shape) - len(b.shape)) + b.shape[:-2]
    if b.has_cheap_rows:
        return a.offsets((*stack, 1, a.shape[-1])), b.indptr
    axes = [axis - len(stack) - 2 for axis, length in enumerate(stack) if length != 1]
    count, (cols, rows) = pattern_keys((a, [*axes, -1]), (b, [*axes, -2]))
    return cols, pointers(rows, count)
