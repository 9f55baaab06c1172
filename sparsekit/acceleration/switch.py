"""`accelerate`, and the report of what it did."""

import os
import sys
import threading
from time import perf_counter
from typing import NamedTuple, Self

from sparsekit.acceleration.accounts import ACCOUNTS, Accounts
from sparsekit.acceleration.imports import ImportWatcher
from sparsekit.acceleration.patches import PACKAGES, Patches

BLAS_SPIN = "18"  # the log2 of the cycles for which OpenBLAS's idle threads spin: about 0.1 ms

_SHOWN_SHARE = 0.001  # of the run. A routine of SciPy's that took less gets no line of its own

_lock = threading.RLock()
_active: set["Acceleration"] = set()

if hasattr(os, "register_at_fork"):  # or a child could inherit the lock while it is held
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def _patch_if_active(package: str) -> None:
    with _lock:
        if _active:
            PATCHES.apply(package)


PATCHES = Patches(ImportWatcher(PACKAGES, _patch_if_active))


class Served(NamedTuple):
    """The number of calls of one routine that ran on our kernels, and their total time."""

    calls: int
    seconds: float


class Acceleration:
    """What `accelerate` returns. ``print`` it for a table of where the time went.

    It counts the calls of all threads, from its start until now or until it stopped.
    """

    def __init__(self) -> None:
        self._start = perf_counter(), ACCOUNTS.snapshot()
        self._end: tuple[float, Accounts] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Restore SciPy's own routines, unless another acceleration is still under way."""
        with _lock:
            self._end = self._end or (perf_counter(), ACCOUNTS.snapshot())
            if _active == {self}:
                PATCHES.stop()
                if direct := sys.modules.get("sparsekit.acceleration.routines.direct"):
                    direct.LATEST_PATTERN.clear()
            _active.discard(self)

    @property
    def served(self) -> dict[str, Served]:
        """Map each routine to its ``calls`` that ran on our kernels, and their ``seconds``."""
        calls, seconds, _, _ = self._so_far()[1]
        return {name: Served(count, seconds.get(name, 0.0)) for name, count in calls.items()}

    @property
    def left(self) -> dict[tuple[str, str], int]:
        """Map each pair of a routine and a reason to the number of calls left to SciPy."""
        return self._so_far()[1].left

    def _so_far(self) -> tuple[float, Accounts]:
        """Return the seconds since this acceleration started, and the growth of the accounts."""
        (then, before), (now, after) = self._start, self._end or (perf_counter(), ACCOUNTS)
        return now - then, after.snapshot().since(before)

    def __repr__(self) -> str:
        whole, (calls, served, left, unserved) = self._so_far()

        def line(label: str, count: int | None = None, seconds: float | None = None) -> str:
            shown = "" if count is None else f"{count:,}"
            time = "" if seconds is None else f"{seconds:>10.3f}{seconds / (whole or 1):>8.0%}"
            return f"{label:<58}{shown:>10}{time}".rstrip()

        lines = [
            f"{'':<58}{'calls':>10}{'seconds':>10}{'share':>8}",
            line("Whole run", None, whole),
        ]
        lines += [line("Served by sparsekit", sum(calls.values()), sum(served.values()))]
        lines += [line(f"  {name}", calls.get(name), served[name]) for name in _longest(served)]
        lines += [line("Left to SciPy", None, sum(unserved.values()))]
        shown = [name for name in _longest(unserved) if unserved[name] >= _SHOWN_SHARE * whole]
        lines += [line(f"  {name}", None, unserved[name]) for name in shown]
        lines += ["Why calls were not served"] if left else []
        lines += [line(f"  {': '.join(why)}", count) for why, count in sorted(left.items())]
        return "\n".join(lines)


def _longest(seconds: dict[str, float]) -> list[str]:
    """Return the routines in descending order of their time."""
    return sorted(seconds, key=seconds.__getitem__, reverse=True)


def accelerate() -> Acceleration:
    """Run `scipy.sparse` and its direct solvers on our kernels, in this process, from now on.

    In a ``with`` statement it lasts until the block ends; blocks may nest. Types, dtypes, stored
    entries and errors stay SciPy's. Only rounding may differ, and the order within a row where
    SciPy promises none. Small matrices and rare dtypes are left to SciPy.

    Call it before NumPy is imported. It then sets ``OPENBLAS_THREAD_TIMEOUT``, unless you have, so
    that idle BLAS threads do not compete with ours.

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
    if "numpy" not in sys.modules:  # OpenBLAS reads the variable once, when it is loaded
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", BLAS_SPIN)
    acceleration = Acceleration()
    with _lock:
        PATCHES.start()
        _active.add(acceleration)
    return acceleration
