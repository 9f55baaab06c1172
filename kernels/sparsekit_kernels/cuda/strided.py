"""Where the elements of an array lie in device memory. Nothing here runs a kernel."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from .target import runtime

Shape = tuple[int, ...]

_DTYPES = frozenset(map(np.dtype, ["float32", "float64", "bool", "int32", "int64"]))


def supported_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return `dtype` if GPU arrays can hold it, or raise TypeError."""
    dtype = np.dtype(dtype)
    if dtype not in _DTYPES:
        raise TypeError(
            f"the GPU holds float32, float64, bool, int32 and int64, not {dtype}; "
            "convert with astype(), or work on the host with .cpu()"
        )
    return dtype


def require_float(dtype: np.dtype[Any]) -> None:
    if dtype.kind != "f":
        raise TypeError(
            f"products and sums have GPU kernels for float32 and float64, not {dtype}; "
            "convert with astype(), or work on the host with .cpu()"
        )


@functools.lru_cache(maxsize=256)
def contiguous_steps(shape: Shape) -> Shape:
    """Return the strides, in elements, of a C-contiguous array of this shape."""
    steps = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        steps[axis - 1] = steps[axis] * shape[axis]
    return tuple(steps)


class Strided:
    """A view of the device memory that `owner` keeps alive. `steps` are strides in elements."""

    def __init__(
        self,
        owner: object,
        address: int,
        dtype: np.dtype[Any],
        shape: Shape,
        steps: Shape,
        writeable: bool = True,
    ) -> None:
        self.owner = owner
        self.address = address
        self.dtype = dtype
        self.shape = shape
        self.steps = steps
        self.writeable = writeable
        self.size = math.prod(shape)

    @classmethod
    def empty(cls, shape: int | Sequence[int], dtype: DTypeLike) -> Self:
        """Return a C-contiguous array whose elements are not set."""
        shape = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
        if shape and min(shape) < 0:
            raise ValueError(f"shape {shape} has a negative length")
        dtype = supported_dtype(dtype)
        memory = runtime.Allocation(math.prod(shape) * dtype.itemsize)
        return cls(memory, memory.address, dtype, shape, contiguous_steps(shape))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> Shape:
        return tuple(step * self.dtype.itemsize for step in self.steps)

    @property
    def is_contiguous(self) -> bool:
        expected = contiguous_steps(self.shape)
        if self.steps == expected or self.size == 0:
            return True
        axes = zip(self.shape, self.steps, expected, strict=True)
        return all(length == 1 or step == wanted for length, step, wanted in axes)

    @property
    def T(self) -> Self:
        return self.transpose()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d array")
        return self.shape[0]

    def setflags(self, write: bool) -> None:
        if write and not self.writeable:
            raise ValueError("a read-only GPU array cannot be made writeable; copy() it")
        self.writeable = write

    def restride(self, shape: Shape, steps: Shape) -> Self:
        """Return another view from the same address."""
        return type(self)(self.owner, self.address, self.dtype, shape, steps, self.writeable)

    def transpose(self, *axes: Any) -> Self:
        if len(axes) == 1 and not isinstance(axes[0], int | np.integer):
            axes = () if axes[0] is None else tuple(axes[0])
        order = normalize_axis_tuple(axes, self.ndim) if axes else range(self.ndim)[::-1]
        if len(order) != self.ndim:
            raise ValueError(f"transpose: axes {axes} do not match shape {self.shape}")
        return self.restride(
            tuple(self.shape[axis] for axis in order), tuple(self.steps[axis] for axis in order)
        )

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        first, second = (normalize_axis_index(axis, self.ndim) for axis in (axis1, axis2))
        order = list(range(self.ndim))
        order[first], order[second] = second, first
        return self.transpose(order)

    def broadcast_steps(self, shape: Shape) -> Shape:
        """Return the steps that repeat this array to fill `shape`."""
        if shape == self.shape:
            return self.steps
        added = len(shape) - self.ndim
        if added < 0 or any(n not in (1, shape[added + axis]) for axis, n in enumerate(self.shape)):
            raise ValueError(f"cannot broadcast shape {self.shape} to {shape}")
        kept = (0 if n == 1 else step for n, step in zip(self.shape, self.steps, strict=True))
        return (0,) * added + tuple(kept)

    def reach(self) -> range:
        """Return the offsets, in elements, from the lowest element to the highest."""
        if self.size == 0:
            return range(0)
        low = high = 0
        for length, step in zip(self.shape, self.steps, strict=True):
            low += (length - 1) * min(step, 0)
            high += (length - 1) * max(step, 0)
        return range(low, high + 1)

    def may_overlap(self, other: "Strided") -> bool:
        """Return whether the address ranges of two arrays intersect."""
        if (
            self.owner is not other.owner
            and self._is_own_allocation()
            and other._is_own_allocation()
        ):
            return False
        (start, stop), (other_start, other_stop) = self._byte_bounds(), other._byte_bounds()
        return max(start, other_start) < min(stop, other_stop)

    def _is_own_allocation(self) -> bool:
        return isinstance(self.owner, runtime.Allocation)

    def _byte_bounds(self) -> tuple[int, int]:
        reach, itemsize = self.reach(), self.dtype.itemsize
        return self.address + reach.start * itemsize, self.address + reach.stop * itemsize
