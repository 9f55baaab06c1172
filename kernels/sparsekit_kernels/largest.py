"""The ``k`` largest entries of each row, of a matrix or of a product that is never stored.

A value becomes an integer key in the same order, with NaN on top. A row's best entries so far sit
in a heap whose root is the weakest, so that most others are turned away by one comparison.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsekit_kernels.buffers import empty
from sparsekit_kernels.rows import Rows, starts_of
from sparsekit_kernels.runtime import Array, by_type, inline, kernel, run
from sparsekit_kernels.runtime.simd import keep_rolled, select, zero
from sparsekit_kernels.spgemm import (
    MAX_RANKED,
    Factor,
    accumulate,
    accumulator,
    is_mostly_seen,
    put_in_order,
)

MIN_BLOCK_SLOTS = 1 << 20

_ROWS_PER_BLOCK = 8  # at the least, so that a block repays its accumulators
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_EXPONENT = 0x7FF << 52


def largest_of_rows(indptr: Array, values: Array, k: int) -> tuple[Array, Array]:
    """The new row pointers, and the positions of the entries that stay, for ``k`` above zero."""
    height, lengths = len(indptr) - 1, np.diff(indptr)
    k = min(k, int(lengths.max(initial=0)))
    starts = starts_of(np.minimum(lengths, k))
    kept = np.empty(starts[-1], indptr.dtype)
    work, args = height + 4 * len(values), (indptr, values, k, starts, kept)
    run(_largest_of_rows, height, work, *args, offsets=indptr, scratch=_heap(k))
    return starts, kept


def largest_of_product(
    a: Rows,
    a_values: Array,
    b: Rows,
    b_values: Array,
    width: int,
    effort: Array,
    k: int,
    threshold: Array,
    is_half: bool,
) -> Iterator[tuple[Array, Array, Array]]:
    """The row lengths, sorted indices and values of one block of rows after another.

    ``k`` is from 1 to ``width``. ``threshold`` is empty, or holds a value that entries must exceed.
    With ``is_half`` they are ranked as they will be once they are rounded to float16.

    Each row gets slots for all that it might keep. Blocks stop these from adding up, where ``k`` is
    large but the threshold is high or the terms fall on few columns.
    """
    slots = starts_of(np.minimum(np.diff(effort), k))
    first, room = 0, max(MIN_BLOCK_SLOTS, _ROWS_PER_BLOCK * width)
    while first < len(slots) - 1:
        end = int(slots.searchsorted(slots[first] + room, "right"))
        starts, work = (one[first:end] - one[first] for one in (slots, effort))
        height, lengths = len(starts) - 1, np.empty(len(starts) - 1, np.int64)
        indices, values = (empty(starts.item(-1), one.dtype) for one in (b.indices, b_values))
        scratch = accumulator(height, width, indices.dtype, values.dtype) + _heap(k)
        factors = (a.indptr[first:end], a.indices, a_values), (*b, b_values)
        args = *factors, work, k, threshold, is_half, starts, lengths, indices, values
        run(
            _largest_of_product, height, height + 2 * work[-1], *args, offsets=work, scratch=scratch
        )
        count = _close_gaps(starts, lengths, indices, values)
        if count < len(values):
            indices, values = indices[:count].copy(), values[:count].copy()
        yield lengths, indices, values
        first += height


def _heap(k: int) -> list[tuple[int, np.dtype[Any]]]:
    """A thread's ``keys`` and ``columns``."""
    return [(max(k, MAX_RANKED), np.dtype(np.int64))] * 2


@inline
def _rounded_to_half(value: Any) -> Any:
    """Adding a number whose last place is that of a float16 makes the hardware round."""
    if not abs(value) < 65520:
        return value * np.inf
    power = np.int64(np.float64(value).view(np.int64) & _EXPONENT).view(np.float64)
    shift = max(power, 2.0**-14) * (1.5 * 2.0**42)
    return (value + shift) - shift


@inline
def _key_of_float(value: Any, is_half: bool) -> Any:
    wide = _rounded_to_half(np.float64(value)) if is_half else np.float64(value)
    bits = np.float64(wide + 0.0).view(np.int64)  # which makes -0.0 equal to 0.0
    return select(wide != wide, np.int64(_HIGHEST), bits ^ (bits >> 63 & _HIGHEST))


@by_type
def _key(value: Any, is_half: Any) -> Any:
    if value.kind == "f":
        return lambda value, is_half: _key_of_float(value, is_half)
    flip = _LOWEST if value == np.uint64 else 0
    return lambda value, is_half: np.int64(value) ^ flip


@inline
def _is_behind(key: int, column: int, other_key: int, other_column: int) -> bool:
    return (key < other_key) | ((key == other_key) & (column > other_column))


