"""The memory in which fronts hand items to their parents or children, during a pass over the tree.

Items that pass between threads lie in a shared part. Each thread also claims a *lane*, which is
a pair of stacks for the items within its subtrees, and some scratch space.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from sparsekit_kernels.runtime import Array, inline, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.threads.native import atomic_store, swap_if, yield_core


class Layout(NamedTuple):
    """Where each front's item lies, in units that the pass chooses.

    A negative offset is the complement of one in a lane. Any other is in the shared part.
    """

    offsets: Array
    shared_size: int
    stacks_size: int  # of each lane
    threads: int


class Workspace(NamedTuple):
    """The shared part, then the stacks of all lanes, and then their scratch space, in one array."""

    items: Array
    layout: Layout
    unit: int  # the numbers in each unit of the layout
    scratch_size: int  # of each lane
    locks: Array  # one for each lane


class Lane(NamedTuple):
    """One thread's view of a `Workspace`."""

    items: Array
    offsets: Array
    unit: int
    number: int
    stacks: int  # where they start in the items
    scratch: int  # likewise


def workspace(layout: Layout, unit: int, scratch_size: int, dtype: DTypeLike) -> Workspace:
    """Allocate a workspace with ``scratch_size`` numbers of scratch space in each lane."""
    lane_size = unit * layout.stacks_size + scratch_size
    items = empty(unit * layout.shared_size + layout.threads * lane_size, np.dtype(dtype))
    return Workspace(items, layout, unit, scratch_size, np.zeros(layout.threads, np.int64))


@inline
def claim_lane(space: Workspace) -> Lane:
    """Return a lane that no other thread is using."""
    number = widened(0)
    while not swap_if(space.locks, number, 0, 1):
        number = (number + 1) % len(space.locks)
        if not number:
            yield_core()
    layout = space.layout
    stacks = space.unit * (layout.shared_size + number * layout.stacks_size)
    scratch = len(space.items) - (layout.threads - number) * space.scratch_size
    return Lane(space.items, layout.offsets, space.unit, number, stacks, scratch)


@inline
def release_lane(space: Workspace, lane: Lane) -> None:
    """Let other threads claim a lane."""
    atomic_store(space.locks, lane.number, 0)


@inline
def located(lane: Lane, front: int) -> int:
    """Return where a front's item starts."""
    offset = widened(lane.offsets[front])
    return lane.unit * offset if offset >= 0 else lane.stacks + lane.unit * ~offset
