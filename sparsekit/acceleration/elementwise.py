"""The hook for element-wise ops of two sparse matrices."""

import numpy as np
from scipy.sparse._base import _spbase
from scipy.sparse._compressed import _cs_matrix

from sparsekit.acceleration.hooks import Declined, hook
from sparsekit.acceleration.operands import checked_csr, computed_dtype, scipy_arrays
from sparsekit.storage.places import converted
from sparsekit_kernels.cpu.elementwise import scalar_function
from sparsekit_kernels.cpu.structure.checks import Check
from sparsekit_kernels.cpu.structure.merge import merge_nonzero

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


def _binopt_work(x: _cs_matrix, other: _spbase, op: str) -> int:
    return 2 * int(x.data.size + other.nnz)


@hook(_cs_matrix, "_binopt", "element-wise op", _binopt_work)
def _binopt(x: _cs_matrix, other: _spbase, op: str) -> _cs_matrix:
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
