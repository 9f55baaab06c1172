"""Convert CSR to an interleaved format for repeated SpMV, in O(rows + entries).

Within each window of rows, those of similar length are copied into *groups*, entry by entry, so
that one loop sums a whole group, with a lane for each row. A *step* is an entry of each. The kinds:

- `EVEN`: four rows of one length. A step has four columns and four values.
- `RAGGED`: as that, then steps that start with the number of rows that reach so far, then a 0.
- `BAND`: four rows, each the one before moved right by a column, as on a grid. A step has one
  column.
- `ALIKE` plus their number: two to four rows with the same columns, as for the unknowns of one node
  of a mesh. A step has one column, and a value for each row.
- `ALONE`: one row as it was, which is too long to share a group.

The format is a variant of SELL-C-sigma (Kreutzer, Hager, Wellein, Fehske and Bishop, 2014).
"""

from typing import Any, NamedTuple

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import (
    Array,
    as_bits,
    index_dtype,
    inline,
    kernel,
    run,
    threads_for,
    widened,
)
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

GROUP = 4
EVEN, RAGGED, BAND, ALONE = range(4)
ALIKE = 2
KIND_BITS = 3  # a group's code holds its kind in these, and above them its number of whole steps

WINDOW_WORK, WINDOW_ROWS = 8192, 512  # at least, unless the threads need more windows
MAX_CACHED_ENTRIES = 1 << 24  # beyond, long rows wait for memory, and gain only from fewer columns

_MAX_STEPS = (1 << 31 - KIND_BITS) - 1
_MIN_ALIKE_LENGTH = 8
_MAX_PADDING = 24  # entries, which take as long as the ends of three rows
_LONG_ROWS = 16  # entries, on average
_OCTAVE = 32  # classes of lengths, which thus differ by 3% at most
_CLASSES = 32 * _OCTAVE
_SLACK = 4 * GROUP  # items that a kernel may read past the last


class Interleaved(NamedTuple):
    """A matrix in the interleaved format.

    ``starts`` has the first row, column and value of each window, and then the end of the last.
    """

    starts: Array
    rows: Array  # the members of each group
    codes: Array  # those of a window start at its first row
    cols: Array
    values: Array
    stride: int  # from one value to the next: 0 if all are equal, and only a few are kept


def interleave(matrix: CsrMatrix, in_order: bool) -> Interleaved | None:
    """Return the matrix in the interleaved format, or None if that would not be faster.

    ``in_order`` says that each row will be summed sequentially. Such sums wait for each addition,
    so only full groups are formed for them.
    """
    (indptr, indices, width, values), height, count = matrix, matrix.height, matrix.nnz
    if not 0 < height <= 2 * count or width < GROUP:  # a count of rows may be read as a column
        return None
    if count > _MAX_STEPS and np.diff(indptr).max() > _MAX_STEPS:
        return None
    work = height + count
    starts = _cut_windows(indptr, work)
    rows, codes = empty(height, index_dtype(height)), empty(height, np.int32)
    scratch: Any = [(int(np.diff(starts[:, 0]).max()), rows.dtype), (_CLASSES, np.int64)]
    grouping = starts, rows, codes, indptr, indices
    run(_form_groups, len(starts) - 1, 2 * work, *grouping, in_order, scratch=scratch)
    starts[:, 1:] = starts[:, 1:].cumsum(axis=0)
    col_count, value_count = starts[-1, 1:].tolist()
    is_memory_bound = count > MAX_CACHED_ENTRIES and count > _LONG_ROWS * height
    if is_memory_bound and 2 * col_count > count:
        return None
    cols = empty(col_count + _SLACK, np.uint16 if width <= 1 << 16 else indices.dtype)
    stride = int(not _are_equal(values))
    copied = empty(stride * value_count + _SLACK, values.dtype)
    cols[col_count:], copied[-_SLACK:] = 0, values[0]
    args = *grouping, as_bits(values), cols, as_bits(copied), stride
    run(_copy_groups, len(starts) - 1, 2 * work, *args)
    return Interleaved(starts, rows, codes, cols, copied, stride)


def _are_equal(values: Array) -> bool:
    """Return whether all values are equal, trying the first few before the rest."""
    return bool((values[:64] == values[0]).all() and (values == values[0]).all())


