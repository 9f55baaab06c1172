"""Cutting a range of items into parts of equal work."""

from collections.abc import Callable
from typing import TypeVar

from sparsekit_kernels.runtime.compile.compiler import inline

Items = TypeVar("Items")


@inline
def cut(
    work_before: Callable[[Items, int], int], items: Items, count: int, part: int, parts: int
) -> int:
    """Return where part number ``part`` starts, if ``range(count)`` is cut into equal work.

    ``work_before(items, i)`` is the work of the first ``i`` items: 0 at first, and strictly
    ascending. It is searched by bisection.
    """
    goal = work_before(items, count) * part // parts
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if work_before(items, middle) < goal:
            low = middle + 1
        else:
            high = middle
    return low
