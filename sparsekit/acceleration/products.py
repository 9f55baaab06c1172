"""Hooks for products with dense and sparse factors, and for sums along the compressed axis."""

import numpy as np
from scipy.sparse import _compressed
from scipy.sparse._base import _spbase
from scipy.sparse._compressed import _cs_matrix
from scipy.sparse._coo import _coo_base

from sparsekit.acceleration.conversions import coo_to_csr
from sparsekit.acceleration.hooks import Declined, hook
from sparsekit.acceleration.operands import (
    MALFORMED,
    NOT_CANONICAL,
    checked_coo,
    checked_csr,
    computed_dtype,
    scipy_arrays,
)
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import converted
from sparsekit_kernels.cpu.elementwise.broadcast import combine_by_index
from sparsekit_kernels.cpu.products import spgemm
from sparsekit_kernels.cpu.products.plan import Plan, RowPlan
from sparsekit_kernels.cpu.products.transposed_plan import TransposedPlan
from sparsekit_kernels.cpu.reduce.fold import fold_by, fold_runs, fold_slots
from sparsekit_kernels.cpu.structure.checks import Check
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import times

MIN_COLUMNS_TO_COMPRESS = 8  # of a dense factor, to repay the conversion of a COO matrix

_BY_VECTOR, _BY_MATRIX = "product with a vector", "product with a dense matrix"


def _dense_factor(x: _spbase, other: Array, shape: tuple[int, ...]) -> Array:
    """Return ``other`` as a contiguous array of ``shape``, in the dtype of the product."""
    dtype, dense = computed_dtype(x.dtype, other.dtype), np.asarray(other)
    if not dense.size or dense.size != np.prod(shape):
        raise Declined(MALFORMED if dense.size else "no columns")
    return converted(dense.reshape(shape), dtype)


def _dense_work(x: _spbase, other: Array) -> int:
    return int(x.data.size * (1 + other.shape[-1] // 2))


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


@hook(_cs_matrix, "_matmul_vector", _BY_VECTOR)
def _by_vector(x: _cs_matrix, other: Array) -> Array:
    return _by_dense(x, other, ())


@hook(_cs_matrix, "_matmul_multivector", _BY_MATRIX, _dense_work)
def _by_matrix(x: _cs_matrix, other: Array) -> Array:
    return _by_dense(x, other, other.shape[-1:])


@hook(_coo_base, "_matmul_vector", _BY_VECTOR)
def _coo_by_vector(x: _coo_base, other: Array) -> Array:
    """Multiply COO by a vector: compute every term, and add the terms by row."""
    if x.shape[0] == 1:
        raise Declined("one row")  # of which SciPy's releases return different shapes
    dense = _dense_factor(x, other, x.shape[-1:])
    rows, cols, values = checked_coo(x)
    terms = empty(len(values), dense.dtype)
    combine_by_index(times, cols, values, dense, terms)
    return fold_slots(fold_by(np.add, dense.dtype), rows, x.shape[0], terms)


@hook(_coo_base, "_matmul_multivector", _BY_MATRIX, _dense_work)
def _coo_by_matrix(x: _coo_base, other: Array) -> Array:
    """Multiply COO by a dense matrix, through a temporary CSR matrix."""
    if other.ndim != 2 or other.shape[1] < MIN_COLUMNS_TO_COMPRESS:
        raise Declined("few dense columns, or a stack of them")
    dense = _dense_factor(x, other, (x.shape[-1], other.shape[1]))
    rows, cols, values = checked_coo(x)
    if not values.all() and not np.isfinite(dense).all():
        raise Declined("a stored zero, and NaN or infinity")  # here SciPy skips such an entry
    plan = RowPlan(coo_to_csr(rows, cols, values, x.shape, sorts_rows=False))
    return _multiply(plan, dense, x.shape[0]).view(type=type(other))


def _sparse_work(x: _cs_matrix, other: _spbase) -> int:
    return 8 * int(x.data.size + other.nnz)


@hook(_cs_matrix, "_matmul_sparse", "sparse product", _sparse_work)
def _by_sparse(x: _cs_matrix, other: _spbase) -> _cs_matrix:
    """Multiply CSR or CSC by a sparse matrix, dropping zero results as SciPy does."""
    if other.ndim != 2 or x.ndim != 2 or x.shape[1] != other.shape[0]:
        raise Declined("not a matrix with rows and columns")
    dtype, other = computed_dtype(x.dtype, other.dtype), type(x)(other)
    left, right = x._swap((x, other))
    a = checked_csr(left, Check.RANGE)
    try:
        b = checked_csr(right, Check.ORDER)
    except Declined as reason:
        if str(reason) != NOT_CANONICAL:
            raise
        b = checked_csr(_sorted_copy(right), Check.ORDER)
    a, b = (one._replace(values=converted(one.values, dtype)) for one in (a, b))
    product = spgemm.multiply(a, b, is_fused=False)
    if not product.nnz:
        raise Declined("no entries")
    given = x.indptr, x.indices, other.indptr, other.indices
    arrays = scipy_arrays(product, x._get_index_dtype(given, maxval=product.nnz))
    result = type(x)(arrays, shape=(x.shape[0], other.shape[1]))
    if not product.values.all():
        result.eliminate_zeros()
    return result


def _sorted_copy(x: _cs_matrix) -> _cs_matrix:
    """Return a copy with sorted indices, whatever its flag claims."""
    copy = x.copy()
    copy.has_sorted_indices = False
    copy.sort_indices()
    return copy


@hook(_cs_matrix, "_minor_reduce", "sum of rows")
def _row_sums(x: _cs_matrix, ufunc: np.ufunc, data: Array | None = None) -> tuple[Array, Array]:
    """Return the non-empty rows of CSR, or columns of CSC, and their sums."""
    if ufunc is not np.add or data is not None:
        raise Declined("not a sum")
    if computed_dtype(x.dtype) == np.int32:
        raise Declined("dtype int32")  # which NumPy widens
    matrix = checked_csr(x, Check.POINTERS)
    if matrix.nnz != len(x.data):
        raise Declined(MALFORMED)
    wide = np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype
    rows = np.flatnonzero(np.diff(matrix.indptr))
    starts = _compressed.downcast_intp_index(matrix.indptr)  # SciPy's limit on 32-bit machines
    sums = converted(fold_runs(fold_by(np.add, wide), starts, matrix.values)[rows], x.dtype)
    if not np.isfinite(sums).all():
        raise Declined("NaN or infinity")  # of which NumPy may have to warn
    return rows, sums
