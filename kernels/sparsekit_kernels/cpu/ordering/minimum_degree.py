"""The approximate minimum degree ordering of Amestoy, Davis and Duff (1996).

Each step eliminates the vertex with the fewest neighbours, which then form a clique. A clique is
kept as one *element* with a list of its vertices, so the graph never grows. A vertex lists first
its elements and then its remaining neighbours. Degrees are upper bounds that take one pass over
those lists. On meshes the time is close to linear in the number of edges.
"""

from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.ordering.graph import INDEX, Graph, ranges
from sparsekit_kernels.runtime import Array, inline, kernel, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

SPARE_ROOM = 2  # for new elements, as a multiple of the edges and vertices

_WORK_PER_CALL = 10**7  # Ctrl-C is noticed between calls
_HASH_MASK = (1 << 12) - 1
_USED, _ORDERED, _STAMP, _REMAINING = range(4)


class _Quotient(NamedTuple):
    """The quotient graph. A vertex that has been eliminated stands for its element."""

    pool: Array  # of all lists
    starts: Array
    lengths: Array
    element_counts: Array  # how many items of a vertex's list are elements
    weights: Array  # negative while a vertex is in the newest element, and 0 once it is gone
    degrees: Array  # for an element, its weight
    marks: Array  # 0 for an absorbed element; in a step, the stamp plus its weight outside the new


class _Buckets(NamedTuple):
    """Doubly linked lists of the vertices of each degree."""

    heads: Array
    following: Array
    previous: Array


class _Twins(NamedTuple):
    """A hash table that finds vertices with equal lists, and the chains of those merged so far."""

    heads: Array
    following: Array  # shared with the buckets, since a vertex is never in both
    hashes: Array
    next_members: Array
    last_members: Array


def minimum_degree_order(graph: Graph, count: int | None = None) -> Array:
    """Return the first ``count`` vertices, by default all, in the order in which to eliminate them.

    The others are a *halo*: they count in the degrees, but are eliminated later.
    """
    size, total = graph.size, int(graph.weights.sum())
    count = size if count is None else count
    starts, lengths = graph.indptr[:-1].copy(), np.diff(graph.indptr)
    weights, marks = graph.weights.copy(), np.ones(size, np.int64)
    element_counts, degrees, hashes = np.zeros((3, size), INDEX)
    buckets = _Buckets(np.full(total + 1, -1, INDEX), *np.empty((2, size), INDEX))
    chains = np.full(size, -1, INDEX), np.arange(size, dtype=INDEX)
    twins = _Twins(np.full(_HASH_MASK + 1, -1, INDEX), buckets.following, hashes, *chains)
    order, counters = np.empty(count, INDEX), np.array([0, 0, 2, total])
    _fill_buckets(graph, count, degrees, buckets)
    pool, live = graph.neighbours[:0], graph.neighbours
    while counters[_ORDERED] < count:
        if counters[_USED] + size > len(pool):
            if len(pool):  # keep only the lists that are still in use
                live = pool[ranges(starts, lengths)]
                starts[:] = lengths.cumsum() - lengths
            pool = np.empty(min(int((1 + SPARE_ROOM) * len(live)) + 2 * size, 2**31 - 1), INDEX)
            pool[: len(live)], counters[_USED] = live, len(live)
        quotient = _Quotient(pool, starts, lengths, element_counts, weights, degrees, marks)
        _eliminate(quotient, buckets, twins, order, counters)
    return order


@inline
def _link(buckets: _Buckets, vertex: int, degree: int) -> None:
    """Put a vertex first in the bucket of its degree."""
    heads, following, previous = buckets
    following[vertex], previous[vertex] = heads[degree], -1
    if heads[degree] >= 0:
        previous[heads[degree]] = vertex
    heads[degree] = vertex


@inline
def _unlink(buckets: _Buckets, vertex: int, degree: int) -> None:
    """Take a vertex out of the bucket of its degree."""
    heads, following, previous = buckets
    if following[vertex] >= 0:
        previous[following[vertex]] = previous[vertex]
    if previous[vertex] >= 0:
        following[previous[vertex]] = following[vertex]
    else:
        heads[degree] = following[vertex]


