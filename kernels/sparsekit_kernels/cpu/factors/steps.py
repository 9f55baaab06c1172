"""The steps by which one front is factorised, and the kernel that takes them.

A front is placed and assembled. Then, block by block, pivots are eliminated, the rows below them
are substituted, and the remaining pivots are updated. Last, the update of the boundary is formed.
Threads can share the tiles of every step but `PLACE` and `ELIMINATE`.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.factors.assembly import (
    PlacedMatrix,
    add_delayed,
    add_entries,
    add_update,
)
from sparsekit_kernels.cpu.factors.cholesky import eliminate_in_order
from sparsekit_kernels.cpu.factors.fronts import FrontTree
from sparsekit_kernels.cpu.factors.panels import (
    Factors,
    Panel,
    Range,
    Trapezoid,
    padded,
    panel_of,
    panel_size,
    side_start,
)
from sparsekit_kernels.cpu.factors.pivoting import eliminate_stably
from sparsekit_kernels.cpu.factors.schedule import Tasks
from sparsekit_kernels.cpu.factors.update import DEPTH, subtract_products
from sparsekit_kernels.cpu.factors.workspace import (
    Lane,
    Workspace,
    claim_lane,
    located,
    release_lane,
)
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled
from sparsekit_kernels.runtime.threads.native import atomic_add

PLACE, ASSEMBLE, ELIMINATE, SUBSTITUTE, UPDATE_PIVOTS, UPDATE_BOUNDARY, DONE = range(7)
FAILURE, _NEXT_VALUE, _NEXT_SLOT = range(3)  # the counters. A failure is 1 plus a bad pivot, or:
_OUT_OF_ROOM = -1


class Job(NamedTuple):
    """A factorisation in progress."""

    tree: FrontTree
    matrix: PlacedMatrix
    factors: Factors
    borrowed: Array  # where each update lies among the panels, as `packing` allows, or -1
    block_starts: Array  # the first pivot of each front's latest block
    counters: Array


def new_job(
    tree: FrontTree, matrix: PlacedMatrix, factors: Factors, borrowed: Array, used: int
) -> Job:
    """Return a job whose panels take ``used`` values, until delayed pivots widen them."""
    counters = np.array([0, used, tree.firsts[-1]])
    return Job(tree, matrix, factors, borrowed, np.zeros_like(factors.widths), counters)


@inline
def step_after(step: int, pivots: bool, block_start: int, eliminated: int, width: int) -> int:
    """Return the next step of a front, whose latest block of pivots began at ``block_start``."""
    if step == UPDATE_PIVOTS:
        return ELIMINATE
    if step == (ELIMINATE if pivots else SUBSTITUTE):
        return UPDATE_PIVOTS if block_start < eliminated < width else UPDATE_BOUNDARY
    return step + 1


@functools.cache
def worker(pivots: bool) -> Kernel:
    """Return the kernel that factorises with pivoting, or the one that does without."""

    @inline
    def take_step(job: Job, front: int, step: int, part: int, parts: int, lane: Lane) -> None:
        """Do one of ``parts`` parts of a front's step."""
        tree, matrix, factors, _, block_starts, counters = job
        panel, eliminated = panel_of(tree, factors, front), factors.eliminated
        if step == ELIMINATE:
            block_starts[front] = first = eliminated[front]
            if pivots:
                eliminated[front] = eliminate_stably(factors, panel, first, lane)
                return
            eliminated[front] = min(first + DEPTH, panel.width)
        block = Range(0 if step == UPDATE_BOUNDARY else block_starts[front], eliminated[front])
        tiles, columns = _extent(step, panel, block, part, parts)
        if step in (ELIMINATE, SUBSTITUTE):
            if not pivots:
                bad = eliminate_in_order(factors, panel, block, tiles, lane)
                if bad >= 0:
                    counters[FAILURE] = 1 + panel.slot + bad
            return
        if step == ASSEMBLE:
            add_entries(matrix, factors, front, panel, tiles)
            if pivots:
                add_delayed(tree, factors, front, panel, tiles)
        for side in range(factors.sides):
            target = Trapezoid(factors.values, side_start(panel, side), panel.width, 0)
            if step == UPDATE_BOUNDARY:
                target = _update_of(job, lane, front, side, columns.first)
            if step != ASSEMBLE:
                subtract_products(factors, panel, side, block, tiles, columns, target, lane)
            child = -1 if step == UPDATE_PIVOTS else widened(tree.last_children[front])
            while child >= 0:
                update = _update_of(job, lane, child, side, 0)
                add_update(tree, child, update, panel, target, tiles)
                child = widened(tree.siblings[child])

    @kernel
    def work(
        start: int, stop: int, tasks: Tasks, first_step: int, parts: int, job: Job, space: Workspace
    ) -> None:
        """Do some tasks or, given a number of ``parts``, some parts of one front's one step.

        Tasks that have only one cost between them depend on each other, and are one item.
        """
        factors, lane, is_chain = job.factors, claim_lane(space), len(tasks.costs) <= 2
        for item in range(start, stop):
            for task in range(len(tasks.firsts)) if is_chain else range(item, item + 1):
                for front in range(tasks.firsts[task], tasks.ends[task]):
                    step = first_step
                    while step != DONE and not job.counters[FAILURE]:
                        if step != PLACE:
                            take_step(job, front, step, item if parts else 0, max(parts, 1), lane)
                        elif pivots:
                            _place(job.tree, factors, front, job.counters)
                        if parts:
                            break
                        done, width = factors.eliminated[front], factors.widths[front]
                        step = step_after(step, pivots, job.block_starts[front], done, width)
        release_lane(space, lane)

    return work


