"""Reductions that need each group's values side by side: any ufunc, quantiles and sorting.

A *lane* is the cells that reduce to one cell of the result. Its unstored cells are counted, never
expanded, so the cost follows the stored entries.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import SparseOperand
from sparsekit.dispatch.results import Reduced, StaysSparse
from sparsekit.ops.reduce.engine import SparseReduction, reduced_axes
from sparsekit.storage.annotations import Axes, DTypeLike
from sparsekit.storage.arrays import Array, as_dtype
from sparsekit.storage.grouping import Runs, in_runs
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.structure.sort import group
from sparsekit_kernels.runtime import index_dtype

# For each of NumPy's methods, the rank that it reads when a quantile falls between two values.
RANKS: dict[str, Callable[[float], float]] = {
    "linear": lambda rank: rank,
    "lower": math.floor,
    "higher": math.ceil,
    "nearest": round,
    "midpoint": lambda rank: (math.floor(rank) + math.ceil(rank)) / 2,
}


class _Lanes(SparseReduction):
    """A reduction whose stored values are arranged in one contiguous run for each lane."""

    groups: Runs

    def __init__(self, x: Sparse, axis: Axes | None, keepdims: bool) -> None:
        super().__init__(x, reduced_axes("reduce", axis, x.shape), keepdims, in_runs)
        self.require_countable()
        self.starts, self.sizes = self.groups.starts[:-1], self._sizes()
        self.unstored = self.group_size - self.sizes

    def sort(self) -> None:
        """Sort ``values`` within each lane, and count in ``before`` those less than the fill."""
        count = self.groups.count
        lanes = np.arange(count, dtype=index_dtype(count)).repeat(self.sizes)
        order = self.values.argsort()
        self.values = self.values[order[group(lanes[order][None], (count,)).order]]
        is_before = (
            self.values < self.fill if self.fill == self.fill else self.values == self.values
        )
        self.before = np.bincount(lanes[is_before], minlength=count)

    def at_rank(self, rank: int) -> Array:
        """Return each sorted lane's value at position ``rank``, counting unstored cells too."""
        is_after = rank >= self.before + self.unstored
        is_stored = is_after | (rank < self.before)
        items = np.full(len(self.sizes), self.fill)
        items[is_stored] = self.values[(self.starts + (rank - is_after * self.unstored))[is_stored]]
        return items


@op(export=None)
def reduce_by(
    x: SparseOperand, ufunc: np.ufunc, axis: Axes | None, dtype: DTypeLike | None, keepdims: bool
) -> Reduced:
    """Return ``ufunc.reduce`` of ``x``, for a ufunc whose result does not depend on the order."""
    axes = 0 if ufunc is np.lcm else (0, 1)  # NumPy refuses two where the order counts, and for lcm
    try:
        dtype = as_dtype(ufunc.reduce(np.ones((1, 1), x.dtype), axes, dtype, keepdims=True).dtype)
    except ValueError:
        raise TypeError(
            "the result depends on the order of all cells; call to_numpy() first"
        ) from None
    lanes = _Lanes(x, axis, keepdims)
    with np.errstate(all="ignore"):
        if not lanes.group_size:
            no_cells = np.empty((len(lanes.sizes), 0), dtype)
            return lanes.result(ufunc.reduce(no_cells, 1, dtype), dtype)
        has_unstored = lanes.unstored > 0
        counts, inverse = np.unique(lanes.unstored[has_unstored], return_inverse=True)
        unstored = _repeated(ufunc, np.array([lanes.fill]).astype(dtype), counts)[inverse]
        # Unstored cells go first, so that a product with a zero factor cannot overflow before it.
        values = np.insert(lanes.values.astype(dtype), lanes.starts[has_unstored], unstored)
        starts = lanes.starts + np.cumsum(has_unstored) - has_unstored
        totals = ufunc.reduceat(values, starts, dtype=dtype)
        return lanes.result(ufunc.reduce(totals[:, None], 1, dtype), dtype)  # hypot drops a sign


def _repeated(ufunc: np.ufunc, item: Array, counts: Array) -> Array:
    """Reduce ``count`` copies of ``item`` for each positive count, in O(log count) doublings."""
    totals, counts = item.repeat(len(counts)), counts - 1
    while counts.any():
        ufunc(totals, item, out=totals, where=counts % 2 == 1)
        item, counts = ufunc(item, item), counts // 2
    return totals


@op(export=None)
def quantiles(
    x: SparseOperand,
    fractions: Iterable[float | np.floating[Any]],
    axis: Axes | None,
    method: str | None,
    keepdims: bool,
) -> tuple[Reduced, ...]:
    """Return a quantile for each of ``fractions``, by one of NumPy's methods.

    Without a ``method``, return the median, rounded as ``np.median`` rounds it.
    """
    lanes, results = _Lanes(x, axis, keepdims), []
    lanes.require_cells()
    lanes.sort()
    last_rank = lanes.group_size - 1
    last = lanes.at_rank(last_rank)
    for fraction in fractions:
        # A float32 stays one, to round as NumPy does.
        exact = fraction if isinstance(fraction, np.float32) else float(fraction)
        rank = min(RANKS[method or "midpoint"](float(exact * last_rank)), last_rank)
        ends = np.stack([*map(lanes.at_rank, sorted({math.floor(rank), math.ceil(rank)}))])
        with np.errstate(all="ignore"):
            if method is None:
                items = ends.mean(0)
            else:
                between: Any = type(fraction)(rank % 1)
                if isinstance(fraction, np.generic):  # NumPy 2.1 lets only an array widen the dtype
                    between = [between]
                items = np.quantile(ends, between, 0, method=method)  # type: ignore[call-overload]
                items = items.reshape(ends.shape[1:])
        results.append(lanes.result(np.where(last != last, last, items), items.dtype))
    return tuple(results)


@op(export=None)
def sort_rows(x: SparseOperand) -> StaysSparse:
    """Sort along the last axis."""
    x = x.flat.with_values(x.flat.values, x.fill)  # no lazy transpose, so lanes are its rows
    lanes = _Lanes(x, -1, False)
    lanes.sort()
    ranks, coords = np.arange(x.pattern.nnz) - lanes.starts.repeat(lanes.sizes), x.coords.copy()
    is_after_fill = ranks >= lanes.before.repeat(lanes.sizes)
    coords[-1] = ranks + is_after_fill * lanes.unstored.repeat(lanes.sizes)
    return x.like(Pattern.from_coords(x.shape, coords), lanes.values)
