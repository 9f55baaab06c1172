"""Conversion of sparse data from and to `scipy.sparse`."""

import operator
from itertools import chain
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from sparsekit.storage.arrays import Array, DType, Shape, as_dtype, read_only
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import CSR, Sparse, SparseBase
from sparsekit.storage.validation import validated_coo, validated_csr
from sparsekit_kernels.runtime import index_dtype

SciPyMatrix: TypeAlias = Any  # SciPy's formats share no base class that declares their arrays

_COMMON_TYPES = {np.ndarray, list, tuple, int, slice}  # for which SciPy's own test is slow


def is_scipy(value: object) -> bool:
    """Return whether ``value`` is one of SciPy's sparse arrays or matrices."""
    return type(value) not in _COMMON_TYPES and bool(scipy.sparse.issparse(value))


def sparse_from_scipy(
    matrix: SciPyMatrix, copy: bool = True, copy_indices: bool = True
) -> SparseBase:
    """Convert a SciPy matrix. COO and 1-D arrays give COO, and other formats give CSR."""
    if matrix.format == "csr" and matrix.ndim == 2:
        return _compressed(matrix, matrix.data, matrix.shape, copy, copy_indices)
    if matrix.format == "csc":
        return _compressed(matrix, matrix.data, matrix.shape[::-1], copy, copy_indices).mT
    if matrix.format == "csr" and matrix.ndim == 1:
        return _compressed(matrix, matrix.data, (1, *matrix.shape), copy).without_axis(0)
    if matrix.format == "coo" or matrix.ndim != 2:
        matrix = matrix.tocoo()
        return validated_coo(matrix.coords, _values(matrix.data, copy), matrix.shape, 0)
    matrix = _safe_to_convert(matrix).tocsr()
    return _compressed(matrix, matrix.data, matrix.shape, copy, copy_indices)


def _safe_to_convert(matrix: SciPyMatrix) -> SciPyMatrix:
    """Validate a BSR, LIL or DIA matrix, and return one that SciPy can safely convert to CSR.

    SciPy's conversions trust the attributes, and can crash if those were edited by hand.
    """
    height, width = matrix.shape
    if matrix.format == "bsr":
        grid = tuple(map(operator.floordiv, matrix.shape, matrix.blocksize))
        _compressed(matrix, np.zeros(len(matrix.data), bool), grid, copy=False)
    elif matrix.format == "lil":
        lengths = [*map(len, matrix.rows)]
        if len(lengths) != height or lengths != [*map(len, matrix.data)]:
            raise ValueError(
                f"rows and data of a LIL matrix of shape {matrix.shape} must each hold {height} "
                "lists, with one value for each column"
            )
        if any(not issubclass(one, Integral) for one in set(map(type, chain(*matrix.rows)))):
            raise TypeError("the rows of a LIL matrix must hold integers")
    elif matrix.format == "dia":
        data, offsets = np.asarray(matrix.data), np.asarray(matrix.offsets)
        if data.ndim != 2 or offsets.shape != data.shape[:1] or offsets.dtype.kind not in "iu":
            raise ValueError(
                f"a DIA matrix needs an integer offset for each row of its data, but offsets is "
                f"{offsets.dtype} of shape {offsets.shape} and data has shape {data.shape}"
            )
        inside = (offsets > -height) & (offsets < width)  # the others could wrap around
        kept = slice(None) if inside.all() else inside
        return scipy.sparse.dia_array((data[kept], offsets[kept]), shape=matrix.shape)
    return matrix


def _compressed(
    matrix: SciPyMatrix, data: Array, shape: Shape, copy: bool, copy_indices: bool = True
) -> Sparse:
    """Return CSR data from ``data`` and the validated ``indptr`` and ``indices`` of ``matrix``."""
    used = slice(int(matrix.indptr[-1]))  # SciPy allows spare room after the last row
    # Indices that are shared must themselves become read-only, not a view of them.
    cols = matrix.indices if len(matrix.indices) == used.stop else matrix.indices[used]
    sparse = validated_csr(matrix.indptr, cols, _values(data[used], copy), shape, 0, copy_indices)
    return sparse.coalesced.as_layout(CSR)


def sparse_to_scipy(sparse: Sparse, copy: bool = True) -> SciPyMatrix:
    """Return a canonical ``csr_array`` for a CSR matrix, and otherwise a ``coo_array``."""
    sparse.require_zero_fill()
    if sparse.dtype == np.float16:
        raise TypeError("SciPy has no float16; cast the values to float32 first")
    sparse = sparse.without_false.flat
    pattern = sparse.pattern
    dtype = index_dtype(max(*sparse.shape, pattern.nnz))

    def export(array: Array, dtype: DType) -> Array:
        return array.astype(dtype) if copy else read_only(array.astype(dtype, copy=False))

    values = export(sparse.values, sparse.dtype)
    if sparse.layout == "csr" and sparse.ndim == 2:
        parts = values, export(pattern.cols, dtype), export(pattern.indptr, dtype)
        matrix = scipy.sparse.csr_array(parts, shape=sparse.shape)
    else:
        coords = tuple(export(pattern.coords, dtype))
        matrix = scipy.sparse.coo_array((values, coords), shape=sparse.shape)
    matrix.has_canonical_format = True
    return matrix


def _values(data: Array, copy: bool) -> Array:
    return converted(data, as_dtype(data.dtype), copy=copy)