@inline
def _sink(key: int, column: int, at: int, keys: Array, columns: Array, size: int) -> None:
    """Put an entry in the place of node ``at``, and move it down to where it belongs."""
    while 2 * at + 1 < size:
        left, right = 2 * at + 1, min(2 * at + 2, size - 1)
        child = left + _is_behind(keys[right], columns[right], keys[left], columns[left])
        if _is_behind(key, column, keys[child], columns[child]):
            break
        keys[at], columns[at] = keys[child], columns[child]
        at = child
    keys[at], columns[at] = key, column


@inline
def _offer(key: int, column: int, keys: Array, columns: Array, size: int, k: int) -> int:
    """Keep an entry if it is among the best ``k``, which form a heap once there are so many."""
    if size == k:
        if _is_behind(keys[0], columns[0], key, column):
            _sink(key, column, 0, keys, columns, k)
        return k
    keys[size], columns[size] = key, column
    if size + 1 == k:
        for at in range(k // 2 - 1, -1, -1):
            _sink(keys[at], columns[at], at, keys, columns, k)
    return size + 1


@kernel
def _largest_of_rows(
    start: int,
    stop: int,
    indptr: Array,
    values: Array,
    k: int,
    starts: Array,
    kept: Array,
    keys: Array,
    columns: Array,
) -> None:
    """An entry's position stands for its column, since both rise along a row."""
    for row in range(start, stop):
        first, end, size = indptr[row], indptr[row + 1], 0
        weakest, weakest_entry = _LOWEST, end + 0
        if end - first > k:
            for entry in range(first, end):
                key = _key(values[entry], False)
                if size < k or key > keys[0]:
                    size = _offer(key, entry, keys, columns, size, k)
            weakest, weakest_entry = keys[0], columns[0]
        slot, entry = starts[row], first + 0
        while slot < starts[row + 1]:
            kept[slot] = entry
            slot += not _is_behind(_key(values[entry], False), entry, weakest, weakest_entry)
            entry += 1


@inline
def _choose(
    sums: Array,
    found: Array,
    count: int,
    k: int,
    threshold: Array,
    is_half: bool,
    keys: Array,
    columns: Array,
) -> tuple[int, int]:
    """Put the best of the columns ``found`` in ``columns``, and clear the sums of the hopeless.

    Returns how many were chosen, and how many remain in ``found`` for the caller to clear.
    """
    has_bar = len(threshold) > 0
    bar = threshold[0] if has_bar else zero(sums)
    floor, size, left, at = _key(bar, is_half), 0, 0, 0
    while at < count:
        column = found[at]
        value = sums[column]
        at += 1
        if has_bar and value < bar:
            sums[column] = zero(sums)
            continue
        found[left] = column
        left += 1
        key = _key(value, is_half)
        if not len(threshold) or (key > floor and value == value):
            size = _offer(key, column, keys, columns, size, k)
            if size == k and not is_half:  # or a smaller sum might yet tie
                has_bar, bar = True, sums[columns[0]]
    return size, left


@kernel
def _largest_of_product(
    start: int,
    stop: int,
    a: Factor,
    b: Factor,
    effort: Array,
    k: int,
    threshold: Array,
    is_half: bool,
    starts: Array,
    lengths: Array,
    indices: Array,
    values: Array,
    marks: Array,
    sums: Array,
    found: Array,
    bits: Array,
    summary: Array,
    keys: Array,
    columns: Array,
) -> None:
    mostly_seen = False  # a row's length is not known beforehand, so go by the one before
    for row in range(start, stop):
        count = accumulate(row, a, b, mostly_seen, marks, sums, found)
        mostly_seen = is_mostly_seen(effort[row + 1] - effort[row], count)
        if count <= k and not len(threshold):
            size, count = count, 0
            put_in_order(found, size, indices, starts[row], bits, summary)
        else:
            size, count = _choose(sums, found, count, k, threshold, is_half, keys, columns)
            put_in_order(columns, size, indices, starts[row], bits, summary)
        for slot in range(starts[row], starts[row] + size):
            column = indices[slot]
            values[slot], sums[column] = sums[column], zero(sums)
            keep_rolled()
        for at in range(count):
            sums[found[at]] = zero(sums)
            keep_rolled()
        lengths[row] = size


@kernel
def _close_gaps(starts: Array, lengths: Array, indices: Array, values: Array) -> int:
    """Move each row up to the one before it, and count the entries."""
    count = 0
    for row in range(len(lengths)):
        if starts[row] != count:
            for at in range(lengths[row]):
                indices[count + at] = indices[starts[row] + at]
                values[count + at] = values[starts[row] + at]
                keep_rolled()
        count += lengths[row]
    return count
