"""Transpose a CSR matrix by a counting sort on its columns, in O(rows + columns + entries).

Each thread counts and then places the entries of its own band of rows.
"""

import numpy as np

from sparsekit_kernels.runtime import Array, as_bits, index_dtype, kernel, run, threads_for
from sparsekit_kernels.runtime.scatter import BATCH, claim
from sparsekit_kernels.runtime.simd import keep_rolled, load, prefetch

MIN_PREFETCHED_ENTRIES = 1 << 19  # fewer stay in the caches

_PREFETCH_DISTANCE = 16


def transpose(indptr: Array, indices: Array, values: Array, width: int) -> tuple[Array, ...]:
    """The row pointers, sorted indices and values of the transpose."""
    count, height = len(indices), len(indptr) - 1
    parts = min(threads_for(2 * count), 1 + count // max(width, 1))  # counters stay O(entries)
    cuts = [count * part // parts for part in range(parts + 1)]
    bands = indptr.searchsorted(np.array(cuts, indptr.dtype))
    slots = np.zeros((parts, width), indptr.dtype)
    run(_count_columns, parts, 2 * count, bands, indptr, indices, width, slots)
    new_indptr = np.empty(width + 1, indptr.dtype)
    assign_slots(slots, parts, new_indptr)
    new_indices, new_values = np.empty(count, index_dtype(height)), np.empty_like(values)
    moved = as_bits(values), new_indices, as_bits(new_values)
    prefetches = count >= MIN_PREFETCHED_ENTRIES
    run(_place_entries, parts, 3 * count, bands, indptr, indices, width, slots, *moved, prefetches)
    return new_indptr, new_indices, new_values


@kernel
def _count_columns(
    start: int, stop: int, bands: Array, indptr: Array, indices: Array, width: int, counts: Array
) -> None:
    for part in range(start, stop):
        first, end = indptr[bands[part]], indptr[bands[part + 1]]
        for entry in range(first, end - BATCH + 1, BATCH):
            claim(counts, part * width, load(indices, entry, BATCH))
        for entry in range(end - (end - first) % BATCH, end):
            claim(counts, part * width, indices[entry])
            keep_rolled()


@kernel
def assign_slots(counts: Array, parts: int, bounds: Array) -> None:
    """Replace each part's count of each key by its first slot, and set where each key's start."""
    keys, filled = len(bounds) - 1, 0
    for key in range(keys):
        bounds[key] = filled
        for part in range(parts):
            at = part * keys + key
            filled, counts[at] = filled + counts[at], filled
            keep_rolled()
    bounds[keys] = filled


@kernel
def _place_entries(
    start: int,
    stop: int,
    bands: Array,
    indptr: Array,
    indices: Array,
    width: int,
    slots: Array,
    values: Array,
    new_indices: Array,
    new_values: Array,
    prefetches: bool,
) -> None:
    last = len(indices) - 1
    for part in range(start, stop):
        for row in range(bands[part], bands[part + 1]):
            for entry in range(indptr[row], indptr[row + 1]):
                if prefetches:
                    coming = slots[part * width + indices[min(entry + _PREFETCH_DISTANCE, last)]]
                    prefetch(new_indices, coming + 2)
                    prefetch(new_values, coming + 2)
                at = part * width + indices[entry]
                slot = slots[at]
                slots[at] = slot + 1
                new_indices[slot] = row
                new_values[slot] = values[entry]
                keep_rolled()
