"""Records from and to `scipy.sparse`."""

from typing import Any

import numpy as np
import scipy.sparse

from sparsekit.storage.arrays import as_dtype, read_only
from sparsekit.storage.checked import coo_record, csr_record
from sparsekit.storage.places import converted
from sparsekit.storage.records import CSR, Record, Sparse
from sparsekit_kernels.runtime import index_dtype


def is_scipy(value: Any) -> bool:
    return bool(scipy.sparse.issparse(value))


def record_from_scipy(matrix: Any, copy: bool = True) -> Record:
    """COO and 1-D input gives COO, with the entries as they are; the other formats give CSR."""
    if matrix.format == "coo" or matrix.ndim != 2:
        matrix = matrix.tocoo()
        return coo_record(matrix.coords, _values(matrix.data, copy), matrix.shape, 0)
    if matrix.format not in ("csr", "csc"):
        matrix = matrix.tocsr()
    shape = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    used = slice(matrix.indptr[-1])  # SciPy allows spare room after the last row
    values = _values(matrix.data[used], copy)
    record = csr_record(matrix.indptr, matrix.indices[used], values, shape, 0)
    rows = record.coalesced.as_layout(CSR)
    return rows if matrix.format == "csr" else rows.mT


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
