"""Reduce the labelled rows, or columns, of a CSR matrix by label, in one pass.

A *slot* is one cell of the result while it is being computed. A *task* takes some rows and a range
of their columns, adds each entry to its slot, and then accounts for each slot's unstored cells in
closed form. A slot meets its entries in row-major order however the tasks are cut, so the result is
bit-identical for any number of threads. Variances use Welford's update (1962), and are merged with
the unstored cells by Chan, Golub and LeVeque's formula (1979). The cost is O(entries + result).
"""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from sparsekit_kernels.cpu.elementwise import scalar_function
from sparsekit_kernels.cpu.elementwise.loops import Formula
from sparsekit_kernels.cpu.structure.locate import first_at_least
from sparsekit_kernels.cpu.structure.sort import group
from sparsekit_kernels.csr import CsrMatrix, Numeric, starts_of
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, run, threads_for, widened
from sparsekit_kernels.runtime.simd.intrinsics import as_item, keep_rolled, plus, times, zero

Statistic: TypeAlias = Literal["sum", "mean", "var", "std", "min", "max", "count_nonzero"]
_Slots: TypeAlias = tuple[Array, Array, Array]  # their counts of entries, totals, and squares

MIN_ENTRIES_PER_PIECE = 32  # of a row, on average, to repay the searches for its ends

_TASKS_PER_THREAD = 4


class Labels(NamedTuple):
    """The label of each row or column, where -1 leaves it out, and how many have each label."""

    of_each: Array
    sizes: Array


def reduce_by_label(
    matrix: CsrMatrix,
    labels: Labels,
    axis: int,
    statistic: Statistic,
    fill: Array,
    ddof: float,
    out: Array,
) -> None:
    """Set ``out``, a matrix with a row (on axis 0) or a column for each label, to the statistic.

    ``fill`` has one item, in the dtype of the totals. A matrix without indices stores every cell.
    """
    work, none = 2 * len(matrix.values) + out.size, labels.sizes[:0]
    if axis == 0:
        members, tasks, offsets = _tasks_of_rows(matrix, labels, threads_for(work))
        given, slots = (members, tasks, none), matrix.width
    else:
        given, slots, offsets = (none, none, labels.of_each), len(labels.sizes), matrix.indptr
    is_spread = statistic in ("var", "std")
    scratch = [
        (slots, np.dtype(np.int64)),
        (slots, fill.dtype),
        (slots * is_spread, np.dtype(float)),
    ]
    reduce = _kernel(*_formulas(statistic, fill.dtype, bool(fill[0])))
    args = matrix.arrays, matrix.width, *given, labels.sizes, fill, float(ddof), out
    run(reduce, len(offsets) - 1, work, *args, offsets=offsets, scratch=scratch)