@inline
def _append_to_order(twins: _Twins, vertex: int, order: Array, counters: Array) -> None:
    """Order a vertex, and those that were merged into it."""
    while vertex >= 0:
        order[counters[_ORDERED]] = vertex
        counters[_ORDERED] += 1
        vertex = twins.next_members[vertex]


@kernel
def _fill_buckets(graph: Graph, count: int, degrees: Array, buckets: _Buckets) -> None:
    """Find the degrees of the first ``count`` vertices, and put them in their buckets."""
    for vertex in range(count):
        for edge in range(graph.indptr[vertex], graph.indptr[vertex + 1]):
            degrees[vertex] += graph.weights[graph.neighbours[edge]]
            keep_rolled()
        _link(buckets, vertex, degrees[vertex])


@inline
def _form_element(quotient: _Quotient, pivot: int, used: int) -> tuple[int, int]:
    """List the pivot's neighbours from ``used`` on, and return the list's end and total weight.

    Their weights are negated, as a mark. The pivot's elements are absorbed in the new one.
    """
    pool, starts, lengths, element_counts, weights, _, marks = quotient
    total = 0
    for at in range(starts[pivot], starts[pivot] + element_counts[pivot] + 1):
        first, end = at, starts[pivot] + lengths[pivot]
        if at < starts[pivot] + element_counts[pivot]:
            element = pool[at]
            first, end = starts[element], starts[element] + lengths[element]
            marks[element] = lengths[element] = 0
        for item in range(first, end):
            weight = weights[pool[item]]
            pool[used], weights[pool[item]] = pool[item], -abs(weight)
            used, total = used + (weight > 0), total + max(weight, 0)
            keep_rolled()
    return used, total


@inline
def _prune(quotient: _Quotient, stamp: int, vertex: int, pivot: int) -> tuple[int, int]:
    """Replace what the pivot's element covers in a vertex's list by that element.

    Return the vertex's degree outside the element, and a hash of its list.
    """
    pool, starts, lengths, element_counts, weights, _, marks = quotient
    first = kept = widened(starts[vertex])
    degree = total = 0
    for at in range(first, first + element_counts[vertex]):
        element = pool[at]
        outside = marks[element] - stamp
        if outside > 0:
            pool[kept] = element
            kept, degree, total = kept + 1, degree + outside, total + element
        else:  # all of it lies in the new element
            marks[element] = lengths[element] = 0
    after_elements = kept
    for at in range(first + element_counts[vertex], first + lengths[vertex]):
        other = pool[kept] = pool[at]
        is_outside = weights[other] > 0
        kept, total = kept + is_outside, total + other * is_outside
        degree += max(weights[other], 0)
        keep_rolled()
    pool[kept] = pool[after_elements]
    pool[after_elements] = pool[first]
    pool[first] = pivot
    element_counts[vertex], lengths[vertex] = after_elements - first + 1, kept - first + 1
    return degree, total


@inline
def _have_equal_lists(quotient: _Quotient, stamp: int, vertex: int, other: int) -> bool:
    """Return whether two lists, which both begin with the new element, hold the same items."""
    pool, starts, lengths, marks = quotient.pool, quotient.starts, quotient.lengths, quotient.marks
    if lengths[vertex] != lengths[other]:
        return False
    for at in range(starts[vertex] + 1, starts[vertex] + lengths[vertex]):
        marks[pool[at]] = stamp
        keep_rolled()
    at, end = starts[other] + 1, starts[other] + lengths[other]
    while at < end and marks[pool[at]] == stamp:
        at += 1
    return bool(at == end)


@inline
def _measure_elements(
    quotient: _Quotient, buckets: _Buckets, first: int, end: int, stamp: int, count: int
) -> None:
    """Unlink the new element's vertices, and mark each of their elements' weight outside it."""
    pool, starts, _, element_counts, weights, degrees, marks = quotient
    for at in range(first, end):
        vertex = pool[at]
        if vertex < count:
            _unlink(buckets, vertex, degrees[vertex])
        for item in range(starts[vertex], starts[vertex] + element_counts[vertex]):
            element, mark = pool[item], marks[pool[item]]
            whole = mark if mark >= stamp else degrees[element] + stamp
            marks[element] = whole + weights[vertex] if mark else 0
            keep_rolled()


