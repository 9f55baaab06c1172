"""The table from each NumPy function that we implement to our function of the same signature.

Most come from the ops' declarations. Those that take more than a renaming are in this package's
other modules.
"""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from sparsekit.dispatch.registry import OPS, Function
from sparsekit.dispatch.tape import Variable
from sparsekit.ops.create.conversion import copy_into
from sparsekit.storage.arrays import Array

if TYPE_CHECKING:
    from sparsekit.tensor.base import Tensor as Tensor
    from sparsekit.tensor.sparse import SparseTensor as SparseTensor
else:  # those classes are built on this package
    Tensor = SparseTensor = Variable

Out: TypeAlias = Tensor | Array | None
F = TypeVar("F", bound=Function)

TABLE: dict[Function, Function] = {}
SPARSE_ONLY: set[Function] = set()

_OUR_NAMES = {"axes": "perm", "k": "diagonal", "correction": "ddof"}  # for NumPy's parameters


def implements(*functions: Function) -> Callable[[F], F]:
    """Register a function that has NumPy's parameters, or those of them that it supports."""

    def register(ours: F) -> F:
        TABLE.update(dict.fromkeys(functions, ours))
        return ours

    return register


def sparse_only(function: Function) -> Callable[[F], F]:
    """Register a function that is used only if an operand is sparse; NumPy handles the rest."""
    SPARSE_ONLY.add(function)
    return implements(function)


def with_signature_of(function: Function, ours: Function, operands: int = 1) -> Function:
    """Return ``ours``, adapted to the parameter names and order of NumPy's ``function``.

    The first ``operands`` arguments are passed by position, and the others by name. The adapter
    returns NotImplemented for a parameter that ``ours`` lacks.
    """
    names = [*inspect.signature(function).parameters]
    accepted = frozenset(inspect.signature(ours).parameters)

    def call(*args: object, **kwargs: object) -> object:
        named = dict(zip(names, args, strict=False), **kwargs)  # NumPy has checked that they fit
        leading = [named.pop(name) for name in names[:operands]]
        if named.get("correction", 0) is None:
            del named["correction"]
        if named.get("ddof") and "correction" in named:
            raise ValueError(f"{function.__name__}: pass ddof or correction, not both")
        out = None if "out" in accepted else named.pop("out", None)
        named = {key if key in accepted else _OUR_NAMES.get(key, key): named[key] for key in named}
        if not named.keys() <= accepted:
            return NotImplemented
        result = ours(*leading, **named)
        return result if out is None else copy_into(result, out=out)

    return call


def add_declared() -> None:
    """Add to the table the NumPy functions that the imported ops have declared."""
    for op, declaration in OPS.items():
        for function in declaration.numpy:
            count = len(declaration.operands)
            is_ufunc = isinstance(function, np.ufunc)
            TABLE[function] = op if is_ufunc else with_signature_of(function, op, count)
