"""The approximate minimum degree ordering of Amestoy, Davis and Duff (1996).

Each step eliminates the vertex with the fewest neighbours, which then form a clique. A clique is
kept as one *element* with a list of its vertices, so the graph never grows. A vertex lists first
its elements and then its remaining neighbours. Degrees are upper bounds that take one pass over
those lists. On meshes the time is close to linear in the number of edges.
"""

from typing import TypeAlias

import numpy as np

from sparsekit_kernels.cpu.ordering.graph import INDEX, Graph, Groups
from sparsekit_kernels.runtime import Array, inline, kernel, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

SPARE_ROOM = 2  # for new elements, as a multiple of the edges and vertices

_WORK_PER_CALL = 10**7  # Ctrl-C is noticed between calls
_HASH_MASK = (1 << 12) - 1
_USED, _ORDERED, _STAMP, _REMAINING = range(4)

# The pool of all lists; each list's start and length; and how many of its items are elements.
Lists: TypeAlias = tuple[Array, Array, Array, Array]
# Doubly linked lists of the vertices of each degree: the heads, and the next and previous vertices.
Buckets: TypeAlias = tuple[Array, Array, Array]
# Vertices that have become alike are merged, and chained: the next member, and the last.
Chains: TypeAlias = tuple[Array, Array]


def minimum_degree_order(graph: Graph, count: int | None = None) -> Array:
    """Return the first ``count`` vertices, by default all, in the order in which to eliminate them.

    The others are a *halo*: they count in the degrees, but are eliminated later.
    """
    size, total = graph.size, int(graph.weights.sum())
    count = size if count is None else count
    starts, lengths = graph.indptr[:-1].copy(), np.diff(graph.indptr)
    weights, marks = graph.weights.copy(), np.ones(size, np.int64)
    element_counts, degrees, hashes = np.zeros((3, size), INDEX)
    buckets = np.full(total + 1, -1, INDEX), *np.empty((2, size), INDEX)
    chains = np.full(size, -1, INDEX), np.arange(size, dtype=INDEX)
    table = np.full(_HASH_MASK + 1, -1, INDEX), hashes
    order, counters = np.empty(count, INDEX), np.array([0, 0, 2, total])
    _fill_buckets(*graph[:3], count, degrees, buckets)
    pool, live = graph.neighbours[:0], graph.neighbours
    while counters[_ORDERED] < count:
        if counters[_USED] + size > len(pool):
            if len(pool):  # keep only the lists that are still in use
                live = _compacted(pool, starts, lengths)
            pool = np.empty(min(int((1 + SPARE_ROOM) * len(live)) + 2 * size, 2**31 - 1), INDEX)
            pool[: len(live)], counters[_USED] = live, len(live)
        lists = pool, starts, lengths, element_counts
        _eliminate(lists, weights, degrees, marks, buckets, chains, table, order, counters)
    return order


def _compacted(pool: Array, starts: Array, lengths: Array) -> Array:
    """Return the lists without gaps between them, and update ``starts``."""
    bounds = np.column_stack([starts, starts + lengths]).ravel()
    live = Groups(bounds, pool, pool).expanded(2 * np.arange(len(starts)))
    starts[:] = lengths.cumsum() - lengths
    return live


@inline
def _link(buckets: Buckets, vertex: int, degree: int) -> None:
    heads, following, previous = buckets
    following[vertex], previous[vertex] = heads[degree], -1
    if heads[degree] >= 0:
        previous[heads[degree]] = vertex
    heads[degree] = vertex


@inline
def _unlink(buckets: Buckets, vertex: int, degree: int) -> None:
    heads, following, previous = buckets
    if following[vertex] >= 0:
        previous[following[vertex]] = previous[vertex]
    if previous[vertex] >= 0:
        following[previous[vertex]] = following[vertex]
    else:
        heads[degree] = following[vertex]


@inline
def _append_to_order(chains: Chains, vertex: int, order: Array, counters: Array) -> None:
    while vertex >= 0:
        order[counters[_ORDERED]] = vertex
        counters[_ORDERED] += 1
        vertex = chains[0][vertex]


@kernel
def _fill_buckets(
    indptr: Array, neighbours: Array, weights: Array, count: int, degrees: Array, buckets: Buckets
) -> None:
    for vertex in range(count):
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            degrees[vertex] += weights[neighbours[edge]]
            keep_rolled()
        _link(buckets, vertex, degrees[vertex])


