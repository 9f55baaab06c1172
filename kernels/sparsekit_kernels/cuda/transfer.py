"""Moving arrays between the host and the GPU, and sharing them with other GPU libraries."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .array import DeviceArray, contiguous, empty
from .strided import contiguous_steps, supported_dtype
from .target import runtime


def upload(array: NDArray[Any]) -> DeviceArray:
    """Return a C-contiguous copy of a host array on the GPU."""
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    out = empty(array.shape, array.dtype)
    if out.size:
        runtime.copy_to_device(out.address, array.ctypes.data, out.nbytes)
    return out


def download(array: DeviceArray) -> NDArray[Any]:
    """Return a copy of a GPU array on the host, once the work queued on it has finished."""
    array = contiguous(array)
    out = np.empty(array.shape, array.dtype)
    if out.size:
        runtime.copy_to_host(out.ctypes.data, array.address, out.nbytes)
    return out


def synchronize() -> None:
    """Wait until all queued work has finished."""
    runtime.synchronize()


class _Loan:
    """Keeps another stream's array alive, and waits for our kernels before releasing it.

    Its library does not wait for our stream, so it could overwrite or reuse the memory while a
    kernel of ours still reads it. The host does the waiting, because that stream may be gone.
    """

    def __init__(self, owner: object) -> None:
        self.owner = owner
        weakref.finalize(self, runtime.synchronize).atexit = False


def borrow(owner: Any) -> DeviceArray:
    """View the memory of an object that has ``__cuda_array_interface__``, and keep it alive.

    Our later work waits for what the owner's stream holds now.
    """
    interface = owner.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ValueError("a masked GPU array cannot be shared; fill its masked elements first")
    dtype = supported_dtype(interface["typestr"])
    shape = tuple(map(int, interface["shape"]))
    address, read_only = interface["data"]
    strides = interface.get("strides")
    if any(nbytes % dtype.itemsize for nbytes in (address, *(strides or ()))):
        raise ValueError(f"a GPU array that is not aligned for {dtype} cannot be shared; copy it")
    if 0 not in shape and not runtime.is_on_device(address):
        raise ValueError("only memory on the first visible GPU can be shared; move the array there")

    stream = interface.get("stream")
    if stream == 0:
        raise ValueError("__cuda_array_interface__ forbids stream 0; use 1 for the default stream")
    if stream not in (None, runtime.STREAM):
        runtime.wait_for(stream)
        owner = _Loan(owner)

    steps = tuple(int(n) // dtype.itemsize for n in strides) if strides else contiguous_steps(shape)
    return DeviceArray(owner, address, dtype, shape, steps, writeable=not read_only)
