"""Repeated assembly on one pattern, as for finite elements: ``out[cell[e]] += values[e]``.

The cells are cut into windows whose sums fit the cache. Each window's entries are added in their
given order, so the result is bit-identical to `sum_runs`, and no branch depends on a run's length.
Shuffled values would each miss the cache, so one streaming pass first distributes them to windows.
"""

from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.structure.compress import runs_of_members
from sparsekit_kernels.cpu.structure.gather import sum_runs
from sparsekit_kernels.cpu.structure.transpose import transpose
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, as_bits, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import plus, prefetch

MIN_PLANNED_ENTRIES = 1 << 14
MIN_WINDOW_BITS = 10
MIN_DEALT_ENTRIES = 1 << 18  # fewer are found in the cache in any order

_MAX_WINDOW_BITS = 16
_WINDOW_COUNT_BITS = 6  # enough to share among threads, and few enough to write to at once
_LINE = 8  # values in a cache line


class SumPlan:
    """A plan to sum duplicates, which builds an `Assembly` when it is used a second time."""

    def __init__(self, runs: CsrMatrix) -> None:
        self._runs, self._is_reused = runs, False
        self.assembly: Assembly | None = None

    def sum(self, values: Array) -> Array:
        """Return the sum of the values in each run."""
        runs, is_reused, self._is_reused = self._runs, self._is_reused, True
        is_plain = values.ndim == 1 and values.dtype.type is not np.float16
        if not (is_reused and is_plain and MIN_PLANNED_ENTRIES <= runs.nnz == runs.width):
            return sum_runs(runs, values)
        if self.assembly is None:
            self.assembly = plan_assembly(runs_of_members(runs), runs.height)
        return assemble(self.assembly, np.ascontiguousarray(values))


class Assembly(NamedTuple):
    """Entries grouped by window: window ``w`` has the slots ``bounds[w]:bounds[w + 1]``."""

    cells: int
    window: int  # cells in each
    bounds: Array
    targets: Array  # each slot's cell, within its window
    is_distributed: bool
    order: Array  # the slot of each entry if `is_distributed`, else the entry of each slot


def plan_assembly(cells: Array, count: int) -> Assembly:
    """Group entries by window, given the number of each one's cell among ``count`` cells."""
    bits = min(max(count.bit_length() - _WINDOW_COUNT_BITS, MIN_WINDOW_BITS), _MAX_WINDOW_BITS)
    rows = np.arange(len(cells) + 1, dtype=cells.dtype)  # an entry in each, at its window
    targets = (cells & (1 << bits) - 1).astype(np.uint16)
    by_entry = CsrMatrix(rows, cells >> bits, -(-count >> bits), targets)
    bounds, order, targets = transpose(by_entry).arrays
    jumps = int(np.count_nonzero(np.diff(order) >= _LINE))
    is_distributed = len(cells) >= MIN_DEALT_ENTRIES and 2 * jumps > len(cells)
    if is_distributed:
        entries, order = order, np.empty_like(order)
        order[entries] = rows[:-1]
    return Assembly(count, 1 << bits, bounds, targets, is_distributed, order)


def assemble(plan: Assembly, values: Array) -> Array:
    """Return each cell's sum of a vector that is not float16. Floats are added as doubles."""
    order, out = plan.order, empty(plan.cells, values.dtype)
    if plan.is_distributed:
        distributed = empty(len(values), values.dtype)
        run(_distribute, len(values), 2 * len(values), as_bits(values), order, as_bits(distributed))
        values, order = distributed, order[:0]
    wide = np.promote_types(values.dtype, float) if values.dtype.kind in "fc" else values.dtype
    negative_zero = np.array([-0j if wide.kind == "c" else -0.0]).astype(
        wide
    )  # 0.0 would lose a -0.0
    args = plan.bounds, plan.targets, order, values, negative_zero, out
    windows, scratch = len(plan.bounds) - 1, [(plan.window, wide)]
    run(_sum_windows, windows, len(values), *args, offsets=plan.bounds, scratch=scratch)
    return out


@kernel
def _distribute(start: int, stop: int, values: Array, slots: Array, distributed: Array) -> None:
    """Copy each value to its slot."""
    for entry in range(start, stop):
        prefetch(distributed, slots[entry] + 2 * _LINE)
        distributed[slots[entry]] = values[entry]


@kernel
def _sum_windows(
    start: int,
    stop: int,
    bounds: Array,
    targets: Array,
    entries: Array,
    values: Array,
    negative_zero: Array,
    out: Array,
    sums: Array,
) -> None:
    """Sum the cells of windows ``start:stop``. Without ``entries``, values are in slot order."""
    initial = negative_zero[0]
    for window in range(start, stop):
        first = window * len(sums)
        size = min(len(sums), len(out) - first)
        for cell in range(size):
            sums[cell] = initial
        for slot in range(bounds[window], bounds[window + 1]):
            value = values[entries[slot]] if len(entries) else values[slot]
            sums[targets[slot]] = plus(value, sums[targets[slot]])
        for cell in range(size):
            out[first + cell] = sums[cell]
