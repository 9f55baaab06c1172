"""Indexers: the independent parts of a NumPy index, such as one slice or one set of arrays.

Each maps some axes of the result to some axes of the indexed tensor. A *position* is the row-major
offset of a cell within the indexer's own axes of the result.
"""

import math
from typing import cast

import numpy as np

from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.keys import Numbering
from sparsekit.storage.positions import raveled, runs, unraveled


class Indexer:
    """A map from the result's axes ``outputs``, of lengths ``shape``, to the tensor's ``axes``.

    In the methods, ``coords`` has a row for each of ``axes`` and a column for each cell, and
    ``lengths`` are the tensor's lengths on ``axes``.
    """

    def __init__(self, axes: tuple[int, ...], outputs: tuple[int, ...], shape: Shape) -> None:
        self.axes, self.outputs, self.shape = axes, outputs, shape

    def covers(self, coords: Array, lengths: Shape) -> Array:
        """Return for each cell of ``coords`` whether it is selected."""
        raise NotImplementedError

    def positions_reading(self, coords: Array, lengths: Shape) -> tuple[Array | None, Array]:
        """Return how often each selected cell is read (None: once each), and by which positions."""
        raise NotImplementedError

    def source_coords(self, positions: Array) -> Array:
        """Return the coordinates in the tensor that the positions read."""
        raise NotImplementedError

    def indices_on(self, axis: int) -> range | Array | None:
        """Return the index on ``axis`` that each position reads, or None if there are too many."""
        return None

    def is_last(self, positions: Array, lengths: Shape) -> Array:
        """Return for each position whether no later one reads the same cell."""
        return np.ones(len(positions), bool)


class Stride(Indexer):
    """The indexer of a slice, or of an integer, which has no axis in the result."""

    def __init__(self, axis: int, output: int | None, span: range) -> None:
        if len(span) < 2:  # its step, or an empty one's start, may be any number
            span = range(span.start, span.start + 1) if span else range(0)
        self.axes, self.span = (axis,), span
        self.outputs, self.shape = ((), ()) if output is None else ((output,), (len(span),))

    def covers(self, coords: Array, lengths: Shape) -> Array:
        span = self.span if self.span.step > 0 else self.span[::-1]
        inside = (coords[0] >= span.start) & (coords[0] < span.stop)
        if span.step > 1:
            inside &= coords[0] % span.step == span.start % span.step
        return cast(Array, inside)

    def positions_reading(self, coords: Array, lengths: Shape) -> tuple[None, Array]:
        return None, (coords[0] - self.span.start) // self.span.step

    def source_coords(self, positions: Array) -> Array:
        return cast(Array, (self.span.start + positions * self.span.step)[None])

    def indices_on(self, axis: int) -> range:
        return self.span


class Lookup(Indexer):
    """The indexer of index arrays that vary together: position ``i`` reads ``cells[:, i]``."""

    def __init__(
        self, axes: tuple[int, ...], outputs: tuple[int, ...], shape: Shape, cells: Array
    ) -> None:
        super().__init__(axes, outputs, shape)
        self.cells = cells

    def covers(self, coords: Array, lengths: Shape) -> Array:
        inside = np.ones(coords.shape[1], bool)
        for ours, theirs in zip(self.cells, coords, strict=True):
            inside &= np.isin(theirs, ours)
        if len(self.axes) != 1:
            cells = Numbering(lengths, self.cells, coords[:, inside])
            own_keys, keys = cells.keys
            inside[inside.nonzero()] = np.bincount(own_keys, minlength=cells.length)[keys] > 0
        return inside

    def positions_reading(self, coords: Array, lengths: Shape) -> tuple[Array, Array]:
        cells = Numbering(lengths, self.cells, coords)
        own_keys, keys = cells.keys
        sizes = np.bincount(own_keys, minlength=cells.length)
        repeats = sizes[keys]
        return repeats, own_keys.argsort()[runs((sizes.cumsum() - sizes)[keys], repeats)]

    def source_coords(self, positions: Array) -> Array:
        return self.cells.take(positions, axis=1)

    def indices_on(self, axis: int) -> Array:
        return cast(Array, self.cells[self.axes.index(axis)])

    def is_last(self, positions: Array, lengths: Shape) -> Array:
        cells = Numbering(lengths, self.cells)
        (keys,), last = cells.keys, np.zeros(cells.length, np.int64)
        np.maximum.at(last, keys, np.arange(len(keys)))
        return cast(Array, last[keys[positions]] == positions)


class AllBut(Indexer):
    """The indexer of a sparse mask whose fill is True.

    It selects every cell except those at the ascending row-major offsets ``left_out``.
    """

    def __init__(self, axes: tuple[int, ...], output: int, lengths: Shape, left_out: Array) -> None:
        super().__init__(axes, (output,), (math.prod(lengths) - len(left_out),))
        self.lengths, self.left_out = lengths, left_out

    def covers(self, coords: Array, lengths: Shape) -> Array:
        offsets = raveled(coords, lengths)
        nearest = np.append(self.left_out, -1)[self.left_out.searchsorted(offsets)]
        return cast(Array, nearest != offsets)

    def positions_reading(self, coords: Array, lengths: Shape) -> tuple[None, Array]:
        offsets = raveled(coords, lengths)
        return None, offsets - self.left_out.searchsorted(offsets)

    def source_coords(self, positions: Array) -> Array:
        kept_before = self.left_out - np.arange(len(self.left_out))
        return unraveled(positions + kept_before.searchsorted(positions, "right"), self.lengths)
