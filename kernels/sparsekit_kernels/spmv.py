"""Sparse matrix by dense vector: ``out[i] = sum(values[p] * x[indices[p]] for p in row i)``."""

from typing import Any

from sparsekit_kernels.rows import row_at
from sparsekit_kernels.runtime import Array, inline, kernel
from sparsekit_kernels.runtime.simd import keep_rolled, multiply_add, plus, times, zero

LONG_ROW = 12


@inline
def _row_sum(indices: Array, values: Array, x: Array, position: int, end: int) -> Any:
    total = zero(x)
    if end - position >= LONG_ROW:  # four chains hide the latency of each addition
        second = third = fourth = total
        while position + 4 <= end:
            total = multiply_add(values[position], x[indices[position]], total)
            second = multiply_add(values[position + 1], x[indices[position + 1]], second)
            third = multiply_add(values[position + 2], x[indices[position + 2]], third)
            fourth = multiply_add(values[position + 3], x[indices[position + 3]], fourth)
            position += 4
            keep_rolled()
        total = plus(plus(total, second), plus(third, fourth))
    while position < end:
        total = multiply_add(values[position], x[indices[position]], total)
        position += 1
        keep_rolled()
    return total


@kernel
def spmv_rows(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    order: Array,
    values: Array,
    x: Array,
    out: Array,
    scales: Array,
    addend: Array,
) -> None:
    """Set the rows of ``out`` that steps ``start:stop`` of ``order`` visit to those of ``A @ x``.

    With ``scales = [alpha, beta]``, to those of ``alpha * (A @ x) + beta * addend``.
    """
    for step in range(start, stop):
        row = row_at(order, step)
        total = _row_sum(indices, values, x, indptr[row], indptr[row + 1])
        if len(scales):
            total = plus(times(scales[0], total), times(scales[1], addend[row]))
        out[row] = total
