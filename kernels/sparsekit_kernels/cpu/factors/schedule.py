"""Sharing a tree of fronts among threads, and planning where each front's update is kept.

Small subtrees are whole tasks. The fronts above them are the *top*. Within a subtree, an update
lies on one of two stacks, by the parity of its depth, so that a front never overwrites its
children.
"""

from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.factors.fronts import FrontTree
from sparsekit_kernels.cpu.factors.workspace import Layout
from sparsekit_kernels.csr import starts_of
from sparsekit_kernels.runtime import Array, kernel

INNER, SUBTREE_ROOT, TOP = range(3)

MAX_TASK_COST = 250_000_000  # in nanoseconds, roughly. Ctrl-C is noticed only between waves

_TASKS_PER_THREAD = 4


class Subtrees(NamedTuple):
    """The role of each front, and the first front and the total cost of the subtree below it."""

    roles: Array
    firsts: Array
    costs: Array


def cut_into_subtrees(tree: FrontTree, costs: Array, limit: float) -> Subtrees:
    """Return the largest subtrees whose fronts cost at most ``limit`` together."""
    firsts, totals = np.arange(len(costs)), costs.astype(float)
    _sum_subtrees(tree.parents, firsts, totals)
    is_top = totals > limit
    is_root = np.append(is_top, True)[tree.parents] & ~is_top
    return Subtrees((TOP * is_top + SUBTREE_ROOT * is_root).astype(np.int8), firsts, totals)


def stack_offsets(tree: FrontTree, sizes: Array, is_stacked: Array) -> tuple[Array, int]:
    """Return where each front's item starts on a pair of stacks, and the size of that pair.

    An item is pushed when its front is reached in postorder, and popped after its parent's is.
    """
    offsets, parities = np.zeros(len(sizes), np.int64), np.zeros(len(sizes), np.int8)
    heights, peaks = np.zeros((2, 2), np.int64)
    _stack(tree, sizes * is_stacked, parities, offsets, heights, peaks)
    return offsets + parities * peaks[0], int(peaks.sum())


class Tasks(NamedTuple):
    """Task ``t`` is the range of fronts ``firsts[t]:ends[t]``."""

    firsts: Array
    ends: Array
    costs: Array  # their running sum, from 0


class Waves(NamedTuple):
    """Waves of independent tasks, each of which needs only the waves before it."""

    tasks: list[Tasks]
    layout: Layout


def in_waves(tree: FrontTree, costs: Array, sizes: Array, threads: int) -> Waves:
    """Schedule a pass over the tree in which no front is shared among threads."""
    limit = min(
        costs.sum() / (_TASKS_PER_THREAD * threads) if threads > 1 else np.inf, MAX_TASK_COST
    )
    subtrees = cut_into_subtrees(tree, costs, limit)
    is_inner = subtrees.roles == INNER
    stacked, stacks_size = stack_offsets(tree, sizes, is_inner)
    shared = starts_of(sizes * ~is_inner)
    waves, is_last = np.zeros(len(costs), np.int64), ~is_inner
    _chain_tasks(tree, subtrees, costs.astype(float), MAX_TASK_COST, waves, is_last)
    lasts = np.flatnonzero(is_last)
    lasts = lasts[np.argsort(waves[lasts], kind="stable")]
    _, firsts, totals = subtrees
    work = np.minimum(totals[lasts], MAX_TASK_COST).cumsum()
    rounds = work // (2 * threads * MAX_TASK_COST)
    groups = np.split(lasts, np.flatnonzero(np.diff(waves[lasts]) + np.diff(rounds)) + 1)
    tasks = [Tasks(firsts[one], one + 1, starts_of(totals[one].astype(np.int64))) for one in groups]
    offsets = np.where(is_inner, ~stacked, shared[:-1])
    return Waves(tasks, Layout(offsets, int(shared[-1]), stacks_size, threads))


@kernel
def _sum_subtrees(parents: Array, firsts: Array, totals: Array) -> None:
    """Extend each front's first front and total cost over the subtree below it."""
    for front in range(len(parents)):
        if parents[front] >= 0:
            totals[parents[front]] += totals[front]
            firsts[parents[front]] = min(firsts[parents[front]], firsts[front])


@kernel
def _stack(
    tree: FrontTree, sizes: Array, parities: Array, offsets: Array, heights: Array, peaks: Array
) -> None:
    """Set each front's stack and its offset there, and record the peak height of both stacks."""
    parents, last_children, siblings = tree.parents, tree.last_children, tree.siblings
    for front in range(len(sizes) - 1, -1, -1):
        parities[front] = 1 - parities[parents[front]] if parents[front] >= 0 else 0
    for front in range(len(sizes)):
        stack, child = parities[front], last_children[front]
        offsets[front] = heights[stack]
        heights[stack] += sizes[front]
        peaks[stack] = max(peaks[stack], heights[stack])
        while child >= 0:
            heights[1 - stack] -= sizes[child]
            child = siblings[child]


@kernel
def _chain_tasks(
    tree: FrontTree, subtrees: Subtrees, costs: Array, limit: int, waves: Array, is_last: Array
) -> None:
    """Put each top front in a wave after its children's, or into the preceding front's task.

    Such a chain costs at most ``limit``.
    """
    roles, firsts, totals = subtrees
    last_children, siblings = tree.last_children, tree.siblings
    for front in range(len(roles)):
        if roles[front] != TOP:
            continue
        firsts[front], totals[front], child, wave = front, costs[front], last_children[front], 0
        may_chain = child >= 0 and roles[child] == TOP and totals[child] + costs[front] <= limit
        while child >= 0:
            is_chained = may_chain and child == front - 1
            wave, child = max(wave, waves[child] + 1 - is_chained), siblings[child]
        waves[front] = wave
        if may_chain and waves[front - 1] == wave:
            firsts[front], totals[front] = firsts[front - 1], totals[front - 1] + costs[front]
            is_last[front - 1] = False
