"""Solving with multifrontal factors: up the tree with L, and down it with D and R.

Each front has a dense vector with an item for each of its rows. Going up, it adds its children's
boundary items; going down, it hands theirs back. So subtrees are independent, and the bits do not
depend on the threads. One vector reads the factors twice, at the speed of memory. A block goes
eight vectors at a time, which then lie side by side, and reuses each entry from a register.
"""

import functools
from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.factors.fronts import FrontTree
from sparsekit_kernels.cpu.factors.panels import (
    TILE,
    Factors,
    Panel,
    Value,
    mirrored,
    padded,
    panel_of,
    panel_size,
    row_in_child,
    row_in_parent,
    side_start,
    tile_start,
)
from sparsekit_kernels.cpu.factors.schedule import Tasks, Waves, in_waves
from sparsekit_kernels.cpu.factors.update import weighted_columns, zero_sums
from sparsekit_kernels.cpu.factors.workspace import (
    Lane,
    Workspace,
    claim_lane,
    located,
    release_lane,
    workspace,
)
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, run, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import (
    keep_rolled,
    load,
    multiply_add,
    prefetch,
    store,
    total,
    zeros,
)
from sparsekit_kernels.runtime.simd.intrinsics import lane as item_of
from sparsekit_kernels.runtime.simd.outer import add_outer

_MIN_BLOCK = 3  # vectors; fewer are quicker one by one
_AHEAD = 256  # items of the factors that are prefetched


class _Sweep(NamedTuple):
    """One pass up or down the tree, for the columns of ``vectors`` from ``first_column`` on."""

    is_upward: bool
    side: int  # of the factors
    vectors: Array  # the right-hand sides going up, and the solutions going down
    order: Array  # their row for each pivot
    columns: int
    first_column: int
    halfway: Array  # what the upward pass leaves at each pivot, divided by D


def plan(tree: FrontTree, factors: Factors, threads: int) -> Waves:
    """Schedule the substitutions with these factors."""
    boundaries = tree.boundary_sizes.astype(np.int64)
    rows = padded(factors.widths) + padded(boundaries)
    costs = panel_size(factors.widths, boundaries) // 2 + 3 * rows + 50
    return in_waves(tree, costs, rows, threads)


def solve(
    tree: FrontTree,
    factors: Factors,
    waves: Waves,
    orders: tuple[Array, Array],
    b: Array,
    side: int,
) -> Array:
    """Return the solution for each column of ``b``, going up with the factors' side ``side``.

    ``orders`` has the row of ``b`` for each pivot, and the row of the result.
    """
    x, columns = empty(b.shape, b.dtype), b.shape[1]
    block = TILE if columns >= _MIN_BLOCK else 1
    space = workspace(
        waves.layout, block, TILE * padded(int(factors.widths.max(initial=0))), b.dtype
    )
    halfway, opposite = empty(block * len(factors.diagonal), b.dtype), factors.sides - 1 - side
    for first in range(0, columns, block):
        up = _Sweep(True, side, b, orders[0], columns, first, halfway)
        down = _Sweep(False, opposite, x, orders[1], columns, first, halfway)
        for sweep, ordered in ((up, waves.tasks), (down, waves.tasks[::-1])):
            for tasks in ordered:
                count, cost = len(tasks.firsts), int(tasks.costs[-1])
                arguments = tasks, sweep, tree, factors, space
                run(_worker(block), count, cost, *arguments, offsets=tasks.costs)
    return x


@inline
def _forward_vector(values: Array, panel: Panel, side: int, done: int, work: Array, w: int) -> None:
    """Substitute forwards through a panel's first ``done`` columns, for the vector at ``w``."""
    offset, width, tiles = side_start(panel, side), panel.width, panel.tiles
    for tile in range(tiles):
        start, row = offset + tile_start(tile, width), TILE * tile
        prefetch(values, start + _AHEAD)
        rest = load(work, w + row, TILE) - weighted_columns(values, start, min(row, done), work, w)
        for k in range(row, min(row + TILE, done)):
            rest = multiply_add(-item_of(rest, k - row), load(values, start + TILE * k, TILE), rest)
            keep_rolled()
        store(work, w + row, rest)


@inline
def _backward_vector(
    values: Array, panel: Panel, side: int, done: int, work: Array, w: int, sums: int
) -> None:
    """Substitute backwards with the transpose. Each column's sum stays a vector until it is due."""
    offset, width, tiles = side_start(panel, side), panel.width, panel.tiles
    for k in range(done):
        store(work, sums + TILE * k, zeros(work, TILE))
        keep_rolled()
    for tile in range(tiles - 1, -1, -1):
        start, row = offset + tile_start(tile, width), TILE * tile
        for k in range(min(row + TILE, done) - 1, row - 1, -1):
            item = work[w + k] - total(load(work, sums + TILE * k, TILE))
            for below in range(TILE - 1, k - row, -1):
                item -= values[start + TILE * k + below] * work[w + row + below]
                keep_rolled()
            work[w + k] = item
        known = load(work, w + row, TILE)
        for k in range(TILE * min(row, done) - TILE, -1, -TILE):
            prefetch(values, start + k - _AHEAD)
            column = load(values, start + k, TILE)
            store(work, sums + k, multiply_add(column, known, load(work, sums + k, TILE)))
            keep_rolled()


