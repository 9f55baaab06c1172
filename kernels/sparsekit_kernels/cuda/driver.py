"""The CUDA driver: memory, copies and launches, all on the legacy default stream."""

import ctypes
import functools
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from cuda.bindings import driver as api
from cuda.core import Linker, LinkerOptions, ObjectCode

# The driver and the CUDA array interface give the legacy default stream the same number.
STREAM = 1

_DEVICE = 0
_STREAM_HANDLE = api.CUstream(STREAM)


class Allocation:
    """Device memory from a stream-ordered pool, so neither taking nor freeing it waits."""

    __slots__ = ("address",)

    def __init__(self, nbytes: int) -> None:
        self.address = 0
        pool = _pool()
        if nbytes:
            try:
                self.address = int(_call(api.cuMemAllocFromPoolAsync, nbytes, pool, _STREAM_HANDLE))
            except (MemoryError, OverflowError):
                raise MemoryError(
                    f"cannot allocate {nbytes:,} bytes on the GPU; "
                    "free other GPU arrays or move the work to the host with .cpu()"
                ) from None

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # Module globals may be gone at exit, when the driver frees everything anyway.
        if self.address and not is_finalizing():
            _call(api.cuMemFreeAsync, self.address, _STREAM_HANDLE)


class Function:
    """A loaded kernel whose parameters have the given `struct` formats, of eight bytes each."""

    def __init__(self, ptx: str, formats: Sequence[str]) -> None:
        # A driver refuses PTX from a newer toolkit than its own, but runs that toolkit's binaries.
        options = LinkerOptions(arch="sm_{}{}".format(*compute_capability()))
        binary = Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code
        name = ptx.partition(".entry ")[2].partition("(")[0]
        module = _call(api.cuModuleLoadData, binary)
        self._handle = _call(api.cuModuleGetFunction, module, name.encode())

        self._layout = struct.Struct("=" + "".join(formats))
        self._slots = (ctypes.c_uint64 * len(formats))()
        first = ctypes.addressof(self._slots)
        self._table = (ctypes.c_void_p * len(formats))(*range(first, first + self._layout.size, 8))
        self._lock = threading.Lock()

    def launch(self, blocks: int, threads: int, shared_bytes: int, values: Sequence[Any]) -> None:
        """Queue the kernel on the default stream, with `values` as its parameters."""
        geometry = (blocks, 1, 1, threads, 1, 1, shared_bytes)
        table = ctypes.addressof(self._table)
        with self._lock:
            self._layout.pack_into(self._slots, 0, *values)
            _call(api.cuLaunchKernel, self._handle, *geometry, _STREAM_HANDLE, table, 0)


def copy_to_device(destination: int, source: int, nbytes: int) -> None:
    _call(api.cuMemcpyHtoD, destination, source, nbytes)


def copy_to_host(destination: int, source: int, nbytes: int) -> None:
    _call(api.cuMemcpyDtoH, destination, source, nbytes)


def synchronize() -> None:
    _call(api.cuStreamSynchronize, _STREAM_HANDLE)


def wait_for(stream: int) -> None:
    """Order our later work after what `stream` holds now, without blocking the host."""
    event = _call(api.cuEventCreate, api.CUevent_flags.CU_EVENT_DISABLE_TIMING)
    try:
        _call(api.cuEventRecord, event, api.CUstream(stream))
        _call(api.cuStreamWaitEvent, _STREAM_HANDLE, event, 0)
    finally:
        _call(api.cuEventDestroy, event)


def is_on_device(address: int) -> bool:
    """Tell whether `address` belongs to our GPU, and not to another one or to the host."""
    names = api.CUpointer_attribute
    asked = [names.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, names.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL]
    memory_type, device = _call(api.cuPointerGetAttributes, len(asked), asked, address)
    # The driver may answer with zeros for an address that it does not know, and 0 is our device.
    return bool(memory_type != 0 and device == _DEVICE)


@functools.cache
def compute_capability() -> tuple[int, int]:
    """Return the device's compute capability as ``(major, minor)``."""
    names = api.CUdevice_attribute
    return (
        _call(
            api.cuDeviceGetAttribute, names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, _DEVICE
        ),
        _call(
            api.cuDeviceGetAttribute, names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, _DEVICE
        ),
    )


@functools.cache
def _context() -> api.CUcontext:
    """Return the primary context, which CuPy and PyTorch use too."""
    try:
        _check(api.cuInit(0))
        return _check(api.cuDevicePrimaryCtxRetain(_DEVICE))
    except RuntimeError as error:
        raise ValueError(
            "no GPU is available: the NVIDIA driver is missing or finds no device; "
            "check nvidia-smi and CUDA_VISIBLE_DEVICES, or stay on the CPU"
        ) from error


@functools.cache
def _pool() -> api.CUmemoryPool:
    """Create the memory pool from which all our arrays are allocated."""
    properties = api.CUmemPoolProps()
    properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = _DEVICE
    pool = _call(api.cuMemPoolCreate, properties)
    # By default a pool gives up its free memory at each synchronisation, and must map it again.
    threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    _call(api.cuMemPoolSetAttribute, pool, threshold, api.cuuint64_t(2**64 - 1))
    return pool


def _call(function: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    """Call a driver function in our context, and then restore the thread's own context."""
    context = _context()
    api.cuCtxPushCurrent(context)
    try:
        return _check(function(*arguments))
    finally:
        api.cuCtxPopCurrent()


def _check(reply: tuple[Any, ...]) -> Any:
    """Return the result from the driver's ``(status, result)``, or raise for a bad status."""
    status = reply[0]
    if not status:
        return reply[-1]
    if status == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory")
    raise RuntimeError(f"the CUDA driver reported {status.name}")
