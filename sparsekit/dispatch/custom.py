"""`custom_gradient`, which records a user's function and its gradient rule as one graph node."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.memory import Watch
from sparsekit.dispatch.mode import no_grad
from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.snapshots import snapshot
from sparsekit.dispatch.tape import Node, Variable, as_gradient_of, is_tracked, stored, wrap
from sparsekit.storage.arrays import Array, read_only
from sparsekit.storage.places import converted
from sparsekit.storage.scipy_exchange import is_scipy
from sparsekit.storage.sparse import SparseBase


@public
def custom_gradient(
    function: Callable[..., tuple[Any, Callable[[Any], Any]]],
) -> Callable[..., Any]:
    """Give a gradient to a function that computes by any means, such as another library's solver.

    The function gets its arguments detached, and returns ``(result, backward)``. The decorated
    function returns the result alone, which is one array or tensor: a tensor if it has a gradient.

    ``backward`` gets the gradient of the result as a tensor. It returns that of the one positional
    argument, or a tuple with one for each: of its shape, dense or sparse, or None for zero. It runs
    once in each backward pass.

    Examples
    --------
    >>> @sk.custom_gradient
    ... def cube_root(x):
    ...     root = np.cbrt(x.numpy())
    ...     return root, lambda grad: grad / (3 * root**2)
    >>> x = sk.to_tensor([8.0], stop_gradient=False)
    >>> cube_root(x).backward()
    >>> 12 * x.grad
    DenseTensor([1.])
    """
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")
    name = getattr(function, "__name__", type(function).__name__)

    @functools.wraps(function)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        if _holds_tracked([*kwargs.values(), *(one for one in args if not is_tracked(one))]):
            raise ValueError(
                f"{name}: pass a tensor that needs a gradient by position, and not inside a list; "
                "stack() joins several"
            )
        needed = [at for at, one in enumerate(args) if is_tracked(one)]
        given = [*map(_detached_argument, args)] if needed else args
        named = {key: _detached_argument(one) for key, one in kwargs.items()} if needed else kwargs
        returned = function(*given, **named)
        if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
            raise TypeError(f"{name} must return (result, backward), to have a custom gradient")
        result, backward = returned
        if is_tracked(result):
            raise ValueError(
                f"{name}: the result depends on a tensor that needs a gradient but is no argument; "
                "pass it as one, or detach() it"
            )
        if not needed:
            return result
        data = data_of(result)
        tensor = wrap(data if isinstance(data, SparseBase) else converted(data, copy=True))
        if data.dtype.kind in "fc":
            rule = _CustomRule(name, backward, given, [*named.values()], data, needed)
            tensor._node = Node(
                [(args[at]._node, functools.partial(rule.pull, at)) for at in needed]
            )
        return tensor

    return recorded


def _holds_tracked(value: object) -> bool:
    """Return whether ``value``, or anything nested in it, is a tensor that is being recorded."""
    if isinstance(value, dict):
        value = [*value.values()]
    return any(map(_holds_tracked, value)) if isinstance(value, list | tuple) else is_tracked(value)


def _detached_argument(argument: object) -> object:
    """Return an argument that ``backward`` may keep: a tensor detached, or an array copied."""
    if isinstance(argument, Variable):
        data = argument._storage
        return wrap(data if isinstance(data, SparseBase) else read_only(data))
    return (
        snapshot(argument) if isinstance(argument, np.ndarray) or is_scipy(argument) else argument
    )


class _CustomRule:
    """The user's ``backward`` for one call. It runs once per pass, for all the arguments."""

    def __init__(
        self,
        name: str,
        backward: Callable[[Any], Any],
        args: Sequence[Any],
        others: Sequence[Any],
        result: SparseBase | Array,
        needed: list[int],
    ) -> None:
        self._name, self._backward, self._args, self._result = name, backward, args, result
        data = (one._storage for one in (*args, *others) if isinstance(one, Variable))
        self._watches = [
            Watch(one.unordered_values if isinstance(one, SparseBase) else one) for one in data
        ]
        self._last = needed[-1]
        self._shared: tuple[Array, Sequence[Any]] | None = None  # cached during one pass

    def pull(self, at: int, grad: Array) -> Array:
        """Return the gradient of positional argument ``at``, given that of the result."""
        shared = self._shared
        if shared is None or shared[0] is not grad:
            shared = grad, self._gradients(grad)
        self._shared = None if at == self._last else shared
        argument, gradient = self._args[at], shared[1][at]
        data = argument._storage
        if gradient is None:
            return np.zeros(stored(data).shape, data.dtype)
        with errors_named(f"{self._name}: the gradient of argument {at}"), no_grad():
            found = wrap(data_of(gradient))
            seed: Array = argument._as_output_gradient(
                found if data.dtype.kind == "c" else found.real()
            )
        return seed

    def _gradients(self, grad: Array) -> Sequence[Any]:
        """Call the user's ``backward``, and return its gradient for each positional argument."""
        if any(watch.has_changed for watch in self._watches):
            raise ValueError(
                f"backward: an argument of {self._name} was changed in place; change a copy instead"
            )
        with no_grad():
            found = self._backward(wrap(as_gradient_of(self._result, converted(grad, copy=True))))
        gradients = found if isinstance(found, tuple) else (found,)
        if len(gradients) != len(self._args):
            raise ValueError(
                f"backward: {self._name} has {len(self._args)} positional arguments, but its "
                f"backward returned {len(gradients)} gradients; give None for those that have none"
            )
        return gradients
