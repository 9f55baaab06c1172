"""The multifrontal method (Duff and Reid, 1983; Liu, 1992), for Cholesky, LDL and LU.

Each front is assembled, its pivots are eliminated in blocks, and its update is formed. Threads take
whole subtrees, and then share the rows of each large front above them, step by step. The steps and
their sums are the same either way, so the bits do not depend on the threads.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.factors import pivoting, steps
from sparsekit_kernels.cpu.factors.assembly import PlacedMatrix
from sparsekit_kernels.cpu.factors.fronts import FrontTree, front_cost
from sparsekit_kernels.cpu.factors.packing import Blocks, packed
from sparsekit_kernels.cpu.factors.panels import (
    Factors,
    panel_size,
)
from sparsekit_kernels.cpu.factors.schedule import (
    INNER,
    SUBTREE_ROOT,
    TOP,
    Subtrees,
    Tasks,
    cut_into_subtrees,
    stack_offsets,
)
from sparsekit_kernels.cpu.factors.update import PACKED_SIZE
from sparsekit_kernels.cpu.factors.workspace import (
    Layout,
    Workspace,
    workspace,
)
from sparsekit_kernels.cpu.ordering.graph import INDEX, ranges
from sparsekit_kernels.csr import starts_of
from sparsekit_kernels.runtime import Array, run
from sparsekit_kernels.runtime.buffers import empty

# Costs are in nanoseconds, roughly.
MIN_SHARED_COST = 150_000  # of a front whose rows the threads share
MAX_SUBTREE_COST = 40_000_000
MIN_PACKED_SIZE = 1 << 15  # of an update that is packed into the factors

_PACKED_SHARE = 1000  # nor is one under the factors' size over this, so that packing is quick
_SUBTREES_PER_THREAD = 8
_PARTS_PER_THREAD = 4  # of a shared step. Each part packs the columns again


class NotPositive(Exception):
    """Cholesky's method met a pivot that is not positive. The argument is its position."""


class Variant(NamedTuple):
    """Which factorisation to compute: Cholesky's has no pivoting, and only LU has two sides."""

    pivots: bool
    sides: int
    is_hermitian: bool


class _Batch(NamedTuple):
    """Ranges of fronts for the threads to take whole, or one front for them to share."""

    tasks: Tasks
    is_shared: bool = False


class Schedule(NamedTuple):
    """The order of the work, and where one side of each panel and of each update lies."""

    batches: list[_Batch]
    panel_starts: Array
    borrowed: Array  # as in `steps.Job`
    layout: Layout


def plan(tree: FrontTree, threads: int) -> Schedule:
    """Schedule a factorisation.

    Subtrees are done in batches, each just before the top fronts that need it. So few of their
    updates wait at a time, and Ctrl-C is noticed often.
    """
    boundaries = tree.boundary_sizes.astype(np.int64)
    costs: Array = front_cost(np.diff(tree.firsts) * 1.0, boundaries * 1.0)
    share = costs.sum() / (_SUBTREES_PER_THREAD * threads) if threads > 1 else np.inf
    subtrees = cut_into_subtrees(tree, costs, min(share, MAX_SUBTREE_COST))

    rounds, batches = [*_rounds(tree, subtrees, costs, threads)], []
    for roots, tops in rounds:
        totals = starts_of(subtrees.costs[roots].astype(int))
        batches.append(_Batch(Tasks(subtrees.firsts[roots], roots + 1, totals)))
        batches += _top_batches(tops, costs)
    return Schedule(batches, *_plan_memory(tree, subtrees, rounds, threads))


