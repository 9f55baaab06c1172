"""Optimiser steps, on a whole parameter or on distinct rows of it.

Adam's step (Kingma and Ba, 2015) is ``rate * mean / (sqrt(square) + epsilon)``, for running means
of the gradient and of its square. No operations are fused, so it is bit-identical to NumPy's.
"""

import numpy as np

from sparsekit_kernels.runtime import Array, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.floats import load_before, sqrt, store_before
from sparsekit_kernels.runtime.simd.intrinsics import prefetch

_LANES = 16
_ROWS_AHEAD = 4
_WHOLE_WIDTH = 1024  # a whole parameter is cut into rows of this length


def adam_change(
    grad: Array,
    rows: Array | None,
    mean: Array,
    square: Array,
    beta1: float,
    beta2: float,
    rate: float,
    epsilon: float,
) -> Array:
    """Update Adam's running means in place, and return the step. All arrays have one dtype.

    With ``rows``, ``grad`` holds those rows alone, and only they are updated.
    """
    if rows is None:
        width, rows = _WHOLE_WIDTH, np.arange(-(-grad.size // _WHOLE_WIDTH))
    else:
        width = grad.shape[1]
    out = empty(grad.shape, grad.dtype)
    numbers = np.array([beta1, 1 - beta1, beta2, 1 - beta2, rate, epsilon], grad.dtype)
    arrays = rows.astype(np.int64, copy=False), grad, mean, square, out
    run(_adam, len(rows), grad.size, *arrays, numbers, width)
    return out


@kernel
def _adam(
    start: int,
    stop: int,
    rows: Array,
    grad: Array,
    mean: Array,
    square: Array,
    out: Array,
    numbers: Array,
    width: int,
) -> None:
    """Update the means of ``rows[start:stop]``, and write their step to ``out``."""
    beta1, rest1, beta2, rest2 = numbers[0], numbers[1], numbers[2], numbers[3]
    rate, epsilon = numbers[4], numbers[5]
    for item in range(start, stop):
        end, shift = min((item + 1) * width, len(grad)), (rows[item] - item) * width
        ahead = (rows[min(item + _ROWS_AHEAD, stop - 1)] - item) * width
        for at in range(item * width, end, _LANES):
            prefetch(mean, at + ahead)
            prefetch(square, at + ahead)
            slope = load_before(grad, at, end, _LANES)
            first = load_before(mean, at + shift, end + shift, _LANES) * beta1 + slope * rest1
            second = load_before(square, at + shift, end + shift, _LANES) * beta2
            second = second + slope * rest2 * slope
            store_before(mean, at + shift, end + shift, first)
            store_before(square, at + shift, end + shift, second)
            store_before(out, at, end, first * rate / (sqrt(second) + epsilon))


def subtract_rows(table: Array, rows: Array, change: Array) -> None:
    """Perform ``table[rows] -= change`` for distinct rows."""
    if table.dtype == change.dtype and table.flags.c_contiguous and table.flags.aligned:
        rows = rows.astype(np.int64, copy=False)
        run(_subtract_rows, len(rows), change.size // 2, table, rows, change, table.shape[1])
    else:
        table[rows] -= change


@kernel
def _subtract_rows(
    start: int, stop: int, table: Array, rows: Array, change: Array, width: int
) -> None:
    """Subtract rows ``start:stop`` of ``change`` from the rows of ``table`` that they name."""
    for item in range(start, stop):
        end, shift = (item + 1) * width, (rows[item] - item) * width
        ahead = (rows[min(item + _ROWS_AHEAD, stop - 1)] - item) * width
        for at in range(item * width, end, _LANES):
            prefetch(table, at + ahead)
            values = load_before(table, at + shift, end + shift, _LANES)
            store_before(
                table, at + shift, end + shift, values - load_before(change, at, end, _LANES)
            )
