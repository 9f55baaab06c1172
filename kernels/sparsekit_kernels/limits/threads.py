"""The limit on the threads that one operation uses."""

import functools
import os

from sparsekit_kernels.limits import container

MAX_THREADS = 1024


def default_size() -> int:
    """Return the limit that the environment sets, or else the usable CPUs within any quota."""
    for name in ("SPARSEKIT_NUM_THREADS", "OMP_NUM_THREADS"):
        setting = os.environ.get(name, "").split(",")[0].strip()  # OpenMP lists nested levels
        if setting.isdecimal() and int(setting) > 0:
            return min(int(setting), MAX_THREADS)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, container.cpu_limit() or MAX_THREADS, MAX_THREADS)


class _Limit:
    """The limit of this process, which may be assigned to."""

    @functools.cached_property
    def size(self) -> int:
        """The limit, whose default is read on first use, after a script has set its variables."""
        return default_size()


LIMIT = _Limit()
