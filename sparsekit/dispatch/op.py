"""The decorators of public functions: `op` for those on tensors, and `public` for the others."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import ParamSpec, Protocol, TypeVar

from sparsekit.dispatch.call import wrapper_of
from sparsekit.dispatch.errors import ERRORS, put_label
from sparsekit.dispatch.operands import kind_of
from sparsekit.dispatch.registry import OPS, Declaration, Function, Namespace
from sparsekit.dispatch.settings import Setting, parameters_of

P = ParamSpec("P")
R = TypeVar("R")


class OpDecorator(Protocol):
    """What `op` returns. ``tools/mypy_plugin.py`` gives the decorated function its signature."""

    def __call__(self, function: Function, /) -> Function: ...


def op(
    *numpy: Function,
    aliases: Sequence[str] = (),
    export: Namespace | None = "sparsekit",
    method: bool = False,
    in_place: bool = False,
    operator: str | None = None,
    gpu: bool = False,
    composite: bool = False,
) -> OpDecorator:
    """Declare an op: turn a function on sparse data and arrays into a public one on tensors.

    Parameters annotated from `sparsekit.dispatch.operands` are unwrapped and checked; the others
    are each a `Setting`. The result, annotated from `sparsekit.dispatch.results`, is wrapped, or
    copied to ``out`` unless it is there already. The call is recorded if an operand needs a
    gradient, a ``stop_gradient`` parameter is honoured, and errors get the op's name.

    Parameters
    ----------
    *numpy : the NumPy functions that call it
    aliases : its other names, as a function and as a method
    export : the namespace that exports it, or None if it is private
    method : whether it is a method of the tensors that its first parameter takes
    in_place : whether dense tensors have the method ``name_``, which passes themselves as ``out``
    operator : the name of Python's operator for it, such as "add" for ``+`` and ``+=``
    gpu : whether it computes only through a back end, and so runs on a GPU too
    composite : whether it only calls other ops, and so receives its operands as the user gave them
    """

    def declare(function: Function) -> Function:
        annotated = (
            (name, kind_of(one.annotation)) for name, one in parameters_of(function).items()
        )
        kinds = {name: kind for name, kind in annotated if kind}
        declaration = Declaration(
            kinds, numpy, tuple(aliases), export, method, in_place, operator, gpu, composite
        )
        wrapper = public(function) if composite else wrapper_of(function, declaration)
        OPS[wrapper] = declaration
        return wrapper

    return declare


elementwise_op = functools.partial(op, method=True, in_place=True, gpu=True)
neural_op = functools.partial(op, export="sparsekit.nn.functional")


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Check the settings of a public function that is not an op, and put its name on errors.

    The name of an ``__init__`` is that of the class. See `Setting` for what is checked.
    """
    every = (
        (sys.maxsize if one.kind == one.KEYWORD_ONLY else at, Setting(name, one.annotation))
        for at, (name, one) in enumerate(parameters_of(function).items())
    )
    settings = [(at, setting) for at, setting in every if setting.types]

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            for at, setting in settings:
                if at < len(args):
                    if type(args[at]) not in setting.plain:
                        setting.check(args[at])
                elif setting.name in kwargs:
                    setting.check(kwargs[setting.name])
            return function(*args, **kwargs)
        except ERRORS as error:
            named = type(args[0]) if function.__name__ == "__init__" else function
            put_label(error, named.__name__, is_op=True)
            raise

    return wrapper