@inline
def _subtract_row(work: Array, target: int, factor: Value, source: int) -> None:
    """Subtract a multiple of one row of a block from another."""
    store(work, target, multiply_add(-factor, load(work, source, TILE), load(work, target, TILE)))


@inline
def _forward_block(values: Array, panel: Panel, side: int, done: int, work: Array, w: int) -> None:
    """Do what `_forward_vector` does, for eight vectors."""
    offset, width, tiles = side_start(panel, side), panel.width, panel.tiles
    for tile in range(tiles):
        start, top = offset + tile_start(tile, width), TILE * tile
        for row in range(0, TILE, len(zero_sums(values))):
            sums = zero_sums(values)
            for k in range(0, TILE * min(top, done), TILE):
                sums = add_outer(load(work, w + k, TILE), values, start + k + row, 1, sums)
            for j in range(len(sums)):
                at = w + TILE * (top + row + j)
                store(work, at, load(work, at, TILE) - sums[j])
        for k in range(top, min(top + TILE, done)):
            for row in range(k + 1, top + TILE):
                factor = values[start + TILE * k + row - top]
                _subtract_row(work, w + TILE * row, factor, w + TILE * k)
                keep_rolled()


@inline
def _backward_block(
    values: Array, panel: Panel, side: int, done: int, work: Array, w: int, unused: int
) -> None:
    """Do what `_backward_vector` does, for eight vectors."""
    offset, width, tiles = side_start(panel, side), panel.width, panel.tiles
    for tile in range(tiles - 1, -1, -1):
        start, top = offset + tile_start(tile, width), TILE * tile
        whole = min(top, done) & -len(zero_sums(values))
        for k in range(min(top + TILE, done) - 1, whole - 1, -1):
            for row in range(max(k + 1, top), top + TILE):
                factor = values[start + TILE * k + row - top]
                _subtract_row(work, w + TILE * k, factor, w + TILE * row)
                keep_rolled()
        for k in range(0, whole, len(zero_sums(values))):
            sums = zero_sums(values)
            for row in range(TILE):
                known = load(work, w + TILE * (top + row), TILE)
                sums = add_outer(known, values, start + TILE * k + row, TILE, sums)
            for j in range(len(sums)):
                store(work, w + TILE * (k + j), load(work, w + TILE * (k + j), TILE) - sums[j])


@inline
def pivot_inverse(factors: Factors, at: int) -> tuple[Value, Value, Value]:
    """Return the first column and the last item of the inverse of the pivot block at ``at``.

    A zero pivot has the inverse 0, which solves a singular system that has a solution.
    """
    a, b = factors.diagonal[at], factors.subdiagonal[at]
    if b == 0:
        return 1 / a if a != 0 else a, b, b
    c = factors.diagonal[at + 1]
    determinant = a * c - b * mirrored(b, factors.is_hermitian)
    return c / determinant, -b / determinant, a / determinant


