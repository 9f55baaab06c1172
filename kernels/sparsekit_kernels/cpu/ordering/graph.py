"""The undirected graph of a symmetric pattern, and the smaller graphs that orderings work on."""

from typing import NamedTuple

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, inline, kernel, run_rows, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

INDEX = np.dtype(np.int32)
NO_WEIGHTS = np.empty(0, INDEX)


class Graph(NamedTuple):
    """Vertex ``v`` stands for ``weights[v]`` unknowns. Its neighbours are listed in any order."""

    indptr: Array
    neighbours: Array
    weights: Array
    edge_weights: Array = NO_WEIGHTS  # all 1, if there are none

    @property
    def size(self) -> int:
        """The number of vertices."""
        return len(self.weights)


class Groups(NamedTuple):
    """Group ``g`` is ``members[starts[g]:starts[g + 1]]``. ``labels`` has each vertex's, or -1."""

    starts: Array
    members: Array
    labels: Array

    def expanded(self, order: Array) -> Array:
        """Return the members of the groups, group by group in ``order``."""
        members: Array = self.members[ranges(self.starts[order], np.diff(self.starts)[order])]
        return members


def ranges(starts: Array, lengths: Array) -> Array:
    """Return the integers of several ranges, one range after the other."""
    shifts = (starts - lengths.cumsum(dtype=lengths.dtype) + lengths).repeat(lengths)
    items: Array = shifts + np.arange(len(shifts), dtype=shifts.dtype)
    return items


def grouped(leaders: Array) -> Groups:
    """Group the vertices that have the same leader, which is a member of its group."""
    size = len(leaders)
    groups = Groups(np.zeros(size + 1, INDEX), np.empty(size, INDEX), np.empty(size, INDEX))
    return groups._replace(starts=groups.starts[: _group(leaders, *groups) + 1])


def contracted(graph: Graph, groups: Groups, *, weighs_edges: bool = False) -> Graph:
    """Return the graph with a vertex for each group and no loops, in O(edges) time."""
    count, room = len(groups.starts) - 1, _count_edges(graph.indptr, groups.members) + 1
    indptr, weights = np.zeros(count + 1, INDEX), np.zeros(count, INDEX)
    neighbours, edge_weights = np.empty(room, INDEX), np.empty(room * weighs_edges, INDEX)
    out = Graph(indptr, neighbours, weights, edge_weights)
    _contract(graph, groups, out, np.full(count, -1, INDEX))
    return Graph(indptr, neighbours[: indptr[-1]], weights, edge_weights[: indptr[-1]])


def subgraph(graph: Graph, vertices: Array) -> Graph:
    """Return the graph that some vertices induce, numbered in their order."""
    labels, numbers = np.full(graph.size, -1, INDEX), np.arange(len(vertices) + 1, dtype=INDEX)
    labels[vertices] = numbers[:-1]
    return contracted(graph, Groups(numbers, vertices.astype(INDEX, copy=False), labels))


def halo_of(graph: Graph, vertices: Array) -> Array:
    """Return the neighbours of some vertices that are not among them."""
    is_halo = np.zeros(graph.size, bool)
    is_halo[Groups(graph.indptr, graph.neighbours, NO_WEIGHTS).expanded(vertices)] = True
    is_halo[vertices] = False
    return np.flatnonzero(is_halo).astype(INDEX)


def mirror_entries(pattern: CsrMatrix) -> Array | None:
    """Return for each entry (i, j) the number of entry (j, i), or None if one is missing."""
    mirrors = np.empty(pattern.nnz, INDEX)
    is_symmetric = _find_mirrors(pattern.indptr, pattern.indices, pattern.indptr.copy(), mirrors)
    return mirrors if is_symmetric else None


def twin_leaders(graph: Graph) -> Array:
    """Return for each vertex the first one that has the same neighbours, itself included.

    Such unknowns, as the three of one node in elasticity, can be ordered as one. They are found by
    a hash alone, since a false match would only add a little fill.
    """
    hashes, leaders = np.empty(graph.size, np.uint64), np.empty(graph.size, INDEX)
    run_rows(_hash_neighbours, graph.indptr, 1, graph.neighbours, hashes)
    run_rows(_find_twins, graph.indptr, 1, graph.neighbours, hashes, leaders)
    return leaders


