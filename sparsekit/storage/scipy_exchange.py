"""Records from and to `scipy.sparse`."""

import operator
from typing import Any

import numpy as np
import scipy.sparse

from sparsekit.storage.arrays import Shape, as_dtype, read_only
from sparsekit.storage.checked import coo_record, csr_record
from sparsekit.storage.places import converted
from sparsekit.storage.records import CSR, Record, Sparse
from sparsekit_kernels.runtime import index_dtype


def is_scipy(value: Any) -> bool:
    return bool(scipy.sparse.issparse(value))


def record_from_scipy(matrix: Any, copy: bool = True) -> Record:
    """COO gives COO, with the entries as they are. Other formats give CSR, or COO if 1-D."""
    if matrix.format == "csc":
        return _compressed(matrix, matrix.data, matrix.shape[::-1], copy).mT
    if matrix.format == "csr" and matrix.ndim == 1:
        return _compressed(matrix, matrix.data, (1, *matrix.shape), copy).without_axis(0)
    if matrix.format == "coo" or matrix.ndim != 2:
        matrix = matrix.tocoo()
        return coo_record(matrix.coords, _values(matrix.data, copy), matrix.shape, 0)
    if matrix.format == "bsr":  # SciPy's conversion trusts the block structure, and can crash
        grid = tuple(map(operator.floordiv, matrix.shape, matrix.blocksize))
        _compressed(matrix, np.zeros(len(matrix.data), bool), grid, copy=False)
    matrix = matrix.tocsr()
    return _compressed(matrix, matrix.data, matrix.shape, copy)


def _compressed(matrix: Any, data: Any, shape: Shape, copy: bool) -> Sparse:
    """``data`` on the checked ``indptr`` and ``indices`` of ``matrix``, as CSR."""
    used = slice(matrix.indptr[-1])  # SciPy allows spare room after the last row
    record = csr_record(matrix.indptr, matrix.indices[used], _values(data[used], copy), shape, 0)
    return record.coalesced.as_layout(CSR)


def record_to_scipy(record: Sparse, copy: bool = True) -> Any:
    record.require_zero_fill()
    if record.dtype == np.float16:
        raise TypeError("SciPy has no float16; cast the values to float32 first")
    record = record.flat
    pattern = record.pattern
    dtype = index_dtype(max(*record.shape, pattern.nnz))

    def export(array: Any, dtype: Any) -> Any:
        return array.astype(dtype) if copy else read_only(array.astype(dtype, copy=False))

    values = export(record.values, record.dtype)
    if record.layout == "csr" and record.ndim == 2:
        parts = values, export(pattern.cols, dtype), export(pattern.indptr, dtype)
        matrix = scipy.sparse.csr_array(parts, shape=record.shape)
    else:
        coords = tuple(export(pattern.coords, dtype))
        matrix = scipy.sparse.coo_array((values, coords), shape=record.shape)
    matrix.has_canonical_format = True
    return matrix


def _values(data: Any, copy: bool) -> Any:
    return converted(data, as_dtype(data.dtype), copy=copy)
