"""Selecting rows and columns. SciPy has checked the index, and made it count from the start."""

from typing import Any

import numpy as np

from sparsekit.acceleration.hooks import Declined, hook
from sparsekit.acceleration.operands import MALFORMED, Compressed, rows_of, scipy_arrays
from sparsekit.ops.index.take import select_columns
from sparsekit.storage.arrays import Array
from sparsekit_kernels.cpu.structure.checks import Check
from sparsekit_kernels.cpu.structure.select import pointers_of_rows, slice_columns, take_rows
from sparsekit_kernels.csr import CsrMatrix

_LISTED_ROWS, _LISTED_COLUMNS = "selection on the major axis", "selection on the minor axis"


def _positions(index: Any, length: int) -> Array:
    positions = np.array(index, np.int64).ravel()
    if not len(positions):
        raise Declined("no entries")
    if positions.view(np.uint64).max() >= length:
        raise Declined(MALFORMED)
    return positions


def _like(x: Any, matrix: CsrMatrix) -> Any:
    dtype = x._get_index_dtype((x.indptr, x.indices))
    if max(matrix.nnz, matrix.width) > np.iinfo(dtype).max:
        raise Declined("too many entries for the index dtype")
    return type(x)(scipy_arrays(matrix, dtype), shape=x._swap((matrix.height, matrix.width)))


def _rows_work(x: Any, index: Any) -> int:
    """The entries that it is likely to take, if they outweigh checking every row."""
    height = len(x.indptr)
    work: int = 2 * x.data.size * len(index) // height
    return work if work >= height else 0


@hook(Compressed, "_major_index_fancy", _LISTED_ROWS, _rows_work)
def _take_rows(x: Any, index: Any) -> Any:
    matrix = rows_of(x, Check.POINTERS)
    rows = _positions(index, matrix.height)
    return _like(x, take_rows(matrix, rows, pointers_of_rows(matrix.indptr, rows)))


@hook(Compressed, "_minor_index_fancy", _LISTED_COLUMNS, 2)
def _take_columns(x: Any, index: Any) -> Any:
    matrix = rows_of(x, Check.RANGE)
    return _like(x, select_columns(matrix, _positions(index, matrix.width)))


def _window_work(x: Any, major: Any = None, minor: Any = None) -> int:
    """Only a slice of the minor axis of every row reads the whole matrix."""
    work: int = 2 * x.data.size if major is None or major == slice(None) else 0
    return work


@hook(Compressed, "_get_submatrix", _LISTED_COLUMNS, _window_work)
def _slice_columns(x: Any, major: Any = None, minor: Any = None, copy: bool = False) -> Any:
    if major not in (None, slice(None)) or not isinstance(minor, slice):
        raise Declined("not a slice of every row")
    matrix = rows_of(x, Check.RANGE)
    columns = range(matrix.width)[minor]
    if columns.step != 1 or len(columns) in (0, matrix.width):
        raise Declined("no entries, or all")
    return _like(x, slice_columns(matrix, columns.start, len(columns)))
