"""Load the package's parts one thread at a time.

Python locks each module alone, so threads that enter by different ones can see them half run. So
every way in, such as ``import sparsekit.linalg``, starts by importing `sparsekit.tensor`, whose
lock then covers all the ops. The parts above them are loaded under the lock that is kept here.
"""

import os
import threading
from contextlib import AbstractContextManager

_lock = threading.RLock()
_was_forked_midway = False


def alone() -> AbstractContextManager[object]:
    """Return the lock to hold while importing a part on its first use."""
    if _was_forked_midway:  # an import would wait for a thread that this process does not have
        raise ImportError(
            "this process was forked while another thread was loading sparsekit; use sparsekit "
            "once before you start threads"
        )
    return _lock


def _after_fork() -> None:
    global _was_forked_midway
    if _lock.acquire(blocking=False):
        _lock.release()
    else:
        _was_forked_midway = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
