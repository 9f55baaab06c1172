"""The plan for a matrix that is multiplied by many vectors: its short rows, interleaved.

A loop over short rows of uneven length mispredicts its exit on most of them. Within each window of
rows, the plan copies those of equal length into groups, entry by entry, so that one loop sums a
whole group. A group that is not full repeats a row. Long rows stay where they are.
"""

from typing import NamedTuple

import numpy as np

from sparsekit_kernels.runtime import Array, as_bits, index_dtype, kernel, run

LONG_ROW = 24
GROUP = 4
WINDOW = 256


class Interleaved(NamedTuple):
    """The first three hold, for each window, where its share of the others starts."""

    first_groups: Array
    first_entries: Array
    first_long: Array
    lengths: Array  # of the rows in each group
    rows: Array  # GROUP for each group
    indices: Array
    values: Array
    long_rows: Array


def interleave(indptr: Array, indices: Array, values: Array, width: int) -> Interleaved | None:
    """The plan, unless the short rows are too few to matter or too few to fill their groups."""
    height = len(indptr) - 1
    windows, lengths = -(-height // WINDOW), np.minimum(np.diff(indptr), LONG_ROW)
    keys = np.arange(height) // WINDOW * (LONG_ROW + 1) + lengths
    counts = np.bincount(keys, minlength=windows * (LONG_ROW + 1)).reshape(windows, LONG_ROW + 1)
    groups = -(-counts[:, :-1] // GROUP)
    sizes = groups.sum(axis=1), groups @ np.arange(LONG_ROW) * GROUP, counts[:, -1]
    firsts = [np.append(0, one.cumsum()) for one in sizes]
    group_count, entries, long_count = (one.item(-1) for one in firsts)
    if 4 * long_count > 3 * height or entries > 2 * len(indices) + GROUP * LONG_ROW:
        return None

    row_dtype = index_dtype(height)
    plan = Interleaved(
        firsts[0],
        firsts[1],
        firsts[2],
        np.repeat(np.tile(np.arange(LONG_ROW, dtype=np.uint8), windows), groups.ravel()),
        np.empty(GROUP * group_count, row_dtype),
        np.empty(entries, np.uint16 if width <= 1 << 16 else indices.dtype),
        np.empty(entries, values.dtype),
        np.flatnonzero(lengths == LONG_ROW).astype(row_dtype),
    )
    source = indptr, indices, as_bits(values), groups
    target = *plan[:2], *plan[3:6], as_bits(plan.values)
    run(_fill, windows, 2 * (height + entries), *source, *target, scratch=[(LONG_ROW, np.int64)])
    return plan


@kernel
def _fill(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    values: Array,
    groups: Array,
    first_groups: Array,
    first_entries: Array,
    lengths: Array,
    rows: Array,
    new_indices: Array,
    new_values: Array,
    slots: Array,
) -> None:
    for window in range(start, stop):
        slot = GROUP * first_groups[window]
        for length in range(LONG_ROW):
            slots[length] = slot
            slot += GROUP * groups[window * LONG_ROW + length]
        for row in range(window * WINDOW, min((window + 1) * WINDOW, len(indptr) - 1)):
            length = indptr[row + 1] - indptr[row]
            if length < LONG_ROW:
                rows[slots[length]] = row
                slots[length] += 1
        for length in range(LONG_ROW):
            for slot in range(slots[length], -(-slots[length] // GROUP) * GROUP):
                rows[slot] = rows[slot - 1]
        position = first_entries[window]
        for group in range(first_groups[window], first_groups[window + 1]):
            for step in range(lengths[group]):
                for member in range(GROUP):
                    entry = indptr[rows[GROUP * group + member]] + step
                    new_indices[position], new_values[position] = indices[entry], values[entry]
                    position += 1
