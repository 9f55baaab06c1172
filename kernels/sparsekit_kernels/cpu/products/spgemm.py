"""Sparse by sparse (Gustavson, 1978): a row of the result is a sum of rows of ``b``.

The `symbolic` phase counts each row's columns, so that the result is allocated exactly. The numeric
phase adds up the row in a dense accumulator, and reads its columns in order from a two-level
bitmap. Short rows are built by insertion instead. The cost is O(rows + flops).
"""

import functools
from typing import Any

import numpy as np

from sparsekit_kernels.cpu.products.symbolic import SizeCheck, analyse, are_unmarked, four_columns
from sparsekit_kernels.csr import CsrArrays, CsrMatrix, Numeric
from sparsekit_kernels.runtime import Array, Kernel, index_dtype, inline, kernel, run, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import (
    keep_rolled,
    lowest_bit,
    multiply_add,
    plus,
    times,
    zero,
)

MAX_RANKED = 8  # so few columns are put in order directly
MAX_INSERTED_TERMS = 32  # a row of so few is built in place

_SELDOM_NEW = 4


def multiply(
    a: CsrMatrix, b: CsrMatrix, check_size: SizeCheck | None = None, is_fused: bool = True
) -> CsrMatrix:
    """Return ``a @ b`` with sorted rows, for values of one dtype. See `analyse` for the check.

    Unless ``is_fused``, each term is rounded before it is added, so opposite terms cancel exactly.
    """
    flops, indptr = analyse(a, b, check_size)
    count = indptr.item(-1)
    indices, values = empty(count, b.indices.dtype), empty(count, a.values.dtype)
    scratch = accumulator(a.height, b.width, indices.dtype, values.dtype)
    args = a.arrays, b.arrays, flops, indptr, indices, values, MAX_INSERTED_TERMS
    work = a.height + flops.item(-1) + 2 * count
    run(_row_multiplier(is_fused), a.height, work, *args, offsets=flops, scratch=scratch)
    return CsrMatrix(indptr, indices, b.width, values)


def accumulator(
    height: int, width: int, index: np.dtype[Any], dtype: np.dtype[Any]
) -> list[tuple[int, np.dtype[Any]]]:
    """Describe a thread's scratch arrays: ``marks``, ``sums``, ``found``, ``bits``, ``summary``."""
    return [
        (width, index_dtype(height + 1)),
        (width, dtype),
        (width + MAX_RANKED, index),
        ((width >> 6) + 1, np.dtype(np.int64)),
        ((width >> 12) + 1, np.dtype(np.int64)),
    ]


@inline
def _rank_sort(found: Array, count: int, indices: Array, first: int) -> None:
    """Sort a few distinct columns into ``indices``, by counting the smaller ones."""
    for at in range(count):
        column, rank = found[at], first
        for other in range(MAX_RANKED):  # a fixed length, which unrolls and never mispredicts
            rank += (found[other] < column) & (other < count)
        indices[rank] = column
        keep_rolled()


@inline
def _bitmap_sort(
    found: Array, count: int, indices: Array, first: int, bits: Array, summary: Array
) -> None:
    """Sort distinct columns into ``indices``, by setting their bits and reading them in order.

    A bit of ``summary`` says that a word of ``bits`` is in use. Both are left clear.
    """
    top = len(summary)
    for at in range(count):
        column = found[at]
        bits[column >> 6] |= 1 << (column & 63)
        summary[column >> 12] |= 1 << (column >> 6 & 63)
        top = min(top, column >> 12)
        keep_rolled()
    end = first + count
    while first < end:
        used = summary[top]
        summary[top] = 0
        while used:
            word = top << 6 | lowest_bit(used)
            used &= used - 1
            columns = bits[word]
            bits[word] = 0
            while columns:
                indices[first] = word << 6 | lowest_bit(columns)
                columns &= columns - 1
                first += 1
                keep_rolled()
        top += 1


@inline
def sort_columns(
    found: Array, count: int, indices: Array, first: int, bits: Array, summary: Array
) -> None:
    """Sort ``count`` distinct columns into ``indices``, from position ``first`` on.

    ``found`` is at least `MAX_RANKED` long.
    """
    if count <= MAX_RANKED:
        _rank_sort(found, count, indices, first)
    else:
        _bitmap_sort(found, count, indices, first, bits, summary)


