"""The CPU back end. `sparsekit_kernels.cuda` has the same names, for arrays on a GPU."""

from typing import Any

import numpy as np

from sparsekit_kernels.buffers import empty
from sparsekit_kernels.duplicate import copy
from sparsekit_kernels.elementwise import apply, scalar_function
from sparsekit_kernels.gather import gather, sum_runs
from sparsekit_kernels.matrix import NEAR_CACHE_BYTES, Matrix, jumps
from sparsekit_kernels.runtime import Array, run, run_rows
from sparsekit_kernels.sddmm import sddmm_kernel
from sparsekit_kernels.spmm import spmm_kernel
from sparsekit_kernels.spmv import by_rows, spmv_windows

__all__ = [
    "PLANS_HOLD_VALUES",
    "Matrix",
    "apply",
    "contiguous",
    "copy",
    "empty",
    "full",
    "gather",
    "scalar_function",
    "sddmm",
    "spmm",
    "sum_runs",
    "upload",
]

PLANS_HOLD_VALUES = True  # so a plan belongs to a tensor, not to its pattern
MIN_UNCONVERTED_VALUES = 4096  # fewer are converted up front, which spares a specialisation
MIN_STREAMED_ENTRIES = 1 << 19

full = np.full
upload = np.asarray


def contiguous(array: Array, dtype: np.dtype[Any] | None = None) -> Array:
    return np.asarray(array, dtype, "C")


def spmm(
    matrix: Matrix,
    values: Array,
    dense: Array,
    out: Array,
    alpha: Any = 1,
    beta: Any = 0,
    addend: Array | None = None,
) -> None:
    """Set ``out`` to ``A @ dense``, or to ``alpha * (A @ dense) + beta * addend``.

    ``dense``, ``out`` and ``addend`` are vectors or matrices of one dtype, to which ``values``
    converts safely. ``out`` is not empty, and overlaps no input.
    """
    if matrix.uses_to_plan and out.ndim == 1:
        matrix.count_use(values)
    dtype = out.dtype
    if values.dtype is not dtype and len(values) < MIN_UNCONVERTED_VALUES:
        values = values.astype(dtype)
    if addend is None:
        scales = addend = _NOTHING[dtype]
    else:
        scales = np.array([alpha, beta], dtype)
    indptr, indices = matrix.indptr, matrix.indices
    width = 1 if out.ndim == 1 else out.shape[1]
    if width > 1:
        row_bytes = width * dtype.itemsize
        kernel = spmm_kernel(width, dtype.itemsize, matrix.is_scattered(row_bytes))
        cost = 1 + row_bytes // 64
        run_rows(kernel, indptr, cost, indices, values, dense, out, scales, addend, width)
    elif matrix.plan:
        plan, work = matrix.plan
        args = plan, indptr, indices, values, matrix.varying, dense, out, scales, addend
        run(spmv_windows, len(work) - 1, work.item(-1), *args, offsets=work)
    else:
        kernel = by_rows(len(indices) >= MIN_STREAMED_ENTRIES, len(indptr) > 2 * len(indices))
        run_rows(kernel, indptr, 1, indices, values, matrix.varying, dense, out, scales, addend)


def sddmm(rows: Array, cols: Array, x: Array, y: Array, out: Array) -> None:
    """Set ``out[p] = dot(x[rows[p]], y[cols[p]])``, for matrices of the dtype of ``out``."""
    rank = x.shape[1]
    if rank == 0:
        out[...] = 0
        return
    scattered = y.nbytes >= NEAR_CACHE_BYTES and jumps(cols)
    work = len(out) * (2 + rank * out.itemsize // 64)
    run(sddmm_kernel(rank, out.itemsize, scattered), len(out), work, rows, cols, x, y, out, rank)


_NOTHING = {np.dtype(code): np.empty(0, code) for code in "?bBhHiIqQfdFD"}
