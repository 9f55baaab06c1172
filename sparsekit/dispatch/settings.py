"""Run-time checks of settings, the arguments that are not operands, against their annotations.

Without them a misplaced argument would count as a true flag, or be ignored as Paddle's ``name``.
"""

import inspect
import numbers
import reprlib
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from sparsekit.dispatch.tape import Variable, is_tracked

_DESCRIPTIONS = {
    bool: "True or False",
    int: "an integer",
    float: "a real number",
    complex: "a number",
    str: "a string",
    NoneType: "None",
}
_ALSO_TAKES = {bool: {NoneType}, float: {bool, int}, complex: {bool, int, float}}
_OF_DTYPE_KIND = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_OF_CLASS = {numbers.Real: float, numbers.Complex: complex, numbers.Number: float, str: str}
_COMMON = frozenset({*_DESCRIPTIONS, tuple, list, slice, np.ndarray})


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return a function's parameters by name, with string annotations evaluated."""
    namespace = inspect.unwrap(function).__globals__
    return {
        name: one.replace(annotation=eval(one.annotation, namespace))
        if isinstance(one.annotation, str)
        else one
        for name, one in inspect.signature(function).parameters.items()
    }


class Setting:
    """The check of one parameter. It applies if the annotation has only scalars and `Literal`."""

    def __init__(self, name: str, annotation: object) -> None:
        is_union = get_origin(annotation) in (UnionType, Union)
        members = get_args(annotation) if is_union else (annotation,)
        self.name = name
        self.choices = [
            choice for one in members if get_origin(one) is Literal for choice in get_args(one)
        ]
        scalars = [one for one in members if get_origin(one) is not Literal]
        every = (*dict.fromkeys([*scalars, *map(type, self.choices)]),)
        self.types = every if all(one in _DESCRIPTIONS for one in every) else ()
        wider = (also for one in scalars for also in _ALSO_TAKES.get(one, ()))
        # Arguments of these types need no `check`.
        self.plain = frozenset({*scalars, *wider}) if self.types else _COMMON

    def check(self, given: Any) -> None:
        """Raise TypeError for an argument of another type, and ValueError for a wrong choice."""
        if type(given) is str and given in self.choices:
            return
        if is_tracked(given):
            raise ValueError(
                f"{self.name} is a constant, and gets no gradient; pass its item() or detach()"
            )
        if not self.types:
            return
        found = _scalar_type(given)
        if found in self.plain or (bool in self.types and found is int and int(given) in (0, 1)):
            return
        if found in self.types:
            if given in self.choices:
                return
            choices = ", ".join(map(repr, self.choices))
            number = "a number or " if self.plain & {int, float} else ""
            raise ValueError(f"{self.name} must be {number}one of {choices}, not {given!r}")
        is_array = getattr(given, "ndim", 0)
        shown = f"an array of shape {tuple(given.shape)}" if is_array else reprlib.repr(given)
        if self.name == "name":
            shown += "; pass the arguments that follow the required ones by keyword"
        expected = " or ".join(_DESCRIPTIONS[one] for one in self.types)
        raise TypeError(f"{self.name} must be {expected}, not {shown}")


def _scalar_type(given: object) -> type | None:
    """Return the Python scalar type that a value, such as a NumPy scalar, counts as; or None."""
    if type(given) in _DESCRIPTIONS:
        return type(given)
    if isinstance(given, np.ndarray | np.generic | Variable) and not isinstance(given, str):
        data = given._storage if isinstance(given, Variable) else given
        return None if data.ndim else _OF_DTYPE_KIND.get(data.dtype.kind)
    if hasattr(given, "__index__"):
        return int
    return next((found for kind, found in _OF_CLASS.items() if isinstance(given, kind)), None)
