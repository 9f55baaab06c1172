"""Transpose a CSR matrix by a counting sort on its columns, in O(rows + columns + entries).

Each thread counts and then moves the entries of its own part of rows.
"""

from typing import Any

import numpy as np

from sparsekit_kernels.csr import CsrMatrix, balanced_cuts
from sparsekit_kernels.runtime import Array, as_bits, index_dtype, inline, kernel, run, threads_for
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import (
    keep_rolled,
    load,
    plus,
    prefetch,
    store,
    zeros,
)
from sparsekit_kernels.runtime.simd.scatter import BATCH, claim, scatter

MIN_PREFETCHED_ENTRIES = 1 << 17  # fewer stay in the caches

ENTRIES_PER_WORK = 3  # threads write to the same cache lines, so it takes more to repay them
_BLOCK = 512
_PREFETCH_DISTANCE = 32


def transpose(matrix: CsrMatrix) -> CsrMatrix:
    """Return the transpose, with sorted rows."""
    (indptr, indices, width, values), count, height = matrix, matrix.nnz, matrix.height
    affordable = 1 + count // max(width, 1)  # parts, for the counters to stay O(entries)
    parts = min(threads_for(count // ENTRIES_PER_WORK), affordable)
    cuts = balanced_cuts(indptr, parts)
    slots = new_counts(parts, width, indptr.dtype)
    stride = slots.shape[1]
    run(_count_columns, parts, 2 * count, cuts, indptr, indices, stride, slots)
    new_indptr = empty(width + 1, indptr.dtype)
    assign_slots(slots, parts, new_indptr)
    new_indices, new_values = empty(count, index_dtype(height)), empty(values.shape, values.dtype)
    moved = as_bits(values), new_indices, as_bits(new_values)
    prefetches = count >= MIN_PREFETCHED_ENTRIES
    args = cuts, indptr, indices, stride, slots, *moved, prefetches
    run(_move_entries, parts, 3 * count, *args, scratch=[(_BLOCK + BATCH, new_indices.dtype)])
    return CsrMatrix(new_indptr, new_indices, height, new_values)


def compress(rows: Array, cols: Array, values: Array, height: int, width: int) -> CsrMatrix:
    """Return triplets as CSR by a counting sort on the rows, each of which keeps its order."""
    count = len(rows)
    parts = min(threads_for(count // ENTRIES_PER_WORK), 1 + count // max(height, 1))
    cuts, bounds = np.arange(parts + 1), np.arange(parts + 1) * count // parts
    slots = new_counts(parts, height, index_dtype(count))
    run(_count_columns, parts, 2 * count, cuts, bounds, rows, slots.shape[1], slots)
    assign_slots(slots, parts, indptr := empty(height + 1, slots.dtype))
    indices, moved = empty(count, cols.dtype), empty(count, values.dtype)
    args = bounds, rows, slots.shape[1], slots, cols, as_bits(values), indices, as_bits(moved)
    run(_move_triplets, parts, 3 * count, *args)
    return CsrMatrix(indptr, indices, width, moved)


@kernel
def _move_triplets(
    start: int,
    stop: int,
    bounds: Array,
    rows: Array,
    stride: int,
    slots: Array,
    cols: Array,
    values: Array,
    new_cols: Array,
    new_values: Array,
) -> None:
    """Scatter the triplets of parts ``start:stop`` to the slots of their rows."""
    for part in range(start, stop):
        end, base = bounds[part + 1], part * stride
        for entry in range(bounds[part], end):
            coming = slots[base + rows[min(entry + _PREFETCH_DISTANCE, end - 1)]]
            prefetch(new_cols, coming)
            prefetch(new_values, coming)
            slot = claim(slots, base, rows[entry])
            scatter(new_cols, slot, cols[entry])
            scatter(new_values, slot, values[entry])


@kernel
def _count_columns(
    start: int, stop: int, cuts: Array, indptr: Array, indices: Array, stride: int, counts: Array
) -> None:
    """Count each part's entries in each column."""
    for part in range(start, stop):
        first, end = indptr[cuts[part]], indptr[cuts[part + 1]]
        for entry in range(first, end - BATCH + 1, BATCH):
            claim(counts, part * stride, load(indices, entry, BATCH))
        for entry in range(end - (end - first) % BATCH, end):
            claim(counts, part * stride, indices[entry])
            keep_rolled()


def new_counts(parts: int, keys: int, dtype: np.dtype[Any]) -> Array:
    """Allocate zeroed counters for each part, padded to avoid false sharing between threads."""
    return np.zeros((parts, keys + 32), dtype)


@kernel
def assign_slots(counts: Array, parts: int, bounds: Array) -> None:
    """Turn each part's count of each key into its first slot, and set the keys' ``bounds``."""
    keys, stride, filled = len(bounds) - 1, len(counts) // parts, 0
    for key in range(keys):
        bounds[key] = filled
        for part in range(parts):
            at = part * stride + key
            filled, counts[at] = filled + counts[at], filled
            keep_rolled()
    bounds[keys] = filled


@inline
def _list_rows(indptr: Array, row: int, first: int, size: int, rows: Array) -> int:
    """Set ``rows`` to the row of each of ``size`` entries from ``first`` on. Return the last row.

    None is before ``row``. A row overshoots by up to a vector, which the next one overwrites.
    """
    while indptr[row] < first + size:
        at, end = max(indptr[row] - first, 0), min(indptr[row + 1] - first, size)
        while True:
            store(rows, at, plus(row, zeros(rows, BATCH)))
            at += BATCH
            if at >= end:
                break
            keep_rolled()
        row += 1
    return row - 1


@kernel
def _move_entries(
    start: int,
    stop: int,
    cuts: Array,
    indptr: Array,
    indices: Array,
    stride: int,
    slots: Array,
    values: Array,
    new_indices: Array,
    new_values: Array,
    prefetches: bool,
    rows: Array,
) -> None:
    """Scatter the entries of parts ``start:stop`` to their slots in the transpose.

    It takes blocks of entries regardless of rows, whose uneven ends would be mispredicted.
    """
    for part in range(start, stop):
        row, end, base = cuts[part], indptr[cuts[part + 1]], part * stride
        for first in range(indptr[row], end, _BLOCK):
            size = min(_BLOCK, end - first)
            row = _list_rows(indptr, row, first, size, rows)
            for at in range(0, size - BATCH + 1, BATCH):
                coming = first + at + _PREFETCH_DISTANCE
                if prefetches and coming + BATCH <= end:
                    for entry in range(BATCH):
                        slot = slots[base + indices[coming + entry]] + 2
                        prefetch(new_indices, slot)
                        prefetch(new_values, slot)
                own_rows, own_values = load(rows, at, BATCH), load(values, first + at, BATCH)
                claimed = claim(slots, base, load(indices, first + at, BATCH))
                scatter(new_indices, claimed, own_rows)
                scatter(new_values, claimed, own_values)
            for at in range(size & -BATCH, size):
                one = claim(slots, base, indices[first + at])
                scatter(new_indices, one, rows[at])
                scatter(new_values, one, values[first + at])
                keep_rolled()
