"""Sort coordinates in row-major order and group the equal ones, stably.

The coordinates of an entry are packed into one key. One pass splits the entries into buckets by the
key's top bits; what remains of the key then shares a word with the entry's position, and each
bucket is radix-sorted inside the cache.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsekit_kernels.cpu.structure.transpose import assign_slots, new_counts
from sparsekit_kernels.runtime import Array, index_dtype, inline, kernel, run, threads_for
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import counting, keep_rolled, load
from sparsekit_kernels.runtime.simd.scatter import BATCH, claim, prefetch_after, scatter

MIN_RADIX_ENTRIES = 2048  # NumPy sorts fewer as quickly, and compiles nothing

_BLOCK = 512
_WORD_BITS = 63
_BUCKET_SIZE_BITS = 12
_MAX_BUCKET_BITS = 11  # more write streams than this overflow the caches
_SPARE_BITS = 4  # for yet more buckets, where the key would otherwise take several rounds
_MAX_DIGIT_BITS = 12


class Groups(NamedTuple):
    """Entries grouped by cell: ``order[starts[i]:starts[i + 1]]`` are at ``coords[:, i]``."""

    coords: Array
    order: Array
    starts: Array


def group(coords: Array, shape: Sequence[int]) -> Groups:
    """Group the columns of ``coords``, which lie within ``shape``, in O(entries) memory."""
    count = coords.shape[1]
    bits = tuple([(length - 1).bit_length() for length in shape])
    if count >= MIN_RADIX_ENTRIES and sum(bits) <= _max_key_bits(count):
        return _group_by_key(coords, bits)
    is_start = np.empty(count + 1, bool)
    is_start[0] = is_start[-1] = True
    if sum(bits) + count.bit_length() <= _WORD_BITS:
        order, keys = _sort_words(coords, bits)
        np.not_equal(keys[1:], keys[:-1], is_start[1:-1])
    else:
        is_few = count < MIN_RADIX_ENTRIES
        order = np.lexsort(coords[::-1]) if is_few else _order_in_rounds(coords, bits)
        ordered = coords.take(order, axis=1)
        is_start[1:-1] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    starts, dtype = is_start.nonzero()[0], index_dtype(count)
    cells = coords.take(order.take(starts[:-1]), axis=1)
    return Groups(cells, order.astype(dtype), starts.astype(dtype))


def _sort_words(coords: Array, bits: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the sorting permutation and the sorted keys, by NumPy's sort of packed words."""
    count = coords.shape[1]
    words, shift = np.arange(count, dtype=np.int64), count.bit_length()
    for axis in range(len(bits) - 1, -1, -1):
        words |= coords[axis].astype(np.int64) << shift
        shift += bits[axis]
    words.sort()
    return words & (1 << count.bit_length()) - 1, words >> count.bit_length()


def _bucket_bits(count: int) -> int:
    """Return how many top bits of a key choose its bucket, for ``count`` entries."""
    return min(max(count.bit_length() - _BUCKET_SIZE_BITS, 3), _MAX_BUCKET_BITS)


def _max_key_bits(count: int) -> int:
    """Return the length of the longest key that one round can sort, for ``count`` entries."""
    return min(_WORD_BITS - count.bit_length() + _bucket_bits(count) + _SPARE_BITS, _WORD_BITS)


def _order_in_rounds(coords: Array, bits: tuple[int, ...]) -> Array:
    """Return the sorting permutation for keys too long for one round, lowest bits first."""
    room = _max_key_bits(coords.shape[1])
    order = np.arange(coords.shape[1])
    for axis, axis_bits in zip(coords[::-1], bits[::-1], strict=True):
        for shift in range(0, axis_bits, room):
            width = min(room, axis_bits - shift)
            piece = (axis[order].astype(np.int64) >> shift) & ((1 << width) - 1)
            order = order[_group_by_key(piece[None], (width,)).order]
    return order


def _group_by_key(coords: Array, bits: tuple[int, ...]) -> Groups:
    """Group entries by one packed key, in which each axis takes its number of ``bits``."""
    count, axes = coords.shape[1], tuple(np.ascontiguousarray(coords))
    position_bits = count.bit_length()
    low_bits = min(max(sum(bits) - _bucket_bits(count), 0), _WORD_BITS - position_bits)
    buckets, parts = 1 << sum(bits) - low_bits, threads_for(2 * count)

    layout = bits, low_bits, position_bits
    slots, words = new_counts(parts, buckets, index_dtype(count)), empty(count, np.int64)
    args: tuple[Any, ...] = axes, *layout, slots.shape[1], slots, words
    run(_split_into_buckets, parts, 2 * count, *args, False, scratch=[(_BLOCK, words.dtype)])
    bounds = np.empty(buckets + 1, slots.dtype)
    assign_slots(slots, parts, bounds)
    run(_split_into_buckets, parts, 3 * count, *args, True, scratch=[(_BLOCK, words.dtype)])

    firsts = np.zeros(buckets + 1, np.int64)
    scratch = [
        (int((bounds[1:] - bounds[:-1]).max()), words.dtype),
        (1 << _MAX_DIGIT_BITS, index_dtype(count)),
    ]
    args = words, bounds, low_bits, position_bits, firsts
    run(_sort_buckets, buckets, 6 * count, *args, offsets=bounds, scratch=scratch)
    firsts.cumsum(out=firsts)

    groups = Groups(
        empty((len(axes), firsts[-1]), coords.dtype),
        empty(count, index_dtype(count)),
        empty(firsts[-1] + 1, index_dtype(count)),
    )
    results = tuple(groups.coords), groups.order, groups.starts
    run(_unpack, buckets, 3 * count, words, bounds, firsts, *layout, *results, offsets=bounds)
    groups.starts[-1] = count
    return groups


