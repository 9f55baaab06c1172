"""Where values live. This is the one module that tells the CPU from a GPU.

Code above asks for the `Backend` of the arrays that it was given, and never looks at which one it
got. Work that only the CPU can do is guarded by `require_cpu`, or chosen by `is_on_cpu`.
"""

import functools
import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Final, Protocol, TypeAlias, cast

import numpy as np

from sparsekit.storage.annotations import Place
from sparsekit.storage.arrays import Array, DType
from sparsekit_kernels import backend, cpu

Backend: TypeAlias = backend.Backend[Array, Any]

CPU: Final = "cpu"
GPU: Final = "gpu"

_SPELLINGS: dict[str, Place] = {"cpu": CPU, "gpu": GPU, "gpu:0": GPU, "cuda": GPU, "cuda:0": GPU}
_CPU: Backend = cpu

if TYPE_CHECKING:  # so that mypy checks it too against the protocol, without an import at run time
    from sparsekit_kernels import cuda

    _CUDA: backend.Backend[cuda.DeviceArray, Any] = cuda


class GpuBackend(Backend, Protocol):
    """A back end that can also exchange arrays with the host and with other libraries."""

    def download(self, array: Array, /) -> Array: ...

    def borrow(self, owner: object, /) -> Array: ...


def as_place(place: object) -> Place:
    """Return "cpu" or "gpu" for any accepted spelling of a place."""
    found = _SPELLINGS.get(place.lower()) if isinstance(place, str) else None
    if found is None:
        raise ValueError(
            f"there is no place {place!r}; the places are 'cpu' and 'gpu', "
            "which is the first visible NVIDIA GPU"
        )
    return found


def place_of(data: object) -> Place:
    """Return the place of a tensor, its data, an array or a number."""
    return getattr(data, "place", CPU)


def is_on_cpu(data: object) -> bool:
    return getattr(data, "place", CPU) == CPU


def require_cpu(data: object, action: str = "this op") -> None:
    """Raise TypeError, naming ``action``, if ``data`` is on the GPU."""
    if not is_on_cpu(data):
        raise TypeError(
            f"{action} has no GPU kernel, but the tensor is on the gpu; call cpu() first"
        )


@functools.cache
def gpu() -> GpuBackend:
    """Import and return the GPU back end."""
    try:
        return cast(GpuBackend, importlib.import_module("sparsekit_kernels.cuda"))
    except ImportError as error:
        message = "the GPU back end needs numba-cuda: pip install 'numba-cuda[cu13]'"
        raise ImportError(message) from error


def backend_of(array: Array) -> Backend:
    """Return the back end that computes on ``array``."""
    return _CPU if isinstance(array, np.ndarray) else gpu()


def backend_for(operands: Iterable[object]) -> Backend:
    """Return the GPU back end if any operand is on the GPU, and otherwise the CPU's."""
    for one in operands:
        if getattr(one, "place", CPU) != CPU:
            return gpu()
    return _CPU


def moved(array: Array, place: str) -> Array:
    """Return ``array`` at ``place``: itself if it is there already, and otherwise a copy."""
    if place == place_of(array):
        return array
    return gpu().upload(array) if place == GPU else gpu().download(array)


def converted(array: Array, dtype: DType | None = None, *, copy: bool = False) -> Array:
    """Return ``array`` as a C-contiguous one of ``dtype``, in the same place."""
    if dtype is None or dtype is array.dtype:
        if not copy and type(array) is np.ndarray and array.flags.c_contiguous:
            return array
        backend = backend_of(array)
        return (backend.copy if copy else backend.contiguous)(array, array.dtype)
    return _cast(array, dtype, copy)


@np.errstate(all="ignore")
def _cast(array: Array, dtype: DType, copy: bool) -> Array:
    backend = backend_of(array)
    return (backend.copy if copy else backend.contiguous)(array, dtype)