def _plan_memory(
    tree: FrontTree, subtrees: Subtrees, rounds: list[tuple[Array, Array]], threads: int
) -> tuple[Array, Array, Layout]:
    """Return where the panels lie, and the updates: the large ones packed, and others stacked."""
    boundaries, panels = tree.boundary_sizes.astype(np.int64), _panel_sizes(tree)
    sizes, is_inner = panel_size(boundaries, np.zeros_like(boundaries)), subtrees.roles == INNER
    is_large = ~is_inner & (sizes >= max(MIN_PACKED_SIZE, panels.sum() // _PACKED_SHARE))
    inner, stacks_size = stack_offsets(tree, sizes, is_inner)
    offsets, top_size = stack_offsets(tree, sizes, (subtrees.roles == TOP) & ~is_large)
    panel_starts, births = np.zeros((2, len(sizes)), np.int64)
    end = waiting = stacks_until = 0
    for roots, tops in rounds:
        starts = starts_of(sizes[roots] * ~is_large[roots])
        offsets[roots], waiting = top_size + starts[:-1], max(waiting, int(starts[-1]))
        below = ranges(subtrees.firsts[roots], roots + 1 - subtrees.firsts[roots])
        fronts = np.concatenate([below, tops])
        starts = end + starts_of(panels[fronts])
        panel_starts[fronts], births[tops], births[roots] = (
            starts[:-1],
            starts[len(below) : -1],
            end,
        )
        stacks_until, end = int(starts[len(below)]) if len(roots) else stacks_until, int(starts[-1])

    borrowed, shared_size = np.full(len(sizes), -1), top_size + waiting
    if len(large := np.flatnonzero(is_large)):
        blocks = Blocks(sizes[large], births[large], (panel_starts + panels)[tree.parents[large]])
        addresses = packed(blocks, end, threads * stacks_size, stacks_until)
        borrowed[large] = np.where(addresses < end, addresses, -1)
        # The rest lie backwards from the end of the lanes' stacks, which they use when those rest.
        excess = addresses + blocks.sizes - end
        shared_size += max(int(excess.max()) - threads * stacks_size, 0)
        offsets[large] = shared_size + threads * stacks_size - excess
    offsets = np.where(is_inner, ~inner, offsets)
    return panel_starts, borrowed, Layout(offsets, shared_size, stacks_size, threads)


def _rounds(
    tree: FrontTree, subtrees: Subtrees, costs: Array, threads: int
) -> Iterator[tuple[Array, Array]]:
    """Yield, for each round of bounded work, its subtrees' roots and the top fronts after them."""
    is_top = subtrees.roles == TOP
    roots, tops = np.flatnonzero(subtrees.roles == SUBTREE_ROOT), np.flatnonzero(is_top)
    due = np.where(tree.parents[roots] < 0, roots, tree.parents[roots])
    unshared = costs * (is_top & (costs < MIN_SHARED_COST))
    work = np.bincount(due, subtrees.costs[roots], len(costs)) + unshared
    rounds = (work.cumsum() // (_SUBTREES_PER_THREAD * threads * MAX_SUBTREE_COST)).astype(int)
    for number in np.unique(rounds):
        yield roots[rounds[due] == number], tops[rounds[tops] == number]


def _top_batches(tops: Array, costs: Array) -> Iterator[_Batch]:
    """Yield each large front alone, and the small ones between them as runs for one thread."""
    is_large = costs[tops] >= MIN_SHARED_COST
    for fronts in np.split(tops, np.flatnonzero(is_large[1:] | is_large[:-1]) + 1):
        if len(fronts):
            tasks = Tasks(fronts, fronts + 1, np.array([0, int(costs[fronts].sum())]))
            yield _Batch(tasks, bool(costs[fronts[0]] >= MIN_SHARED_COST))


def _panel_sizes(tree: FrontTree) -> Array:
    """Return the size of one side of each front's panel, if no pivot is delayed."""
    return panel_size(np.diff(tree.firsts), tree.boundary_sizes.astype(np.int64))


def needed_items(tree: FrontTree, schedule: Schedule) -> tuple[int, int]:
    """Return how many numbers one side of the factors takes without delays, and its updates."""
    layout = schedule.layout
    return int(_panel_sizes(tree).sum()), layout.shared_size + layout.threads * layout.stacks_size


def factorise(
    tree: FrontTree,
    schedule: Schedule,
    matrix: PlacedMatrix,
    variant: Variant,
    report: Callable[[float], None],
) -> Factors:
    """Return the factors. ``report`` is told now and then what share of the work is done."""
    scratch = PACKED_SIZE + variant.pivots * pivoting.scratch_size(int(tree.firsts[-1]))
    space = workspace(schedule.layout, variant.sides, scratch, matrix.values.dtype)
    growth = 3 if variant.pivots else 1  # room for delayed pivots, which is free until it is used
    while True:
        job = _blank_job(tree, schedule, matrix, variant, growth)
        if _run_batches(schedule.batches, job, space, variant.pivots, report):
            return job.factors
        growth *= 4


def _blank_job(
    tree: FrontTree, schedule: Schedule, matrix: PlacedMatrix, variant: Variant, growth: int
) -> steps.Job:
    """Allocate factors that have ``growth`` times the room that they need without delays."""
    (pivots, sides, is_hermitian), dtype = variant, matrix.values.dtype
    size, widths = sides * int(_panel_sizes(tree).sum()), np.diff(tree.firsts)
    slots = growth * int(tree.firsts[-1]) + 64 * pivots
    factors = Factors(
        values=empty(growth * size + 4096 * pivots, dtype),
        diagonal=np.zeros(slots, dtype),
        subdiagonal=np.zeros(slots, dtype),
        swaps=np.empty(2 * slots * pivots, INDEX),
        offsets=sides * schedule.panel_starts,
        slots=tree.firsts[:-1].copy(),
        widths=widths,
        eliminated=np.zeros_like(widths),
        sides=sides,
        is_hermitian=is_hermitian,
    )
    return steps.new_job(tree, matrix, factors, schedule.borrowed, size)


def _run_batches(
    batches: list[_Batch],
    job: steps.Job,
    space: Workspace,
    pivots: bool,
    report: Callable[[float], None],
) -> bool:
    """Factorise every front, and return False if delayed pivots ran out of room."""
    done, total = 0, sum(batch.tasks.costs[-1] for batch in batches)
    for tasks, is_shared in batches:
        count, cost = len(tasks.costs) - 1, int(tasks.costs[-1])
        if is_shared:
            _share_front(tasks, job, space, pivots)
        else:
            arguments = tasks, steps.PLACE, 0, job, space
            run(steps.worker(pivots), count, cost, *arguments, offsets=tasks.costs)
        report((done := done + cost) / max(total, 1))
        if (failure := int(job.counters[steps.FAILURE])) > 0:
            raise NotPositive(failure - 1)
        if failure:
            return False
    return True


def _share_front(task: Tasks, job: steps.Job, space: Workspace, pivots: bool) -> None:
    """Factorise one front step by step, with the threads sharing each step that allows it."""
    step, front, factors, threads = steps.PLACE, task.firsts[0], job.factors, space.layout.threads
    while step != steps.DONE and not job.counters[steps.FAILURE]:
        is_serial = threads == 1 or step in (steps.PLACE, steps.ELIMINATE)
        parts = 1 if is_serial else _PARTS_PER_THREAD * threads
        run(steps.worker(pivots), parts, int(task.costs[-1]), task, step, parts, job, space)
        done, width = factors.eliminated[front], factors.widths[front]
        step = steps.step_after(step, pivots, job.block_starts[front], done, width)
