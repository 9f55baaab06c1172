"""Solving with multifrontal factors: up the tree with L, and down it with D and R.

Each front has a dense vector with an item for each of its rows. Going up, it adds its children's
boundary items; going down, it hands theirs back. So subtrees are independent, and the bits do not
depend on the threads. One vector reads the factors twice, at the speed of memory. A block goes
eight vectors at a time, which then lie side by side, and reuses each entry from a register.
"""

import functools
from typing import Any

import numpy as np

from sparsekit_kernels.cpu.factors.fronts import FrontTree, TreeArrays
from sparsekit_kernels.cpu.factors.panels import (
    TILE,
    FactorArrays,
    Factors,
    Panel,
    mirrored,
    padded,
    padded_row,
    panel_of,
    panel_size,
    tile_start,
)
from sparsekit_kernels.cpu.factors.schedule import (
    Waves,
    claim_lane,
    in_waves,
    located,
    release_lane,
)
from sparsekit_kernels.cpu.factors.update import weighted_columns, zero_sums
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, run, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import (
    keep_rolled,
    lane,
    load,
    multiply_add,
    prefetch,
    store,
    total,
    zeros,
)
from sparsekit_kernels.runtime.simd.outer import add_outer

_MIN_BLOCK = 3  # vectors; fewer are quicker one by one
_AHEAD = 256  # items of the factors that are prefetched


def plan(tree: FrontTree, factors: Factors, threads: int) -> Waves:
    """Schedule the substitutions with these factors."""
    boundaries = tree.boundary_sizes.astype(np.int64)
    rows = padded(factors.widths) + padded(boundaries)
    return in_waves(
        tree, panel_size(factors.widths, boundaries) // 2 + 3 * rows + 50, rows, threads
    )


def solve(
    tree: FrontTree,
    factors: Factors,
    waves: Waves,
    threads: int,
    orders: tuple[Array, Array],
    b: Array,
    side: int,
) -> Array:
    """Return the solution for each column of ``b``, going up with the factors' side ``side``.

    ``orders`` has the row of ``b`` for each pivot, and the row of the result.
    """
    x, columns = empty(b.shape, b.dtype), b.shape[1]
    width = TILE if columns >= _MIN_BLOCK else 1
    lane_size = width * waves.lane_size + TILE * padded(int(factors.widths.max(initial=0)))
    work = empty(width * waves.shared_size + threads * lane_size, b.dtype)
    space = (
        work,
        waves.offsets,
        waves.shared_size,
        lane_size,
        waves.lane_size,
        np.zeros(threads, np.int64),
    )
    job = tuple(tree), tuple(factors), space, empty(width * len(factors.diagonal), b.dtype)
    for first in range(0, columns, width):
        for is_upward, order, vectors in ((True, orders[0], b), (False, orders[1], x)):
            given = vectors, order, columns, first, side if is_upward else factors.sides - 1 - side
            for firsts, ends, costs in waves.tasks[:: 1 if is_upward else -1]:
                tasks = firsts, ends, is_upward, given
                run(_worker(width), len(firsts), int(costs[-1]), *tasks, *job, offsets=costs)
    return x


@inline
def _forward_vector(values: Array, panel: Panel, done: int, work: Array, w: int) -> None:
    """Substitute forwards through the first ``done`` columns of a panel, for one vector."""
    offset, _, width, tiles = panel
    for tile in range(tiles):
        start, row = offset + tile_start(tile, width), TILE * tile
        prefetch(values, start + _AHEAD)
        rest = load(work, w + row, TILE) - weighted_columns(values, start, min(row, done), work, w)
        for k in range(row, min(row + TILE, done)):
            rest = multiply_add(-lane(rest, k - row), load(values, start + TILE * k, TILE), rest)
            keep_rolled()
        store(work, w + row, rest)


