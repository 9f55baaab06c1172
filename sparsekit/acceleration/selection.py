"""Hooks that select rows and columns. SciPy has checked the index, and made it non-negative."""

import numpy as np
from scipy.sparse._compressed import _cs_matrix

from sparsekit.acceleration.hooks import Declined, hook
from sparsekit.acceleration.operands import MALFORMED, checked_csr, scipy_arrays
from sparsekit.storage.arrays import Array, require_entries
from sparsekit_kernels.cpu.structure.checks import Check
from sparsekit_kernels.cpu.structure.select import (
    pointers_of_rows,
    slice_columns,
    take_columns,
    take_rows,
)
from sparsekit_kernels.csr import CsrMatrix

_LISTED_ROWS, _LISTED_COLUMNS = "selection on the major axis", "selection on the minor axis"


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


def _rows_work(x: _cs_matrix, index: Array) -> int:
    """Estimate the work of taking rows, or return 0 if validating every row would take longer."""
    height = len(x.indptr)
    work: int = 2 * x.data.size * len(index) // height
    return work if work >= height else 0


@hook(_cs_matrix, "_major_index_fancy", _LISTED_ROWS, _rows_work)
def _take_rows(x: _cs_matrix, index: Array) -> _cs_matrix:
    matrix = checked_csr(x, Check.POINTERS)
    rows = _positions(index, matrix.height)
    return _to_scipy(x, take_rows(matrix, rows, pointers_of_rows(matrix.indptr, rows)))


@hook(_cs_matrix, "_minor_index_fancy", _LISTED_COLUMNS, 2)
def _take_columns(x: _cs_matrix, index: Array) -> _cs_matrix:
    matrix = checked_csr(x, Check.RANGE)
    return _to_scipy(x, take_columns(matrix, _positions(index, matrix.width), require_entries))


def _submatrix_work(x: _cs_matrix, major: object = None, minor: object = None) -> int:
    """Estimate the work of a slice. It is 0 unless the slice spans the whole major axis."""
    return 2 * int(x.data.size) if major is None or major == slice(None) else 0


@hook(_cs_matrix, "_get_submatrix", _LISTED_COLUMNS, _submatrix_work)
def _slice_columns(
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
