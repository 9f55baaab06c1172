"""How many threads the kernels use."""

import operator

from sparsekit.dispatch.op import public
from sparsekit_kernels.limits.threads import LIMIT, MAX_THREADS


def get_num_threads() -> int:
    """Return the most threads that one operation uses.

    It starts as ``SPARSEKIT_NUM_THREADS``, or else ``OMP_NUM_THREADS``, or else the number of CPUs
    that the process may use, within a container's CPU quota.

    Examples
    --------
    >>> sk.get_num_threads() >= 1
    True
    """
    return LIMIT.size


@public
def set_num_threads(n: int) -> None:
    """Set the most threads that one operation uses, for the whole process. No result depends on it.

    Examples
    --------
    >>> before = sk.get_num_threads()
    >>> sk.set_num_threads(1)
    >>> sk.get_num_threads()
    1
    >>> sk.set_num_threads(before)
    """
    if not 1 <= operator.index(n) <= MAX_THREADS:
        raise ValueError(f"n must be from 1 to {MAX_THREADS}, not {n}")
    LIMIT.size = operator.index(n)