@inline
def _backward_vector(
    values: Array, panel: Panel, done: int, work: Array, w: int, sums: int
) -> None:
    """Substitute backwards with the transpose. Each column's sum stays a vector until it is due."""
    offset, _, width, tiles = panel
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
def _subtract_row(work: Array, target: int, factor: Any, source: int) -> None:
    store(work, target, multiply_add(-factor, load(work, source, TILE), load(work, target, TILE)))


@inline
def _forward_block(values: Array, panel: Panel, done: int, work: Array, w: int) -> None:
    """Do what `_forward_vector` does, for eight vectors."""
    offset, _, width, tiles = panel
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
                _subtract_row(
                    work, w + TILE * row, values[start + TILE * k + row - top], w + TILE * k
                )
                keep_rolled()


@inline
def _backward_block(
    values: Array, panel: Panel, done: int, work: Array, w: int, unused: int
) -> None:
    """Do what `_backward_vector` does, for eight vectors."""
    offset, _, width, tiles = panel
    for tile in range(tiles - 1, -1, -1):
        start, top = offset + tile_start(tile, width), TILE * tile
        whole = min(top, done) & -len(zero_sums(values))
        for k in range(min(top + TILE, done) - 1, whole - 1, -1):
            for row in range(max(k + 1, top), top + TILE):
                _subtract_row(
                    work, w + TILE * k, values[start + TILE * k + row - top], w + TILE * row
                )
                keep_rolled()
        for k in range(0, whole, len(zero_sums(values))):
            sums = zero_sums(values)
            for row in range(TILE):
                known = load(work, w + TILE * (top + row), TILE)
                sums = add_outer(known, values, start + TILE * k + row, TILE, sums)
            for j in range(len(sums)):
                store(work, w + TILE * (k + j), load(work, w + TILE * (k + j), TILE) - sums[j])


@inline
def pivot_inverse(factors: FactorArrays, at: int) -> tuple[Any, Any, Any]:
    """Return the first column and the last item of the inverse of the pivot block at ``at``.

    A zero pivot has the inverse 0, which solves a singular system that has a solution.
    """
    a, b = factors[1][at], factors[2][at]
    if b == 0:
        return 1 / a if a != 0 else a, b, b
    determinant = a * factors[1][at + 1] - b * mirrored(b, factors[9])
    return factors[1][at + 1] / determinant, -b / determinant, a / determinant


