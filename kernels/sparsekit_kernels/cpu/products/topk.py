"""The ``k`` largest entries of each row of a product, which is never stored."""

from collections.abc import Iterator

import numpy as np

from sparsekit_kernels.cpu.products.spgemm import (
    MAX_RANKED,
    accumulate,
    accumulator,
    is_mostly_seen,
    sort_columns,
)
from sparsekit_kernels.cpu.reduce.topk import heap_scratch, offer, sort_key
from sparsekit_kernels.csr import CsrArrays, CsrMatrix, starts_of
from sparsekit_kernels.runtime import Array, inline, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, zero

MIN_BLOCK_SLOTS = 1 << 20

_ROWS_PER_BLOCK = 8  # at the least, so that a block repays its accumulators


def largest_of_product(
    a: CsrMatrix,
    b: CsrMatrix,
    excluded: CsrMatrix,
    flops: Array,
    k: int,
    threshold: Array,
    is_half: bool,
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the row lengths, sorted columns and values of the result, a block of rows at a time.

    ``k`` is from 1 to ``b.width``. ``threshold`` is empty, or has a value that entries must exceed.
    With ``is_half`` they are ranked as if rounded to float16. The cells of ``excluded`` are left
    out.

    Each row is given room for all that it might keep. Working in blocks bounds that room where
    ``k`` is large but few entries survive.
    """
    slots = starts_of(np.minimum(np.diff(flops), k))
    first, room = 0, max(MIN_BLOCK_SLOTS, _ROWS_PER_BLOCK * b.width)
    while first < len(slots) - 1:
        end = int(slots.searchsorted(slots[first] + room, "right"))
        starts, work = (one[first:end] - one[first] for one in (slots, flops))
        height, lengths = len(starts) - 1, np.empty(len(starts) - 1, np.int64)
        indices, values = (empty(starts.item(-1), one.dtype) for one in (b.indices, b.values))
        scratch = accumulator(height, b.width, indices.dtype, values.dtype)
        scratch += heap_scratch(k, MAX_RANKED)
        factors = (a.indptr[first:end], a.indices, a.values), b.arrays
        skipped = excluded.indptr[first:end], excluded.indices
        args = *factors, skipped, work, k, threshold, is_half, starts, lengths, indices, values
        run(
            _largest_of_product, height, height + 2 * work[-1], *args, offsets=work, scratch=scratch
        )
        count = _close_gaps(starts, lengths, indices, values)
        if count < len(values):
            indices, values = indices[:count].copy(), values[:count].copy()
        yield lengths, indices, values
        first += height


@inline
def _drop_excluded(
    excluded: tuple[Array, Array], row: int, count: int, marks: Array, sums: Array, found: Array
) -> int:
    """Take the row's excluded columns out of ``found``, and count those that are left."""
    indptr, indices = excluded
    if indptr[row] == indptr[row + 1]:
        return count
    for entry in range(indptr[row], indptr[row + 1]):
        marks[indices[entry]], sums[indices[entry]] = 0, zero(sums)
        keep_rolled()
    left = 0
    for at in range(count):
        found[left] = column = found[at]
        left += marks[column] != 0
        keep_rolled()
    return left


@inline
def _select_largest(
    sums: Array,
    found: Array,
    count: int,
    k: int,
    threshold: Array,
    is_half: bool,
    keys: Array,
    columns: Array,
) -> tuple[int, int]:
    """Select the ``k`` columns of ``found`` with the largest sums into the heap ``columns``.

    Sums below the cutoff are cleared at once. Return how many columns were selected, and how many
    remain in ``found`` for the caller to clear.
    """
    has_cutoff = len(threshold) > 0
    cutoff = threshold[0] if has_cutoff else zero(sums)
    floor, size, left, at = sort_key(cutoff, is_half), 0, 0, 0
    while at < count:
        column = found[at]
        value = sums[column]
        at += 1
        if has_cutoff and value < cutoff:
            sums[column] = zero(sums)
            continue
        found[left] = column
        left += 1
        key = sort_key(value, is_half)
        if not len(threshold) or (key > floor and value == value):
            size = offer(key, column, keys, columns, 0, size, k)
            if size == k and not is_half:  # or a smaller sum might yet tie
                has_cutoff, cutoff = True, sums[columns[0]]
    return size, left


@kernel
def _largest_of_product(
    start: int,
    stop: int,
    a: CsrArrays,
    b: CsrArrays,
    excluded: tuple[Array, Array],
    flops: Array,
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
    """Accumulate each row, and write its ``k`` largest entries from ``starts[row]`` on."""
    mostly_seen = False  # a row's length is not known beforehand, so go by the one before
    for row in range(start, stop):
        count = accumulate(row, a, b, mostly_seen, marks, sums, found, True)
        mostly_seen = is_mostly_seen(flops[row + 1] - flops[row], count)
        count = _drop_excluded(excluded, row, count, marks, sums, found)
        if count <= k and not len(threshold):
            size, count = count, 0
            sort_columns(found, size, indices, starts[row], bits, summary)
        else:
            size, count = _select_largest(sums, found, count, k, threshold, is_half, keys, columns)
            sort_columns(columns, size, indices, starts[row], bits, summary)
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
