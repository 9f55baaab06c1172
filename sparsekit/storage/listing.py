"""Coordinates as a user gave them: in any order, with any repeats."""

import math
from collections.abc import Sequence

import numpy as np

from sparsekit.storage.arrays import Array, Shape, frozen
from sparsekit.storage.lazy import Memo, lazy
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.places import CPU, backend_of, place_of
from sparsekit.storage.positions import raveled
from sparsekit_kernels.assemble import assemble, plan_assembly
from sparsekit_kernels.compress import expand_rows
from sparsekit_kernels.sort import Groups, group

MIN_PLANNED_ENTRIES = 1 << 14
_KEYS_PER_ENTRY = 8  # up to here, a counter for each possible key beats sorting


class Listing(Memo):
    """It sorts once, so any number of value arrays can be summed onto its pattern."""

    def __init__(self, shape: Shape, coords: Array) -> None:
        """Trust and take over an array of shape (axes, entries)."""
        super().__init__()
        self.shape = shape
        self.is_reused = False  # with new values, which suggests a loop that will repay a plan
        self.coords = frozen(np.asarray(coords, coordinate_dtype(shape), "C"))

    @lazy
    def groups(self) -> Groups:
        return group(self.coords, self.shape)

    @lazy
    def pattern(self) -> Pattern:
        return Pattern.from_coords(self.shape, self.groups.coords)

    @lazy
    def cells(self) -> Array:
        """For each entry, the position of its cell in `pattern`."""
        _, order, starts = self.groups
        in_order, cells = np.empty_like(order), np.empty_like(order)
        expand_rows(starts, in_order)
        cells[order] = in_order
        return cells

    def summed(self, values: Array) -> Array:
        """Values for our entries, added up for each cell."""
        suits_plan = values.ndim == 1 and values.dtype != np.float16 and place_of(values) == CPU
        if self.is_reused and suits_plan and len(values) >= MIN_PLANNED_ENTRIES:
            plan = self.derived("assembly", lambda: plan_assembly(self.cells, self.pattern.nnz))
            return assemble(plan, np.ascontiguousarray(values))
        backend = backend_of(values)
        _, order, starts = self.groups
        runs = self.derived(("runs", backend), lambda: backend.Matrix(starts, order, len(order)))
        return backend.sum_runs(runs, values)

    def spread(self, values: Array) -> Array:
        """Values for the cells, repeated for each of their entries."""
        backend = backend_of(values)
        cells = self.derived(("cells", backend), lambda: backend.upload(self.cells))
        return backend.gather(values, cells)

    def averaged(self, values: Array) -> Array:
        """Values for our entries, averaged for each cell."""
        backend = backend_of(values)
        counts = np.diff(self.groups.starts).reshape(-1, *[1] * (values.ndim - 1))
        means = backend.apply(np.divide, self.summed(values), backend.upload(counts))
        return backend.contiguous(means, values.dtype)


def labelled(shape: Shape, *parts: Array) -> tuple[Array, list[Array]]:
    """The distinct columns of some coordinate arrays, sorted, and where each given column is there.

    This shrinks axes of any length to O(entries).
    """
    if not shape:
        return np.empty((0, 1), np.int32), [np.zeros(part.shape[1], np.int32) for part in parts]
    listing = Listing(shape, np.concatenate(parts, axis=1))
    ends = np.cumsum([part.shape[1] for part in parts])
    return listing.groups.coords, np.split(listing.cells, ends[:-1])


def keyed(shape: Shape, *parts: Array) -> tuple[int, list[Array]]:
    """A count that is O(entries), and keys below it that compare as the given coordinates do."""
    if math.prod(shape) <= _KEYS_PER_ENTRY * sum(part.shape[1] for part in parts):
        return math.prod(shape), [raveled(part, shape) for part in parts]
    cells, keys = labelled(shape, *parts)
    return cells.shape[1], keys


def numbered(*sides: tuple[Pattern, Sequence[int]]) -> tuple[int, list[Array]]:
    """`keyed` for kernels: the count is at most the entries, and a pattern's arrays are reused.

    Each pattern comes with rising axes of the same lengths, whose coordinates the keys stand for.
    """
    shape = tuple(sides[0][0].shape[axis] for axis in sides[0][1])
    if math.prod(shape) > sum(pattern.nnz for pattern, _ in sides):
        cells, keys = labelled(shape, *(pattern.coords[list(axes)] for pattern, axes in sides))
        return cells.shape[1], keys
    keys = []  # there are so few cells that their offsets will do, which need no sort
    for pattern, axes in sides:
        lengths = [1] * len(pattern.shape)
        for axis in axes:
            lengths[axis] = pattern.shape[axis]
        keys.append(pattern.offsets(tuple(lengths)))
    return math.prod(shape), keys
