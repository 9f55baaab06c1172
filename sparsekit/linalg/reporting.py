"""The line of steps and residuals that a solver shows for ``progress=True``."""

import contextlib
from collections.abc import Callable, Iterator
from typing import SupportsFloat, TypeAlias

from sparsekit.support.progress import progress_bar

# Takes the number of steps so far, and the relative residual.
Report: TypeAlias = Callable[[int, SupportsFloat], None]


def silent(steps: int, residual: SupportsFloat) -> None:
    """Ignore a report."""


@contextlib.contextmanager
def reporting(label: str, is_shown: bool) -> Iterator[Report]:
    """Yield a `Report` that shows the step and the residual, or `silent` unless ``is_shown``."""
    if not is_shown:
        yield silent
        return
    with progress_bar(label, None, delay=0, keep=True) as update:
        yield lambda steps, residual: update(status=f"step {steps}, residual {residual:.1e}")
