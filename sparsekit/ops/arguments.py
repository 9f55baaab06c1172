"""Checks and conversions of arguments that many ops share: axes, integers and real operands."""

import operator
from typing import SupportsIndex

import numpy as np

from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.tape import Variable
from sparsekit.storage.arrays import Array, Shape, as_int_tuple, items_of
from sparsekit.storage.places import CPU, converted, moved
from sparsekit.storage.sparse import SparseBase, Storage


def as_axes(op: str, axis: object, shape: Shape, added: int = 0) -> Shape:
    """Return one axis or several as distinct non-negative ints, in the order given.

    They refer to a result that has ``added`` more axes than ``shape``. The exceptions are NumPy's.
    """
    axes, rank = [], len(shape) + added
    items = axis if isinstance(axis, tuple | list | range) else np.asarray(axis).ravel().tolist()
    for given in items:
        if isinstance(given, bool) or not hasattr(given, "__index__"):
            raise TypeError(f"an axis is an integer, not {given!r}")
        if not -rank <= given < rank:
            raise np.exceptions.AxisError(given, rank, f"{op}: shape {shape}")
        axes.append(operator.index(given) % rank)
    if len(set(axes)) < len(axes):
        raise ValueError(f"axes {axis} name an axis of shape {shape} twice")
    return tuple(axes)


def as_axis(op: str, axis: object, shape: Shape, added: int = 0) -> int:
    """Return one axis as a non-negative int; see `as_axes`."""
    if type(axis) is int and 0 <= axis < len(shape):
        return axis
    return as_axes(op, (axis,), shape, added)[0]


def on_host(indices: object) -> Array:
    """Return a dense operand, such as an array of indices, as an ndarray on the CPU."""
    array = data_of(indices)
    if isinstance(array, SparseBase):
        raise TypeError("indices must be dense, but are sparse; convert them with to_dense()")
    return moved(array, CPU)


def as_integers(given: object, name: str) -> tuple[int, ...]:
    """Return one integer or a sequence of them as a tuple. Tensors may stand for either."""
    items = items_of(on_host(given) if isinstance(given, Variable) else given)
    try:
        return as_int_tuple([on_host(i) if isinstance(i, Variable) else i for i in items])
    except TypeError:
        raise TypeError(f"{name} must be an integer or a sequence of them, not {given!r}") from None


def as_count(name: str, given: SupportsIndex) -> int:
    """Return ``given`` as an int, or raise ValueError if it is negative."""
    count = operator.index(given)
    if count < 0:
        raise ValueError(f"{name} must not be negative, but is {count}")
    return count


def require_real(x: Storage, label: str = "x") -> None:
    """Raise TypeError if ``x`` is complex."""
    if x.dtype.kind == "c":
        raise TypeError(f"{label} must be real, but is {x.dtype}; take real() or abs() of it")


def as_floats(array: Array, label: str = "x") -> Array:
    """Return a real array as contiguous floats. Integers and bools become float64."""
    require_real(array, label)
    return converted(array, np.result_type(array.dtype, 1.0))
