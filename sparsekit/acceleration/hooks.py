"""Hooks: replacements for SciPy's routines, which fall back on the original when they decline."""

import functools
import importlib
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

from sparsekit.acceleration.accounts import ACCOUNTS, CURRENT, timed
from sparsekit.support import loading

MIN_ENTRIES = 1 << 17  # for a call as light as a product with a vector; SciPy is as quick on fewer

SMALL = "small"

Routine: TypeAlias = Callable[..., Any]
Weight: TypeAlias = int | Callable[..., int | None]


class Declined(Exception):
    """Raised by a hook to pass the call to SciPy, before any change. The message is the reason."""


class Hook(NamedTuple):
    """A replacement for the routine ``name`` of one of SciPy's classes or modules.

    ``weight`` is the routine's work for each stored entry, relative to a product with a vector. It
    may also be a function of the call's arguments, which returns the total work, or None for a use
    of the routine that we do not serve.
    """

    owner: str  # within scipy.sparse
    name: str
    routine: str  # as the report calls it
    ours: str  # within `routines`
    weight: Weight = 1

    def serve(self, *args: object, **kwargs: object) -> object:
        """Call our version of the routine."""
        found = _loaded(self.ours)
        if isinstance(found, str):
            raise Declined(found)
        return found(*args, **kwargs)


@functools.cache
def _loaded(name: str) -> Routine | str:
    """Import one of our routines, or return why that fails. The program then runs on SciPy."""
    module, _, function = name.partition(".")
    try:
        with loading.alone():
            routines = importlib.import_module(f"sparsekit.acceleration.routines.{module}")
        found: Routine = getattr(routines, function)
    except Exception as error:  # as when a file of the program hides a module that Numba needs
        return f"our kernels cannot be loaded ({error!r})"
    return found


def make_replacement(hook: Hook, original: Routine) -> Routine:
    """Return a function that tries the hook on large input, and otherwise calls ``original``."""
    routine, weight, left = hook.routine, hook.weight, ACCOUNTS.left
    small, timed_original = (routine, SMALL), timed(original, routine)
    work_of = weight if callable(weight) else None

    @functools.wraps(original)
    def replacement(first: Any, /, *args: object, **kwargs: object) -> object:
        try:
            work = work_of(first, *args) if work_of else first.data.size * weight
        except (AttributeError, TypeError, IndexError, ZeroDivisionError):  # SciPy's to refuse
            work = None
        try:
            if work is None:
                return original(first, *args, **kwargs)
            if work < MIN_ENTRIES:
                left[small] += 1
                return original(first, *args, **kwargs)
            started, served_before = perf_counter(), CURRENT.served
            try:
                result = hook.serve(first, *args, **kwargs)
            except Declined as reason:
                left[routine, str(reason)] += 1
            else:
                ACCOUNTS.add_served(routine, perf_counter() - started, served_before)
                return result
            return timed_original(first, *args, **kwargs)
        except BaseException as error:  # the traceback is SciPy's, without this frame
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    return replacement
