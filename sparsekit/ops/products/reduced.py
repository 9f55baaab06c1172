"""Matrix products with other operations than a sum of products: GraphBLAS's semirings."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import MaskOperand, Operand
from sparsekit.dispatch.results import Contraction
from sparsekit.ops.products.engine import product, product_shape
from sparsekit.ops.products.frontier import vector_by_matrix
from sparsekit.ops.products.masks import marked_cells, require_mask, restricted
from sparsekit.ops.products.sparse_sparse import Factors
from sparsekit.ops.reduce.semirings import (
    FOLDS,
    Algebra,
    Combine,
    algebra_of,
    for_kernels,
    reduce_product_with_dense,
    row_lengths,
)
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.storage.arrays import Array, Shape, allocate, differs, padded, require_memory
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import COO, INT64, Data, Sparse, sparsified
from sparsekit_kernels.cpu.products import symbolic
from sparsekit_kernels.cpu.reduce.fold import identity
from sparsekit_kernels.cpu.semirings import by_sparse
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import index_dtype


@op(method=True)
def matmul_reduce(
    x: Operand,
    y: Operand,
    reduce: Literal["sum", "mean", "min", "max", "any"] = "sum",
    combine: Combine = "multiply",
    *,
    mask: MaskOperand | None = None,
    complement: bool = False,
    empty: complex | None = None,
) -> Contraction:
    """Compute ``result[i, j] = reduce over k of combine(x[i, k], y[k, j])``.

    Only the stored entries of a sparse factor give terms, and a stored False gives none. Its fill
    value must be zero, or this reduction's ``empty``. If both factors are sparse, so is the result,
    which stores the cells that have a term. A sparse vector costs only the rows that it touches.

    Parameters
    ----------
    x : shape (m, k) or (k,)
    y : shape (k, n) or (k,)
    reduce : "sum", "mean", "min", "max" or "any"
        "any" says whether a term is nonzero. Of terms that tie for "min" or "max", the first gets
        the gradient.
    combine : "multiply", "add", "minimum", "maximum", "first", "second", "one", or a function
        "first" and "second" take that factor, in its own dtype. A function of two numbers is
        compiled by Numba, and has no gradient.
    mask : broadcasts to the result, optional
        Only the cells where it is nonzero are computed.
    complement : bool
        Compute the cells where ``mask`` is zero instead.
    empty : number, optional
        What a cell without a term, or outside the mask, holds. By default it is the reduction's
        identity, such as inf for "min", and 0 for "mean". For integers, the dtype's largest or
        smallest number stands for infinity, and stays so when a term adds to it.

    Examples
    --------
    One round of shortest paths, and the largest feature among each node's neighbours:

    >>> roads = sk.from_dense([[0.0, 2.0, 7.0], [0.0, 0.0, 3.0], [0.0, 0.0, 0.0]])
    >>> sk.matmul_reduce(np.array([0.0, 2.0, np.inf]), roads, "min", "add")
    array([inf,  2.,  5.])
    >>> sk.matmul_reduce(roads, np.array([[1, 9], [5, 2], [4, 3]]), "max", "second", empty=0)
    array([[5, 3],
           [4, 3],
           [0, 0]])
    """
    shape = product_shape(x.shape, y.shape)
    if x.ndim > 2 or y.ndim > 2:
        raise ValueError(f"expected matrices or vectors, not shapes {x.shape} and {y.shape}")
    if mask is None and complement:
        raise ValueError("complement=True needs a mask")
    if mask is not None:
        require_mask("mask", mask, shape)
    is_by_vector = isinstance(x, Sparse) and isinstance(y, Sparse) and x.ndim + y.ndim == 3
    swapped = y.ndim == 1 if is_by_vector else is_swapped(x, y)
    algebra = algebra_of(reduce, combine, x.dtype, y.dtype, swapped)
    fill = algebra.fill(empty)
    for name, factor in (("x", x), ("y", y)):
        if isinstance(factor, Sparse) and factor.fill:
            _require_empty_fill(name, factor, algebra, fill)
    if isinstance(x, Sparse) and isinstance(y, Sparse) and is_by_vector:
        first, second = x.without_false.flat, y.without_false.flat
        vector, matrix = (second, first.mT) if swapped else (first, second)
        result = x.like(*vector_by_matrix(algebra, vector, matrix, mask, complement), fill)
    else:
        problem = as_matrices(x, y, reduce, combine, swapped)
        allowed = None if mask is None else problem.oriented(as_matrix_mask(mask, shape, y))
        if not isinstance(problem.b, Sparse):
            totals = _by_dense(problem, problem.b, allowed, complement, fill)
            return (totals.T if swapped else totals).reshape(shape)
        result = _by_sparse(problem, problem.b, allowed, complement, fill)
    if not shape:
        return result.to_array().reshape(())
    return result.without_false if reduce == "any" else result


def _require_empty_fill(name: str, factor: Sparse, algebra: Algebra, empty: np.generic) -> None:
    """Raise unless the fill of ``factor`` means "no entry" to this reduction, as inf to "min"."""
    accepted = [empty, algebra.fill(None)]
    if factor.dtype.kind in "iuf":  # as an earlier round in a narrower dtype leaves it
        accepted.append(identity(FOLDS[algebra.reduce], factor.dtype))
    if all(differs(np.asarray(one), factor.fill) for one in accepted):
        raise ValueError(
            f"unstored cells give no terms, but those of {name} hold {factor.fill}; call "
            "with_fill(0) if only its stored entries count, or to_dense() if all cells do"
        )


class Problem(NamedTuple):
    """A product ``a @ b`` of matrices with ``a`` sparse: ``y.T @ x.T`` if ``is_swapped``."""

    a: Sparse
    b: Data
    algebra: Algebra
    is_swapped: bool

    @property
    def shape(self) -> Shape:
        return self.a.shape[0], self.b.shape[1]

    def oriented(self, matrix: Any) -> Any:
        """Return ``matrix``, transposed if the factors are swapped."""
        return matrix.mT if self.is_swapped else matrix


def is_swapped(x: Data, y: Data) -> bool:
    """Return whether the product must be transposed to put its sparse factor first."""
    return isinstance(y, Sparse) and not isinstance(x, Sparse)


def as_matrices(x: Data, y: Data, reduce: str, combine: Combine, swapped: bool) -> Problem:
    """Return the product as a `Problem`, with vectors as matrices and stored False dropped."""
    algebra = algebra_of(reduce, combine, x.dtype, y.dtype, swapped)
    x, y = (one.without_false.flat if isinstance(one, Sparse) else one for one in (x, y))
    x, y = reshaped(x, padded(x.shape, 2)), reshaped(y, (*y.shape, 1)[:2])
    a, b = (y.mT, x.mT) if swapped else (x, y)
    return Problem(a if isinstance(a, Sparse) else storing_all(a), b, algebra, swapped)


def storing_all(dense: Array) -> Sparse:
    """Return a dense matrix as a sparse one that stores every cell, zeros included."""
    height, width = dense.shape
    cols = np.tile(np.arange(width, dtype=index_dtype(width)), height)
    pattern = Pattern.from_rows(dense.shape, np.arange(height + 1) * width, cols)
    values = converted(dense, dense.dtype.newbyteorder("=")).ravel()
    return COO(pattern, values, values.dtype.type(0), INT64)


def as_matrix_mask(mask: Data, shape: Shape, y: Data) -> Data:
    """Reshape the mask to two axes, inserting those that vector factors lack."""
    lengths = padded(mask.shape, len(shape))
    return reshaped(mask, padded((*lengths, 1) if y.ndim == 1 else lengths, 2))


def allowed_flags(mask: Data, shape: Shape, complement: bool) -> Array:
    """Return a dense bool array of the cells of the result to compute."""
    require_memory(math.prod(shape), f"a result of shape {shape}")
    cells = mask.to_array() if isinstance(mask, Sparse) else mask
    return converted(np.broadcast_to(cells.astype(bool) != complement, shape))


def _by_dense(
    problem: Problem, b: Array, mask: Data | None, complement: bool, fill: np.generic
) -> Array:
    """Return the product with a dense ``b``. Cells that are masked or have no term get ``fill``."""
    a, algebra = problem.a, problem.algebra
    if not math.prod(problem.shape):
        return allocate(problem.shape, fill)
    allowed = None if mask is None else allowed_flags(mask, problem.shape, complement)
    is_ordinary = algebra.is_arithmetic and algebra.ring.dtype == np.promote_types(a.dtype, b.dtype)
    if is_ordinary and allowed is None:
        totals = product(with_zero_fill(a), b)
    else:
        totals = reduce_product_with_dense(algebra, a.rows(), b, allowed)
    result = algebra.finished(totals, lambda: row_lengths(a.pattern.rows))
    if differs(np.asarray(fill), algebra.fill(None)) or algebra.dtype == np.float16:
        result[row_lengths(a.pattern.rows)[:, 0] == 0] = fill
        if allowed is not None:
            result[~allowed] = fill
    return result


def with_zero_fill(x: Sparse) -> Sparse:
    return x.with_values(x.values, x.dtype.type(0)) if x.fill else x


def _by_sparse(
    problem: Problem, b: Sparse, mask: Data | None, complement: bool, fill: np.generic
) -> Sparse:
    """Return the product with a sparse ``b``, which stores the allowed cells that have a term."""
    a, algebra = problem.a, problem.algebra
    if mask is not None and (pair := restricted(a, b, mask, bool(complement))):
        (a, b), mask = pair, None
    factors = Factors(a, b, algebra.dtype)
    left = factors.left._replace(values=for_kernels(a.values))
    right = factors.right._replace(values=for_kernels(b.values))
    if mask is None:
        allowed = symbolic.Mask(factors.cells_of(None), True)
    else:
        mask = mask if isinstance(mask, Sparse) else sparsified(mask, 2)
        listed = factors.cells_of(marked_cells(mask, problem.shape))
        allowed = symbolic.Mask(listed, bool(mask.fill) != bool(complement))
    flops, indptr = symbolic.analyse(left, right, factors.require_room, allowed)

    def multiplied(algebra: Algebra) -> CsrMatrix:
        return by_sparse.multiply(algebra.ring, left, right, allowed, flops, indptr)

    totals, counting = multiplied(algebra), algebra_of("sum", "one", INT64, INT64)
    values = algebra.finished(totals.values, lambda: multiplied(counting).values)
    result = factors.result(totals._replace(values=values))
    return result.with_values(result.values, fill)
