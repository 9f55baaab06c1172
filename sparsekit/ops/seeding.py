"""The random state that weights, dropout and `random` draw from."""

import operator
from typing import SupportsIndex

import numpy as np


class _State:
    generator = np.random.default_rng()


def seed(seed: SupportsIndex) -> None:
    """Make initial weights, dropout and `random` repeatable. NumPy's own state is left alone.

    Examples
    --------
    >>> sk.seed(7)
    >>> first = sk.random((5, 5), 0.2)
    >>> sk.seed(7)
    >>> sk.allclose(first, sk.random((5, 5), 0.2))
    True
    """
    if not isinstance(seed, SupportsIndex):
        raise TypeError(f"seed: the seed must be an integer, not {seed!r}")
    if operator.index(seed) < 0:
        raise ValueError(f"seed: the seed must be 0 or more, not {seed}")
    _State.generator = np.random.default_rng(operator.index(seed))


def generator() -> np.random.Generator:
    """The process's generator. Ask for it at each use, since `seed` replaces it."""
    return _State.generator
