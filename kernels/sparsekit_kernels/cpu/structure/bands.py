"""Build a CSR matrix from its diagonals, in O(rows + entries)."""

from collections.abc import Sequence

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, as_bits, index_dtype, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

_ROWS_AT_ONCE = 256  # whose entries stay in the cache from one diagonal to the next
_OFFSET, _FIRST_ROW, _END_ROW, _SOURCE, _STEP, _FIELDS = range(6)  # of each diagonal


def banded(height: int, width: int, diagonals: Sequence[tuple[int, int, Array]]) -> CsrMatrix:
    """Return the matrix with these diagonals, each an offset, a length above 0, and values.

    The offsets ascend, and only a lone diagonal may stop short of the matrix's edge. The values
    have one dtype, and are one item to repeat or one for each cell.
    """
    table, count, given = [], 0, 0
    for offset, length, values in diagonals:
        first_row = max(-offset, 0)
        table += [offset, first_row, first_row + length, given, len(values) > 1]
        count, given = count + length, given + len(values)
    items = diagonals[0][2]
    if len(diagonals) > 1:
        items = np.concatenate([one[2] for one in diagonals], out=empty(given, items.dtype))
    indptr, indices = empty(height + 1, index_dtype(count)), empty(count, index_dtype(width))
    indptr[0], values = 0, empty(count, items.dtype)
    results = indptr, indices, as_bits(values)
    run(_fill_rows, height, height + count, np.array(table, np.int64), as_bits(items), *results)
    return CsrMatrix(indptr, indices, width, values)


@kernel
def _fill_rows(
    start: int, stop: int, table: Array, items: Array, indptr: Array, indices: Array, values: Array
) -> None:
    """Fill rows ``start:stop``, in stretches of rows that the same diagonals cross."""
    entry = 0
    for at in range(0, len(table), _FIELDS):
        entry += max(min(start, table[at + _END_ROW]) - table[at + _FIRST_ROW], 0)
        keep_rolled()
    low = high = len(table)  # the diagonals between cross the row; both only ever fall
    while start < stop:
        while low and table[low - _FIELDS + _FIRST_ROW] <= start:
            low -= _FIELDS
        while high and table[high - _FIELDS + _END_ROW] <= start:
            high -= _FIELDS
        end, crossing = min(stop, start + _ROWS_AT_ONCE), (high - low) // _FIELDS
        if low:
            end = min(end, table[low - _FIELDS + _FIRST_ROW])
        if high:
            end = min(end, table[high - _FIELDS + _END_ROW])
        for row in range(start, end):
            indptr[row + 1] = entry + (row + 1 - start) * crossing
        slot = entry
        for at in range(low, high, _FIELDS):
            column, step = start + table[at + _OFFSET], table[at + _STEP]
            source = table[at + _SOURCE] + (start - table[at + _FIRST_ROW]) * step
            for row in range(end - start):
                indices[slot + row * crossing] = column + row
            for row in range(end - start):
                values[slot + row * crossing] = items[source + row * step]
            slot += 1
        start, entry = end, entry + (end - start) * crossing
