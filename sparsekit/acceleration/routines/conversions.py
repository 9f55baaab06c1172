"""Conversions among CSR, CSC and COO, and the sorting of indices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import _coo
from scipy.sparse._compressed import _cs_matrix
from scipy.sparse._coo import _coo_base

from sparsekit.acceleration.hooks import Declined
from sparsekit.acceleration.routines.operands import (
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
from sparsekit_kernels.cpu.structure.sort_rows import sort_rows
from sparsekit_kernels.cpu.structure.transpose import compress, transpose
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime.buffers import empty


def swap_format(x: _cs_matrix, copy: bool = False) -> _cs_matrix:
    """Convert CSR to CSC, or CSC to CSR."""
    matrix = checked_csr(x, Check.RANGE)
    dtype = x._get_index_dtype((x.indptr, x.indices), maxval=max(matrix.nnz, matrix.height))
    container = x._csc_container if x.format == "csr" else x._csr_container
    result = container(scipy_arrays(transpose(matrix), dtype), shape=x.shape)
    result.has_sorted_indices = True
    return result


def to_coo(x: _cs_matrix, copy: bool = True) -> _coo_base:
    """Convert CSR or CSC to COO."""
    matrix = checked_csr(x, Check.POINTERS)
    if matrix.nnz != len(x.indices) or matrix.height > np.iinfo(x.indices.dtype).max:
        raise Declined(MALFORMED)
    expand_rows(matrix.indptr, others := empty(matrix.nnz, x.indices.dtype))
    return x._coo_container(
        (x.data, x._swap((others, x.indices))), x.shape, copy=copy, dtype=x.dtype
    )


def coo_to_csr(rows: Array, cols: Array, values: Array, shape: tuple[int, int]) -> CsrMatrix:
    """Convert COO to a new CSR matrix, in which each row keeps its entries in their given order."""
    height, width = shape
    if is_sorted(rows[None], strictly=False):
        arrays = copy(cols, cols.dtype), width, copy(values, values.dtype)
        return CsrMatrix(pointers(rows, height), *arrays)
    return compress(rows, cols, values, height, width)


def coo_to_compressed(
    x: _coo_base, swap: Callable[..., tuple[Any, Any]], copy: bool = False
) -> tuple[Array | Shape, ...]:
    """Return ``(indptr, indices, data, shape)`` of a COO matrix as CSR or CSC."""
    *coords, values = checked_coo(x)
    (rows, cols), shape = swap(coords), swap(x.shape)
    matrix = coo_to_csr(rows, cols, values, shape)
    dtype = x._get_index_dtype(x.coords, maxval=max(len(values), shape[1]))
    return *scipy_arrays(matrix, dtype)[::-1], x.shape


def sum_duplicates(
    x: _coo_base, coords: Sequence[Array], data: Array
) -> tuple[tuple[Array, ...], Array]:
    """Return the sorted distinct coordinates, and the sum of the values at each."""
    axes, values = checked_entries(coords, data, x.shape)
    cells, order, starts = group(np.stack(axes), x.shape)
    distinct = (found.astype(axis.dtype) for found, axis in zip(cells, axes, strict=True))
    firsts = _coo.downcast_intp_index(starts[:-1])  # SciPy's limit on 32-bit machines
    return tuple(distinct), np.add.reduceat(gather(values, order), firsts, dtype=x.dtype)


def sort_indices(x: _cs_matrix) -> None:
    """Sort each row in place. It is most of ``sum_duplicates`` too."""
    if x.has_sorted_indices:
        raise Declined("sorted already")
    matrix = checked_csr(x, Check.RANGE)
    if not (x.indices.flags.carray and x.data.flags.carray):
        raise Declined("read-only or strided")
    sort_rows(matrix)  # one call into compiled code, which Ctrl-C cannot interrupt half way
    x.has_sorted_indices = True
