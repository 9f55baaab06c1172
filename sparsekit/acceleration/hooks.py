"""Hooks: replacements for SciPy's methods, which fall back on the original when they decline."""

import functools
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from scipy.sparse._base import _spbase

MIN_ENTRIES = 1 << 17  # for a call as light as a product with a vector; SciPy is as quick on fewer

SMALL = "small"

Method: TypeAlias = Callable[..., Any]
Weight: TypeAlias = int | Callable[..., int]


class Declined(Exception):
    """Raised by a hook to pass the call to SciPy, before any change. The message is the reason."""


class Hook(NamedTuple):
    """A declared replacement, ``serve``, for the method ``name`` of SciPy's class ``owner``."""

    owner: type
    name: str
    routine: str  # as the report calls it
    serve: Method
    weight: Weight


class Counters:
    """The calls that were served or left to SciPy. Threads that race may lose a count."""

    calls: Counter[str] = Counter()  # noqa: RUF012
    seconds: Counter[str] = Counter()  # noqa: RUF012
    left: Counter[tuple[str, str]] = Counter()  # noqa: RUF012


HOOKS: list[Hook] = []


def hook(owner: type, name: str, routine: str, weight: Weight = 1) -> Callable[[Method], Method]:
    """Declare the decorated function as the replacement for ``owner.name``.

    ``weight`` is its work for each stored entry, relative to a product with a vector. It may also
    be a function of the call's arguments that returns the total work.
    """

    def declare(serve: Method) -> Method:
        HOOKS.append(Hook(owner, name, routine, serve, weight))
        return serve

    return declare


def make_replacement(hook: Hook, original: Method) -> Method:
    """Return a method that tries the hook on large input, and otherwise calls ``original``."""
    _, _, routine, serve, weight = hook
    small, left = (routine, SMALL), Counters.left
    work_of = weight if callable(weight) else None

    @functools.wraps(original)
    def method(self: _spbase, /, *args: object, **kwargs: object) -> object:
        try:
            work = work_of(self, *args) if work_of else self.data.size * weight
        except (AttributeError, TypeError):  # let SciPy raise its own error for such operands
            work = -1
        if work < MIN_ENTRIES:
            left[small] += 1
            return original(self, *args, **kwargs)
        started = time.perf_counter()
        try:
            result = serve(self, *args, **kwargs)
        except Declined as reason:
            left[routine, str(reason)] += 1
        else:
            Counters.calls[routine] += 1
            Counters.seconds[routine] += time.perf_counter() - started  # type: ignore[assignment]
            return result
        return original(self, *args, **kwargs)

    return method
