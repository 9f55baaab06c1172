"""A work-stealing scheduler: a job passes to the workers through atomic words in a shared array.

The caller, which is thread 0, cuts a range into chunks and queues an equal run of them for each
thread. A thread empties its own queue, which keeps the same rows in the same core's cache from call
to call, and then steals from the others'. So the caller never waits for a worker that is asleep or
gone, only for chunks under way. All of this happens in native code, where neither the GIL nor
Ctrl-C can come between two steps.
"""

import numpy as np

from sparsekit_kernels.limits.threads import MAX_THREADS
from sparsekit_kernels.runtime.compile.compiler import inline, kernel
from sparsekit_kernels.runtime.compile.span import Array, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled
from sparsekit_kernels.runtime.threads import native
from sparsekit_kernels.runtime.threads.cuts import cut
from sparsekit_kernels.runtime.threads.native import atomic_add, atomic_load, atomic_store, swap_if

MAX_CHUNKS_PER_THREAD = 16

# Indices into the shared state. Words that different threads write lie on different cache lines.
_LINE = 16
_BUSY, _WORKERS, _LAST_END = range(3)
_JOB, _TASK, _PACKED, _CHUNKS_PER_THREAD, _ERROR = range(_LINE, _LINE + 5)
_UNFINISHED = 2 * _LINE
_PER_THREAD = 3 * _LINE  # a line for each thread, holding these:
_UNCLAIMED, _ASLEEP, _SLEEP_LOCK = range(3)
_CHUNK_STARTS = _PER_THREAD + MAX_THREADS * _LINE

# `_JOB` holds the job's serial number in its high bits and its thread count in the low ones.
# `_UNCLAIMED` holds that number and a queue's length, so a late worker claims from no later job.
_COUNT_MASK = (1 << 16) - 1
_SHUT_DOWN = -1

_PAUSES_PER_YIELD = 32
_PAUSES_BEFORE_YIELDING = 512  # a yield takes as long as a small job, so short waits have none

# An idle worker spins for a multiple of the time that it has just worked, within limits in ns.
_SPIN_PER_WORK = 4
_MIN_SPIN, _MAX_SPIN = 300_000, 3_000_000
# A job of fewer chunks for each thread would be over before a sleeper woke. It wakes them only if
# it follows another so closely that they would have spun until then.
MIN_CHUNKS_TO_WAKE = 8


def new_state() -> Array:
    """Return the zeroed array of words through which the threads communicate."""
    return np.zeros(_CHUNK_STARTS + MAX_THREADS * MAX_CHUNKS_PER_THREAD + 1, np.int64)


@inline
def _run_chunks(state: Array, job: int, thread: int) -> None:
    """Run chunks of ``job`` until none is unclaimed."""
    threads, serial = job & _COUNT_MASK, job & ~_COUNT_MASK
    turn = 0
    while turn < threads:
        owner = (thread + turn) % threads
        word = _PER_THREAD + owner * _LINE + _UNCLAIMED
        queue = atomic_load(state, word)
        if queue <= serial or queue > serial + _COUNT_MASK:
            turn += 1
        elif swap_if(state, word, queue, queue - 1):
            at = _CHUNK_STARTS + (owner + 1) * state[_CHUNKS_PER_THREAD] - (queue & _COUNT_MASK)
            error = native.run_task(state[_TASK], state[_PACKED], state[at], state[at + 1], thread)
            if error:
                atomic_store(state, _ERROR, error)
            atomic_add(state, _UNFINISHED, -1)


@inline
def _wake(state: Array, threads: int) -> None:
    """Wake those of the first ``threads`` threads that are asleep."""
    while threads > 1:
        threads -= 1
        line = _PER_THREAD + threads * _LINE
        if swap_if(state, line + _ASLEEP, 1, 0):
            native.release_lock(state[line + _SLEEP_LOCK])


@inline
def _spin_once(spins: int) -> None:
    """Pause for one turn of a spin loop; in a long wait, yield the core now and then."""
    if spins % _PAUSES_PER_YIELD or spins < _PAUSES_BEFORE_YIELDING:
        native.pause()
    else:
        native.yield_core()


@kernel
def worker_loop(state: Array) -> None:
    """Take the next thread number, and run each job's chunks until `shut_down`."""
    thread = atomic_add(state, _WORKERS, 1) + 1
    if thread >= MAX_THREADS:
        return
    line = _PER_THREAD + thread * _LINE
    state[line + _SLEEP_LOCK] = native.new_held_lock()
    seen = spins = sleep_at = 0
    while True:
        job = atomic_load(state, _JOB)
        if job == _SHUT_DOWN:
            return
        if job != seen and thread < job & _COUNT_MASK:
            started = native.nanoseconds()
            _run_chunks(state, job, thread)
            ended = native.nanoseconds()
            spin = min(max(_SPIN_PER_WORK * (ended - started), _MIN_SPIN), _MAX_SPIN)
            sleep_at, spins = max(sleep_at, ended + spin), 0
        elif spins % _PAUSES_PER_YIELD or native.nanoseconds() < sleep_at:
            _spin_once(spins)
            spins += 1
        else:
            atomic_store(state, line + _ASLEEP, 1)
            # A job posted just now may have missed the flag. A waker that clears it frees the lock.
            if atomic_load(state, _JOB) == job or not swap_if(state, line + _ASLEEP, 1, 0):
                native.acquire_lock(state[line + _SLEEP_LOCK])
        seen = job


@kernel
def shut_down(state: Array) -> None:
    """Stop the workers once the job under way is done. Later callers work alone."""
    while not swap_if(state, _BUSY, 0, 1):
        native.yield_core()
    atomic_store(state, _JOB, _SHUT_DOWN)
    _wake(state, MAX_THREADS)


@inline
def _work_before(offsets: Array, item: int) -> int:
    """Return the work of the items before ``item``: one each, plus their weights if any."""
    return widened(offsets[item]) + item if len(offsets) else item


@kernel
def run_alone(task: int, packed: int, count: int) -> None:
    """Run a task over ``range(count)`` on the calling thread."""
    native.raise_if_set(native.run_task(task, packed, 0, count, 0))


@kernel
def coordinate(
    task: int, packed: int, count: int, state: Array, threads: int, per_thread: int, offsets: Array
) -> None:
    """Share a task over ``range(count)`` with the workers, or run it alone if they are busy."""
    if not swap_if(state, _BUSY, 0, 1):
        native.raise_if_set(native.run_task(task, packed, 0, count, 0))
        return
    chunks = threads * per_thread
    for chunk in range(chunks + 1):
        state[_CHUNK_STARTS + chunk] = cut(_work_before, offsets, count, chunk, chunks)
        keep_rolled()
    state[_TASK] = task
    state[_PACKED] = packed
    state[_CHUNKS_PER_THREAD] = per_thread
    state[_ERROR] = 0
    state[_UNFINISHED] = chunks
    serial = (state[_JOB] | _COUNT_MASK) + 1
    for thread in range(threads):
        atomic_store(state, _PER_THREAD + thread * _LINE + _UNCLAIMED, serial + per_thread)
        keep_rolled()
    atomic_store(state, _JOB, serial + threads)
    if per_thread >= MIN_CHUNKS_TO_WAKE or native.nanoseconds() < state[_LAST_END] + _MIN_SPIN:
        _wake(state, threads)
    _run_chunks(state, serial + threads, 0)
    spins = 0
    while atomic_load(state, _UNFINISHED):
        spins += 1
        _spin_once(spins)
    error, state[_LAST_END] = state[_ERROR], native.nanoseconds()
    atomic_store(state, _BUSY, 0)
    native.raise_if_set(error)
