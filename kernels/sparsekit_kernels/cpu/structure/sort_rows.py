"""Sort each row of a CSR matrix by column, in place and stably, with scratch for one row.

A short row is sorted by counting, for each entry, those that precede it, with SIMD and no branch. A
long row is radix-sorted, lowest digit first. The cost is O(rows + entries).
"""

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, as_bits, index_dtype, inline, kernel, run, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, load, select, store, zeros

MAX_RANKED_LENGTH = 128  # at most `_RANKS`

_POSITION_BITS = 7  # for an entry's position in a ranked row, which breaks ties
_RANKS = 1 << _POSITION_BITS  # where the ranks follow the keys
_LANES = 16
_DIGIT_BITS = 8


def sort_rows(matrix: CsrMatrix) -> None:
    """Sort the indices of each row, and its values with them. The indices must be in range."""
    indptr, indices, width, values = matrix
    height, key_range = len(indptr) - 1, width << _POSITION_BITS
    ranked = MAX_RANKED_LENGTH if key_range < 2**63 else 1
    longest = int((indptr[1:] - indptr[:-1]).max()) if len(indices) > _RANKS else _RANKS
    moved = as_bits(values)
    scratch = [
        (2 * _RANKS, index_dtype(key_range)),
        (1 << _DIGIT_BITS, np.dtype(np.int64)),
        (longest, indices.dtype),
        (longest, moved.dtype),
    ]
    args = indptr, indices, moved, width, ranked
    run(_sort_rows, height, height + 4 * len(indices), *args, offsets=indptr, scratch=scratch)


@kernel
def _sort_rows(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    values: Array,
    width: int,
    max_ranked: int,
    keys: Array,
    slots: Array,
    spare_indices: Array,
    spare_values: Array,
) -> None:
    for row in range(start, stop):
        first, length = widened(indptr[row]), widened(indptr[row + 1] - indptr[row])
        if length > max_ranked:
            _radix_sort(indices, values, first, length, width, slots, spare_indices, spare_values)
        elif length > 1:
            _rank_sort(indices, values, first, length, keys, spare_values)


@inline
def _rank_sort(
    indices: Array, values: Array, first: int, length: int, keys: Array, spare: Array
) -> None:
    """Sort a short row by moving each entry to its rank, the number of smaller keys."""
    for at in range(length):
        keys[at], spare[at] = indices[first + at] << _POSITION_BITS | at, values[first + at]
        keep_rolled()
    for block in range(0, length, _LANES):
        own, ranks = load(keys, block, _LANES), zeros(keys, _LANES)
        for at in range(length):
            ranks = select(own > keys[at], ranks + 1, ranks)
            keep_rolled()
        store(keys, _RANKS + block, ranks)
    for at in range(length):
        slot = first + keys[_RANKS + at]
        indices[slot], values[slot] = keys[at] >> _POSITION_BITS, spare[at]
        keep_rolled()


@inline
def _radix_sort(
    indices: Array,
    values: Array,
    first: int,
    length: int,
    width: int,
    slots: Array,
    spare_indices: Array,
    spare_values: Array,
) -> None:
    """Sort a long row by one counting sort for each digit of the columns."""
    shift, mask = 0, (1 << _DIGIT_BITS) - 1
    while shift < 64 and (width - 1) >> shift:
        for digit in range(mask + 1):
            slots[digit] = 0
        for at in range(length):
            spare_indices[at], spare_values[at] = indices[first + at], values[first + at]
            slots[spare_indices[at] >> shift & mask] += 1
        filled = first
        for digit in range(mask + 1):
            filled, slots[digit] = filled + slots[digit], filled
        for at in range(length):
            digit = spare_indices[at] >> shift & mask
            slot = slots[digit]
            indices[slot], values[slot] = spare_indices[at], spare_values[at]
            slots[digit] = slot + 1
        shift += _DIGIT_BITS