@inline
def _prune_members(
    quotient: _Quotient,
    twins: _Twins,
    pivot: int,
    first: int,
    end: int,
    stamp: int,
    order: Array,
    counters: Array,
) -> int:
    """Prune and hash the lists of the new element's vertices, and bound their degrees outside it.

    A vertex with no neighbour outside adds no fill, and is ordered at once. Return their weight.
    """
    ordered = 0
    for at in range(first, end):
        vertex = quotient.pool[at]
        degree, twins.hashes[vertex] = _prune(quotient, stamp, vertex, pivot)
        if vertex >= len(order):
            continue
        if degree:
            quotient.degrees[vertex] = min(quotient.degrees[vertex], degree)
            slot = twins.hashes[vertex] & _HASH_MASK
            twins.following[vertex], twins.heads[slot] = twins.heads[slot], vertex
        else:
            ordered -= quotient.weights[vertex]
            quotient.weights[vertex] = quotient.lengths[vertex] = 0
            _append_to_order(twins, vertex, order, counters)
    return ordered


@inline
def _merge_twins(
    quotient: _Quotient, twins: _Twins, first: int, end: int, stamp: int, count: int
) -> int:
    """Merge the new element's vertices that have equal lists, and return an unused stamp."""
    weights, (heads, following, hashes, next_members, last_members) = quotient.weights, twins
    for at in range(first, end):
        vertex = quotient.pool[at]
        heads[hashes[vertex] & _HASH_MASK] = -1
        other = following[vertex] if weights[vertex] and vertex < count else -1
        while other >= 0:
            stamp += 1
            is_like = weights[other] != 0 and hashes[other] == hashes[vertex]
            if is_like and _have_equal_lists(quotient, stamp, vertex, other):
                weights[other] += weights[vertex]
                weights[vertex] = quotient.lengths[vertex] = 0
                next_members[last_members[other]] = vertex
                last_members[other] = last_members[vertex]
                break
            other = following[other]
    return stamp + 1


@kernel
def _eliminate(
    quotient: _Quotient, buckets: _Buckets, twins: _Twins, order: Array, counters: Array
) -> None:
    """Eliminate vertices until all are ordered, the pool is full, or enough work is done."""
    pool, starts, lengths, _, weights, degrees, _ = quotient
    used, stamp, remaining = counters[_USED], counters[_STAMP], counters[_REMAINING]
    count, lowest, last = len(order), 0, min(used + _WORK_PER_CALL, len(pool) - len(weights))
    while counters[_ORDERED] < count and used <= last:
        while buckets.heads[lowest] < 0:
            lowest += 1
        pivot, first = buckets.heads[lowest], used
        _unlink(buckets, pivot, degrees[pivot])
        _append_to_order(twins, pivot, order, counters)
        remaining, weights[pivot] = remaining - weights[pivot], 0

        end, size = _form_element(quotient, pivot, first)
        _measure_elements(quotient, buckets, first, end, stamp, count)
        ordered = _prune_members(quotient, twins, pivot, first, end, stamp, order, counters)
        size, remaining = size - ordered, remaining - ordered
        # No mark exceeds the stamp by the total weight, so beyond that all marks are free again.
        stamp = _merge_twins(quotient, twins, first, end, stamp + len(buckets.heads), count)

        for at in range(first, end):  # keep the vertices that remain, with their new degrees
            vertex = pool[used] = pool[at]
            weights[vertex] = weight = -weights[vertex]
            used += weight > 0
            if weight and vertex < count:
                degrees[vertex] = min(degrees[vertex] + size, remaining) - weight
                _link(buckets, vertex, degrees[vertex])
                lowest = min(lowest, degrees[vertex])
        starts[pivot], lengths[pivot], degrees[pivot] = first, used - first, size
    counters[_USED], counters[_STAMP], counters[_REMAINING] = used, stamp, remaining
