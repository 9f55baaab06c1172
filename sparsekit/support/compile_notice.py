"""A one-time notice on a terminal that the wait is due to compiling kernels."""

import contextlib
import math
import sys

from sparsekit.support.progress import is_watched
from sparsekit_kernels.runtime.compile import compiler

_SECONDS_BEFORE_NOTICE = 2.0
_TEXT = (
    "sparsekit is compiling kernels for their first use, and keeps them on disk for later runs. "
    "`python -m sparsekit compile` prepares the common ones."
)

_seconds = 0.0


def register() -> None:
    """Start adding up the time that kernels take to compile."""
    if _count not in compiler.OBSERVERS and _seconds < _SECONDS_BEFORE_NOTICE:
        compiler.OBSERVERS.append(_count)


def withdraw() -> None:
    """Stop watching compilations, so that the notice is never shown."""
    global _seconds
    _seconds = math.inf
    with contextlib.suppress(ValueError):
        compiler.OBSERVERS.remove(_count)


def _count(seconds: float) -> None:
    """Add the time of one compilation, and show the notice once the total is long enough."""
    global _seconds
    _seconds += seconds
    if _seconds >= _SECONDS_BEFORE_NOTICE:
        withdraw()
        if is_watched(sys.stderr):
            with contextlib.suppress(OSError):
                print(_TEXT, file=sys.stderr, flush=True)
