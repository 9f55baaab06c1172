"""The multifrontal method (Duff and Reid, 1983; Liu, 1992), for Cholesky, LDL and LU.

Each front is assembled, its pivots are eliminated in blocks, and its update is formed. Threads take
whole subtrees, and then share the rows of each large front above them, step by step. The steps and
their sums are the same either way, so the bits do not depend on the threads.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sparsekit_kernels.cpu.factors.assembly import (
    MatrixArrays,
    add_delayed,
    add_entries,
    add_update,
)
from sparsekit_kernels.cpu.factors.cholesky import eliminate_in_order
from sparsekit_kernels.cpu.factors.fronts import FrontTree, TreeArrays, front_cost
from sparsekit_kernels.cpu.factors.panels import (
    TILE,
    FactorArrays,
    Factors,
    padded,
    panel_of,
    panel_size,
)
from sparsekit_kernels.cpu.factors.pivoting import eliminate_stably
from sparsekit_kernels.cpu.factors.schedule import (
    INNER,
    SUBTREE_ROOT,
    TOP,
    claim_lane,
    cut_into_subtrees,
    located,
    release_lane,
    stack_offsets,
)
from sparsekit_kernels.cpu.factors.update import (
    DEPTH,
    PACKED_SIZE,
    Range,
    Target,
    subtract_products,
)
from sparsekit_kernels.cpu.ordering.graph import INDEX
from sparsekit_kernels.csr import starts_of
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, run, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled
from sparsekit_kernels.runtime.threads.native import atomic_add

# Costs are in nanoseconds, roughly.
MIN_SHARED_COST = 150_000  # of a front whose rows the threads share
MAX_SUBTREE_COST = 40_000_000

_SUBTREES_PER_THREAD = 8
_PARTS_PER_THREAD = 4  # of a shared step. Each part packs the columns again

_PLACE, _ASSEMBLE, _ELIMINATE, _SUBSTITUTE, _UPDATE_PIVOTS, _UPDATE_BOUNDARY, _DONE = range(7)
_FAILURE, _NEXT_VALUE, _NEXT_SLOT = range(3)  # the counters. A failure is 1 plus a bad pivot, or:
_OUT_OF_ROOM = -1


class NotPositive(Exception):
    """Cholesky's method met a pivot that is not positive. The argument is its position."""


class _Batch(NamedTuple):
    """Ranges of fronts for the threads to take whole, or one front for them to share."""

    firsts: Array
    ends: Array
    costs: Array  # their running sum
    is_shared: bool = False


class Schedule(NamedTuple):
    """The order of the work, and where each update lies, as `schedule.located` reads it."""

    batches: list[_Batch]
    offsets: Array
    shared_size: int
    lane_size: int
    threads: int


