"""Prefixing error messages with the name of the op that the user called."""

import contextlib
from collections.abc import Iterator

from numpy.linalg import LinAlgError

ERRORS = (ValueError, TypeError, IndexError, MemoryError, OverflowError)


class _OutOfRangeError(ValueError, OverflowError):
    """A number is too large for its dtype. NumPy raises OverflowError here, and we ValueError."""


_PLAIN_MESSAGE = (ValueError, TypeError, IndexError, MemoryError, LinAlgError, _OutOfRangeError)


@contextlib.contextmanager
def errors_named(label: str) -> Iterator[None]:
    """Prefix the errors raised in a block with ``label``, replacing the name of any inner op."""
    try:
        yield
    except ERRORS as error:
        put_label(error, label)
        raise


def put_label(error: Exception, label: str, is_op: bool = False) -> None:
    """Prefix an error's message with ``label``.

    The error is changed in place if its class allows; otherwise an equivalent one is raised. A
    label with ``is_op`` is replaced by the next one, so users see only the outermost op's name.
    """
    message = vars(error).pop("_unnamed", str(error))
    named = message if message.startswith((f"{label}:", f"{label}(")) else f"{label}: {message}"
    if type(error) in _PLAIN_MESSAGE:
        changed, error.args = error, (named,)
    elif isinstance(error, MemoryError | OverflowError):
        changed = (MemoryError if isinstance(error, MemoryError) else _OutOfRangeError)(named)
    else:
        return
    if is_op:
        vars(changed)["_unnamed"] = message
    if changed is not error:
        raise changed from None
