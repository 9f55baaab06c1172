"""Telling whoever waits, once, that the time goes to compiling kernels."""

import contextlib
import sys

from sparsekit.support.progress import is_watched
from sparsekit_kernels.runtime.compile import compiler

_PATIENCE = 2.0  # seconds
_TEXT = (
    "sparsekit is compiling kernels for their first use, and keeps them on disk for later runs. "
    "`python -m sparsekit compile` prepares the common ones."
)

_seconds = 0.0


def register() -> None:
    compiler.OBSERVERS.append(_count)


def withdraw() -> None:
    with contextlib.suppress(ValueError):
        compiler.OBSERVERS.remove(_count)


def _count(seconds: float) -> None:
    global _seconds
    _seconds += seconds
    if _seconds >= _PATIENCE:
        withdraw()
        if is_watched(sys.stderr):
            with contextlib.suppress(OSError):
                print(_TEXT, file=sys.stderr, flush=True)
