"""Threads and locks of the operating system, even where gevent or eventlet has replaced Python's.

Their threads are greenlets, which take turns on one thread. A worker that spins in native code
would never give that thread back.
"""

import _thread
import contextlib
import importlib.machinery
import importlib.util
import inspect
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any


def _unpatched_thread_module() -> ModuleType:
    """Return a fresh instance of `_thread`. Patches apply only to that in ``sys.modules``."""
    importer = importlib.machinery.BuiltinImporter
    spec: Any = importer.find_spec("_thread")
    module = importlib.util.module_from_spec(spec)
    importer.exec_module(module)
    return module


_UNPATCHED = _unpatched_thread_module()

new_lock: Callable[[], _thread.LockType] = _UNPATCHED.allocate_lock


class _Thread(threading.Thread):
    def _delete(self) -> None:
        """Unlist the thread, even if a patch made while it ran has changed its key."""
        with contextlib.suppress(KeyError):
            super()._delete()  # type: ignore[misc]


def start(function: Callable[..., None], *args: object) -> _thread.LockType:
    """Call a function on a new daemon thread, and return a lock that is held until it ends."""

    def run() -> None:
        try:
            function(*args)
        finally:
            running.release()

    running = new_lock()
    running.acquire()
    if inspect.isbuiltin(_thread.start_new_thread):  # then debuggers and dumps can name the thread
        _Thread(target=run, name="sparsekit", daemon=True).start()
    else:
        _UNPATCHED.start_new_thread(run, ())
    return running
