"""The primitive steps of every reduction, for dense and for sparse operands.

A *group* is the set of cells that reduce to one cell of the result. Each step returns an array with
one item for each group. The ops combine such arrays with NumPy, and `Reduction.result` gives the
outcome its shape and layout. No step gives a floating-point warning.
"""

import bisect
import copy
import functools
import math
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np

from sparsekit.ops.arguments import as_axes
from sparsekit.storage.annotations import Axes
from sparsekit.storage.arrays import MAX_LENGTH, Array, DType, Shape, allocate, computed_in, differs
from sparsekit.storage.grouping import Grouping, Runs, Slots, grouped
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import converted
from sparsekit.storage.positions import raveled
from sparsekit.storage.sparse import INT64, Data, Sparse
from sparsekit_kernels.cpu.reduce.first import NOWHERE, first_by_slot, first_in_runs
from sparsekit_kernels.cpu.reduce.fold import (
    fold_by,
    identity,
    nonzero,
    one,
    squared,
    squared_distance,
)

FLOAT64 = np.dtype(np.float64)

quietly = np.errstate(all="ignore")  # as a decorator, which threads may share

# What sums of each kind of dtype accumulate in.
WIDE = {kind: np.dtype(name) for kind, name in zip("iufc", ["i8", "u8", "f8", "c16"], strict=True)}


def inexact(dtype: DType) -> DType:
    """Return a float or complex dtype unchanged, and float64 for any other."""
    return dtype if dtype.kind in "fc" else FLOAT64


@functools.cache
def magnitude_dtype(dtype: DType) -> DType:
    """Return the real dtype of a variance or a norm of values of ``dtype``."""
    return np.dtype(inexact(dtype).char.lower())


def is_nonzero(values: Array) -> Array:
    return values.astype(bool, copy=False)


def reduced_axes(op: str, axis: Axes | None, shape: Shape) -> Shape:
    """Return the axes to reduce: all for None or Paddle's ``[]``, and none for NumPy's ``()``."""
    if type(axis) is int and 0 <= axis < len(shape):
        return (axis,)
    if axis is None or (isinstance(axis, list) and not axis):
        return tuple(range(len(shape)))
    return as_axes(op, axis, shape)


def reduction(op: str, x: Data, axis: Axes | None, keepdims: bool) -> "Reduction":
    """Set up the reduction of sparse or dense data. ``op`` names the caller in errors."""
    axes = reduced_axes(op, axis, x.shape)
    if isinstance(x, Sparse):
        return SparseReduction(x, axes, keepdims)
    return DenseReduction(x, axes, keepdims)


@functools.lru_cache(maxsize=256)
def _split_axes(shape: Shape, axes: Shape) -> tuple[Shape, Shape, int, Shape]:
    """Return the reduced axes in order, the others, the cells in a group, and the kept lengths."""
    kept = tuple(axis for axis in range(len(shape)) if axis not in axes)
    group_size = math.prod(shape[axis] for axis in axes)
    return tuple(sorted(axes)), kept, group_size, tuple(shape[axis] for axis in kept)


class Reduction:
    """An operand and the axes to reduce. Each group has ``group_size`` cells."""

    values: Array

    def __init__(self, x: Data, axes: Shape, keepdims: bool) -> None:
        self.x, self.keepdims = x, keepdims
        self.axes, self.kept, self.group_size, self._lengths = _split_axes(x.shape, axes)

    def shape(self, keepdims: bool) -> Shape:
        """Return the shape of the result."""
        if keepdims:
            return tuple(1 if axis in self.axes else n for axis, n in enumerate(self.x.shape))
        return self._lengths

    def require_cells(self) -> None:
        """Raise ValueError if the groups are empty."""
        if not self.group_size:
            raise ValueError(
                f"axes {self.axes} of shape {self.x.shape} have no cells to choose from"
            )

    def require_countable(self) -> None:
        """Raise ValueError if a position within a group could overflow int64."""
        if self.group_size > MAX_LENGTH:
            raise ValueError(
                f"axes {self.axes} of shape {self.x.shape} have more cells than int64 can "
                "count; reduce fewer axes at a time"
            )

    @quietly
    def mapped(self, function: Callable[[Array], Array]) -> Self:
        """Return the same reduction of an element-wise function of the operand."""
        other = copy.copy(self)
        other.values = np.asarray(function(self.values))
        return other

    def total(self, dtype: DType) -> Array:
        """Return each group's sum, accumulated in ``dtype``, which is one of `WIDE`."""
        raise NotImplementedError

    def squares(self, centres: Array | None = None) -> Array:
        """Return each group's float64 sum of squared distances from its centre, or from zero."""
        raise NotImplementedError

    def count(self) -> Array:
        """Return the number of nonzero cells in each group, as int64."""
        return self.mapped(is_nonzero).total(INT64)

    def extreme(self, ufunc: np.ufunc) -> Array:
        """Return each group's maximum or minimum; for empty groups, the ufunc's identity."""
        raise NotImplementedError

    def first_extreme(self, ufunc: np.ufunc) -> Array:
        """Return the row-major position in each group at which `extreme` first occurs."""
        raise NotImplementedError

    @quietly
    def result(self, items: Array, dtype: DType) -> Data:
        """Turn one item for each group into the result, with its shape, layout and dtype."""
        return np.asarray(items, dtype).reshape(self.shape(self.keepdims))

    def intermediate(self, items: Array) -> Data:
        """Turn one item for each group into an operand for a further reduction.

        It keeps every axis, and is sparse if a dense one could be far larger than the input.
        """
        return items.reshape(self.shape(keepdims=True))