@inline
def is_mostly_seen(terms: int, columns: int) -> bool:
    """Return whether most of a row's terms fall on a column that already has one."""
    return terms > _SELDOM_NEW * columns


@inline
def _add_term(a: Numeric, b: Numeric, total: Numeric, is_fused: bool) -> Numeric:
    """Return ``a * b + total``, rounded once if ``is_fused`` and otherwise twice."""
    return multiply_add(a, b, total) if is_fused else plus(times(a, b), total)


@inline
def accumulate(
    row: int,
    a: CsrArrays,
    b: CsrArrays,
    mostly_seen: bool,
    marks: Array,
    sums: Array,
    found: Array,
    is_fused: bool,
) -> int:
    """Add a row of the product to ``sums``, list its columns in ``found``, and count them.

    The caller clears ``sums`` afterwards. ``mostly_seen`` is a hint, which changes no result.
    """
    (a_indptr, a_indices, a_values), (b_indptr, b_indices, b_values) = a, b
    mark, count = row + 1, 0
    for entry in range(a_indptr[row], a_indptr[row + 1]):
        middle, factor = a_indices[entry], a_values[entry]
        position, end = widened(b_indptr[middle]), b_indptr[middle + 1]
        if count == len(sums):  # every column has been seen
            while position < end:
                column = b_indices[position]
                sums[column] = _add_term(factor, b_values[position], sums[column], is_fused)
                position += 1
                keep_rolled()
        while position + 4 <= end:
            columns = four_columns(b_indices, position)
            are_new = are_unmarked(columns, marks, mark)
            for at in range(4):
                column = columns[at]
                sums[column] = _add_term(factor, b_values[position + at], sums[column], is_fused)
            # A branch where it predicts well, and spare stores where it would not.
            if not mostly_seen or are_new[0] | are_new[1] | are_new[2] | are_new[3]:
                for at in range(4):
                    marks[columns[at]], found[count] = mark, columns[at]
                    count += are_new[at]
            position += 4
            keep_rolled()
        while position < end:
            column = b_indices[position]
            sums[column] = _add_term(factor, b_values[position], sums[column], is_fused)
            marks[column], found[count], count = mark, column, count + (marks[column] != mark)
            position += 1
            keep_rolled()
    return count


@inline
def _insert_terms(
    row: int, a: CsrArrays, b: CsrArrays, indices: Array, values: Array, first: int, is_fused: bool
) -> None:
    """Build a row in its place by an insertion sort, adding in the same order as `accumulate`."""
    (a_indptr, a_indices, a_values), (b_indptr, b_indices, b_values), end = a, b, first
    for entry in range(a_indptr[row], a_indptr[row + 1]):
        middle, factor = a_indices[entry], a_values[entry]
        for position in range(b_indptr[middle], b_indptr[middle + 1]):
            column, at, total = b_indices[position], end, zero(values)
            while at > first and indices[at - 1] >= column:
                at -= 1
            if at < end and indices[at] == column:
                total = values[at]
            else:
                for later in range(end, at, -1):
                    indices[later], values[later] = indices[later - 1], values[later - 1]
                    keep_rolled()
                indices[at], end = column, end + 1
            values[at] = _add_term(factor, b_values[position], total, is_fused)


@functools.cache
def _row_multiplier(is_fused: bool) -> Kernel:
    """Return the kernel of the numeric phase."""

    @kernel
    def multiply_rows(
        start: int,
        stop: int,
        a: CsrArrays,
        b: CsrArrays,
        flops: Array,
        indptr: Array,
        indices: Array,
        values: Array,
        max_inserted: int,
        marks: Array,
        sums: Array,
        found: Array,
        bits: Array,
        summary: Array,
    ) -> None:
        """Fill in the sorted columns and the values of rows ``start:stop`` of the product."""
        for row in range(start, stop):
            first, terms = widened(indptr[row]), flops[row + 1] - flops[row]
            if terms <= max_inserted:
                _insert_terms(row, a, b, indices, values, first, is_fused)
                continue
            mostly_seen = is_mostly_seen(terms, indptr[row + 1] - first)
            count = accumulate(row, a, b, mostly_seen, marks, sums, found, is_fused)
            sort_columns(found, count, indices, first, bits, summary)
            for at in range(first, first + count):
                column = indices[at]
                values[at] = sums[column]
                sums[column] = zero(sums)
                keep_rolled()

    return multiply_rows
