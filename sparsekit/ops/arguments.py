"""What several ops accept, checked and brought into one form: axes, integers and real operands."""

import operator
from typing import Any

import numpy as np

from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.tape import Variable
from sparsekit.storage.arrays import Array, Shape, as_integer
from sparsekit.storage.places import CPU, converted, moved
from sparsekit.storage.sparse import Data, SparseBase


def as_axes(op: str, axis: Any, shape: Shape, added: int = 0) -> Shape:
    """Distinct axes counted from 0, in the order given, with NumPy's exceptions.

    They are those of a result that has ``added`` more axes than ``shape``.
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


def as_axis(op: str, axis: Any, shape: Shape, added: int = 0) -> int:
    """`as_axes` of one axis."""
    return as_axes(op, (axis,), shape, added)[0]


def on_host(indices: Any) -> Array:
    array = data_of(indices)
    if isinstance(array, SparseBase):
        raise TypeError("indices must be dense, but are sparse; convert them with to_dense()")
    return moved(array, CPU)


def as_integers(given: Any, name: str) -> tuple[int, ...]:
    """One integer or a sequence of them, in which tensors may stand for either."""
    plain = on_host(given) if isinstance(given, Variable) else given
    items = plain if np.iterable(plain) else [plain]
    try:
        return tuple(as_integer(on_host(i) if isinstance(i, Variable) else i) for i in items)
    except TypeError:
        raise TypeError(f"{name} must be an integer or a sequence of them, not {given!r}") from None


def require_real(x: Data, label: str = "x") -> None:
    if x.dtype.kind == "c":
        raise TypeError(f"{label} must be real, but is {x.dtype}; take real() or abs() of it")


def as_floats(array: Array, label: str = "x") -> Array:
    """A real array as a contiguous one of floats: its own, or else float64."""
    require_real(array, label)
    return converted(array, np.result_type(array.dtype, 1.0))