@functools.cache
def _worker(block: int) -> Kernel:
    """Return the kernel for ``block`` vectors, 1 or 8, whose items of one row lie side by side."""
    forward = _forward_vector if block == 1 else _forward_block
    backward = _backward_vector if block == 1 else _backward_block

    @inline
    def clear(work: Array, w: int, first: int, end: int) -> None:
        """Set some rows of the vector at ``w`` to zero."""
        for at in range(w + block * first, w + block * end, block):
            store(work, at, zeros(work, block))
            keep_rolled()

    @inline
    def exchange_with_user(
        sweep: _Sweep, first: int, own: int, work: Array, w: int, is_hermitian: bool
    ) -> None:
        """Read the right-hand sides at a front's own pivots, or write the solutions there."""
        count = min(block, sweep.columns - sweep.first_column) if block > 1 else 1
        for k in range(own):
            row = sweep.order[first + k] * sweep.columns + sweep.first_column
            for j in range(count):
                if sweep.is_upward:
                    work[w + block * k + j] = sweep.vectors[row + j]
                else:
                    sweep.vectors[row + j] = mirrored(work[w + block * k + j], is_hermitian)
            keep_rolled()

    @inline
    def exchange_with_children(
        tree: FrontTree, factors: Factors, front: int, panel: Panel, lane: Lane, is_upward: bool
    ) -> None:
        """Add the children's delayed and boundary items to a front's vector, or copy them back."""
        work, w = lane.items, located(lane, front)
        child, delayed_end = widened(tree.last_children[front]), panel.own
        while child >= 0:
            below, width = located(lane, child), factors.widths[child]
            delayed = width - factors.eliminated[child]
            delayed_end += delayed
            for item in range(-delayed, tree.boundary_sizes[child]):
                ours = w + block * row_in_parent(tree, child, item, panel, delayed_end)
                theirs = below + block * row_in_child(item, width)
                if is_upward:
                    store(work, ours, load(work, ours, block) + load(work, theirs, block))
                else:
                    store(work, theirs, load(work, ours, block))
                keep_rolled()
            child = widened(tree.siblings[child])

    @inline
    def reorder(swaps: Array, panel: Panel, side: int, lane: Lane, w: int, is_upward: bool) -> None:
        """Put the items of a front's pivots into the order of their elimination, or back."""
        work, count = lane.items, panel.width if len(swaps) else 0
        for k in range(count):
            store(work, lane.scratch + block * k, load(work, w + block * k, block))
            keep_rolled()
        for k in range(count):
            former = widened(swaps[2 * (panel.slot + k) + side])
            target, source = (k, former) if is_upward else (former, k)
            store(work, w + block * target, load(work, lane.scratch + block * source, block))
            keep_rolled()

    @inline
    def divide(factors: Factors, slot: int, done: int, work: Array, w: int, halfway: Array) -> None:
        """Divide the items of the eliminated pivots by D.

        For a Hermitian matrix it keeps their conjugates, so that the way down can use the
        transpose.
        """
        k, is_hermitian = 0, factors.is_hermitian
        while k < done:
            top, across, bottom = pivot_inverse(factors, slot + k)
            item, at = load(work, w + block * k, block), block * (slot + k)
            quotient, k = item * top, k + 1
            if across != 0:
                second, k = load(work, w + block * k, block), k + 1
                quotient += second * mirrored(across, is_hermitian)
                store(halfway, at + block, mirrored(item * across + second * bottom, is_hermitian))
            store(halfway, at, mirrored(quotient, is_hermitian))

    @inline
    def go_up(sweep: _Sweep, tree: FrontTree, factors: Factors, front: int, lane: Lane) -> None:
        """Gather a front's vector, and solve with its columns of L and D."""
        panel, done = panel_of(tree, factors, front), factors.eliminated[front]
        work, w = lane.items, located(lane, front)
        for at in range(w, w + block * TILE * panel.tiles, TILE):
            store(work, at, zeros(work, TILE))
            keep_rolled()
        exchange_with_user(sweep, tree.firsts[front], panel.own, work, w, factors.is_hermitian)
        exchange_with_children(tree, factors, front, panel, lane, True)
        reorder(factors.swaps, panel, sweep.side, lane, w, True)
        forward(factors.values, panel, sweep.side, done, work, w)
        divide(factors, panel.slot, done, work, w, sweep.halfway)

    @inline
    def go_down(sweep: _Sweep, tree: FrontTree, factors: Factors, front: int, lane: Lane) -> None:
        """Solve with a front's columns of R, given its parent's items, and scatter the result."""
        panel, done = panel_of(tree, factors, front), factors.eliminated[front]
        work, w = lane.items, located(lane, front)
        for k in range(done):
            store(work, w + block * k, load(sweep.halfway, block * (panel.slot + k), block))
            keep_rolled()
        # The padding must be zero, and so must the unknowns that a singular root left over.
        clear(work, w, panel.width if tree.parents[front] >= 0 else done, padded(panel.width))
        clear(work, w, padded(panel.width) + panel.boundary, TILE * panel.tiles)
        backward(factors.values, panel, sweep.side, done, work, w, lane.scratch)
        reorder(factors.swaps, panel, sweep.side, lane, w, False)
        exchange_with_children(tree, factors, front, panel, lane, False)
        exchange_with_user(sweep, tree.firsts[front], panel.own, work, w, factors.is_hermitian)

    @kernel
    def substitute(
        start: int,
        stop: int,
        tasks: Tasks,
        sweep: _Sweep,
        tree: FrontTree,
        factors: Factors,
        space: Workspace,
    ) -> None:
        """Sweep over the fronts of some tasks."""
        lane = claim_lane(space)
        for task in range(start, stop):
            for step in range(tasks.ends[task] - tasks.firsts[task]):
                if sweep.is_upward:
                    go_up(sweep, tree, factors, tasks.firsts[task] + step, lane)
                else:
                    go_down(sweep, tree, factors, tasks.ends[task] - 1 - step, lane)
        release_lane(space, lane)

    return substitute