def _tasks_of_rows(matrix: CsrMatrix, labels: Labels, threads: int) -> tuple[Array, Array, Array]:
    """Return the rows in order of label, the tasks, and the running sum of the tasks' work.

    A task is a label, its range of those rows, and a range of columns. A label with a large share
    of the entries is cut into several.
    """
    members = group(labels.of_each[None] + 1, (len(labels.sizes) + 1,)).order.astype(np.int64)
    starts = starts_of(labels.sizes) + (len(members) - labels.sizes.sum())
    work = np.diff(starts_of(np.diff(matrix.indptr)[members])[starts])
    pieces = -(-work * (_TASKS_PER_THREAD * threads * (threads > 1)) // max(work.sum(), 1))
    pieces = np.minimum(pieces, work // (labels.sizes * MIN_ENTRIES_PER_PIECE + 1)).clip(1)
    label = np.arange(len(pieces)).repeat(pieces)
    piece, count = np.arange(len(label)) - starts_of(pieces)[label], pieces[label]
    columns = [matrix.width * one // count for one in (piece, piece + 1)]
    tasks = np.column_stack([label, starts[label], starts[label + 1], *columns])
    return members, tasks, starts_of((work[label] + matrix.width) // count)


@functools.cache
def _kernel(add: Formula, finish: Formula) -> Kernel:
    """Build the kernel that adds each entry to its slot, and turns each slot into a result."""

    @kernel
    def reduce_tasks(
        start: int,
        stop: int,
        matrix: tuple[Array, Array, Array],
        width: int,
        members: Array,
        tasks: Array,
        labels: Array,
        sizes: Array,
        fill: Array,
        ddof: float,
        out: Array,
        counts: Array,
        totals: Array,
        squares: Array,
    ) -> None:
        """Do tasks ``start:stop``. If the columns have ``labels``, each row is a task."""
        (indptr, indices, values), slots = matrix, (counts, totals, squares)
        for task in range(start, stop):
            lane, first, end, left, right = task, task, task + 1, 0, len(totals)
            if len(tasks):
                lane, first, end = tasks[5 * task], tasks[5 * task + 1], tasks[5 * task + 2]
                left, right = tasks[5 * task + 3], tasks[5 * task + 4]
            for member in range(first, end):
                row = members[member] if len(tasks) else member
                low, high = widened(indptr[row]), widened(indptr[row + 1])
                origin = low
                if len(tasks) and right - left < width:
                    low = _entry_from(indices, origin, high, left)
                    high = _entry_from(indices, origin, high, right)
                for entry in range(low, high):
                    slot = widened(indices[entry]) if len(indices) else entry - origin
                    slot = labels[slot] if len(labels) else slot
                    if slot >= 0:
                        add(as_item(totals, values[entry]), slot, slots)
                    keep_rolled()
            for slot in range(left, right):
                size = sizes[lane if len(tasks) else slot]
                out[lane * len(totals) + slot] = finish(slot, slots, size, fill[0], ddof)
                counts[slot], totals[slot] = 0, zero(totals)

    return reduce_tasks


@inline
def _entry_from(indices: Array, first: int, end: int, column: int) -> int:
    """Return where the entries from ``column`` on start, in the row ``first:end``."""
    return first_at_least(indices, first, end, column) if len(indices) else first + column


@functools.cache
def _formulas(
    statistic: Statistic, dtype: np.dtype[np.generic], has_fill: bool
) -> tuple[Formula, Formula]:
    """Return a statistic's two steps: to add a value to a slot, and to finish the slot."""
    if statistic in ("var", "std"):
        return _add_to_moments, _variance if statistic == "var" else _deviation
    if statistic in ("min", "max"):
        combine = scalar_function(np.minimum if statistic == "min" else np.maximum, dtype)
        assert combine is not None
        return _extreme(combine)
    if statistic == "count_nonzero":
        return _add_if_changed(has_fill)
    return _summing(statistic == "mean", has_fill)


def _summing(is_mean: bool, has_fill: bool) -> tuple[Formula, Formula]:
    """Build the steps of a sum or a mean. Entries are counted only if there is a fill."""

    @inline
    def add(value: Numeric, slot: int, slots: _Slots) -> None:
        counts, totals, _ = slots
        totals[slot] = plus(value, totals[slot])
        if has_fill:
            counts[slot] += 1

    @inline
    def finish(slot: int, slots: _Slots, size: int, fill: Numeric, ddof: float) -> Numeric:
        counts, totals, _ = slots
        total = totals[slot]
        if has_fill and counts[slot] < size:
            total = plus(times(size - counts[slot], fill), total)
        if is_mean:
            return total / size if size else total * np.nan
        return total

    return add, finish


def _add_if_changed(has_fill: bool) -> tuple[Formula, Formula]:
    """Build the steps of a count of nonzeros, which counts the entries unlike the fill."""

    @inline
    def add(value: Numeric, slot: int, slots: _Slots) -> None:
        slots[0][slot] += (value != 0) != has_fill

    @inline
    def finish(slot: int, slots: _Slots, size: int, fill: Numeric, ddof: float) -> Numeric:
        return size - slots[0][slot] if has_fill else slots[0][slot]

    return add, finish


def _extreme(combine: Callable[..., Numeric]) -> tuple[Formula, Formula]:
    """Build the steps of a maximum or a minimum, of groups that are not empty."""

    @inline
    def add(value: Numeric, slot: int, slots: _Slots) -> None:
        counts, totals, _ = slots
        totals[slot] = combine(value, totals[slot]) if counts[slot] else value
        counts[slot] += 1

    @inline
    def finish(slot: int, slots: _Slots, size: int, fill: Numeric, ddof: float) -> Numeric:
        count, best = slots[0][slot], slots[1][slot]
        return best if count == size else combine(fill, best) if count else fill

    return add, finish


@inline
def _add_to_moments(value: Numeric, slot: int, slots: _Slots) -> None:
    """Update a slot's mean, and its sum of squared distances from that, by one more value."""
    counts, means, squares = slots
    count, change = counts[slot] + 1, value - means[slot]
    mean = means[slot] + change * (1 / count)
    squares[slot] += (change.conjugate() * (value - mean)).real
    counts[slot], means[slot] = count, mean


@inline
def _variance(slot: int, slots: _Slots, size: int, fill: Numeric, ddof: float) -> Numeric:
    """Return a slot's variance, with its unstored cells, and clear its sum of squares."""
    counts, means, squares = slots
    count, total, gap = counts[slot], squares[slot], fill - means[slot]
    squares[slot] = 0
    if 0 < count < size:
        total += (gap.conjugate() * gap).real * (count * ((size - count) / size))
    elif count < size:
        total = abs(fill) * 0  # NaN if the fill is not finite
    return total / max(size - ddof, 0.0) if size else np.nan


@inline
def _deviation(slot: int, slots: _Slots, size: int, fill: Numeric, ddof: float) -> Numeric:
    """Return the square root of `_variance`."""
    return np.sqrt(_variance(slot, slots, size, fill, ddof))
