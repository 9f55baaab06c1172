"""Rank the cells of each row of a CSR matrix, unstored ones included. Ties get their mean rank.

The rank of a value is ``below + (equal + 1) / 2``, counting the cells of its row. A short row is
counted directly. A long one is radix-sorted on the digits in which its keys differ. The cost is
O(rows + entries).
"""

import numpy as np

from sparsekit_kernels.cpu.reduce.topk import sort_key
from sparsekit_kernels.runtime import Array, index_dtype, inline, kernel, run, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

MAX_COUNTED_LENGTH = 96

_DIGIT_BITS = 8
_MASK = (1 << _DIGIT_BITS) - 1


def rank_rows(indptr: Array, values: Array, width: int, fill: Array) -> tuple[Array, Array]:
    """Return each entry's rank less its row's offset, and the offsets: the ranks of the fill.

    ``fill`` has one item. In a row with a NaN, both are NaN.
    """
    height = len(indptr) - 1
    ranks, offsets = empty(len(values), np.float64), empty(height, np.float64)
    longest = int(np.diff(indptr).max(initial=0))
    scratch = [(2 * longest, np.dtype(np.int64)), (2 * longest, index_dtype(longest))]
    scratch += [(_MASK + 1, np.dtype(np.int64))]
    args = indptr, values, width, fill, MAX_COUNTED_LENGTH, ranks, offsets
    run(_rank_rows, height, height + 10 * len(values), *args, offsets=indptr, scratch=scratch)
    return ranks, offsets


@kernel
def _rank_rows(
    start: int,
    stop: int,
    indptr: Array,
    values: Array,
    width: int,
    fill: Array,
    max_counted: int,
    ranks: Array,
    offsets: Array,
    keys: Array,
    order: Array,
    slots: Array,
) -> None:
    """Rank each row's entries among themselves, and then move them past the unstored cells."""
    fill_key = sort_key(fill[0], False)
    for row in range(start, stop):
        first, length = widened(indptr[row]), widened(indptr[row + 1] - indptr[row])
        unstored, below, equal = width - length, 0, 0
        has_nan = unstored > 0 and fill[0] != fill[0]
        for at in range(length):
            keys[at] = key = sort_key(values[first + at], False)
            below, equal = below + (key < fill_key), equal + (key == fill_key)
            has_nan |= values[first + at] != values[first + at]
        offsets[row] = offset = np.nan if has_nan else below + (equal + unstored + 1) / 2
        if length > max_counted:
            _rank_by_sorting(keys, order, slots, length, ranks, first)
        else:
            _rank_by_counting(keys, length, ranks, first)
        for entry in range(first, first + length):
            sides = 1 + (values[entry] > fill[0]) - (values[entry] < fill[0])
            ranks[entry] += sides * (unstored / 2) - offset


@inline
def _rank_by_counting(keys: Array, length: int, ranks: Array, first: int) -> None:
    """Set ``ranks[first:]`` to the ranks of a few keys, by comparing every pair."""
    for at in range(length):
        twice = 1
        for other in range(length):
            twice += (keys[other] < keys[at]) + (keys[other] <= keys[at])
        ranks[first + at] = twice / 2


@inline
def _rank_by_sorting(
    keys: Array, order: Array, slots: Array, length: int, ranks: Array, first: int
) -> None:
    """Set ``ranks[first:]`` to the ranks of the keys, which are sorted between two halves."""
    lowest, differing, source, target = keys[0], 0, 0, length
    for at in range(length):
        lowest, order[at] = min(lowest, keys[at]), at
    for at in range(length):
        keys[at] -= lowest  # which wraps around to the right unsigned number
        differing |= keys[at]
    for shift in range(0, 64, _DIGIT_BITS):
        if not differing >> shift & _MASK:
            continue
        for digit in range(_MASK + 1):
            slots[digit] = 0
        for at in range(source, source + length):
            slots[keys[at] >> shift & _MASK] += 1
        filled = target
        for digit in range(_MASK + 1):
            filled, slots[digit] = filled + slots[digit], filled
        for at in range(source, source + length):
            bucket = keys[at] >> shift & _MASK
            slot = slots[bucket]
            keys[slot], order[slot], slots[bucket] = keys[at], order[at], slot + 1
        source, target = target, source
    tie = 0
    while tie < length:
        end = tie + 1
        while end < length and keys[source + end] == keys[source + tie]:
            end += 1
        for at in range(source + tie, source + end):
            ranks[first + order[at]] = (tie + end + 1) / 2
            keep_rolled()
        tie = end
