"""Sparse matrix by dense vector: ``out[i] = sum(values[p] * x[indices[p]] for p in row i)``.

A short row is summed from left to right, and a long one in eight lanes. Both kernels keep to that,
so a plan changes no bit.
"""

from typing import Any

from sparsekit_kernels.interleave import GROUP, LONG_ROW
from sparsekit_kernels.runtime import Array, inline, kernel
from sparsekit_kernels.runtime.simd import (
    add_gathered,
    keep_rolled,
    lane,
    multiply_add,
    plus,
    replace_last,
    times,
    total,
    zero,
    zeros,
)

_LANES = 8


@inline
def _long_row_sum(indices: Array, values: Array, x: Array, position: int, end: int) -> Any:
    """The last step ends with the row and skips what it has seen, so there is no scalar tail."""
    sums, last = zeros(x, _LANES), end - _LANES
    while position < last:
        sums = add_gathered(sums, values, x, indices, position)
        position += _LANES
        keep_rolled()
    return total(replace_last(end - position, add_gathered(sums, values, x, indices, last), sums))


@inline
def _finish(out: Array, row: int, result: Any, scales: Array, addend: Array) -> None:
    if len(scales):
        result = plus(times(scales[0], result), times(scales[1], addend[row]))
    out[row] = result


@kernel
def spmv_rows(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    values: Array,
    x: Array,
    out: Array,
    scales: Array,
    addend: Array,
) -> None:
    """Set rows ``start:stop`` of ``out``, which overlaps no input, to those of ``A @ x``.

    With ``scales = [alpha, beta]``, to those of ``alpha * (A @ x) + beta * addend``.
    """
    for row in range(start, stop):
        position, end, result = indptr[row] + 0, indptr[row + 1] + 0, zero(x)
        if end - position >= LONG_ROW:
            result = _long_row_sum(indices, values, x, position, end)
        else:
            while position < end:
                result = multiply_add(values[position], x[indices[position]], result)
                position += 1
                keep_rolled()
        _finish(out, row, result, scales, addend)


@kernel
def spmv_windows(
    start: int,
    stop: int,
    plan: tuple[Array, ...],
    indptr: Array,
    indices: Array,
    values: Array,
    x: Array,
    out: Array,
    scales: Array,
    addend: Array,
) -> None:
    """As `spmv_rows`, for the rows in windows ``start:stop`` of an `Interleaved` plan."""
    first_groups, first_entries, first_long, lengths, rows, own_indices, own_values, long_rows = (
        plan
    )
    position = first_entries[start] + 0
    for window in range(start, stop):
        for group in range(first_groups[window], first_groups[window + 1]):
            sums, end = zeros(x, GROUP), position + GROUP * lengths[group]
            while position < end:
                sums = add_gathered(sums, own_values, x, own_indices, position)
                position += GROUP
                keep_rolled()
            for member in range(GROUP):
                _finish(out, rows[GROUP * group + member], lane(sums, member), scales, addend)
        for at in range(first_long[window], first_long[window + 1]):
            row = long_rows[at]
            result = _long_row_sum(indices, values, x, indptr[row] + 0, indptr[row + 1] + 0)
            _finish(out, row, result, scales, addend)
