"""`fuse`: trace a function with stand-ins for its sparse arguments, and run it as one pass."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar, overload

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.mode import is_recording, no_grad
from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.tape import is_tracked, wrap
from sparsekit.fusion.lowering import lowered
from sparsekit.fusion.strategy import Strategy, as_strategy
from sparsekit.fusion.symbol import (
    REFUSALS,
    Symbol,
    UnfusableError,
    not_compilable,
    require_fusable,
)
from sparsekit.storage.arrays import differs
from sparsekit.storage.scipy_exchange import is_scipy
from sparsekit.tensor.sparse import SparseTensor

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


@overload
def fuse(fn: F, strategy: Sequence[tuple[str, int]] = ...) -> F: ...
@overload
def fuse(fn: None = None, strategy: Sequence[tuple[str, int]] = ...) -> Callable[[F], F]: ...
@public
def fuse(
    fn: Function | None = None,
    strategy: Sequence[tuple[str, int]] = (("static", 2), ("dynamic", 10)),
) -> Function:
    """Compile an element-wise function of sparse tensors, arrays and numbers into one pass.

    The result has the pattern, fill, dtype and values that ``fn`` itself gives, without its
    intermediate tensors. Dense operands may broadcast, as a row or a column does. Calls that need
    a gradient or give a dense result, or have hybrid, complex, float16 or GPU operands, or sparse
    ones of several shapes, run ``fn`` as it is.

    Parameters
    ----------
    fn : callable
        Made of operators and of sparsekit's or NumPy's element-wise functions, with ``where`` in
        place of ``if``. It is traced on each call and may then run again, so it should have no
        side effects. Left out, the result is a decorator.
    strategy : list of (behaviour, depth) pairs
        Each allows ``depth`` specialisations, in order. A "static" one remembers the merge of
        particular patterns, and a "dynamic" one merges any on the fly. Further calls run unfused.

    Returns
    -------
    callable
        It takes the arguments of ``fn``, and raises TypeError if ``fn`` is not element-wise.

    Examples
    --------
    >>> @sk.fuse
    ... def blend(x, y, weight):
    ...     return weight * x + (1 - weight) * y
    >>> blend(sk.from_dense([4.0, 0.0, 0.0]), sk.from_dense([0.0, 0.0, 8.0]), 0.25).to_numpy()
    array([1., 0., 6.])
    """
    pairs = as_strategy(strategy)
    if fn is None:
        return functools.partial(fuse, strategy=pairs)
    if not callable(fn):
        raise TypeError(f"fn must be a function, not {type(fn).__name__}")
    specialisations = Strategy(pairs)

    @functools.wraps(fn)
    def fused(*args: Any, **kwargs: Any) -> Any:
        with errors_named("fuse"):
            call = _Call(fn, args, kwargs).replacing(_as_tensor)
            with contextlib.suppress(UnfusableError):
                return _in_one_pass(call, specialisations)
        return call.run()

    return fused


class _StandIn(SparseTensor, wraps=[Symbol]):
    """The tensor that a function receives in place of a sparse one while it is traced."""

    __slots__ = ()
    _storage: Symbol

    @property
    def layout(self) -> str:  # type: ignore[override]
        return str(self._storage.model.layout)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The class of the real tensor, so that ``isinstance`` gives the same answer."""
        return type(wrap(self._storage.model))

    def __getattr__(self, name: str) -> Any:
        """Raise TypeError for a layout's own attribute, such as ``crows``: it is untraceable."""
        getattr(self.__class__, name)
        return self._storage.values

    def sparse_dim(self) -> int:
        return int(wrap(self._storage.model).sparse_dim())

    def __bool__(self) -> NoReturn:
        raise not_compilable(
            "if, and, or, not, min and max cannot be compiled, since their outcome differs from "
            "cell to cell; use where(), &, |, ~, minimum() or maximum()"
        )

    def __float__(self) -> NoReturn:
        raise not_compilable(
            "float(), int() and the math module cannot be compiled, since they take one number; "
            "use astype(), and sparsekit's or NumPy's functions"
        )

    __complex__ = __index__ = __trunc__ = __float__

    def __repr__(self) -> str:
        return f"<traced tensor of shape {self.shape} and dtype {self.dtype}>"


class _Call:
    """A function with its arguments, kept so that it can be called later."""

    def __init__(self, function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs

    def replacing(self, replace: Function) -> "_Call":
        kwargs = {name: replace(value) for name, value in self.kwargs.items()}
        return _Call(self.function, [*map(replace, self.args)], kwargs)

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)


def _as_tensor(value: object) -> object:
    """Convert a SciPy matrix to a tensor, and leave anything else unchanged."""
    return wrap(data_of(value)) if is_scipy(value) else value


def _stand_in(value: object) -> object:
    """Replace a sparse tensor with a `_StandIn`, and leave anything else unchanged."""
    if not isinstance(value, SparseTensor):
        return value
    data = value._storage.coalesced
    return wrap(Symbol(None, [data], data.fill))


def _in_one_pass(call: _Call, strategy: Strategy) -> object:
    """Trace, compile and run a call, or raise `UnfusableError`."""
    given = [*call.args, *call.kwargs.values()]
    # Given stand-ins, the call is part of another fused function.
    if not strategy or any(is_tracked(one) or isinstance(one, _StandIn) for one in given):
        raise UnfusableError
    require_fusable([one._storage.coalesced for one in given if isinstance(one, SparseTensor)])
    root = _traced(call.replacing(_stand_in))
    computed = strategy.compute(lowered(root))
    if computed is None:
        raise UnfusableError
    pattern, values, stays = computed
    if root.is_pruned:
        stays = differs(values, root.fill)
    result = type(root.model)(pattern, values, root.fill, root.index_dtype)
    return wrap(result if stays is None else result.keeping(stays))


def _traced(call: _Call) -> Symbol:
    """Run a call on stand-ins, and return the symbol of its result."""
    refusals = REFUSALS.get()
    try:
        result = call.run()
    except TypeError:
        # Recording reads values. If only that failed, a tensor in the closure needs a gradient.
        if is_recording() and _traces_without_gradients(call):
            raise UnfusableError from None
        raise
    if REFUSALS.get() != refusals:  # it caught a tracing error, so it may have taken another branch
        raise UnfusableError
    if not isinstance(result, SparseTensor):
        raise TypeError(f"the function must return one sparse tensor, not {type(result).__name__}")
    if not isinstance(result, _StandIn) or is_tracked(result) or result._storage.function is None:
        raise UnfusableError
    symbol: Symbol = result._storage
    if symbol.is_dense:
        raise UnfusableError
    return symbol


def _traces_without_gradients(call: _Call) -> bool:
    """Return whether the call can be traced when gradients are switched off."""
    with no_grad(), contextlib.suppress(TypeError):
        call.run()
        return True
    return False
