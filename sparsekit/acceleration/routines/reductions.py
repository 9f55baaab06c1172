"""Sums along the compressed axis, and extremes and their positions along either axis."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import _compressed, sparray
from scipy.sparse._base import _spbase
from scipy.sparse._compressed import _cs_matrix

from sparsekit.acceleration.hooks import Declined
from sparsekit.acceleration.routines.operands import MALFORMED, checked_csr, computed_dtype
from sparsekit.ops.reduce.engine import SparseReduction
from sparsekit.storage.arrays import Array
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import CSR, INT64
from sparsekit_kernels.cpu.reduce.fold import fold_by, fold_runs
from sparsekit_kernels.cpu.structure.checks import Check


def row_sums(x: _cs_matrix, ufunc: np.ufunc, data: Array | None = None) -> tuple[Array, Array]:
    """Return the non-empty rows of CSR, or columns of CSC, and their sums."""
    if ufunc is not np.add or data is not None:
        raise Declined("not a sum")
    if computed_dtype(x.dtype) == np.int32:
        raise Declined("dtype int32")  # which NumPy widens
    matrix = checked_csr(x, Check.POINTERS)
    if matrix.nnz != len(x.data):
        raise Declined(MALFORMED)
    wide = np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype
    rows = np.flatnonzero(np.diff(matrix.indptr))
    starts = _compressed.downcast_intp_index(matrix.indptr)  # SciPy's limit on 32-bit machines
    sums = converted(fold_runs(fold_by(np.add, wide), starts, matrix.values)[rows], x.dtype)
    if not np.isfinite(sums).all():
        raise Declined("NaN or infinity")  # of which NumPy may have to warn
    return rows, sums


def _along(x: _spbase, axis: int, explicit: bool) -> SparseReduction:
    """Set up the reduction of a real, canonical CSR or CSC matrix, whose arrays it shares."""
    if explicit or axis not in (0, 1) or computed_dtype(x.dtype).kind == "c":
        raise Declined("stored entries alone, or complex ones")
    indptr, indices, width, values = checked_csr(x, Check.ORDER)
    # Not `from_rows`, which would make SciPy's arrays read-only.
    pattern = Pattern((len(indptr) - 1, width), indices, None, indptr)
    matrix = CSR(pattern, values, values.dtype.type(0), INT64)
    return SparseReduction(matrix, (axis if x.format == "csr" else 1 - axis,), keepdims=False)


def extremes(x: _spbase, axis: int, ufunc: np.ufunc, explicit: bool) -> _spbase:
    """Return the maxima or minima along an axis as COO, without those that are zero."""
    if ufunc not in (np.maximum, np.minimum):
        raise Declined("NaN is to be ignored")
    cells = _along(x, axis, explicit)
    found = np.asarray(cells.result(cells.extreme(ufunc), x.dtype))
    if np.isnan(found).any():
        raise Declined("NaN")  # of which NumPy may have to warn
    stored = np.flatnonzero(found).astype(x._get_index_dtype(maxval=len(found)))
    coords, shape = [stored], [len(found)]
    if not isinstance(x, sparray):
        coords.insert(axis, np.zeros_like(stored))
        shape.insert(axis, 1)
    return x._coo_container((found[stored], tuple(coords)), shape=tuple(shape), dtype=x.dtype)


def positions(
    x: _spbase, axis: int, choose: Callable[..., object], compare: np.ufunc, explicit: bool
) -> Array:
    """Return the position of the first maximum or minimum along an axis."""
    cells = _along(x, axis, explicit)
    if not (np.abs(cells.values) > 0).all():
        raise Declined("a stored zero or NaN")  # for which SciPy's answer is not NumPy's
    first = cells.first_extreme(np.maximum if choose is np.argmax else np.minimum)
    found = np.asarray(cells.result(first, np.dtype(int)))
    if isinstance(x, sparray):
        return found
    matrix: Array = x._ascontainer(found[:, None] if axis else found)
    return matrix
