"""Progress bars on stderr, drawn by tqdm for whoever waits at a terminal or in a notebook."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn, Protocol, TextIO

if TYPE_CHECKING:
    from tqdm import tqdm

SECONDS_BEFORE_PROGRESS = 2.0  # the usual delay, so that quick jobs show nothing

_WITH_TOTAL = "{desc}: {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}"
_WITHOUT_TOTAL = "{desc}: {elapsed}{postfix}"


class Update(Protocol):
    """Says how much of the total is done so far, and gives a text to show after the bar."""

    def __call__(self, done: float = 0, status: str = "") -> None: ...


@contextlib.contextmanager
def progress_bar(
    label: str,
    total: float | None = 1.0,
    *,
    delay: float | None = None,
    keep: bool = False,
    interval: float = 0.1,
) -> Iterator[Update]:
    """Show the progress of a block, and yield the function that updates it.

    The bar is drawn only inside an update. Nothing is shown if stderr is a file or a pipe.

    Parameters
    ----------
    label : str
    total : float or None
        What ``done`` will reach; by default ``done`` is a fraction. None shows no percentage.
    delay : float, optional
        Seconds before the bar appears. By default `SECONDS_BEFORE_PROGRESS`.
    keep : bool
        Whether a bar that has appeared stays, in its last state, instead of being erased.
    interval : float
        The least number of seconds between two draws.
    """
    if not is_watched(sys.stderr):
        yield lambda done=0, status="": None
        return
    with _bar_class()(
        desc=label,
        total=total,
        delay=SECONDS_BEFORE_PROGRESS if delay is None else delay,
        leave=keep,
        mininterval=interval,
        miniters=0,
        dynamic_ncols=True,
        bar_format=_WITH_TOTAL if total else _WITHOUT_TOTAL,
    ) as bar:

        def update(done: float = 0, status: str = "") -> None:
            bar.set_postfix_str(status, refresh=False)
            bar.update(min(done, total or 0) - bar.n)

        yield update


def is_watched(stream: TextIO | None) -> bool:
    """Return whether a stream leads to a terminal or a notebook."""
    if stream is None or getattr(stream, "closed", False):
        return False
    is_notebook = type(stream).__module__.startswith("ipykernel.")
    return is_notebook or (hasattr(stream, "isatty") and stream.isatty())


@functools.cache
def _bar_class() -> "type[tqdm[NoReturn]]":
    """Import tqdm on first use, and return a subclass that leaves the process as it found it."""
    from tqdm import std

    # tqdm's monitor is a thread that never ends, and its default lock would fix the start method
    # of multiprocessing.
    settings = {"monitor_interval": 0, "_lock": vars(std)["TqdmDefaultWriteLock"].th_lock}
    return type("Bar", (std.tqdm,), settings)
