"""A binary min-heap of the integers below some bound, whose keys may decrease.

The caller keeps the number of items. Each operation takes O(log n) time.
"""

from typing import NamedTuple

from sparsekit_kernels.runtime import Array, inline, widened


class Heap(NamedTuple):
    """The items in heap order, and for each item its place there and its key."""

    items: Array
    places: Array
    keys: Array


@inline
def sift_up(heap: Heap, start: int, item: int) -> None:
    """Put ``item`` at the place ``start``, or above it if its key is smaller."""
    (items, places, keys), place = heap, widened(start)
    while place and keys[item] < keys[items[(place - 1) >> 1]]:
        items[place] = items[(place - 1) >> 1]
        places[items[place]] = place
        place = (place - 1) >> 1
    items[place], places[item] = item, place


@inline
def remove_first(heap: Heap, remaining: int) -> None:
    """Remove the item with the least key, after which the heap holds ``remaining`` items."""
    (items, places, keys), place = heap, widened(0)
    while 2 * place + 1 < remaining:
        child = 2 * place + 1
        if child + 1 < remaining and keys[items[child + 1]] < keys[items[child]]:
            child += 1
        items[place] = items[child]
        places[items[place]] = place
        place = child
    sift_up(heap, place, widened(items[remaining]))
