"""Validate SciPy's matrices for our kernels. They are mutable, so every call checks them again."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse._base import _spbase
from scipy.sparse._compressed import _cs_matrix
from scipy.sparse._coo import _coo_base
from scipy.sparse._sputils import upcast

from sparsekit.acceleration.hooks import Declined
from sparsekit.storage.arrays import Array, DType, Shape
from sparsekit_kernels.cpu.structure.checks import Check, coords_failure, first_failure
from sparsekit_kernels.csr import CsrMatrix

MALFORMED = "malformed"
NOT_CANONICAL = "unsorted, or with duplicates"

_INDICES: set[DType] = {np.dtype(np.int32), np.dtype(np.int64)}
_COMPUTABLE = {np.dtype(code) for code in "iqfdFD"}
_COPYABLE = {np.dtype(code) for code in "?bBhHiIqQfdFD"}


def computed_dtype(*dtypes: DType) -> DType:
    """Return SciPy's dtype for the result, or decline if it is too rare to compile for."""
    for given in dtypes:
        _require_dtype(given, _COPYABLE)
    return _require_dtype(np.dtype(upcast(*dtypes)), _COMPUTABLE)


def _require_dtype(dtype: DType, allowed: set[DType]) -> DType:
    if dtype not in allowed:
        raise Declined(f"dtype {dtype}")
    return dtype


def _vector(array: object, allowed: set[DType]) -> Array:
    """Return a 1-D ndarray of an allowed dtype as a contiguous one, or decline."""
    if type(array) is not np.ndarray or array.ndim != 1:
        raise Declined(MALFORMED)
    _require_dtype(array.dtype, allowed)
    return np.ascontiguousarray(array)


def _require_matrix(x: _spbase, *formats: str) -> None:
    """Decline unless ``x`` is a non-empty matrix in one of these formats."""
    if x.format not in formats:
        raise Declined(f"format {x.format}")
    if x.ndim != 2 or 0 in x.shape:
        raise Declined("not a matrix with rows and columns")


def checked_csr(x: _cs_matrix, check: Check) -> CsrMatrix:
    """Return a CSR matrix, or the transpose of a CSC one, validated up to ``check``.

    Spare capacity at the end of SciPy's arrays is cut off.
    """
    _require_matrix(x, "csr", "csc")
    height, width = x._swap(x.shape)
    indptr, indices = _vector(x.indptr, _INDICES), _vector(x.indices, _INDICES)
    values = _vector(x.data, _COPYABLE)
    if len(indptr) != height + 1 or indptr[0] or not 0 <= indptr[-1] <= len(indices) == len(values):
        raise Declined(MALFORMED)
    count = indptr.item(-1)
    matrix = CsrMatrix(indptr, indices[:count], width, values[:count])
    if (failure := first_failure(matrix, check)) is not None:
        raise Declined(NOT_CANONICAL if failure is Check.ORDER else MALFORMED)
    return matrix


def checked_coo(x: _coo_base) -> tuple[Array, Array, Array]:
    """Return the validated rows, columns and values of a COO matrix."""
    _require_matrix(x, "coo")
    (rows, cols), values = checked_entries(x.coords, x.data, x.shape)
    return rows, cols, values


def checked_entries(
    coords: Iterable[object], data: object, shape: Shape
) -> tuple[list[Array], Array]:
    """Return COO coordinates and values as contiguous arrays, or decline if they are invalid."""
    axes, values = [_vector(axis, _INDICES) for axis in coords], _vector(data, _COPYABLE)
    if len(axes) != len(shape) or any(len(axis) != len(values) for axis in axes):
        raise Declined(MALFORMED)
    if not len(values):
        raise Declined("no entries")
    for axis, length in zip(axes, shape, strict=True):
        if coords_failure(axis[None], (length,), strictly=False) is Check.RANGE:
            raise Declined(MALFORMED)
    return axes, values


def scipy_arrays(matrix: CsrMatrix, index_dtype: DType) -> tuple[Array, Array, Array]:
    """Return ``(data, indices, indptr)`` for SciPy's constructors."""
    indptr = np.require(matrix.indptr, index_dtype, "O")  # SciPy's can be resized in place
    return matrix.values, np.asarray(matrix.indices, index_dtype), indptr