def _cut_windows(indptr: Array, work: int) -> Array:
    """Cut the rows into windows of equal work, in a number that the threads share evenly."""
    height, threads = len(indptr) - 1, threads_for(work)
    count = threads * max(min(work // WINDOW_WORK, height // WINDOW_ROWS) // threads, 2)
    work_before = np.arange(height + 1)
    work_before += indptr
    starts = np.zeros((count + 1, 3), np.int64)
    starts[:, 0] = work_before.searchsorted(np.arange(count + 1) * work // count)
    return starts


@inline
def _length(indptr: Array, row: int) -> int:
    return widened(indptr[row + 1]) - widened(indptr[row])


@inline
def _count_repeats(indptr: Array, indices: Array, row: int, end: int, shift: int) -> int:
    """Count the rows from ``row`` on that repeat the one before, ``shift`` columns right."""
    length, count = _length(indptr, row), 1
    while row + count < end and _length(indptr, row + count) == length:
        at, stop = widened(indptr[row + count]), indptr[row + count + 1]
        while at < stop and indices[at] == indices[at - length] + shift:
            at += 1
        if at < stop:
            break
        count += 1
    return count


@inline
def _length_class(length: int) -> int:
    """Return the bucket of a row length on a logarithmic scale, with the longest first."""
    octaves = 0
    while length >= 2 * _OCTAVE:
        length, octaves = length >> 1, octaves + 1
    return _CLASSES - 1 - (octaves * _OCTAVE + length)


@inline
def _sort_by_class(
    indptr: Array, ungrouped: Array, count: int, slots: Array, rows: Array, at: int
) -> None:
    """Counting-sort ``count`` rows of ``ungrouped`` by length class, into ``rows[at:]``."""
    for one in range(_CLASSES):
        slots[one] = 0
    for one in range(count):
        slots[_length_class(_length(indptr, ungrouped[one]))] += 1
        keep_rolled()
    for one in range(_CLASSES):
        at, slots[one] = at + slots[one], at
        keep_rolled()
    for one in range(count):
        own = _length_class(_length(indptr, ungrouped[one]))
        rows[slots[own]] = ungrouped[one]
        slots[own] += 1
        keep_rolled()


@inline
def _sort_group(indptr: Array, rows: Array, first: int) -> None:
    """Sort the four rows from ``first`` on by descending length."""
    at = first + 1
    while at < first + GROUP:
        if at > first and _length(indptr, rows[at - 1]) < _length(indptr, rows[at]):
            rows[at - 1], rows[at] = rows[at], rows[at - 1]
            at -= 1
        else:
            at += 1


@inline
def group_size(kind: int) -> int:
    """Return the number of rows in a group of this kind."""
    return GROUP if kind < ALONE else kind - ALIKE


@kernel
def _form_groups(
    start: int,
    stop: int,
    starts: Array,
    rows: Array,
    codes: Array,
    indptr: Array,
    indices: Array,
    in_order: bool,
    ungrouped: Array,
    slots: Array,
) -> None:
    """Group each window's rows: set ``rows`` and ``codes``, and put its sizes in ``starts``."""
    for window in range(start, stop):
        row = placed = group = starts[3 * window]
        end, count, cols, values = starts[3 * window + 3], 0, 0, 0
        while row < end:
            length, kind = _length(indptr, row), ALONE
            if length and _count_repeats(indptr, indices, row, min(row + GROUP, end), 1) == GROUP:
                kind = BAND
            elif length >= _MIN_ALIKE_LENGTH:
                alike = _count_repeats(indptr, indices, row, min(row + 7, end), 0)
                alike = 3 if alike == 6 and not in_order else min(alike, GROUP)
                kind = ALIKE + alike if alike >= (GROUP if in_order else 2) else ALONE
            if kind == ALONE:
                ungrouped[count], count, row = row, count + 1, row + 1
                continue
            codes[group], group = length << KIND_BITS | kind, group + 1
            cols, values = cols + length, values + group_size(kind) * length
            for _ in range(group_size(kind)):
                rows[placed], placed, row = row, placed + 1, row + 1
                keep_rolled()
        _sort_by_class(indptr, ungrouped, count, slots, rows, placed)
        while placed < end:
            length = shortest = _length(indptr, rows[placed])
            kind, tail = ALONE, 0
            if placed + GROUP <= end:
                _sort_group(indptr, rows, placed)
                length, shortest = _length(indptr, rows[placed]), _length(indptr, rows[placed + 3])
                middle = _length(indptr, rows[placed + 1]) + _length(indptr, rows[placed + 2])
                padding = 3 * length - middle - shortest
                if padding <= (2 * length + 2 if in_order else _MAX_PADDING):
                    kind = EVEN if shortest == length else RAGGED
                    tail = 0 if kind == EVEN else length - shortest + 1
            steps = length if kind == ALONE else shortest
            codes[group], group = steps << KIND_BITS | kind, group + 1
            size, placed = group_size(kind) * length, placed + group_size(kind)
            cols, values = cols + size + tail, values + size
        starts[3 * window + 4], starts[3 * window + 5] = cols, values


@kernel
def _copy_groups(
    start: int,
    stop: int,
    starts: Array,
    rows: Array,
    codes: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    cols: Array,
    copied: Array,
    stride: int,
) -> None:
    """Copy columns and values step by step, padding short rows with the longest row's entry."""
    for window in range(start, stop):
        placed = group = starts[3 * window]
        at, position = starts[3 * window + 1], starts[3 * window + 2]
        while placed < starts[3 * window + 3]:
            kind, whole = codes[group] & (1 << KIND_BITS) - 1, codes[group] >> KIND_BITS
            members, listed = group_size(kind), GROUP if kind <= RAGGED else 1
            reach = members
            for step in range(_length(indptr, rows[placed])):
                if step >= whole:
                    while _length(indptr, rows[placed + reach - 1]) <= step:
                        reach -= 1
                    cols[at], at = reach, at + 1
                for member in range(members):
                    entry = indptr[rows[placed + (member if member < reach else 0)]] + step
                    if member < listed:
                        cols[at + member] = indices[entry]
                    if stride:
                        copied[position + member] = values[entry]
                    keep_rolled()
                at, position = at + listed, position + members
            if kind == RAGGED:
                cols[at], at = 0, at + 1
            placed, group = placed + members, group + 1
