"""Install and remove the hooks, and report what they did."""

import functools
import os
import threading
from collections import Counter
from typing import Any, NamedTuple, Self

import scipy

from sparsekit.acceleration import conversions, elementwise, products, selection  # noqa: F401
from sparsekit.acceleration.hooks import HOOKS, Counters, Method, make_replacement
from sparsekit.dispatch.callers import warn

TESTED_RELEASES = "1.15", "1.16", "1.17", "1.18"

_lock = threading.RLock()
_active: set["Acceleration"] = set()

if hasattr(os, "register_at_fork"):  # or a child could inherit the lock while it is held
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Served(NamedTuple):
    """The number of calls of one routine that ran on our kernels, and their total time."""

    calls: int
    seconds: float


class Acceleration:
    """What `accelerate` returns. ``print`` it for a table of `served` and `left`.

    It counts the calls of all threads, from its start until now or until it stopped.
    """

    def __init__(self) -> None:
        self._start = _counts()
        self._end: list[Counter[Any]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Restore SciPy's own routines, unless another acceleration is still under way."""
        with _lock:
            self._end = self._end or _counts()
            if _active == {self}:
                for owner, name, original, _ in _replacements():
                    setattr(owner, name, original)
            _active.discard(self)

    @property
    def served(self) -> dict[str, Served]:
        """By routine, the ``calls`` that ran on our kernels, and their ``seconds``."""
        calls, seconds, _ = self._so_far()
        return {routine: Served(count, seconds[routine]) for routine, count in calls.items()}

    @property
    def left(self) -> dict[tuple[str, str], int]:
        """By routine and reason, the calls that were left to SciPy."""
        return dict(self._so_far()[2])

    def _so_far(self) -> list[Counter[Any]]:
        """Return the growth of each counter since this acceleration started."""
        return [end - start for start, end in zip(self._start, self._end or _counts(), strict=True)]

    def __repr__(self) -> str:
        served = sorted(self.served.items(), key=lambda item: -item[1].seconds)
        lines = [f"{'Served by sparsekit':<58}{'calls':>10}{'seconds':>10}"]
        lines += [f"  {name:<56}{calls:>10,}{seconds:>10.3f}" for name, (calls, seconds) in served]
        lines += ["Left to SciPy"]
        lines += [f"  {': '.join(why):<56}{calls:>10,}" for why, calls in sorted(self.left.items())]
        return "\n".join(lines)


def accelerate() -> Acceleration:
    """Run `scipy.sparse` on our threaded kernels, in this process, from now on.

    In a ``with`` statement it lasts until the block ends; blocks may nest. Types, dtypes, stored
    entries and errors stay SciPy's. Only rounding may differ, and the order within a row where
    SciPy promises none. Small matrices and rare dtypes are left to SciPy.

    Returns
    -------
    An object that prints as a table of what was served and what was left. It has these as the dicts
    ``served`` and ``left``, and a method ``stop()``.

    Examples
    --------
    >>> import scipy.sparse
    >>> a = scipy.sparse.eye_array(200_000, format="csr")
    >>> with sk.accelerate() as report:
    ...     y = a @ np.ones(200_000)
    >>> report.served["product with a vector"].calls
    1
    """
    acceleration = Acceleration()
    if ".".join(scipy.__version__.split(".")[:2]) not in TESTED_RELEASES:
        warn(
            f"accelerate: nothing is changed, since SciPy {scipy.__version__} has not been tested; "
            f"upgrade sparsekit, or install a SciPy from {TESTED_RELEASES[0]} to "
            f"{TESTED_RELEASES[-1]}"
        )
        return acceleration
    with _lock:
        for owner, name, _, ours in _replacements():
            setattr(owner, name, ours)
        _active.add(acceleration)
    return acceleration


@functools.cache
def _replacements() -> list[tuple[type, str, Method, Method]]:
    """Return each hooked class and method name, with SciPy's method and ours."""
    originals = [vars(hook.owner)[hook.name] for hook in HOOKS]
    return [
        (hook.owner, hook.name, original, make_replacement(hook, original))
        for hook, original in zip(HOOKS, originals, strict=True)
    ]


def _counts() -> list[Counter[Any]]:
    return [Counters.calls.copy(), Counters.seconds.copy(), Counters.left.copy()]