def widest_level(graph: Graph, max_degree: int) -> int:
    """Return the size of the largest level of a breadth-first search, without dense vertices.

    Each level is a separator, so on a mesh this is about the size of the largest front.
    """
    queue, visits = np.zeros((2, graph.size), INDEX)
    return int(_widest_level(graph.indptr, graph.neighbours, max_degree, queue, visits))


@kernel
def _group(leaders: Array, starts: Array, members: Array, labels: Array) -> int:
    """Sort the vertices into groups by counting, and return the number of groups."""
    count = 0
    for vertex in range(len(leaders)):
        labels[vertex] = count
        count += leaders[vertex] == vertex
    for vertex in range(len(leaders)):
        labels[vertex] = labels[leaders[vertex]]
        starts[labels[vertex]] += 1
    for group in range(count):
        starts[group + 1] += starts[group]
    for vertex in range(len(leaders) - 1, -1, -1):
        starts[labels[vertex]] -= 1
        members[starts[labels[vertex]]] = vertex
    return count


@kernel
def _count_edges(indptr: Array, vertices: Array) -> int:
    """Return the sum of the degrees of some vertices."""
    count = 0
    for at in range(len(vertices)):
        count += indptr[vertices[at] + 1] - indptr[vertices[at]]
        keep_rolled()
    return count


@kernel
def _contract(graph: Graph, groups: Groups, out: Graph, slots: Array) -> None:
    """Fill the contracted graph. ``slots`` has where each group was last listed as a neighbour."""
    (indptr, neighbours, weights, edge_weights), (starts, members, labels) = graph, groups
    filled = 0
    for group in range(len(out.weights)):
        first = filled
        for at in range(starts[group], starts[group + 1]):
            vertex = members[at]
            out.weights[group] += weights[vertex]
            for edge in range(indptr[vertex], indptr[vertex + 1]):
                other = labels[neighbours[edge]]
                if other < 0 or other == group:
                    continue
                # Whether an edge is new cannot be predicted, so there is no branch on it.
                is_new = slots[other] < first
                slot = filled if is_new else widened(slots[other])
                slots[other], out.neighbours[slot] = slot, other
                if len(out.edge_weights):
                    out.edge_weights[filled] = 0
                    out.edge_weights[slot] += edge_weights[edge] if len(edge_weights) else 1
                filled += is_new
        out.indptr[group + 1] = filled


@kernel
def _find_mirrors(indptr: Array, indices: Array, cursors: Array, mirrors: Array) -> bool:
    """Pair each entry with the next unpaired one of its column's row; return whether all fit."""
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            mirrors[entry] = mirror = cursors[column]
            if mirror == indptr[column + 1] or indices[mirror] != row:
                return False
            cursors[column] = mirror + 1
    return True


@inline
def _mixed(vertex: int) -> np.uint64:
    """Return a hash of a vertex."""
    bits = (np.uint64(vertex) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))


@kernel
def _hash_neighbours(start: int, stop: int, indptr: Array, neighbours: Array, out: Array) -> None:
    """Hash the set of each vertex and its neighbours, whatever their order."""
    for vertex in range(start, stop):
        total = _mixed(vertex)
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            other = widened(neighbours[edge])
            total += _mixed(other) * np.uint64(other != vertex)
            keep_rolled()
        out[vertex] = total


@kernel
def _find_twins(
    start: int, stop: int, indptr: Array, neighbours: Array, hashes: Array, leaders: Array
) -> None:
    """Set each vertex's leader to its first neighbour with the same hash, or to itself."""
    for vertex in range(start, stop):
        leader = vertex
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            if hashes[neighbours[edge]] == hashes[vertex]:
                leader = min(leader, neighbours[edge])
            keep_rolled()
        leaders[vertex] = leader


@kernel
def _widest_level(
    indptr: Array, neighbours: Array, max_degree: int, queue: Array, visits: Array
) -> int:
    """Search each component twice, the second time from the far end of the first."""
    widest = 0
    for seed in range(len(visits)):
        for search in range(1, 1 if visits[seed] else 3):
            queue[0], visits[seed] = seed, search
            head, level_end, tail = 0, 1, 1
            while head < tail:
                if head == level_end:
                    widest, level_end = max(widest, (tail - head) * (search - 1)), tail
                vertex = queue[head]
                head += 1
                for edge in range(indptr[vertex], indptr[vertex + 1]):
                    other = neighbours[edge]
                    if visits[other] < search and indptr[other + 1] - indptr[other] <= max_degree:
                        queue[tail], visits[other] = other, search
                        tail += 1
            seed = widened(queue[tail - 1])
    return widest
