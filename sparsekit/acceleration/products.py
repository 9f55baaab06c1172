"""Products with dense and sparse factors, and sums along the compressed axis."""

from typing import Any

import numpy as np
from scipy.sparse import _compressed

from sparsekit.acceleration.conversions import compressed
from sparsekit.acceleration.hooks import Declined, hook
from sparsekit.acceleration.operands import (
    MALFORMED,
    NOT_CANONICAL,
    Compressed,
    Coordinates,
    computed_dtype,
    rows_of,
    scipy_arrays,
    triplets_of,
)
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import converted
from sparsekit_kernels.cpu.elementwise.broadcast import combine_by_index
from sparsekit_kernels.cpu.products import spgemm
from sparsekit_kernels.cpu.products.plan import RowPlan
from sparsekit_kernels.cpu.products.transposed_plan import TransposedPlan
from sparsekit_kernels.cpu.reduce.fold import fold_by, fold_runs, fold_slots
from sparsekit_kernels.cpu.structure.checks import Check
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import times

MIN_COLUMNS_TO_COMPRESS = 8  # of a dense factor, to repay the conversion of a COO matrix

_BY_VECTOR, _BY_MATRIX = "product with a vector", "product with a dense matrix"


def _dense_factor(x: Any, other: Any, shape: tuple[int, ...]) -> Array:
    dtype, dense = computed_dtype(x.dtype, other.dtype), np.asarray(other)
    if not dense.size or dense.size != np.prod(shape):
        raise Declined(MALFORMED if dense.size else "no columns")
    return converted(dense.reshape(shape), dtype)


def _dense_work(x: Any, other: Any) -> int:
    work: int = x.data.size * (1 + other.shape[-1] // 2)
    return work


def _by_dense(x: Any, other: Any, columns: tuple[int, ...]) -> Array:
    """Rows read the dense factor just where SciPy would. Columns are checked, as they write."""
    dense = _dense_factor(x, other, (x.shape[-1], *columns))
    if x.format == "csr":
        plan: Any = RowPlan(rows_of(x, Check.POINTERS))
    else:
        plan = TransposedPlan(rows_of(x, Check.RANGE))
    out = np.empty((x.shape[0], *columns), dense.dtype)
    plan.multiply(dense, out, None)
    return out


@hook(Compressed, "_matmul_vector", _BY_VECTOR)
def _by_vector(x: Any, other: Any) -> Array:
    return _by_dense(x, other, ())


@hook(Compressed, "_matmul_multivector", _BY_MATRIX, _dense_work)
def _by_matrix(x: Any, other: Any) -> Array:
    return _by_dense(x, other, other.shape[-1:])


@hook(Coordinates, "_matmul_vector", _BY_VECTOR)
def _triplets_by_vector(x: Any, other: Any) -> Array:
    if x.shape[0] == 1:
        raise Declined("one row")  # of which SciPy's releases return different shapes
    dense = _dense_factor(x, other, x.shape[-1:])
    rows, cols, values = triplets_of(x)
    terms = empty(len(values), dense.dtype)
    combine_by_index(times, cols, values, dense, terms)
    return fold_slots(fold_by(np.add, dense.dtype), rows, x.shape[0], terms)


@hook(Coordinates, "_matmul_multivector", _BY_MATRIX, _dense_work)
def _triplets_by_matrix(x: Any, other: Any) -> Array:
    if other.ndim != 2 or other.shape[1] < MIN_COLUMNS_TO_COMPRESS:
        raise Declined("few dense columns, or a stack of them")
    dense = _dense_factor(x, other, (x.shape[-1], other.shape[1]))
    rows, cols, values = triplets_of(x)
    if not values.all() and not np.isfinite(dense).all():
        raise Declined("a stored zero, and NaN or infinity")  # here SciPy skips such an entry
    plan = RowPlan(compressed(rows, cols, values, x.shape, sorts_rows=False))
    out = np.empty((x.shape[0], other.shape[1]), dense.dtype)
    plan.multiply(dense, out, None)
    result: Array = out.view(type=type(other))
    return result


def _sparse_work(x: Any, other: Any) -> int:
    work: int = 8 * (x.data.size + other.nnz)
    return work


@hook(Compressed, "_matmul_sparse", "sparse product", _sparse_work)
def _by_sparse(x: Any, other: Any) -> Any:
    if other.ndim != 2 or x.ndim != 2 or x.shape[1] != other.shape[0]:
        raise Declined("not a matrix with rows and columns")
    dtype, other = computed_dtype(x.dtype, other.dtype), type(x)(other)
    left, right = x._swap((x, other))
    a = rows_of(left, Check.RANGE)
    try:
        b = rows_of(right, Check.ORDER)
    except Declined as reason:
        if str(reason) != NOT_CANONICAL:
            raise
        b = rows_of(_sorted_copy(right), Check.ORDER)
    a, b = (one._replace(values=converted(one.values, dtype)) for one in (a, b))
    effort, _ = spgemm.survey(a, b)
    indptr = spgemm.count_entries(a, b, effort)
    if not indptr[-1]:
        raise Declined("no entries")
    product = spgemm.multiply(a, b, effort, indptr, is_fused=False)
    given = x.indptr, x.indices, other.indptr, other.indices
    arrays = scipy_arrays(product, x._get_index_dtype(given, maxval=product.nnz))
    result = type(x)(arrays, shape=(x.shape[0], other.shape[1]))
    if not product.values.all():
        result.eliminate_zeros()
    return result


def _sorted_copy(x: Any) -> Any:
    copy = x.copy()
    copy.has_sorted_indices = False
    copy.sort_indices()
    return copy


@hook(Compressed, "_minor_reduce", "sum of rows")
def _row_sums(x: Any, ufunc: Any, data: Any = None) -> tuple[Array, Array]:
    if ufunc is not np.add or data is not None:
        raise Declined("not a sum")
    if computed_dtype(x.dtype) == np.int32:
        raise Declined("dtype int32")  # which NumPy widens
    matrix = rows_of(x, Check.POINTERS)
    if matrix.nnz != len(x.data):
        raise Declined(MALFORMED)
    wide = np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype
    rows = np.flatnonzero(np.diff(matrix.indptr))
    starts = _compressed.downcast_intp_index(matrix.indptr)  # SciPy's limit on 32-bit machines
    sums = converted(fold_runs(fold_by(np.add, wide), starts, matrix.values)[rows], x.dtype)
    if not np.isfinite(sums).all():
        raise Declined("NaN or infinity")  # of which NumPy may have to warn
    return rows, sums
