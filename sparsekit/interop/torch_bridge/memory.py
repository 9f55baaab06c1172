"""Memory that NumPy and PyTorch both view.

An array keeps PyTorch's storage alive, but not the memory in it: ``share_memory_()``, which
``torch.multiprocessing`` also calls, gives a storage new memory and frees the old.
"""

import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from sparsekit.interop.pytorch import array_of
from sparsekit.storage.arrays import Array

_ADOPTED: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()  # by address


def can_share(data: object) -> bool:
    """Tell whether PyTorch can take the memory as it is. It has no read-only tensors."""
    if not isinstance(data, np.ndarray) or not data.flags.writeable:
        return False
    return data.dtype.isnative and all(s >= 0 and s % data.itemsize == 0 for s in data.strides)


def checked_array_of(tensor: torch.Tensor) -> Array:
    """Return a dense tensor's memory as an array, unless its storage was resized to hold less."""
    if tensor.is_cpu and tensor.numel():
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        last = tensor.storage_offset() + sum((length - 1) * step for length, step in steps)
        if (last + 1) * tensor.itemsize > (size := tensor.untyped_storage().nbytes()):
            raise ValueError(
                f"a PyTorch tensor of shape {tuple(tensor.shape)} has only {size} bytes of "
                "storage; give it its memory back before sparsekit reads it"
            )
    return array_of(tensor)


def lasting_array_of(tensor: torch.Tensor) -> Array:
    """Return a dense tensor's memory as an array that outlasts ``share_memory_()``.

    A release of PyTorch that cannot hand over its memory gives the same array as ``numpy()``.
    """
    array, storage = checked_array_of(tensor), tensor.untyped_storage()
    offset = array.ctypes.data - storage.data_ptr()
    is_view = array.size and 0 <= offset < storage.nbytes()
    if not is_view or storage.is_shared() or not hasattr(storage, "_swap_data_ptr_"):
        return array
    memory = _ADOPTED.get(storage.data_ptr())
    if memory is None or len(memory) < storage.nbytes():
        memory = _ADOPTED[storage.data_ptr()] = _adopt(storage)
    return np.ndarray(array.shape, array.dtype, memory, offset, array.strides)


def _adopt(storage: torch.UntypedStorage) -> Array:
    """Return an array of bytes that owns the storage's memory, which the storage then borrows."""
    interface = {"data": (storage.data_ptr(), False), "shape": (storage.nbytes(),), "typestr": "u1"}
    base = SimpleNamespace(__array_interface__=interface | {"version": 3})
    memory = np.asarray(base)
    base.owner = torch.from_numpy(memory).untyped_storage()
    storage._swap_data_ptr_(base.owner)  # the address stays, and only the duty to free it moves
    return memory


def is_freed(array: Array) -> bool:
    """Tell whether the array views memory that PyTorch has given up, without reading it."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, torch.Tensor) or not array.size:
        return False
    storage = owner.untyped_storage()
    return not 0 <= array.ctypes.data - storage.data_ptr() < storage.nbytes()
