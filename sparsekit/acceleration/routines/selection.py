"""Selections of rows and columns. SciPy has checked the index, and made it non-negative."""

import numpy as np
from scipy.sparse._compressed import _cs_matrix

from sparsekit.acceleration.hooks import Declined
from sparsekit.acceleration.routines.operands import MALFORMED, checked_csr, scipy_arrays
from sparsekit.storage.arrays import Array, require_entries
from sparsekit_kernels.cpu.structure.checks import Check
from sparsekit_kernels.cpu.structure.select import (
    pointers_of_rows,
    slice_columns,
    take_columns,
    take_rows,
)
from sparsekit_kernels.csr import CsrMatrix


def _positions(index: Array, length: int) -> Array:
    """Return the index as int64, or decline if it is empty or out of range."""
    positions = np.array(index, np.int64).ravel()
    if not len(positions):
        raise Declined("no entries")
    if positions.view(np.uint64).max() >= length:
        raise Declined(MALFORMED)
    return positions


def _to_scipy(x: _cs_matrix, matrix: CsrMatrix) -> _cs_matrix:
    """Return ``matrix`` in the class and the index dtype of ``x``."""
    dtype = x._get_index_dtype((x.indptr, x.indices))
    if max(matrix.nnz, matrix.width) > np.iinfo(dtype).max:
        raise Declined("too many entries for the index dtype")
    return type(x)(scipy_arrays(matrix, dtype), shape=x._swap((matrix.height, matrix.width)))


def listed_rows(x: _cs_matrix, index: Array) -> _cs_matrix:
    """Return the listed rows of CSR, or columns of CSC."""
    matrix = checked_csr(x, Check.POINTERS)
    rows = _positions(index, matrix.height)
    return _to_scipy(x, take_rows(matrix, rows, pointers_of_rows(matrix.indptr, rows)))


def listed_columns(x: _cs_matrix, index: Array) -> _cs_matrix:
    """Return the listed columns of CSR, or rows of CSC."""
    matrix = checked_csr(x, Check.RANGE)
    columns = _positions(index, matrix.width)
    return _to_scipy(x, take_columns(matrix, columns, require_entries, sorts=False))


def column_range(
    x: _cs_matrix, major: object = None, minor: object = None, copy: bool = False
) -> _cs_matrix:
    """Return a contiguous range of the columns of CSR, or of the rows of CSC."""
    if major not in (None, slice(None)) or not isinstance(minor, slice):
        raise Declined("not a slice of every row")
    matrix = checked_csr(x, Check.RANGE)
    columns = range(matrix.width)[minor]
    if columns.step != 1 or len(columns) in (0, matrix.width):
        raise Declined("no entries, or all")
    return _to_scipy(x, slice_columns(matrix, columns.start, len(columns)))
