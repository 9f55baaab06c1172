"""`no_grad`, and the flag that it clears. Each thread, greenlet and asyncio task has its own."""

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_RECORDING = ContextVar("recording", default=True)
# The open `no_grad` blocks, newest first, each with the flag to restore. This is not kept on the
# `_NoGrad` object, which threads may share.
_ENTERED: ContextVar[tuple[tuple[object, bool], ...]] = ContextVar("entered", default=())

is_recording = _RECORDING.get


class _NoGrad:
    """The context manager and decorator that `no_grad` returns."""

    def __enter__(self) -> None:
        _ENTERED.set(((self, _RECORDING.get()), *_ENTERED.get()))
        _RECORDING.set(False)

    def __exit__(self, *error: object) -> None:
        entered = _ENTERED.get()
        for at, (block, was_recording) in enumerate(entered):
            if block is self:
                _RECORDING.set(was_recording)
                _ENTERED.set(entered[:at] + entered[at + 1 :])
                return

    def __call__(self, function: F) -> F:
        """Return ``function``, wrapped so that it records no gradients.

        A generator or a coroutine runs after the call has returned, so each of its steps is
        wrapped.
        """

        def plain(*args: object, **kwargs: object) -> object:
            before = _RECORDING.get()
            try:  # unlike ``with``, this restores the flag wherever a Ctrl-C arrives
                _RECORDING.set(False)
                return function(*args, **kwargs)
            finally:
                _RECORDING.set(before)

        def generator(*args: object, **kwargs: object) -> Generator[object, object, object]:
            return (yield from _UnrecordedSteps(function(*args, **kwargs)))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await _UnrecordedSteps(function(*args, **kwargs))

        async def async_generator(*args: Any, **kwargs: Any) -> Any:
            items = function(*args, **kwargs)
            step = items.asend(None)
            while True:  # there is no ``yield from`` for these
                try:
                    item = await _UnrecordedSteps(step)
                except StopAsyncIteration:
                    return
                try:
                    step = items.asend((yield item))
                except BaseException as error:
                    step = items.athrow(error)

        wrapper: Callable[..., Any] = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isasyncgenfunction(function):
            wrapper = async_generator
        return cast(F, functools.wraps(function)(wrapper))


class _UnrecordedSteps(Generator[Any, Any, Any]):
    """A generator or a coroutine, wrapped so that each step runs under `no_grad`."""

    def __init__(self, steps: Generator[Any, Any, Any]) -> None:
        self._steps = steps

    def __await__(self) -> "_UnrecordedSteps":
        return self

    def send(self, value: object) -> object:
        with _NoGrad():
            return self._steps.send(value)

    def throw(self, *error: Any) -> object:
        with _NoGrad():
            return self._steps.throw(*error)


def no_grad() -> _NoGrad:
    """Record no gradients inside a ``with`` block, or a decorated function, generator or coroutine.

    Other threads are not affected.

    Examples
    --------
    >>> x = sk.to_tensor([1.0, 2.0], stop_gradient=False)
    >>> with sk.no_grad():
    ...     (x * 2).stop_gradient
    True
    """
    return _NoGrad()
