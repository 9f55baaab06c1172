"""A pattern's entries, grouped by their coordinates on the axes that a reduction keeps."""

import numpy as np

from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.positions import can_count, run_starts
from sparsekit_kernels.cpu.reduce.fold import Fold, fold_all, fold_runs, fold_slots
from sparsekit_kernels.cpu.structure.gather import gather
from sparsekit_kernels.cpu.structure.sort import group


class Grouping:
    """A partition of a pattern's entries into ``count`` groups, each reduced to one value.

    If ``coords`` is None, there is one group for each cell of the result, in row-major order.
    Otherwise ``coords`` lists the cells that have entries, and one last, empty group stands for all
    other cells: its value becomes the fill of the result.
    """

    coords: Array | None = None
    count = 1

    def arranged(self, values: Array) -> Array:
        """Return the entries' values in the order that `fold` expects."""
        return values

    def fold(self, fold: Fold, values: Array, centres: Array | None = None) -> Array:
        """Reduce each group's values to one. ``centres`` holds the means, for a variance."""
        raise NotImplementedError


class Whole(Grouping):
    """One group that holds every entry."""

    def fold(self, fold: Fold, values: Array, centres: Array | None = None) -> Array:
        return fold_all(fold, values, centres)


class Slots(Grouping):
    """Groups given by a label for each entry: entry ``i`` is in group ``slots[i]``."""

    def __init__(self, slots: Array, count: int) -> None:
        self.slots, self.count = slots, count

    def fold(self, fold: Fold, values: Array, centres: Array | None = None) -> Array:
        return fold_slots(fold, self.slots, self.count, values, centres)


class Runs(Grouping):
    """Groups as runs: group ``i`` is ``order[starts[i]:starts[i + 1]]``, in row-major order."""

    def __init__(
        self, starts: Array, order: Array | None = None, coords: Array | None = None
    ) -> None:
        self.starts, self.order, self.coords = starts, order, coords
        self.count = len(starts) - 1

    def arranged(self, values: Array) -> Array:
        return values if self.order is None else gather(values, self.order)

    def fold(self, fold: Fold, values: Array, centres: Array | None = None) -> Array:
        return fold_runs(fold, self.starts, values, centres)


def grouped(pattern: Pattern, kept: Shape) -> Grouping:
    """Group the entries by their coordinates on the ``kept`` axes, avoiding a sort if possible."""
    if not kept:
        return Whole()
    if len(kept) == 1 and not _are_rows(pattern, kept):
        axis, length = kept[0], pattern.shape[kept[0]]
        if can_count(length, pattern.nnz):
            is_last = axis == len(pattern.shape) - 1
            return Slots(pattern.cols if is_last else pattern.coords[axis], length)
    return in_runs(pattern, kept)


def in_runs(pattern: Pattern, kept: Shape) -> Runs:
    """Group the entries into runs by their coordinates on the ``kept`` axes."""
    if not kept:
        return Runs(np.array([0, pattern.nnz]))
    if _are_rows(pattern, kept):
        return Runs(pattern.indptr)
    if kept[-1] == len(kept) - 1:  # the entries are sorted by leading axes already
        leading = pattern.coords[: len(kept)]
        order, starts = None, run_starts(leading)
        coords = leading.take(starts[:-1], axis=1)
    else:
        shape = [pattern.shape[axis] for axis in kept]
        coords, order, starts = group(pattern.coords[list(kept)], shape)
    return Runs(np.concatenate([starts, starts[-1:]]), order, coords)


def _are_rows(pattern: Pattern, kept: Shape) -> bool:
    """Return whether the groups are the rows of a matrix whose row pointers are cheap."""
    return kept == (0,) and len(pattern.shape) == 2 and pattern.has_cheap_rows
