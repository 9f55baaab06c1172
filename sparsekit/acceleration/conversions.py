"""Conversions among CSR, CSC and COO, and putting entries in order."""

import operator
from typing import Any

import numpy as np
from scipy.sparse import _coo

from sparsekit.acceleration.hooks import Declined, hook
from sparsekit.acceleration.operands import (
    MALFORMED,
    ByColumns,
    ByRows,
    Compressed,
    Coordinates,
    checked_entries,
    rows_of,
    scipy_arrays,
    triplets_of,
)
from sparsekit.storage.arrays import Array
from sparsekit.storage.positions import pointers
from sparsekit_kernels.cpu.structure.checks import Check
from sparsekit_kernels.cpu.structure.compress import expand_rows
from sparsekit_kernels.cpu.structure.copying import copy
from sparsekit_kernels.cpu.structure.gather import gather
from sparsekit_kernels.cpu.structure.sort import group, is_sorted
from sparsekit_kernels.cpu.structure.transpose import transpose
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import index_dtype

MIN_SORTED_LENGTH = 8  # of rows, on average. SciPy sorts shorter ones as quickly


@hook(ByRows, "tocsc", "CSR to CSC")
@hook(ByColumns, "tocsr", "CSC to CSR")
def _other_axis(x: Any, copy: bool = False) -> Any:
    matrix = rows_of(x, Check.RANGE)
    dtype = x._get_index_dtype((x.indptr, x.indices), maxval=max(matrix.nnz, matrix.height))
    container = x._csc_container if x.format == "csr" else x._csr_container
    result = container(scipy_arrays(transpose(matrix), dtype), shape=x.shape)
    result.has_sorted_indices = True
    return result


@hook(Compressed, "tocoo", "to COO")
def _to_coordinates(x: Any, copy: bool = True) -> Any:
    matrix = rows_of(x, Check.POINTERS)
    if matrix.nnz != len(x.indices) or matrix.height > np.iinfo(x.indices.dtype).max:
        raise Declined(MALFORMED)
    rows = np.empty(matrix.nnz, x.indices.dtype)
    expand_rows(matrix.indptr, rows)
    return x._coo_container((x.data, x._swap((rows, x.indices))), x.shape, copy=copy, dtype=x.dtype)


def compressed(
    rows: Array, cols: Array, values: Array, shape: tuple[int, int], sorts_rows: bool
) -> CsrMatrix:
    """New arrays, in which duplicates stay, in their order."""
    height, width = shape
    if is_sorted(rows[None], strictly=False) and (
        not sorts_rows or is_sorted(np.stack([rows, cols]), strictly=False)
    ):
        arrays = copy(cols, cols.dtype), width, copy(values, values.dtype)
        return CsrMatrix(pointers(rows, height), *arrays)
    if width <= len(cols) and is_sorted(cols[None], strictly=False):
        return transpose(CsrMatrix(pointers(cols, width), rows, height, values))
    if sorts_rows:
        cells, order, starts = group(np.stack([rows, cols]), shape)
        indptr = gather(starts, pointers(cells[0], height))
    else:
        entries = np.arange(len(rows) + 1, dtype=index_dtype(len(rows)))
        indptr, order, _ = transpose(CsrMatrix(entries, rows, height, values)).arrays
    return CsrMatrix(indptr, gather(cols, order), width, gather(values, order))


@hook(Coordinates, "_coo_to_compressed", "from COO", 4)
def _from_coordinates(x: Any, swap: Any, copy: bool = False) -> tuple[Any, ...]:
    """SciPy would sort each row next, unless it knows that the entries are in order."""
    *coords, values = triplets_of(x)
    (rows, cols), shape = swap(coords), swap(x.shape)
    matrix = compressed(rows, cols, values, shape, sorts_rows=not x.has_canonical_format)
    dtype = x._get_index_dtype(x.coords, maxval=max(len(values), shape[1]))
    return *scipy_arrays(matrix, dtype)[::-1], x.shape


@hook(Coordinates, "_sum_duplicates", "sum_duplicates of COO", 16)
def _sum_duplicates(x: Any, coords: Any, data: Any) -> tuple[tuple[Array, ...], Array]:
    axes, values = checked_entries(coords, data, x.shape)
    cells, order, starts = group(np.stack(axes), x.shape)
    distinct = (found.astype(axis.dtype) for found, axis in zip(cells, axes, strict=True))
    firsts = _coo.downcast_intp_index(starts[:-1])  # SciPy's limit on 32-bit machines
    return tuple(distinct), np.add.reduceat(gather(values, order), firsts, dtype=x.dtype)


@hook(Compressed, "sort_indices", "sort_indices", 4)
def _sort_indices(x: Any) -> None:
    """Also the better part of ``sum_duplicates``. A transpose has sorted rows."""
    if x.has_sorted_indices:
        raise Declined("sorted already")
    matrix = rows_of(x, Check.RANGE)
    if not (x.indices.flags.writeable and x.data.flags.writeable):
        raise Declined("read-only")
    if matrix.nnz < MIN_SORTED_LENGTH * matrix.height or matrix.width > matrix.nnz:
        raise Declined("short rows, or more columns than entries")
    _, indices, _, values = transpose(transpose(matrix))
    used = slice(matrix.nnz)
    # One call into C makes both writes, so that Ctrl-C cannot come between them.
    list(map(operator.setitem, (x.indices, x.data), (used, used), (indices, values)))
    x.has_sorted_indices = True