@functools.cache
def _worker(lanes: int) -> Kernel:
    forward, backward = (
        (_forward_vector, _backward_vector) if lanes == 1 else (_forward_block, _backward_block)
    )

    @inline
    def exchange_with_children(
        tree: TreeArrays,
        factors: FactorArrays,
        front: int,
        place: tuple[Array, Array, int],
        is_upward: bool,
    ) -> None:
        """Add the children's delayed and boundary items to a front's vector, or copy them back."""
        (work, offsets, lane_start), (widths, eliminated) = place, factors[6:8]
        child, own = widened(tree[5][front]), tree[0][front + 1] - tree[0][front]
        w, width, after = lanes * located(offsets, front, lane_start), widths[front], own
        while child >= 0:
            below, delayed = located(offsets, child, lane_start), widths[child] - eliminated[child]
            after += delayed
            for t in range(-delayed, tree[2][child]):
                ours, theirs = after + t, widths[child] + t
                if t >= 0:
                    ours = padded_row(widened(tree[3][tree[1][child] + t]), own, width)
                    theirs = padded(widths[child]) + t
                ours, theirs = w + lanes * ours, lanes * (below + theirs)
                if is_upward:
                    store(work, ours, load(work, ours, lanes) + load(work, theirs, lanes))
                else:
                    store(work, theirs, load(work, ours, lanes))
                keep_rolled()
            child = widened(tree[6][child])

    @inline
    def reorder(
        factors: FactorArrays,
        front: int,
        side: int,
        work: Array,
        w: int,
        spare: int,
        is_upward: bool,
    ) -> None:
        """Put the items of a front's pivots into the order of their elimination, or back."""
        count = factors[6][front] if len(factors[3]) else 0
        for k in range(count):
            store(work, spare + lanes * k, load(work, w + lanes * k, lanes))
            keep_rolled()
        for k in range(count):
            former = widened(factors[3][2 * (factors[5][front] + k) + side])
            target, source = (k, former) if is_upward else (former, k)
            store(work, w + lanes * target, load(work, spare + lanes * source, lanes))
            keep_rolled()

    @inline
    def clear(work: Array, first: int, end: int) -> None:
        for at in range(first, end, lanes):
            store(work, at, zeros(work, lanes))
            keep_rolled()

    @kernel
    def substitute(
        start: int,
        stop: int,
        firsts: Array,
        ends: Array,
        is_upward: bool,
        given: tuple[Array, Array, int, int, int],
        tree: TreeArrays,
        factors: FactorArrays,
        space: tuple[Array, Array, int, int, int, Array],
        halfway: Array,
    ) -> None:
        """``halfway`` keeps what the upward pass leaves at each pivot, divided by D."""
        work, offsets, shared_size, lane_size, stacks_size, locks = space
        vectors, order, columns, first_column, side = given
        number, count, is_hermitian = (
            claim_lane(locks),
            min(lanes, columns - first_column),
            factors[9],
        )
        place = work, offsets, shared_size + number * lane_size // lanes
        spare = lanes * (place[2] + stacks_size)
        for task in range(start, stop):
            for step in range(ends[task] - firsts[task]):
                front = firsts[task] + step if is_upward else ends[task] - 1 - step
                first, boundary = tree[0][front], widened(tree[2][front])
                own, slot, done = tree[0][front + 1] - first, factors[5][front], factors[7][front]
                offset, size, width, tiles = panel_of(factors, front, boundary)
                panel, w = (
                    (offset + side * size, size, width, tiles),
                    lanes * located(offsets, front, place[2]),
                )
                if is_upward:
                    for at in range(w, w + lanes * TILE * tiles, TILE):
                        store(work, at, zeros(work, TILE))
                        keep_rolled()
                    for k in range(own):
                        for j in range(count if lanes > 1 else 1):
                            work[w + lanes * k + j] = vectors[
                                order[first + k] * columns + first_column + j
                            ]
                        keep_rolled()
                    exchange_with_children(tree, factors, front, place, True)
                    reorder(factors, front, side, work, w, spare, True)
                    forward(factors[0], panel, done, work, w)
                    k = 0
                    while k < done:
                        top, across, bottom = pivot_inverse(factors, slot + k)
                        item, at = load(work, w + lanes * k, lanes), lanes * (slot + k)
                        quotient, k = item * top, k + 1
                        if across != 0:
                            second, k = load(work, w + lanes * k, lanes), k + 1
                            quotient += second * mirrored(across, is_hermitian)
                            store(
                                halfway,
                                at + lanes,
                                mirrored(item * across + second * bottom, is_hermitian),
                            )
                        store(halfway, at, mirrored(quotient, is_hermitian))
                    continue
                # For a Hermitian matrix the way down solves for the conjugate, with the transpose.
                for k in range(done):
                    store(work, w + lanes * k, load(halfway, lanes * (slot + k), lanes))
                    keep_rolled()
                clear(
                    work,
                    w + lanes * (width if tree[4][front] >= 0 else done),
                    w + lanes * padded(width),
                )
                clear(work, w + lanes * (padded(width) + boundary), w + lanes * TILE * tiles)
                backward(factors[0], panel, done, work, w, spare)
                reorder(factors, front, side, work, w, spare, False)
                exchange_with_children(tree, factors, front, place, False)
                for k in range(own):
                    for j in range(count if lanes > 1 else 1):
                        item = mirrored(work[w + lanes * k + j], is_hermitian)
                        vectors[order[first + k] * columns + first_column + j] = item
                    keep_rolled()
        release_lane(locks, number)

    return substitute
