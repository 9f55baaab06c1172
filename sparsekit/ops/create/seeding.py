"""The random state that weights, dropout and `random` draw from."""

import contextlib
import operator
import os
import reprlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import numpy as np

from sparsekit.dispatch.op import public
from sparsekit.storage.annotations import Seed


class _Stream:
    """A generator, and the seeds of the processes that are forked while it is in use."""

    def __init__(self, seeds: np.random.SeedSequence) -> None:
        self.seeds, self.generator = seeds, np.random.default_rng(seeds)


class _State:
    """The process's random stream, and the seeds that a forking thread hands to its child."""

    stream = _Stream(np.random.SeedSequence())
    forking = threading.local()


def _before_fork() -> None:
    (_State.forking.seeds,) = _State.stream.seeds.spawn(1)


def _after_fork_in_child() -> None:
    _State.stream = _Stream(_State.forking.seeds)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)

_OVERRIDE: ContextVar[Callable[[], np.random.Generator] | None] = ContextVar(
    "override", default=None
)


@public
def seed(seed: int) -> None:
    """Make initial weights, dropout and `random` repeatable. NumPy's own state is left alone.

    A forked process draws other numbers than its parent and its siblings. They too are repeatable:
    they follow from the seed, and from how many forks came before.

    Examples
    --------
    >>> sk.seed(7)
    >>> first = sk.random((5, 5), 0.2)
    >>> sk.seed(7)
    >>> sk.allclose(first, sk.random((5, 5), 0.2))
    True
    """
    if operator.index(seed) < 0:
        raise ValueError(f"the seed must be 0 or more, not {seed}")
    _State.stream = _Stream(np.random.SeedSequence(operator.index(seed)))
    _OVERRIDE.set(None)


def generator() -> np.random.Generator:
    """Return the current generator. Call this at each use, since `seed` replaces it."""
    override = _OVERRIDE.get()
    return _State.stream.generator if override is None else override()


@contextlib.contextmanager
def drawing_from(choose: Callable[[], np.random.Generator]) -> Iterator[None]:
    """Make this thread draw from the generator ``choose()``, which is called on first use."""
    outer = _OVERRIDE.get()

    def override() -> np.random.Generator:
        _OVERRIDE.set(outer)
        chosen = choose()
        _OVERRIDE.set(lambda: chosen)
        return chosen

    token = _OVERRIDE.set(override)
    try:
        yield
    finally:
        _OVERRIDE.reset(token)


def undisturbed() -> contextlib.AbstractContextManager[None]:
    """Return a context whose random draws leave the seeded stream where it is."""
    return drawing_from(lambda: np.random.default_rng(0))


def generator_from(source: Seed | None) -> np.random.Generator:
    """Return the generator for an op's ``seed`` argument."""
    try:
        return np.random.default_rng(source)
    except (TypeError, ValueError) as error:
        shown = reprlib.repr(source)
        raise type(error)(f"a seed is an integer from 0, or a Generator, not {shown}") from None
