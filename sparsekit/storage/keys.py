"""Integer keys that replace coordinates and sort like them, so huge axes cost no memory."""

import math
from collections.abc import Sequence

import numpy as np

from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.positions import can_count, raveled, unraveled
from sparsekit_kernels.cpu.structure.compress import runs_of_members
from sparsekit_kernels.cpu.structure.sort import group
from sparsekit_kernels.csr import CsrMatrix


def unique_cells(shape: Shape, *parts: Array) -> tuple[Array, list[Array]]:
    """Return the distinct columns of some coordinate arrays, sorted, and each array's inverse.

    The inverse gives each column's index among the distinct ones, as in ``np.unique``.
    """
    if not shape:
        return np.empty((0, 1), np.int32), [np.zeros(part.shape[1], np.int32) for part in parts]
    coords = np.concatenate(parts, axis=1, dtype=coordinate_dtype(shape), casting="unsafe")
    cells, order, starts = group(coords, shape)
    ends = np.cumsum([part.shape[1] for part in parts])
    return cells, np.split(runs_of_members(CsrMatrix(starts, order, len(order))), ends[:-1])


def find_cells(shape: Shape, known: Array, wanted: Array) -> Array:
    """Return the index of each column of ``wanted`` among the distinct ``known`` ones, or -1."""
    cells, (known_keys, wanted_keys) = unique_cells(shape, known, wanted)
    positions = np.full(cells.shape[1], -1)
    positions[known_keys] = np.arange(len(known_keys))
    return positions[wanted_keys]


class Numbering:
    """Several axes flattened into one of ``length`` cells, with ``keys`` for each of ``parts``.

    A key is the cell's row-major position. If there are more than ``most`` cells, it is instead the
    cell's rank among those in use. By default that happens when `can_count` fails.
    """

    def __init__(self, shape: Shape, *parts: Array, most: int | None = None) -> None:
        self.shape, self.length = shape, math.prod(shape)
        self._cells: Array | None = None
        entries = sum(part.shape[1] for part in parts)
        if can_count(self.length, entries) if most is None else self.length <= most:
            self.keys = [raveled(coords, shape) for coords in parts]
        else:
            self._cells, self.keys = unique_cells(shape, *parts)
            self.length = self._cells.shape[1]

    def coords_of(self, keys: Array) -> Array:
        """Return the coordinates that ``keys`` stand for."""
        return unraveled(keys, self.shape) if self._cells is None else self._cells[:, keys]


def pattern_keys(*sides: tuple[Pattern, Sequence[int]]) -> tuple[int, list[Array]]:
    """Return the length and keys of a `Numbering` of some axes of each pattern.

    Each pattern comes with its axes in ascending order, and their lengths are the same in all. A
    key array may be one of the pattern's own index arrays.
    """
    shape = tuple(sides[0][0].shape[axis] for axis in sides[0][1])
    if not can_count(math.prod(shape), sum(pattern.nnz for pattern, _ in sides)):
        cells, keys = unique_cells(shape, *(pattern.coords[list(axes)] for pattern, axes in sides))
        return cells.shape[1], keys
    keys = []
    for pattern, axes in sides:
        lengths = [1] * len(pattern.shape)
        for axis in axes:
            lengths[axis] = pattern.shape[axis]
        keys.append(pattern.offsets(tuple(lengths)))
    return math.prod(shape), keys
