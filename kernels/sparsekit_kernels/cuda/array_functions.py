"""The NumPy functions, other than ufuncs, that accept GPU arrays."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .array import ARRAY_FUNCTIONS, DeviceArray, apply, as_operand, broadcast_shape, empty, full
from .elementwise import evaluate
from .launch import Number

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _implements(numpy_function: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Return a decorator that registers a function as the GPU version of one of NumPy's."""

    def register(function: _Function) -> _Function:
        ARRAY_FUNCTIONS[numpy_function] = function
        return function

    return register


@_implements(np.broadcast_to)
def broadcast_to(array: DeviceArray, shape: int | Sequence[int]) -> DeviceArray:
    shape = np.broadcast_shapes(shape)
    view = array.restride(shape, array.broadcast_steps(shape))
    view.setflags(write=False)
    return view


@_implements(np.result_type)
def result_type(*operands: Any) -> np.dtype[Any]:
    return np.result_type(*(x.dtype if isinstance(x, DeviceArray) else x for x in operands))


@_implements(np.may_share_memory)
def may_share_memory(a: object, b: object) -> bool:
    return isinstance(a, DeviceArray) and isinstance(b, DeviceArray) and a.may_overlap(b)


@_implements(np.real)
def real(val: DeviceArray) -> DeviceArray:
    return val


@_implements(np.imag)
def imag(val: DeviceArray) -> DeviceArray:
    return full(val.shape, 0, val.dtype)


@_implements(np.angle)
def angle(z: DeviceArray) -> DeviceArray:
    return apply(np.arctan2, 0, z)


@_implements(np.where)
def where(condition: object, x: object, y: object) -> DeviceArray:
    operands = [as_operand("where", operand) for operand in (condition, x, y)]
    out = empty(broadcast_shape(operands), result_type(*operands[1:]))
    evaluate(_select, (np.dtype(bool), out.dtype, out.dtype, out.dtype), operands, out)
    return out


@_implements(np.clip)
def clip(a: DeviceArray, a_min: object = None, a_max: object = None) -> DeviceArray:
    # The bound goes first because a tie yields the second operand, and -0.0 must survive.
    raised = a if a_min is None else apply(np.maximum, a_min, a)
    clipped: DeviceArray = raised if a_max is None else apply(np.minimum, a_max, raised)
    return clipped.copy() if clipped is a else clipped


@_implements(np.nan_to_num)
def nan_to_num(
    x: DeviceArray, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> DeviceArray:
    if x.dtype.kind != "f":
        return x.copy()
    limits, cast = np.finfo(x.dtype), x.dtype.type
    result = where(apply(np.isnan, x), cast(nan), x)
    result = where(x == np.inf, limits.max if posinf is None else cast(posinf), result)
    return where(x == -np.inf, limits.min if neginf is None else cast(neginf), result)


def _select(condition: bool, x: Number, y: Number) -> Number:
    return x if condition else y
