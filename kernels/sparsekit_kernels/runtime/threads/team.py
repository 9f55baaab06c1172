"""The thread team: run a range kernel on as many threads as its amount of work justifies.

A range kernel is ``kernel(start, stop, *args)``. It returns nothing, accepts an empty range, and
writes only what belongs to its range, so that its result does not depend on how the range is cut.
Work is counted in units of about a nanosecond: one entry of a matrix-vector product.
"""

import _thread
import atexit
import functools
import os
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from sparsekit_kernels.limits.threads import LIMIT
from sparsekit_kernels.runtime.compile.compiler import Kernel, fingerprint, type_of
from sparsekit_kernels.runtime.compile.launcher import PACKED, SCRATCH_GAP
from sparsekit_kernels.runtime.compile.span import Array
from sparsekit_kernels.runtime.threads import os_threads, scheduler

MIN_WORK_PER_THREAD = 8_000
FREE_SCRATCH_BYTES = 8 << 20  # for all threads together, however small the arguments are

EQUAL_WEIGHTS = np.empty(0, np.int32)  # as offsets: every item is as much work

# The scheduler's entry, the task and its layout, the limit on threads, and how items are shared.
Prepared: TypeAlias = tuple[Callable[..., None], int, bytes, int, int, int, int, Array]

_NO_SCRATCH: tuple[Array, ...] = ()


class Team:
    """The workers of this process, started when a job first needs them."""

    def __init__(self) -> None:
        self.forget_workers()

    def forget_workers(self) -> None:
        """Start afresh, as a forked child must: it has none of its parent's threads."""
        self.state = scheduler.new_state()
        self.workers: list[_thread.LockType] = []  # each is held while its thread runs
        self._starting = os_threads.new_lock()

    def start_workers(self, count: int) -> None:
        """Start threads until there are ``count`` workers, or the system allows no more."""
        loop = scheduler.worker_loop.specialised((self.state,)).call
        scheduler.shut_down.specialised((self.state,))  # nothing should compile during exit
        with self._starting:
            while len(self.workers) < min(count, LIMIT.size - 1):  # the size falls to 1 on exit
                try:
                    self.workers.append(os_threads.start(loop, self.state))
                except RuntimeError:  # the process may have no more threads; the rest will cope
                    return

    def stop_workers(self) -> None:
        """Stop the workers before the interpreter frees the code that they run."""
        LIMIT.size = 1  # later exit handlers and daemon threads must not start new ones
        with self._starting:
            if self.workers:
                scheduler.shut_down(self.state)
                for running in self.workers:
                    running.acquire()
                self.forget_workers()


TEAM = Team()
atexit.register(TEAM.stop_workers)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=TEAM.forget_workers)


def threads_for(work: int) -> int:
    """Return how many threads a job of this much work gets."""
    return min(LIMIT.size, work // MIN_WORK_PER_THREAD) or 1


def run(
    kernel: Kernel,
    count: int,
    work: int,
    *args: object,
    offsets: Array = EQUAL_WEIGHTS,
    scratch: Sequence[tuple[int, DTypeLike]] = (),
) -> None:
    """Call ``kernel(start, stop, *args, *scratch_arrays)`` on ranges that cover ``range(count)``.

    ``offsets`` is the running sum of the items' weights, from 0, if they differ. For each length
    and dtype in ``scratch``, every thread gets an array of zeros that it keeps between its ranges.
    Fewer threads take part where that would take much memory.
    """
    launch(kernel, count, work, args, offsets, scratch)


def launch(
    kernel: Kernel,
    count: int,
    work: int,
    args: tuple[object, ...],
    offsets: Array = EQUAL_WEIGHTS,
    scratch: Sequence[tuple[int, DTypeLike]] = (),
) -> Prepared:
    """Do as `run` does, with the arguments in a tuple, which Python passes on sooner.

    All that depends on their types was prepared at the kernel's first launch with such types.
    Return what `relaunch` needs, if there is no scratch.
    """
    threads, private, shares, size = 1, _NO_SCRATCH, work // MIN_WORK_PER_THREAD, LIMIT.size
    if shares > 1 and count > 1:  # comparisons, since a call of min() takes as long as all of them
        threads = shares if shares < size else size
        threads = threads if threads < count else count
    if scratch:
        threads = _threads_within_memory(threads, scratch, args) if threads > 2 else threads
        for length, dtype in scratch:
            private += (np.zeros(threads * (length + SCRATCH_GAP), dtype),)
    task, layout, _ = kernel.tasks.get(fingerprint((args, private))) or kernel.task(args, private)
    if threads == 1:
        (call := _launch_function(None))(task, (layout, 1, args, private), count)
        return call, task, layout, size, count, 1, 1, offsets
    if len(TEAM.workers) < threads - 1:
        TEAM.start_workers(threads - 1)
    if (per_thread := shares // threads) > scheduler.MAX_CHUNKS_PER_THREAD:
        per_thread = scheduler.MAX_CHUNKS_PER_THREAD
    call = _launch_function(offsets.dtype.char)
    call(task, (layout, threads, args, private), count, TEAM.state, threads, per_thread, offsets)
    return call, task, layout, size, count, threads, per_thread, offsets


def relaunch(prepared: Prepared, args: tuple[object, ...]) -> bool:
    """Repeat a launch with arguments of the same types, or return False if the team has changed."""
    call, task, layout, size, count, threads, per_thread, offsets = prepared
    if size != LIMIT.size or len(TEAM.workers) < threads - 1:
        return False
    if threads == 1:
        call(task, (layout, 1, args, ()), count)
    else:
        call(task, (layout, threads, args, ()), count, TEAM.state, threads, per_thread, offsets)
    return True


@functools.cache
def _launch_function(offsets_code: str | None) -> Callable[..., None]:
    """Return the scheduler's compiled entry for offsets of this dtype; None means one thread."""
    job = type_of(0), PACKED, type_of(0)
    if offsets_code is None:
        return scheduler.run_alone.built(job).call
    sharing = type_of((TEAM.state, 0, 0, np.empty(0, offsets_code)))
    return scheduler.coordinate.built((*job, *sharing)).call


def _threads_within_memory(
    threads: int, scratch: Sequence[tuple[int, DTypeLike]], args: object
) -> int:
    """Lower the thread count, not below two, until scratch is within half the arguments' size."""
    each = sum([size * np.dtype(dtype).itemsize for size, dtype in scratch])
    if threads * each <= FREE_SCRATCH_BYTES:
        return threads
    return min(threads, max(max(FREE_SCRATCH_BYTES, _nbytes(args) // 2) // each, 2))


def _nbytes(argument: object) -> int:
    """Return the total size of the arrays in an argument, which may be nested tuples."""
    if isinstance(argument, tuple):
        return sum(map(_nbytes, argument))
    return argument.nbytes if isinstance(argument, np.ndarray) else 0


def run_rows(kernel: Kernel, indptr: Array, cost: int, *args: object) -> None:
    """Call `run` over the rows of a CSR pattern, where each row and entry is ``cost`` work."""
    rows = len(indptr) - 1
    launch(kernel, rows, (rows + indptr.item(rows)) * cost, (indptr, *args), indptr)