@inline
def _form_element(
    lists: Lists, weights: Array, marks: Array, pivot: int, used: int
) -> tuple[int, int]:
    """List the pivot's neighbours from ``used`` on, and return the list's end and total weight.

    Their weights are negated, as a mark. The pivot's elements are absorbed in the new one.
    """
    (pool, starts, lengths, element_counts), total = lists, 0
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
def _prune(
    lists: Lists, weights: Array, marks: Array, stamp: int, vertex: int, pivot: int
) -> tuple[int, int]:
    """Replace what the pivot's element covers in a vertex's list by that element.

    Return the vertex's degree outside the element, and a hash of its list.
    """
    pool, starts, lengths, element_counts = lists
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
def _have_equal_lists(lists: Lists, marks: Array, stamp: int, vertex: int, other: int) -> bool:
    pool, starts, lengths, _ = lists
    if lengths[vertex] != lengths[other]:
        return False
    for at in range(starts[vertex] + 1, starts[vertex] + lengths[vertex]):
        marks[pool[at]] = stamp
        keep_rolled()
    at, end = starts[other] + 1, starts[other] + lengths[other]
    while at < end and marks[pool[at]] == stamp:
        at += 1
    return bool(at == end)


@kernel
def _eliminate(
    lists: Lists,
    weights: Array,
    degrees: Array,
    marks: Array,
    buckets: Buckets,
    chains: Chains,
    table: tuple[Array, Array],
    order: Array,
    counters: Array,
) -> None:
    """Eliminate vertices until all are ordered, the pool is full, or enough work is done.

    The degree of an element is its weight. Its mark is 0 once it is absorbed, and during a step it
    is the stamp plus its weight outside the new element.
    """
    (pool, starts, lengths, element_counts), (heads, following, _) = lists, buckets
    (hash_heads, hashes), (next_members, last_members) = table, chains
    used, stamp, remaining = counters[_USED], counters[_STAMP], counters[_REMAINING]
    count, lowest, last = len(order), 0, min(used + _WORK_PER_CALL, len(pool) - len(weights))
    while counters[_ORDERED] < count and used <= last:
        while heads[lowest] < 0:
            lowest += 1
        pivot, first = heads[lowest], used
        _unlink(buckets, pivot, degrees[pivot])
        _append_to_order(chains, pivot, order, counters)
        remaining, weights[pivot] = remaining - weights[pivot], 0
        end, size = _form_element(lists, weights, marks, pivot, first)

        for at in range(first, end):
            vertex = pool[at]
            if vertex < count:
                _unlink(buckets, vertex, degrees[vertex])
            for item in range(starts[vertex], starts[vertex] + element_counts[vertex]):
                element, mark = pool[item], marks[pool[item]]
                whole = mark if mark >= stamp else degrees[element] + stamp
                marks[element] = whole + weights[vertex] if mark else 0
                keep_rolled()

        next_stamp = stamp + len(heads)
        for at in range(first, end):
            vertex = pool[at]
            degree, hashes[vertex] = _prune(lists, weights, marks, stamp, vertex, pivot)
            if vertex >= count:
                continue
            if not degree:  # it has no neighbour but the pivot's, so it adds no fill
                size, remaining = size + weights[vertex], remaining + weights[vertex]
                weights[vertex] = lengths[vertex] = 0
                _append_to_order(chains, vertex, order, counters)
                continue
            degrees[vertex] = min(degrees[vertex], degree)
            slot = hashes[vertex] & _HASH_MASK
            following[vertex], hash_heads[slot] = hash_heads[slot], vertex

        # Vertices with equal lists are merged. Marks are free again, now that degrees are known.
        stamp = next_stamp
        for at in range(first, end):
            vertex = pool[at]
            hash_heads[hashes[vertex] & _HASH_MASK] = -1
            other = following[vertex] if weights[vertex] and vertex < count else -1
            while other >= 0:
                stamp += 1
                is_like = weights[other] != 0 and hashes[other] == hashes[vertex]
                if is_like and _have_equal_lists(lists, marks, stamp, vertex, other):
                    weights[other] += weights[vertex]
                    weights[vertex] = lengths[vertex] = 0
                    next_members[last_members[other]] = vertex
                    last_members[other] = last_members[vertex]
                    break
                other = following[other]
        stamp += 1

        for at in range(first, end):
            vertex = pool[used] = pool[at]
            weights[vertex] = weight = -weights[vertex]
            used += weight > 0
            if weight and vertex < count:
                degrees[vertex] = min(degrees[vertex] + size, remaining) - weight
                _link(buckets, vertex, degrees[vertex])
                lowest = min(lowest, degrees[vertex])
        starts[pivot], lengths[pivot], degrees[pivot] = first, used - first, size
    counters[_USED], counters[_STAMP], counters[_REMAINING] = used, stamp, remaining
