"""The running totals of calls and time, from which reports are made."""

import functools
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from time import perf_counter
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple


class Accounts(NamedTuple):
    """Totals by routine, over all threads. Threads that race may lose a count."""

    calls: dict[str, int]  # that were served
    seconds: dict[str, float]  # of those calls
    left: dict[tuple[str, str], int]  # the calls that were left to SciPy, by their reason too
    scipy_seconds: dict[str, float]  # in SciPy's own code

    def add_served(self, routine: str, seconds: float, served_before: float) -> None:
        """Count a served call, less the time of those that were served inside it."""
        self.calls[routine] += 1
        self.seconds[routine] += seconds - (CURRENT.served - served_before)
        CURRENT.served = served_before + seconds

    def snapshot(self) -> "Accounts":
        """Return a copy of the totals as they are now."""
        return Accounts._make(map(dict.copy, self))  # type: ignore[arg-type]

    def since(self, earlier: "Accounts") -> "Accounts":
        """Return the totals that have grown since an earlier snapshot, by their growth."""
        pairs: Any = zip(self, earlier, strict=True)
        return Accounts._make(dict(Counter(now) - Counter(then)) for now, then in pairs)


class _Current(threading.local):
    """What one thread is in the middle of."""

    served = 0.0  # seconds, in all so far
    is_timed = False  # whether one of SciPy's routines is being timed


ACCOUNTS = Accounts(defaultdict(int), defaultdict(float), defaultdict(int), defaultdict(float))
CURRENT = _Current()

_RELAY = (lambda function, args, kwargs: function(*args, **kwargs)).__code__  # on a single line


def timed(original: Callable[..., Any], routine: str) -> Callable[..., Any]:
    """Return one of SciPy's routines, wrapped to count its time, less what is served inside it.

    Where such routines call each other, the outermost gets the time.
    """

    @functools.wraps(original)
    def with_timing(*args: object, **kwargs: object) -> object:
        is_outermost, CURRENT.is_timed = not CURRENT.is_timed, True
        started, served_before = perf_counter(), CURRENT.served
        try:
            return _relay_at(sys._getframe().f_back)(original, args, kwargs)
        except BaseException as error:  # the traceback is SciPy's, without this frame or the relay
            frames = error.__traceback__ and error.__traceback__.tb_next
            error.__traceback__ = frames and frames.tb_next
            raise
        finally:
            if is_outermost:
                CURRENT.is_timed, served = False, CURRENT.served - served_before
                ACCOUNTS.scipy_seconds[routine] += perf_counter() - started - served

    return with_timing


def _relay_at(caller: FrameType | None) -> Callable[..., Any]:
    """Return a function that calls as if from the caller's line, which warnings then name."""
    if caller is None:
        return FunctionType(_RELAY, {})
    code = _relay_code(caller.f_code.co_filename, caller.f_lineno or 0)
    return FunctionType(code, caller.f_globals)


@functools.lru_cache(1024)
def _relay_code(filename: str, line: int) -> CodeType:
    return _RELAY.replace(co_filename=filename, co_firstlineno=line)
