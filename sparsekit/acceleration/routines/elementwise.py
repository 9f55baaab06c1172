"""Element-wise ops of two sparse matrices, and the scaling of rows or columns."""

import numpy as np
from scipy.sparse._base import _spbase
from scipy.sparse._compressed import _cs_matrix

from sparsekit.acceleration.hooks import Declined
from sparsekit.acceleration.routines.operands import checked_csr, computed_dtype, scipy_arrays
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import converted
from sparsekit_kernels.cpu.elementwise import scalar_function
from sparsekit_kernels.cpu.elementwise.broadcast import combine_by_index, combine_by_row
from sparsekit_kernels.cpu.reduce.fold import fold_all, fold_by
from sparsekit_kernels.cpu.structure.checks import Check
from sparsekit_kernels.cpu.structure.copying import copy
from sparsekit_kernels.cpu.structure.merge import merge_nonzero
from sparsekit_kernels.runtime.buffers import empty

_UFUNCS = {
    "_plus_": np.add,
    "_minus_": np.subtract,
    "_elmul_": np.multiply,
    "_eldiv_": np.divide,
    "_maximum_": np.maximum,
    "_minimum_": np.minimum,
    "_ne_": np.not_equal,
    "_lt_": np.less,
    "_gt_": np.greater,
    "_le_": np.less_equal,
    "_ge_": np.greater_equal,
}


def binopt(x: _cs_matrix, other: _spbase, op: str) -> _cs_matrix:
    """Apply the op that SciPy names ``op`` on the union of the patterns, and drop zeros."""
    dtype, ufunc = computed_dtype(x.dtype, other.dtype), _UFUNCS.get(op)
    combine = ufunc and scalar_function(ufunc, dtype)
    if not (ufunc and combine) or (ufunc is np.divide and dtype.kind != "f"):
        raise Declined(f"dtype {dtype}")
    if other.shape != x.shape:
        raise Declined("operands of different shapes")
    other = type(x)(other)
    a, b = checked_csr(x, Check.ORDER), checked_csr(other, Check.ORDER)
    if ufunc in (np.maximum, np.minimum) and any(np.isnan(m.values).any() for m in (a, b)):
        raise Declined("NaN")  # which SciPy keeps only as the first operand
    given = x.indptr, x.indices, other.indptr, other.indices
    index_dtype = np.dtype(x._get_index_dtype(given, maxval=a.nnz + b.nnz))
    a, b = (
        m._replace(indices=converted(m.indices, index_dtype), values=converted(m.values, dtype))
        for m in (a, b)
    )
    merged = merge_nonzero(a, b, combine, ufunc.resolve_dtypes((dtype, dtype, None))[-1])
    return type(x)(scipy_arrays(merged, index_dtype), shape=x.shape)


def scale(x: _cs_matrix, other: Array) -> _spbase:
    """Multiply CSR or CSC by a dense row or column, which gives COO as in SciPy."""
    dtype = np.result_type(computed_dtype(x.dtype), computed_dtype(other.dtype))
    combine = scalar_function(np.multiply, dtype)
    if combine is None or np.geterr()["under"] != "ignore":
        raise Declined(f"dtype {dtype}, or underflow is to be reported")
    matrix = checked_csr(x, Check.RANGE)
    factors, products = converted(np.asarray(other).ravel(), dtype), empty(matrix.nnz, dtype)
    arrays = converted(matrix.values, dtype), factors, products
    if (other.shape == (x.shape[0], 1)) == (x.format == "csr"):
        combine_by_row(combine, matrix.indptr, *arrays)
    else:
        combine_by_index(combine, matrix.indices, *arrays)
    if (
        dtype.kind == "f"
        and not np.isfinite(fold_all(fold_by(np.add, np.dtype(float)), products)).all()
    ):
        raise Declined("NaN or infinity")  # of which NumPy may have to warn
    result = x.tocoo(copy=False)  # which has SciPy's flags
    result.data = products
    result.coords = tuple(
        copy(one, one.dtype) if np.may_share_memory(one, x.indices) else one
        for one in result.coords
    )
    return result
