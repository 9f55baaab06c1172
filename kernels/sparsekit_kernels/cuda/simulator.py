"""Stand-ins for the driver under Numba's simulator, where device memory is host memory."""

import ctypes
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.cuda import jit

STREAM = 1

_one_launch_at_a_time = threading.Lock()


class Allocation:
    def __init__(self, nbytes: int) -> None:
        # Bytes that read as NaN expose a kernel that leaves part of its output unwritten.
        self._bytes = np.full(nbytes, 0xFF, np.uint8)
        self.address = self._bytes.ctypes.data


class Pointer:
    """What a kernel sees of an array. Unlike a real pointer, it checks its bounds."""

    def __init__(self, address: int, dtype: np.dtype[Any], reach: range) -> None:
        lowest = address + reach.start * dtype.itemsize
        memory = (ctypes.c_byte * (len(reach) * dtype.itemsize)).from_address(lowest)
        self._items = np.frombuffer(memoryview(memory), dtype)
        self._reach = reach

    def __getitem__(self, offset: int) -> Any:
        return self._items[self._reach.index(int(offset))]

    def __setitem__(self, offset: int, value: Any) -> None:
        self._items[self._reach.index(int(offset))] = value


def copy_to_device(destination: int, source: int, nbytes: int) -> None:
    ctypes.memmove(destination, source, nbytes)


copy_to_host = copy_to_device


def synchronize() -> None:
    """Do nothing: simulated work has finished when its launch returns."""


def wait_for(stream: int) -> None:
    """Do nothing: the simulator has no streams."""


def is_on_device(address: int) -> bool:
    return True


def launch(
    function: Callable[..., None],
    blocks: int,
    threads: int,
    shared_bytes: int,
    arguments: Sequence[Any],
) -> None:
    """Run a kernel on the simulator, one launch at a time, and wait for it."""
    body = jit(device=True)(function)

    def without_warnings() -> None:
        with np.errstate(all="ignore"):
            body(*arguments)

    with _one_launch_at_a_time:
        # The simulator spins while it holds the GIL, so a barrier costs several switch intervals.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)
        try:
            jit(without_warnings)[blocks, threads, 0, shared_bytes]()
        finally:
            sys.setswitchinterval(interval)
