"""Products with dense and sparse factors."""

import numpy as np
from scipy.sparse._base import _spbase
from scipy.sparse._compressed import _cs_matrix
from scipy.sparse._coo import _coo_base

from sparsekit.acceleration.hooks import Declined
from sparsekit.acceleration.routines.conversions import coo_to_csr
from sparsekit.acceleration.routines.operands import (
    MALFORMED,
    NOT_CANONICAL,
    checked_coo,
    checked_csr,
    computed_dtype,
    scipy_arrays,
)
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import converted
from sparsekit_kernels.cpu.elementwise import scalar_function
from sparsekit_kernels.cpu.elementwise.broadcast import combine_by_index, combine_by_row
from sparsekit_kernels.cpu.products import spgemm
from sparsekit_kernels.cpu.products.plan import Plan, RowPlan
from sparsekit_kernels.cpu.products.transposed_plan import TransposedPlan
from sparsekit_kernels.cpu.structure.checks import Check, first_failure
from sparsekit_kernels.cpu.structure.copying import copy
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime.buffers import empty

MIN_COLUMNS_TO_COMPRESS = 8  # of a dense factor, to repay the conversion of a COO matrix
MIN_USES_TO_SORT = 8  # of each row of a sparse factor, on average, to repay a sorted copy


def _dense_factor(x: _spbase, other: Array, shape: tuple[int, ...]) -> Array:
    """Return ``other`` as a contiguous array of ``shape``, in the dtype of the product."""
    dtype, dense = computed_dtype(x.dtype, other.dtype), np.asarray(other)
    if not dense.size or dense.size != np.prod(shape):
        raise Declined(MALFORMED if dense.size else "no columns")
    return converted(dense.reshape(shape), dtype)


def _by_dense(x: _cs_matrix, other: Array, columns: tuple[int, ...]) -> Array:
    """Multiply CSR or CSC by a dense vector, or by a matrix whose width is in ``columns``.

    The indices of CSR are not checked, since the kernel reads only where SciPy would. Those of CSC
    are, since the kernel writes there.
    """
    dense = _dense_factor(x, other, (x.shape[-1], *columns))
    if x.format == "csr":
        return _multiply(RowPlan(checked_csr(x, Check.POINTERS)), dense, x.shape[0])
    return _multiply(TransposedPlan(checked_csr(x, Check.RANGE)), dense, x.shape[0])


def _multiply(plan: Plan, dense: Array, height: int) -> Array:
    out = np.empty((height, *dense.shape[1:]), dense.dtype)
    plan.multiply(dense, out, None)
    return out


def by_vector(x: _cs_matrix, other: Array) -> Array:
    return _by_dense(x, other, ())


def by_matrix(x: _cs_matrix, other: Array) -> Array:
    return _by_dense(x, other, other.shape[-1:])


def coo_by_matrix(x: _coo_base, other: Array) -> Array:
    """Multiply COO by a dense matrix, through a temporary CSR matrix."""
    if other.ndim != 2 or other.shape[1] < MIN_COLUMNS_TO_COMPRESS:
        raise Declined("few dense columns, or a stack of them")
    dense = _dense_factor(x, other, (x.shape[-1], other.shape[1]))
    rows, cols, values = checked_coo(x)
    if not values.all() and not np.isfinite(dense).all():
        raise Declined("a stored zero, and NaN or infinity")  # here SciPy skips such an entry
    plan = RowPlan(coo_to_csr(rows, cols, values, x.shape))
    return _multiply(plan, dense, x.shape[0]).view(type=type(other))


def by_sparse(x: _cs_matrix, other: _spbase) -> _cs_matrix:
    """Multiply CSR or CSC by a sparse matrix, dropping zero results as SciPy does."""
    if other.ndim != 2 or x.ndim != 2 or x.shape[1] != other.shape[0]:
        raise Declined("not a matrix with rows and columns")
    dtype, other = computed_dtype(x.dtype, other.dtype), type(x)(other)
    left, right = x._swap((x, other))
    a = checked_csr(left, Check.RANGE)
    try:
        b = checked_csr(right, Check.ORDER)
    except Declined as reason:
        if str(reason) != NOT_CANONICAL or a.nnz < MIN_USES_TO_SORT * a.width:
            raise
        b = checked_csr(_sorted_copy(right), Check.ORDER)
    a, b = (one._replace(values=converted(one.values, dtype)) for one in (a, b))
    product = _by_diagonal(a, b) or spgemm.multiply(a, b, is_fused=False)
    if not product.nnz:
        raise Declined("no entries")
    given = x.indptr, x.indices, other.indptr, other.indices
    arrays = scipy_arrays(product, x._get_index_dtype(given, maxval=product.nnz))
    result = type(x)(arrays, shape=(x.shape[0], other.shape[1]))
    if not product.values.all():
        result.eliminate_zeros()
    return result


def _by_diagonal(a: CsrMatrix, b: CsrMatrix) -> CsrMatrix | None:
    """Return the product as a scaling if a factor is real and diagonal. ``b`` is canonical."""
    combine = scalar_function(np.multiply, a.values.dtype)
    if combine is None or a.values.dtype.kind == "c":
        return None
    if _is_diagonal(a):
        scaled, values = b, empty(b.nnz, b.values.dtype)
        combine_by_row(combine, b.indptr, b.values, a.values, values)
    elif _is_diagonal(b) and first_failure(a, Check.ORDER) is None:
        scaled, values = a, empty(a.nnz, a.values.dtype)
        combine_by_index(combine, a.indices, a.values, b.values, values)
    else:
        return None
    indices = copy(scaled.indices, scaled.indices.dtype)
    return CsrMatrix(scaled.indptr.copy(), indices, scaled.width, values)


def _is_diagonal(matrix: CsrMatrix) -> bool:
    """Return whether a matrix is square, and stores its whole diagonal and nothing else."""
    if not matrix.nnz == matrix.height == matrix.width:
        return False
    steps = np.arange(matrix.nnz + 1, dtype=matrix.indptr.dtype)
    return np.array_equal(matrix.indices, steps[:-1]) and np.array_equal(matrix.indptr, steps)


def _sorted_copy(x: _cs_matrix) -> _cs_matrix:
    """Return a copy with sorted indices, whatever its flag claims."""
    result = x.copy()
    result.has_sorted_indices = False
    result.sort_indices()
    return result