def plan(tree: FrontTree, threads: int) -> Schedule:
    """Schedule a factorisation. Its sizes are those of one side.

    Subtrees are done in batches, each just before the top fronts that need it. So few of their
    updates wait at a time, and Ctrl-C is noticed often.
    """
    boundaries = tree.boundary_sizes.astype(np.int64)
    costs: Array = front_cost(np.diff(tree.firsts) * 1.0, boundaries * 1.0)
    sizes = panel_size(boundaries, np.zeros_like(boundaries))
    limit = min(
        costs.sum() / (_SUBTREES_PER_THREAD * threads if threads > 1 else 0.5), MAX_SUBTREE_COST
    )
    roles, firsts, totals = cut_into_subtrees(tree, costs, limit)
    roots, tops = np.flatnonzero(roles == SUBTREE_ROOT), np.flatnonzero(roles == TOP)
    due = np.where(tree.parents[roots] < 0, roots, tree.parents[roots])
    work = np.bincount(due, totals[roots], len(costs)) + costs * (roles == TOP) * (
        costs < MIN_SHARED_COST
    )
    rounds = (work.cumsum() // (_SUBTREES_PER_THREAD * threads * MAX_SUBTREE_COST)).astype(int)

    inner, lane_size = stack_offsets(tree, sizes, roles == INNER)
    offsets, shared_size = stack_offsets(tree, sizes, roles == TOP)
    batches, waiting = [], 0
    for number in np.unique(rounds):
        chosen = roots[rounds[due] == number]
        starts = starts_of(sizes[chosen])
        offsets[chosen], waiting = shared_size + starts[:-1], max(waiting, int(starts[-1]))
        batches.append(_Batch(firsts[chosen], chosen + 1, starts_of(totals[chosen].astype(int))))
        batches += _top_batches(tops[rounds[tops] == number], costs)
    offsets = np.where(roles == INNER, ~inner, offsets)
    return Schedule(batches, offsets, shared_size + waiting, lane_size, threads)


def _top_batches(tops: Array, costs: Array) -> Iterator[_Batch]:
    """Yield each large front alone, and the small ones between them as runs for one thread."""
    is_large = costs[tops] >= MIN_SHARED_COST
    for fronts in np.split(tops, np.flatnonzero(is_large[1:] | is_large[:-1]) + 1):
        if len(fronts):
            is_shared = bool(costs[fronts[0]] >= MIN_SHARED_COST)
            yield _Batch(fronts, fronts + 1, np.array([0, int(costs[fronts].sum())]), is_shared)


def needed_items(tree: FrontTree, schedule: Schedule) -> tuple[int, int]:
    """Return how many numbers one side of the factors takes without delays, and its updates."""
    panels = panel_size(np.diff(tree.firsts), tree.boundary_sizes.astype(np.int64))
    return int(panels.sum()), schedule.shared_size + schedule.threads * schedule.lane_size


def factorise(
    tree: FrontTree,
    schedule: Schedule,
    matrix: MatrixArrays,
    kind: tuple[bool, int, bool],
    report: Callable[[float], None],
) -> Factors:
    """Return the factors. ``kind`` says whether to pivot, how many sides, and if it is Hermitian.

    ``report`` is told now and then what share of the work is done.
    """
    (pivots, sides, is_hermitian), dtype, size = kind, matrix[4].dtype, int(tree.firsts[-1])
    widths = np.diff(tree.firsts)
    offsets = sides * starts_of(panel_size(widths, tree.boundary_sizes.astype(np.int64)))
    lane = sides * schedule.lane_size + PACKED_SIZE + pivots * 2 * padded(size + 2 * TILE)
    arena = empty(sides * schedule.shared_size + schedule.threads * lane, dtype)
    locks, total = (
        np.zeros(schedule.threads, np.int64),
        sum(one.costs[-1] for one in schedule.batches),
    )
    space = (
        arena,
        schedule.offsets,
        sides * schedule.shared_size,
        lane,
        sides * schedule.lane_size,
        locks,
    )
    growth = 3 if pivots else 1  # room for delayed pivots, which costs nothing until it is used
    while True:
        slots = growth * size + 64 * pivots
        factors = Factors(
            values=empty(growth * offsets[-1] + 4096 * pivots, dtype),
            diagonal=np.zeros(slots, dtype),
            subdiagonal=np.zeros(slots, dtype),
            swaps=np.empty(2 * slots * pivots, INDEX),
            offsets=offsets[:-1].copy(),
            slots=tree.firsts[:-1].copy(),
            widths=widths.copy(),
            eliminated=np.zeros_like(widths),
            sides=sides,
            is_hermitian=is_hermitian,
        )
        counters, done = np.array([0, offsets[-1], size]), 0
        job = tuple(tree), matrix, tuple(factors), np.zeros_like(widths), space, counters
        for batch in schedule.batches:
            _run_batch(_worker(pivots), batch, job, factors, schedule.threads, pivots)
            report((done := done + batch.costs[-1]) / max(total, 1))
            if counters[_FAILURE] > 0:
                raise NotPositive(int(counters[_FAILURE]) - 1)
            if counters[_FAILURE]:
                break
        else:
            return factors
        growth *= 4


def _run_batch(
    worker: Kernel,
    batch: _Batch,
    job: tuple[Any, ...],
    factors: Factors,
    threads: int,
    pivots: bool,
) -> None:
    firsts, ends, costs, is_shared = batch
    if not is_shared:
        run(
            worker,
            len(costs) - 1,
            int(costs[-1]),
            firsts,
            ends,
            len(costs) > 2,
            _PLACE,
            0,
            *job,
            offsets=costs,
        )
        return
    step, front, (*_, block_starts, _, counters) = _PLACE, firsts[0], job
    while step != _DONE and not counters[_FAILURE]:
        parts = (
            1 if step in (_PLACE, _ELIMINATE) else _PARTS_PER_THREAD * threads if threads > 1 else 1
        )
        run(worker, parts, int(costs[-1]), firsts, ends, False, step, parts, *job)
        step = _step_after(
            step, pivots, block_starts[front], factors.eliminated[front], factors.widths[front]
        )


@inline
def _step_after(step: int, pivots: bool, block_start: int, eliminated: int, width: int) -> int:
    """Return the next step of a front, whose latest block of pivots began at ``block_start``."""
    if step == _UPDATE_PIVOTS:
        return _ELIMINATE
    if step == (_ELIMINATE if pivots else _SUBSTITUTE):
        return _UPDATE_PIVOTS if block_start < eliminated < width else _UPDATE_BOUNDARY
    return step + 1


@inline
def _share(first: int, end: int, columns: int, part: int, parts: int) -> int:
    """Return where a part of equal area starts, among tiles that widen to ``columns`` tiles."""
    if part == 0 or part >= parts:
        return end if part else first
    width = max(min(columns, end - first), 1)
    triangle = width * width / 2
    area = (triangle + (end - first - width) * width) * part / parts
    return first + int(
        math.sqrt(2 * area) if area < triangle else width + (area - triangle) / width
    )


@inline
def _place(tree: TreeArrays, factors: FactorArrays, front: int, counters: Array) -> None:
    """Widen a front by the pivots that its children delayed, and find room for it."""
    (swaps, offsets, slots, widths, eliminated), child = factors[3:8], tree[5][front]
    width = widths[front]
    while child >= 0:
        width, child = width + widths[child] - eliminated[child], tree[6][child]
    if width > widths[front]:
        size = factors[8] * panel_size(width, widened(tree[2][front]))
        offsets[front] = atomic_add(counters, _NEXT_VALUE, size)
        slots[front], widths[front] = atomic_add(counters, _NEXT_SLOT, width), width
        if offsets[front] + size > len(factors[0]) or slots[front] + width > len(factors[1]):
            counters[_FAILURE] = _OUT_OF_ROOM
            return
    for k in range(2 * width):
        swaps[2 * slots[front] + k] = k >> 1
        keep_rolled()


@functools.cache
def _worker(pivots: bool) -> Kernel:
    @inline
    def take_step(
        step: int,
        part: Range,
        front: int,
        tree: TreeArrays,
        matrix: MatrixArrays,
        factors: FactorArrays,
        block_starts: Array,
        updates: tuple[Array, Array, int],
        scratch: Target,
        counters: Array,
    ) -> None:
        own, boundary = tree[0][front + 1] - tree[0][front], widened(tree[2][front])
        panel, slot, eliminated = panel_of(factors, front, boundary), factors[5][front], factors[7]
        (offset, size, width, tiles), (arena, offsets, lane_start) = panel, updates
        if step == _ELIMINATE:
            block_starts[front] = first = eliminated[front]
            if pivots:
                eliminated[front] = eliminate_stably(
                    factors, panel, slot, first, not boundary, scratch
                )
                return
            eliminated[front] = min(first + DEPTH, width)
        block = block_starts[front], eliminated[front]

        top, bottom, columns, shift = 0, tiles, (0, 0), 0
        if step == _ASSEMBLE:
            columns = 0, width
        elif step == _ELIMINATE:
            top, bottom = block[0] >> 3, padded(block[1]) >> 3
        elif step == _SUBSTITUTE:
            top = padded(block[1]) >> 3
        elif step == _UPDATE_PIVOTS:
            top, columns = block[1] >> 3, (block[1], width)
        else:
            shift = padded(width)
            top, columns, block = shift >> 3, (shift, shift + boundary), (0, block[1])
        span = padded(columns[1] - columns[0]) >> 3
        rows = (
            _share(top, bottom, span, part[0], part[1]),
            _share(top, bottom, span, part[0] + 1, part[1]),
        )

        if step in (_ELIMINATE, _SUBSTITUTE):
            if not pivots:
                bad = eliminate_in_order(factors, panel, slot, block, rows, scratch)
                if bad >= 0:
                    counters[_FAILURE] = 1 + slot + bad
            return
        if step == _ASSEMBLE:
            add_entries(matrix, factors, front, own, panel, rows)
            if pivots:
                add_delayed(tree, factors, front, own, panel, rows)
        for side in range(factors[8]):
            target = factors[0], offset + side * size, width, shift
            if shift:
                start = _update_start(offsets, front, lane_start, factors[8], side, boundary)
                target = arena, start, boundary, shift
            if step != _ASSEMBLE:
                subtract_products(factors, panel, slot, side, block, rows, columns, target, scratch)
            child = -1 if step == _UPDATE_PIVOTS else widened(tree[5][front])
            while child >= 0:
                items = widened(tree[2][child])
                update = (
                    arena,
                    _update_start(offsets, child, lane_start, factors[8], side, items),
                    items,
                    0,
                )
                add_update(tree, child, own, width, update, target, rows)
                child = widened(tree[6][child])

    @kernel
    def work(
        start: int,
        stop: int,
        firsts: Array,
        ends: Array,
        is_range_an_item: bool,
        first_step: int,
        parts: int,
        tree: TreeArrays,
        matrix: MatrixArrays,
        factors: FactorArrays,
        block_starts: Array,
        space: tuple[Array, Array, int, int, int, Array],
        counters: Array,
    ) -> None:
        """Factorise ranges of fronts or, given a number of ``parts``, do parts of one step."""
        arena, offsets, shared_size, lane_size, stacks_size, locks = space
        lane = claim_lane(locks)
        updates = arena, offsets, shared_size + lane * lane_size
        scratch = arena, updates[2] + stacks_size, widened(0), widened(0)
        for item in range(start, stop):
            part = (item, parts) if parts else (0, 1)
            for task in range(item, item + 1) if is_range_an_item else range(0, len(firsts)):
                for front in range(firsts[task], ends[task]):
                    step = first_step
                    while step != _DONE and not counters[_FAILURE]:
                        if step != _PLACE:
                            take_step(
                                step,
                                part,
                                front,
                                tree,
                                matrix,
                                factors,
                                block_starts,
                                updates,
                                scratch,
                                counters,
                            )
                        elif pivots:
                            _place(tree, factors, front, counters)
                        progress = block_starts[front], factors[7][front], factors[6][front]
                        step = _DONE if parts else _step_after(step, pivots, *progress)
        release_lane(locks, lane)

    return work


@inline
def _update_start(
    offsets: Array, front: int, lane_start: int, sides: int, side: int, size: int
) -> int:
    """Return where one side of a front's update starts. The offsets are planned for one side."""
    start = located(offsets, front, 0) * sides + side * panel_size(size, 0)
    return start + lane_start if offsets[front] < 0 else start