class DenseReduction(Reduction):
    """A reduction of an array, by NumPy."""

    def __init__(self, x: Array, axes: Shape, keepdims: bool) -> None:
        super().__init__(x, axes, keepdims)
        self.values = x

    @quietly
    def total(self, dtype: DType) -> Array:
        return np.add.reduce(self.values, self.axes, dtype, keepdims=True)

    def squares(self, centres: Array | None = None) -> Array:
        origins = np.float64(0) if centres is None else centres
        return self.mapped(lambda values: _squared(values - origins)).total(FLOAT64)

    @quietly
    def extreme(self, ufunc: np.ufunc) -> Array:
        initial = identity(ufunc, self.values.dtype)
        return cast(Array, ufunc.reduce(self.values, self.axes, keepdims=True, initial=initial))

    def first_extreme(self, ufunc: np.ufunc) -> Array:
        lanes = self.values.transpose(*self.kept, *self.axes)
        lanes = lanes.reshape(*self.shape(keepdims=False), self.group_size)
        return cast(Array, lanes.argmax(-1) if ufunc is np.maximum else lanes.argmin(-1))


class SparseReduction(Reduction):
    """A reduction of sparse data.

    Kernels reduce the stored values of each group, and its unstored cells are then accounted for in
    closed form. If ``groups.coords`` lists the non-empty groups, one further item stands for all
    the empty ones.
    """

    x: Sparse

    def __init__(
        self, x: Sparse, axes: Shape, keepdims: bool, grouping: Callable[..., Grouping] = grouped
    ) -> None:
        Reduction.__init__(self, x, axes, keepdims)
        self._is_swapped = x.source is not None and len(self.kept) < 2
        flat = x.source if x.source and self._is_swapped else x.flat
        self.pattern, self.fill = flat.pattern, x.fill
        kept = tuple(1 - axis for axis in self.kept) if self._is_swapped else self.kept
        self.groups = grouping(flat.pattern, kept)
        self.values = self.groups.arranged(flat.values)

    @quietly
    def mapped(self, function: Callable[[Array], Array]) -> Self:
        other = super().mapped(function)
        other.fill = function(np.array([self.fill]))[0]
        return other

    def _fold(
        self, ufunc: np.ufunc, dtype: DType, *term: Any, centres: Array | None = None
    ) -> Array:
        """Reduce the stored values of each group, each mapped by ``term`` if that is given."""
        values = self.values
        if values.dtype.type is np.float16:
            values = values.astype(computed_in(values.dtype))
        return self.groups.fold(fold_by(ufunc, dtype, *term), values, centres)

    def _sizes(self) -> Array:
        """Return the number of stored values in each group."""
        if isinstance(self.groups, Runs):
            return np.subtract(self.groups.starts[1:], self.groups.starts[:-1], dtype=INT64)
        return self._fold(np.add, INT64, one)

    @quietly
    def _add_unstored(self, totals: Array, each: Array) -> Array:
        """Add ``each`` to every group's total, once for each of its unstored cells."""
        sizes = self._sizes()
        if totals.dtype.kind in "iu":  # integers wrap around, however many cells there are
            counts = (np.uint64(self.group_size % 2**64) - sizes.view(np.uint64)).view(totals.dtype)
            return cast(Array, totals + counts * totals.dtype.type(each))
        unstored = _scaled(each, float(self.group_size) - sizes)
        return np.add(totals, unstored, out=totals, where=sizes < self.group_size)

    def total(self, dtype: DType) -> Array:
        totals = self._fold(np.add, dtype)
        return self._add_unstored(totals, self.fill) if self.fill else totals

    def squares(self, centres: Array | None = None) -> Array:
        if centres is not None:
            totals = self._fold(np.add, FLOAT64, squared_distance, centres=centres)
            return self._add_unstored(totals, _squared(self.fill - centres))
        totals = self._fold(np.add, FLOAT64, squared)
        if not self.fill:
            return totals
        return self._add_unstored(totals, _squared(self.fill - np.zeros(1)))  # in double precision

    def count(self) -> Array:
        if self.fill:
            self.require_countable()
            return super().count()
        return self._fold(np.add, FLOAT64, nonzero).astype(INT64)

    @quietly
    def extreme(self, ufunc: np.ufunc) -> Array:
        stored = self._fold(ufunc, computed_in(self.values.dtype))
        has_unstored = self._sizes() < self.group_size
        return cast(Array, ufunc(stored, self.fill, out=stored, where=has_unstored))

    def first_extreme(self, ufunc: np.ufunc) -> Array:
        self.require_countable()
        groups = self.groups
        if not isinstance(groups, Runs | Slots):
            if self._is_swapped:  # ties go by the order of rows
                x = self.x.with_values(self.x.values, self.x.fill)
                return SparseReduction(x, self.axes, self.keepdims).first_extreme(ufunc)
            return np.array([self._first_of_all(ufunc)])
        reduced = tuple(1 if axis in self.kept else n for axis, n in enumerate(self.x.shape))
        reduced = reduced[::-1] if self._is_swapped else reduced
        positions, best = groups.arranged(self.pattern.offsets(reduced)), self.extreme(ufunc)
        values = self.values.astype(best.dtype, copy=False)
        first = np.where(differs(best, self.fill), np.int64(NOWHERE), np.int64(0))
        if isinstance(groups, Runs):
            first_in_runs(groups.starts, values, positions, best, first)
        else:
            first_by_slot(groups.slots, values, positions, best, first)
        return first

    def _first_of_all(self, ufunc: np.ufunc) -> int:
        """Return the first position of the extreme of the whole tensor.

        The only candidates are the best entry and the first unstored cell, so few positions are
        computed.
        """

        def position(entry: int) -> int:
            return int(raveled(self.pattern.coords_of(np.array([entry])), self.x.shape)[0])

        count, choose = self.pattern.nnz, np.argmax if ufunc is np.maximum else np.argmin
        if not count:
            return 0
        entry = int(choose(self.values))
        candidates = np.array([self.values[entry], self.fill])
        if count == self.group_size or choose(candidates[::-1]):  # the fill would have won a tie
            return position(entry)
        # Positions equal the numbers of their entries, up to the first unstored cell.
        gap = bisect.bisect(range(count), 0, key=lambda entry: position(entry) - entry)
        return gap if choose(candidates) else min(gap, position(entry))

    def result(self, items: Array, dtype: DType) -> Data:
        items, coords = converted(items, dtype), self.groups.coords
        if len(self.kept) > 1:
            return self._sparse(items, self.keepdims)
        if coords is not None:
            stored, items = items[:-1], allocate(self.shape(keepdims=False), items[-1])
            items[coords[0]] = stored
        return items.reshape(self.shape(self.keepdims))

    def intermediate(self, items: Array) -> Data:
        if self.groups.coords is None:
            return super().intermediate(items)
        return self._sparse(items, keepdims=True)

    def _sparse(self, items: Array, keepdims: bool) -> Sparse:
        """Build a sparse result from the items of the listed groups; the last item is the fill."""
        coords = cast(Array, self.groups.coords)  # several axes are always listed
        shape, values = self.shape(keepdims), items[:-1]
        sparse_dim = self.x.sparse_dim
        if keepdims:
            coords = np.zeros((len(shape), len(values)), coords.dtype)
            coords[list(self.kept)] = self.groups.coords
        else:
            sparse_dim -= sum(axis < sparse_dim for axis in self.axes)
        if 0 < sparse_dim < len(shape):  # the axes that remain of dense blocks stay dense
            coords = coords[:sparse_dim, :: math.prod(shape[sparse_dim:]) or 1]
            values = values.reshape(coords.shape[1], *shape[sparse_dim:])
        return self.x.like(Pattern.from_coords(shape[: len(coords)], coords), values, items[-1])


@quietly
def _squared(x: Array) -> Array:
    """Return ``abs(x) ** 2``."""
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def _scaled(x: Array, factors: Array) -> Array:
    """Return ``x * factors``, scaling real and imaginary parts apart so that inf makes no NaN."""
    if x.dtype.kind != "c":
        return x * factors
    return np.stack([x.real * factors, x.imag * factors], axis=-1).view(np.complex128)[..., 0]
