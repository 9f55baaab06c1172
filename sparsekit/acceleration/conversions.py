"""Hooks for conversions among CSR, CSC and COO, and for sorting indices."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import _coo
from scipy.sparse._compressed import _cs_matrix
from scipy.sparse._coo import _coo_base
from scipy.sparse._csc import _csc_base
from scipy.sparse._csr import _csr_base

from sparsekit.acceleration.hooks import Declined, hook
from sparsekit.acceleration.operands import (
    MALFORMED,
    checked_coo,
    checked_csr,
    checked_entries,
    scipy_arrays,
)
from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.positions import pointers
from sparsekit_kernels.cpu.structure.checks import Check, is_sorted
from sparsekit_kernels.cpu.structure.compress import expand_rows
from sparsekit_kernels.cpu.structure.copying import copy
from sparsekit_kernels.cpu.structure.gather import gather
from sparsekit_kernels.cpu.structure.sort import group
from sparsekit_kernels.cpu.structure.transpose import transpose
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import index_dtype

MIN_SORTED_LENGTH = 8  # of rows, on average. SciPy sorts shorter ones as quickly


@hook(_csr_base, "tocsc", "CSR to CSC")
@hook(_csc_base, "tocsr", "CSC to CSR")
def _swap_format(x: _cs_matrix, copy: bool = False) -> _cs_matrix:
    """Convert CSR to CSC, or CSC to CSR."""
    matrix = checked_csr(x, Check.RANGE)
    dtype = x._get_index_dtype((x.indptr, x.indices), maxval=max(matrix.nnz, matrix.height))
    container = x._csc_container if x.format == "csr" else x._csr_container
    result = container(scipy_arrays(transpose(matrix), dtype), shape=x.shape)
    result.has_sorted_indices = True
    return result


@hook(_cs_matrix, "tocoo", "to COO")
def _tocoo(x: _cs_matrix, copy: bool = True) -> _coo_base:
    """Convert CSR or CSC to COO."""
    matrix = checked_csr(x, Check.POINTERS)
    if matrix.nnz != len(x.indices) or matrix.height > np.iinfo(x.indices.dtype).max:
        raise Declined(MALFORMED)
    rows = np.empty(matrix.nnz, x.indices.dtype)
    expand_rows(matrix.indptr, rows)
    return x._coo_container((x.data, x._swap((rows, x.indices))), x.shape, copy=copy, dtype=x.dtype)


def coo_to_csr(
    rows: Array, cols: Array, values: Array, shape: tuple[int, int], sorts_rows: bool
) -> CsrMatrix:
    """Convert COO to a new CSR matrix, keeping duplicates in their given order.

    With ``sorts_rows``, the columns of each row are sorted too.
    """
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


@hook(_coo_base, "_coo_to_compressed", "from COO", 4)
def _coo_to_compressed(
    x: _coo_base, swap: Callable[..., tuple[Any, Any]], copy: bool = False
) -> tuple[Array | Shape, ...]:
    """Return ``(indptr, indices, data, shape)`` of a COO matrix as CSR or CSC.

    Rows are sorted here unless the input is canonical, since SciPy would sort them next.
    """
    *coords, values = checked_coo(x)
    (rows, cols), shape = swap(coords), swap(x.shape)
    matrix = coo_to_csr(rows, cols, values, shape, sorts_rows=not x.has_canonical_format)
    dtype = x._get_index_dtype(x.coords, maxval=max(len(values), shape[1]))
    return *scipy_arrays(matrix, dtype)[::-1], x.shape


@hook(_coo_base, "_sum_duplicates", "sum_duplicates of COO", 16)
def _sum_duplicates(
    x: _coo_base, coords: Sequence[Array], data: Array
) -> tuple[tuple[Array, ...], Array]:
    """Return the sorted distinct coordinates, and the sum of the values at each."""
    axes, values = checked_entries(coords, data, x.shape)
    cells, order, starts = group(np.stack(axes), x.shape)
    distinct = (found.astype(axis.dtype) for found, axis in zip(cells, axes, strict=True))
    firsts = _coo.downcast_intp_index(starts[:-1])  # SciPy's limit on 32-bit machines
    return tuple(distinct), np.add.reduceat(gather(values, order), firsts, dtype=x.dtype)


@hook(_cs_matrix, "sort_indices", "sort_indices", 4)
def _sort_indices(x: _cs_matrix) -> None:
    """Sort each row in place by transposing twice. It is most of ``sum_duplicates`` too."""
    if x.has_sorted_indices:
        raise Declined("sorted already")
    matrix = checked_csr(x, Check.RANGE)
    if not (x.indices.flags.writeable and x.data.flags.writeable):
        raise Declined("read-only")
    if matrix.nnz < MIN_SORTED_LENGTH * matrix.height or matrix.width > matrix.nnz:
        raise Declined("short rows, or more columns than entries")
    _, indices, _, values = transpose(transpose(matrix))
    used = slice(matrix.nnz)
    # One call into C makes both writes, so that Ctrl-C cannot come between them.
    list(map(operator.setitem, (x.indices, x.data), (used, used), (indices, values)))
    x.has_sorted_indices = True
