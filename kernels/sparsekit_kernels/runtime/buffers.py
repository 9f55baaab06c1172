"""Allocate large arrays from a small pool of recycled memory.

The system allocator returns large blocks to the kernel at once, and the page faults of the next
result then cost more than computing it. Here a block is kept if one of its size was freed recently,
so a loop soon stops faulting, while arrays that are made once are freed as usual.

No code runs when an array is freed, since Python would swallow a Ctrl-C there. There is no lock
either: whoever pops an entry owns its block.
"""

import mmap
import os
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from sparsekit_kernels.limits import container
from sparsekit_kernels.runtime import Array
from sparsekit_kernels.runtime.simd.intrinsics import CACHE_LINE

MIN_RECYCLED_BYTES = 1 << 20

_MAX_ENTRIES = 32
_MAX_ITEM_BYTES = 16
_SIZE_BITS = 4  # sizes are rounded up to this many, so that similar results share blocks
_DEFAULT_HELD_BYTES = 512 << 20


def default_capacity() -> int:
    """Return how many bytes the pool may keep: at most an eighth of a container's memory."""
    setting = os.environ.get("SPARSEKIT_RECYCLED_MB", "").strip()
    if setting.isdecimal():
        return int(setting) << 20
    limit = container.memory_limit()
    return _DEFAULT_HELD_BYTES if limit is None else min(_DEFAULT_HELD_BYTES, limit // 8)


MAX_HELD_BYTES = default_capacity()


class _Lease:
    """The base of an array, which lives as long as any view of it."""

    def __init__(self, block: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._block, address = block, block.ctypes.data
        data = address + -address % CACHE_LINE, False
        self.__array_interface__ = {"shape": shape, "typestr": dtype.str, "data": data}


class _Entry(NamedTuple):
    """The size of a recent allocation, and its block if the pool keeps that for reuse."""

    size: int
    held: Array | None


RECENT: dict[weakref.ref[_Lease], _Entry] = {}  # oldest first


def empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an uninitialised array, as `numpy.empty` does. A large one is cache-line aligned."""
    if type(shape) is int and shape * _MAX_ITEM_BYTES < MIN_RECYCLED_BYTES:
        return np.empty(shape, dtype)
    count = 1
    for length in (lengths := shape if isinstance(shape, tuple) else (shape,)):
        count *= int(length)  # NumPy's integers would wrap around
    dtype = np.dtype(dtype)
    nbytes = count * dtype.itemsize
    if not MIN_RECYCLED_BYTES <= nbytes <= MAX_HELD_BYTES:
        return np.empty(shape, dtype)
    padded = nbytes + CACHE_LINE
    size = padded + -padded % (1 << padded.bit_length() - _SIZE_BITS)
    held = _block_to_hold(size)
    lease = _Lease(np.empty(padded, np.uint8) if held is None else held, lengths, dtype)
    RECENT[weakref.ref(lease)] = _Entry(size, held)
    _forget_oldest()
    return np.asarray(lease).view()  # only a view could be made writeable again once read-only


def is_mapped(array: Array) -> bool:
    """Return whether the array views a memory-mapped file."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return isinstance(owner, mmap.mmap)


def _block_to_hold(size: int) -> Array | None:
    """Return a block for the pool to keep if an array of this size was freed lately, else None."""
    for lease, entry in reversed(RECENT.copy().items()):
        if entry.size == size and lease() is None and RECENT.pop(lease, None) is entry:
            return np.empty(size, np.uint8) if entry.held is None else entry.held
    return None


def _forget_oldest() -> None:
    """Drop the oldest entries until the pool is within its limits of bytes and entries."""
    held = 0
    for age, (lease, entry) in enumerate(reversed(RECENT.copy().items())):
        held += 0 if entry.held is None else entry.size
        if held > MAX_HELD_BYTES or age >= _MAX_ENTRIES:
            RECENT.pop(lease, None)