@inline
def _place(tree: FrontTree, factors: Factors, front: int, counters: Array) -> None:
    """Widen a front by the pivots that its children delayed, and find room for it."""
    offsets, slots, widths = factors.offsets, factors.slots, factors.widths
    width, child = widths[front], tree.last_children[front]
    while child >= 0:
        width, child = width + widths[child] - factors.eliminated[child], tree.siblings[child]
    if width > widths[front]:
        size = factors.sides * panel_size(width, widened(tree.boundary_sizes[front]))
        offsets[front] = offset = atomic_add(counters, _NEXT_VALUE, size)
        slots[front], widths[front] = atomic_add(counters, _NEXT_SLOT, width), width
        if offset + size > len(factors.values) or slots[front] + width > len(factors.diagonal):
            counters[FAILURE] = _OUT_OF_ROOM
            return
    for k in range(2 * width):
        factors.swaps[2 * slots[front] + k] = k >> 1
        keep_rolled()


@inline
def _extent(step: int, panel: Panel, block: Range, part: int, parts: int) -> tuple[Range, Range]:
    """Return the tiles that one part of a step writes, and the columns that it adds to."""
    top, bottom, left, right = 0, panel.tiles, 0, 0
    if step == ASSEMBLE:
        right = panel.width
    elif step == ELIMINATE:
        top, bottom = block.first >> 3, padded(block.end) >> 3
    elif step == SUBSTITUTE:
        top = padded(block.end) >> 3
    elif step == UPDATE_PIVOTS:
        top, left, right = block.end >> 3, block.end, panel.width
    else:
        left = padded(panel.width)
        top, right = left >> 3, left + panel.boundary
    span = padded(right - left) >> 3
    first, end = _share(top, bottom, span, part, parts), _share(top, bottom, span, part + 1, parts)
    return Range(first, end), Range(left, right)


@inline
def _share(first: int, end: int, columns: int, part: int, parts: int) -> int:
    """Return where a part of equal area starts, among tiles that widen to ``columns`` tiles."""
    if part == 0 or part >= parts:
        return end if part else first
    width = max(min(columns, end - first), 1)
    triangle = width * width / 2
    area = (triangle + (end - first - width) * width) * part / parts
    tiles = math.sqrt(2 * area) if area < triangle else width + (area - triangle) / width
    return first + int(tiles)


@inline
def _update_of(job: Job, lane: Lane, front: int, side: int, first_row: int) -> Trapezoid:
    """Return one side of the update of a front."""
    size, borrowed = widened(job.tree.boundary_sizes[front]), job.borrowed[front]
    values = lane.items if borrowed < 0 else job.factors.values
    start = located(lane, front) if borrowed < 0 else lane.unit * borrowed
    return Trapezoid(values, start + side * panel_size(size, 0), size, first_row)