@inline
def _key(axes: tuple[Array, ...], bits: tuple[int, ...], entry: int) -> int:
    """Pack an entry's coordinates into one integer."""
    key = 0
    for axis in range(len(axes)):
        key = key << bits[axis] | axes[axis][entry]
    return key


@kernel
def _split_into_buckets(
    start: int,
    stop: int,
    axes: tuple[Array, ...],
    bits: tuple[int, ...],
    low_bits: int,
    position_bits: int,
    stride: int,
    slots: Array,
    words: Array,
    is_filling: bool,
    keys: Array,
) -> None:
    """Count each part's entries by bucket; or, if ``is_filling``, put their words in slots."""
    count, parts, low = len(words), len(slots) // stride, (1 << low_bits) - 1
    for part in range(start, stop):
        end = count * (part + 1) // parts
        for first in range(count * part // parts, end, _BLOCK):
            size = min(_BLOCK, end - first)
            for at in range(size):
                keys[at] = _key(axes, bits, first + at)
            for at in range(0, size - BATCH + 1, BATCH):
                batch = load(keys, at, BATCH)
                claimed = claim(slots, part * stride, batch >> low_bits)
                if is_filling:
                    prefetch_after(words, claimed, 8)
                    scatter(
                        words, claimed, (batch & low) << position_bits | counting(batch, first + at)
                    )
            for at in range(size & -BATCH, size):
                one = claim(slots, part * stride, keys[at] >> low_bits)
                if is_filling:
                    scatter(words, one, (keys[at] & low) << position_bits | first + at)
                keep_rolled()


@kernel
def _sort_buckets(
    start: int,
    stop: int,
    words: Array,
    bounds: Array,
    low_bits: int,
    position_bits: int,
    distinct: Array,
    spare: Array,
    slots: Array,
) -> None:
    """Radix-sort each bucket in place, and count its distinct keys in ``distinct[bucket + 1]``."""
    for bucket in range(start, stop):
        first, size = bounds[bucket], bounds[bucket + 1] - bounds[bucket]
        widest = 4
        while widest < _MAX_DIGIT_BITS and 1 << widest < size:
            widest += 1
        passes = -(-low_bits // widest) if size > 1 else 0
        digit_bits = -(-low_bits // max(passes, 1))
        mask = (1 << digit_bits) - 1
        source, source_at, target, target_at = words, first, spare, 0
        for digit in range(passes):
            shift = position_bits + digit * digit_bits
            for slot in range(mask + 1):
                slots[slot] = 0
            batched, end = source_at + (size & -BATCH), source_at + size
            for at in range(source_at, batched, BATCH):
                claim(slots, 0, load(source, at, BATCH) >> shift & mask)
            for at in range(batched, end):
                claim(slots, 0, source[at] >> shift & mask)
                keep_rolled()
            filled = target_at
            for slot in range(mask + 1):
                filled, slots[slot] = filled + slots[slot], filled
            for at in range(source_at, batched, BATCH):
                batch = load(source, at, BATCH)
                scatter(target, claim(slots, 0, batch >> shift & mask), batch)
            for at in range(batched, end):
                scatter(target, claim(slots, 0, source[at] >> shift & mask), source[at])
                keep_rolled()
            source, source_at, target, target_at = target, target_at, source, source_at
        keys, previous = 0, -1
        for at in range(size):
            word = source[source_at + at]
            words[first + at] = word
            keys += word >> position_bits != previous
            previous = word >> position_bits
            keep_rolled()
        distinct[bucket + 1] = keys


@kernel
def _unpack(
    start: int,
    stop: int,
    words: Array,
    bounds: Array,
    firsts: Array,
    bits: tuple[int, ...],
    low_bits: int,
    position_bits: int,
    axes: tuple[Array, ...],
    order: Array,
    starts: Array,
) -> None:
    """Unpack the sorted words into the arrays of `Groups`.

    It goes backwards, so that each group's first entry writes its start last, without a branch.
    """
    for bucket in range(start, stop):
        cell, previous = firsts[bucket + 1], -1
        last = bounds[bucket + 1] - 1
        second, third = words[max(last, 0)], words[max(last - 1, 0)]
        for at in range(last, bounds[bucket] - 1, -1):
            word, second, third = second, third, words[max(at - 2, 0)]  # loaded before the stores
            key = bucket << low_bits | word >> position_bits
            cell -= key != previous
            previous = key
            order[at] = word & ((1 << position_bits) - 1)
            starts[cell] = at
            for axis in range(len(axes) - 1, -1, -1):
                axes[axis][cell] = key & ((1 << bits[axis]) - 1)
                key >>= bits[axis]
