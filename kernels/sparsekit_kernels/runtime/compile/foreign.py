"""Compile a user's Python function of two numbers, for kernels to call by its address.

So no kernel is specialised for it, and none on disk depends on it. In memory it is cached by its
code and by the constants that the code reads, since Numba freezes those.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from sparsekit_kernels.runtime.compile.compiler import jit_enabled
from sparsekit_kernels.runtime.compile.ir import (
    Builder,
    Context,
    Definition,
    Type,
    Value,
    intrinsic,
)
from sparsekit_kernels.runtime.compile.launcher import call_address

_jit = numba.njit(error_model="numpy", boundscheck=True)


class Foreign(NamedTuple):
    """The machine code of a user's function, and the dtype that it returns."""

    address: int
    returned: np.dtype[Any]
    owner: object  # of the machine code


@dataclass(frozen=True)
class _Source:
    """A function as a cache key, compared by its `_identity`."""

    identity: Hashable
    function: Any = field(compare=False)


def foreign(function: Callable[..., Any], dtype: np.dtype[Any], is_swapped: bool) -> Foreign:
    """Compile ``function(a, b)``, or ``function(b, a)``, for ``dtype``; or raise TypeError."""
    function = getattr(function, "py_func", function)
    return _compiled(_Source(_identity(function), function), dtype, is_swapped)


@functools.lru_cache(maxsize=64)
def _compiled(source: _Source, dtype: np.dtype[Any], is_swapped: bool) -> Foreign:
    pair = (numba.from_dtype(dtype),) * 2
    with jit_enabled():
        try:
            inner = source.function
            inner = _jit(inner) if isinstance(inner, FunctionType) else inner
            outer = _jit((lambda a, b: inner(b, a)) if is_swapped else (lambda a, b: inner(a, b)))
            outer.compile(pair)
        except Exception as error:  # Numba's refusals have no common class
            raise TypeError(
                f"the function cannot be compiled for two numbers of {dtype}; it may use "
                "arithmetic, comparisons, if, and the scalar functions of math and NumPy"
            ) from error
    compiled = outer.overloads[pair]
    returned = compiled.signature.return_type
    if not isinstance(returned, types.Number | types.Boolean):
        raise TypeError(f"the function must always return one number, but returns {returned}")
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return Foreign(address, as_dtype(types.unliteral(returned)), outer)


def _identity(value: object, names: Sequence[str] = (), depth: int = 0) -> Hashable:
    """Return a hashable key that changes whenever a value's compiled meaning would.

    For a function, it covers the code and the globals, defaults and closure variables that it
    reads. ``names`` are the attributes that the code may look up in a module.
    """
    if isinstance(value, FunctionType) and not depth:
        names = _names_in(value.__code__)
        read = [value.__globals__.get(name) for name in names]
        read += [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, _identity((value.__defaults__, *read), names, 1)
    if isinstance(value, tuple):
        return tuple(_identity(item, names, depth) for item in value)
    if isinstance(value, ModuleType) and depth <= 2:
        return value, _identity(tuple(map(vars(value).get, names)), names, depth + 1)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, int | float | complex | np.generic):  # 1, 1.0 and True differ, as zeros do
        return f"{type(value)} {value!r}"
    return value if isinstance(value, Hashable) else id(value)


def _names_in(code: CodeType) -> list[str]:
    """Return the global and attribute names that a code object, or any nested in it, uses."""
    nested = [one for one in code.co_consts if isinstance(one, CodeType)]
    return [*code.co_names, *(name for one in nested for name in _names_in(one))]


@intrinsic
def call_foreign(_: object, address: Type, returned: Type, args: Type) -> Definition:
    """Call a `Foreign`, whose result has the dtype of the span ``returned``."""

    def generate(context: Context, builder: Builder, _: object, values: Sequence[Value]) -> Value:
        unpacked = cgutils.unpack_tuple(builder, values[2], len(args))
        return call_address(context, builder, values[0], args.types, unpacked, returned.dtype)

    return returned.dtype(types.int64, returned, args), generate
