"""Sharing a tree of fronts among threads, and planning where each front's update is kept.

Small subtrees are whole tasks. The fronts above them are the *top*. Within a subtree, an update
lies on one of two stacks, by the parity of its depth, so that a front never overwrites its
children. A thread claims a *lane*, which is a pair of such stacks and some scratch space.
"""

from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.factors.fronts import FrontTree, TreeArrays
from sparsekit_kernels.csr import starts_of
from sparsekit_kernels.runtime import Array, inline, kernel, widened
from sparsekit_kernels.runtime.threads.native import atomic_store, swap_if, yield_core

INNER, SUBTREE_ROOT, TOP = range(3)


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
    offsets, parities, peaks = (
        np.zeros(len(sizes), np.int64),
        np.zeros(len(sizes), np.int8),
        np.zeros(4, np.int64),
    )
    _stack(tuple(tree), sizes * is_stacked, parities, offsets, peaks)
    return offsets + parities * peaks[0], int(peaks[:2].sum())


class Waves(NamedTuple):
    """Tasks in waves, each of which needs only the waves before it.

    Task ``t`` is the range of fronts ``firsts[t]:ends[t]``; a wave is a range of tasks, with the
    running sum of their costs. Each front has an item, which its parent reads or writes. It lies at
    ``offsets`` in the shared space or, if that is negative, at the offset's complement in a lane.
    """

    tasks: list[tuple[Array, Array, Array]]
    offsets: Array
    shared_size: int
    lane_size: int


def in_waves(tree: FrontTree, costs: Array, sizes: Array, threads: int) -> Waves:
    """Schedule a pass over the tree in which no front is shared among threads."""
    subtrees = cut_into_subtrees(
        tree, costs, costs.sum() / (4 * threads) if threads > 1 else np.inf
    )
    is_inner = subtrees.roles == INNER
    stacked, lane_size = stack_offsets(tree, sizes, is_inner)
    shared = starts_of(sizes * ~is_inner)
    waves, firsts, totals = np.zeros(len(costs), np.int64), subtrees.firsts, subtrees.costs
    is_last = ~is_inner
    _chain_tasks(tuple(tree), subtrees.roles, costs.astype(float), waves, firsts, totals, is_last)
    lasts = np.flatnonzero(is_last)
    lasts = lasts[np.argsort(waves[lasts], kind="stable")]
    groups = np.split(lasts, np.flatnonzero(np.diff(waves[lasts])) + 1)
    tasks = [(firsts[one], one + 1, starts_of(totals[one].astype(np.int64))) for one in groups]
    return Waves(tasks, np.where(is_inner, ~stacked, shared[:-1]), int(shared[-1]), lane_size)


@inline
def claim_lane(locks: Array) -> int:
    """Return the number of a lane that no other thread is using."""
    lane = 0
    while not swap_if(locks, lane, 0, 1):
        lane = (lane + 1) % len(locks)
        if not lane:
            yield_core()
    return lane


@inline
def release_lane(locks: Array, lane: int) -> None:
    atomic_store(locks, lane, 0)


@inline
def located(offsets: Array, front: int, lane_start: int) -> int:
    """Return where a front's item starts."""
    return widened(offsets[front] if offsets[front] >= 0 else lane_start + ~offsets[front])


@kernel
def _sum_subtrees(parents: Array, firsts: Array, totals: Array) -> None:
    for front in range(len(parents)):
        if parents[front] >= 0:
            totals[parents[front]] += totals[front]
            firsts[parents[front]] = min(firsts[parents[front]], firsts[front])


@kernel
def _stack(tree: TreeArrays, sizes: Array, parities: Array, offsets: Array, peaks: Array) -> None:
    """``peaks`` has the peak of each stack, and then its height."""
    parents, last_children, siblings = tree[4:]
    for front in range(len(sizes) - 1, -1, -1):
        parities[front] = 1 - parities[parents[front]] if parents[front] >= 0 else 0
    for front in range(len(sizes)):
        stack, child = parities[front], last_children[front]
        offsets[front] = peaks[2 + stack]
        peaks[2 + stack] += sizes[front]
        peaks[stack] = max(peaks[stack], peaks[2 + stack])
        while child >= 0:
            peaks[3 - stack] -= sizes[child]
            child = siblings[child]


@kernel
def _chain_tasks(
    tree: TreeArrays,
    roles: Array,
    costs: Array,
    waves: Array,
    firsts: Array,
    totals: Array,
    is_last: Array,
) -> None:
    """Put each top front in a wave after its children's, or into the preceding front's task."""
    last_children, siblings = tree[5:]
    for front in range(len(roles)):
        if roles[front] != TOP:
            continue
        firsts[front], totals[front], child, wave = front, costs[front], last_children[front], 0
        while child >= 0:
            is_chained = child == front - 1 and roles[child] == TOP
            wave, child = max(wave, waves[child] + 1 - is_chained), siblings[child]
        waves[front] = wave
        if last_children[front] >= 0 and roles[front - 1] == TOP and waves[front - 1] == wave:
            firsts[front], totals[front] = firsts[front - 1], totals[front - 1] + costs[front]
            is_last[front - 1] = False
