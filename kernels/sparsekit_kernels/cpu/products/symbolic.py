"""The symbolic phase of a sparse by sparse product: count its flops and each row's entries.

It reads only the patterns, in O(rows + flops). A *flop* is one term of the product.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, index_dtype, inline, kernel, run, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

# It gets a number of entries, and whether that is exact or a lower bound. It raises to refuse them.
SizeCheck: TypeAlias = Callable[[int, bool], None]
MaskArrays: TypeAlias = tuple[Array, Array, bool]  # a `Mask`, as a kernel takes it
_Pattern: TypeAlias = tuple[Array, Array]


class Mask(NamedTuple):
    """The cells of a product to compute: those ``listed``, or all others if ``is_complement``."""

    listed: CsrMatrix
    is_complement: bool

    @property
    def arguments(self) -> MaskArrays:
        return self.listed.indptr, self.listed.indices, self.is_complement


def analyse(
    a: CsrMatrix, b: CsrMatrix, check_size: SizeCheck | None = None, mask: Mask | None = None
) -> tuple[Array, Array]:
    """Return the running sum of flops by row, and the row pointers of ``a @ b`` under ``mask``.

    ``check_size`` first gets a cheap lower bound, since counting a huge product could take hours.
    """
    flops, longest = count_flops(a, b)
    if check_size and (mask is None or mask.is_complement):
        check_size(int(longest.sum()) - (mask.listed.nnz if mask else 0), False)
    del longest
    method, last_mark = (_count_masked_rows, 2 * a.height) if mask else (_count_rows, a.height)
    indptr, marks = np.zeros(a.height + 1, np.int64), (b.width, index_dtype(last_mark + 1))
    args = (a.indptr, a.indices), (b.indptr, b.indices), mask.arguments if mask else b.width, indptr
    run(method, a.height, a.height + flops.item(-1), *args, offsets=flops, scratch=[marks])
    np.cumsum(indptr, out=indptr)
    if check_size:
        check_size(indptr.item(-1), True)
    return flops, indptr


def count_flops(a: CsrMatrix, b: CsrMatrix) -> tuple[Array, Array]:
    """Return the running sum of flops by row, and a lower bound on each row's entries."""
    flops, longest = np.zeros(a.height + 1, np.int64), empty(a.height, np.int64)
    args = a.indptr, a.indices, b.indptr, flops, longest
    run(_count_flops, a.height, a.height + a.nnz, *args, offsets=a.indptr)
    return np.cumsum(flops, out=flops), longest


@kernel
def _count_flops(
    start: int,
    stop: int,
    a_indptr: Array,
    a_indices: Array,
    b_indptr: Array,
    flops: Array,
    longest: Array,
) -> None:
    """Set each row's flops, and the length of the longest row of ``b`` that it meets."""
    for row in range(start, stop):
        total = most = 0
        for entry in range(a_indptr[row], a_indptr[row + 1]):
            length = b_indptr[a_indices[entry] + 1] - b_indptr[a_indices[entry]]
            total += length
            most = max(most, length)
            keep_rolled()
        flops[row + 1], longest[row] = total, most


@inline
def four_columns(indices: Array, at: int) -> tuple[int, int, int, int]:
    """Load four distinct columns of a row at once, before any store: see `simd.scatter`."""
    return indices[at], indices[at + 1], indices[at + 2], indices[at + 3]


@inline
def are_unmarked(
    columns: tuple[int, ...], marks: Array, mark: int
) -> tuple[bool, bool, bool, bool]:
    """Return, for each of four columns, whether its mark differs from ``mark``."""
    a, b, c, d = columns
    return marks[a] != mark, marks[b] != mark, marks[c] != mark, marks[d] != mark


@kernel
def _count_rows(
    start: int, stop: int, a: _Pattern, b: _Pattern, width: int, counts: Array, marks: Array
) -> None:
    """Set ``counts[row + 1]`` to the number of distinct columns in each row of the product."""
    (a_indptr, a_indices), (b_indptr, b_indices) = a, b
    for row in range(start, stop):
        count = 0
        for entry in range(a_indptr[row], a_indptr[row + 1]):
            middle = a_indices[entry]
            position, end = widened(b_indptr[middle]), b_indptr[middle + 1]
            while position + 4 <= end:
                columns = four_columns(b_indices, position)
                are_new = are_unmarked(columns, marks, row + 1)
                for at in range(4):
                    marks[columns[at]] = row + 1
                    count += are_new[at]
                position += 4
                keep_rolled()
            while position < end:
                column = b_indices[position]
                count += marks[column] != row + 1
                marks[column] = row + 1
                position += 1
                keep_rolled()
            if count == width:
                break
        counts[row + 1] = count


@inline
def mark_listed(mask: MaskArrays, row: int, marks: Array) -> tuple[int, int]:
    """Mark the columns in a row of the mask. Return that mark, and one for columns with a term."""
    for entry in range(mask[0][row], mask[0][row + 1]):
        marks[mask[1][entry]] = 2 * row + 1
        keep_rolled()
    return 2 * row + 1, 2 * row + 2


@kernel
def _count_masked_rows(
    start: int, stop: int, a: _Pattern, b: _Pattern, mask: MaskArrays, counts: Array, marks: Array
) -> None:
    """Count as `_count_rows` does, but only the columns that the mask allows."""
    (a_indptr, a_indices), (b_indptr, b_indices) = a, b
    for row in range(start, stop):
        (listed, seen), count = mark_listed(mask, row, marks), 0
        most = mask[0][row + 1] - mask[0][row] if not mask[2] else len(b_indices)
        for entry in range(a_indptr[row], a_indptr[row + 1]):
            if count == most:
                break
            for at in range(b_indptr[a_indices[entry]], b_indptr[a_indices[entry] + 1]):
                mark = marks[b_indices[at]]
                is_new = (mark != seen) & ((mark == listed) != mask[2])
                marks[b_indices[at]] = seen if is_new else mark
                count += is_new
                keep_rolled()
        counts[row + 1] = count
