"""Inspection of the call stack, to locate a warning and to detect SciPy's operators."""

import sys
import warnings
from collections.abc import Iterator
from types import FrameType

_PASSED_THROUGH = {"sparsekit", "numpy", "contextlib"}
_LIBRARIES = {"scipy", "pandas", "xarray", "sklearn"}
_NOT_OPERATORS = {"__init__", "__getitem__", "__setitem__"}


class SparsekitWarning(UserWarning):
    """The class of every warning: a result is right, but takes more time or memory than it might.

    Python shows each once for each line of yours that causes it.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=sk.SparsekitWarning):
    ...     sk.eye(4000) + np.arange(4000.0)
    Traceback (most recent call last):
    sparsekit.dispatch.callers.SparsekitWarning: this element-wise op on a sparse tensor gives a...
    """


def warn(message: str) -> None:
    """Issue a `SparsekitWarning` that points at the user's line.

    ``message`` must hold nothing that varies from call to call, or Python would repeat it.
    """
    skipped = _PASSED_THROUGH | _LIBRARIES
    modules = enumerate([module for module, _ in _frames()], 1)
    level = next((at for at, module in modules if module.partition(".")[0] not in skipped), 1)
    warnings.warn(message, SparsekitWarning, stacklevel=level)


def is_in_scipy_operator() -> bool:
    """Return whether an operator of SciPy's sparse classes, such as ``m @ x``, is the caller.

    Those convert ``x`` with ``np.asarray``, and leave the job to its own class only if that gives a
    0-d object array. They have no other protocol for deferring.
    """
    for module, frame in _frames():
        if module.startswith("scipy.sparse._"):
            name = frame.f_code.co_name
            if name.startswith("__") and name not in _NOT_OPERATORS:
                return True
        elif module.partition(".")[0] not in _PASSED_THROUGH:
            break
    return False


def _frames() -> Iterator[tuple[str, FrameType]]:
    """Yield the caller's frame and those outside it, each with the name of its module."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield str(frame.f_globals.get("__name__")), frame
        frame = frame.f_back
