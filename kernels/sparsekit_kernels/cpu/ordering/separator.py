"""A small set of vertices that cuts a graph in two, by the multilevel method.

The graph is coarsened by merging the ends of heavy edges, a separator is grown on the coarsest
graph, and it is refined on each finer one by moving single vertices (Karypis and Kumar, 1998;
Fiduccia and Mattheyses, 1982). The time is close to linear in the number of edges.
"""

import numpy as np

from sparsekit_kernels.cpu.ordering.graph import INDEX, Graph, contracted, grouped
from sparsekit_kernels.cpu.structure.heap import Heap, remove_first, sift_up
from sparsekit_kernels.runtime import Array, inline, kernel, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

SEPARATOR = 2  # the two sides are 0 and 1

_COARSEST = 60  # vertices
_MIN_SHRINKING = 0.9
_SEEDS = 5  # from each of which a separator is grown
_MAX_SIDE = 0.62  # of the total weight
_MAX_PASSES = 16
_MAX_FRUITLESS_MOVES = 200


def bisect(graph: Graph, attempt: int = 0) -> tuple[Array, float]:
    """Return each vertex's side or `SEPARATOR`, and the cost of that cut. Attempts differ."""
    graphs, labels = [graph], []
    heaviest = 1 + int(1.5 * graph.weights.sum() / _COARSEST)
    while (finer := graphs[-1]).size > _COARSEST:
        leaders = np.full(finer.size, -1, INDEX)
        _match_heavy_edges(finer, heaviest, attempt, leaders)
        groups = grouped(leaders)
        if len(groups.starts) > _MIN_SHRINKING * finer.size:
            break
        graphs.append(contracted(finer, groups, weighs_edges=True))
        labels.append(groups.labels)

    heap = Heap(*np.empty((3, graph.size), INDEX))
    scratch = heap, np.empty(graph.size, INDEX), np.empty(2 * graph.size, INDEX)
    coarsest, sides, cost = graphs.pop(), np.empty(0, np.int8), np.inf
    for seed in range(_SEEDS):
        grown = np.ones(coarsest.size, np.int8)
        grown[seed * coarsest.size // _SEEDS] = SEPARATOR
        if (found := _refine(coarsest, grown, *scratch)) < cost:
            sides, cost = grown, found
    while graphs:
        sides = sides.take(labels.pop())
        cost = _refine(graphs.pop(), sides, *scratch)
    return sides, cost


@kernel
def _match_heavy_edges(graph: Graph, heaviest: int, attempt: int, leaders: Array) -> None:
    """Pair each vertex with the free neighbour along its heaviest edge. A hash breaks ties."""
    indptr, neighbours, weights, edge_weights = graph
    for vertex in range(len(weights)):
        if leaders[vertex] >= 0:
            continue
        best, salt = 0, (vertex + 7919 * attempt) * 40503
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            other = neighbours[edge]
            strength = min(edge_weights[edge], 1 << 20) if len(edge_weights) else 1
            is_free = (leaders[other] < 0) & (weights[other] + weights[vertex] <= heaviest)
            tie = (other ^ salt) * 2654435761 >> 16 & 255
            best = max(best, (strength << 40 | tie << 32 | other) * is_free)
            keep_rolled()
        leaders[vertex] = leaders[best & 0xFFFFFFFF if best else vertex] = vertex


@inline
def _cost(first: int, second: int, separator: int) -> float:
    """Return the separator's weight, raised a little by imbalance and steeply past its limit."""
    total = first + second + separator
    imbalance, excess = (first - second) / total, max(max(first, second) - _MAX_SIDE * total, 0.0)
    return (separator + 0.01) * (1 + imbalance * imbalance) + excess * total


@inline
def _enqueue(graph: Graph, sides: Array, heap: Heap, queued: int, vertex: int, far: int) -> None:
    """Queue a separator vertex by how much its move to the near side would grow the separator."""
    (indptr, neighbours, weights, _), growth = graph, -graph.weights[vertex]
    for edge in range(indptr[vertex], indptr[vertex + 1]):
        growth += weights[neighbours[edge]] * (sides[neighbours[edge]] == far)
        keep_rolled()
    heap.keys[vertex] = growth
    sift_up(heap, queued, vertex)


@inline
def _promote_neighbours(graph: Graph, sides: Array, heap: Heap, pulled: int) -> None:
    """Lower the keys of the separator's vertices beside one that has left the far side."""
    for edge in range(graph.indptr[pulled], graph.indptr[pulled + 1]):
        other = widened(graph.neighbours[edge])
        if sides[other] == SEPARATOR:
            heap.keys[other] -= graph.weights[pulled]
            sift_up(heap, widened(heap.places[other]), other)


@inline
def _undo(
    sides: Array, far: int, moves: Array, kept: int, moved: int, members: Array, listed: int
) -> int:
    """Take back the moves after the first ``kept``, and return how many ``members`` remain."""
    for at in range(moved - 1, kept - 1, -1):
        sides[moves[at]] = far if sides[moves[at]] == SEPARATOR else SEPARATOR
    count = 0
    for at in range(listed):
        members[count] = members[at]
        count += sides[members[at]] == SEPARATOR
    return count


@kernel
def _refine(graph: Graph, sides: Array, heap: Heap, members: Array, moves: Array) -> float:
    """Improve a separator in place, and return its cost.

    A pass moves separator vertices to the near side, the best first, which pulls their neighbours
    on the far side into the separator. It goes on past the best cut, and then returns to that. The
    sides take turns.
    """
    indptr, neighbours, weights, _ = graph
    count = total = near_weight = cut = 0
    for vertex in range(len(sides)):
        members[count] = vertex
        count, total = count + (sides[vertex] == SEPARATOR), total + weights[vertex]
        cut += weights[vertex] * (sides[vertex] == SEPARATOR)
        near_weight += weights[vertex] * (sides[vertex] == 0)
        keep_rolled()
    far = int(2 * near_weight + cut <= total)
    near_weight = near_weight if far else total - cut - near_weight
    best, idle_passes = _cost(near_weight, total - cut - near_weight, cut), 0
    for _ in range(_MAX_PASSES):
        for at in range(count):
            _enqueue(graph, sides, heap, at, widened(members[at]), far)
        queued, moved, kept, fruitless, unseen = count, 0, 0, 0, 0
        patience, best_weights = min(count + 10, _MAX_FRUITLESS_MOVES), (near_weight, cut)
        while fruitless < patience and near_weight <= _MAX_SIDE * total:
            if queued:
                vertex, queued = widened(heap.items[0]), queued - 1
                remove_first(heap, queued)
                sides[vertex], moves[moved] = 1 - far, vertex
                near_weight, cut = near_weight + weights[vertex], cut - weights[vertex]
                first, end, moved = indptr[vertex], indptr[vertex + 1], moved + 1
            else:  # the near side holds whole components, so begin another
                while unseen < len(sides) and sides[unseen] != far:
                    unseen += 1
                if unseen == len(sides):
                    break
                first, end = -1, 0
            for edge in range(first, end):
                pulled = neighbours[edge] if edge >= 0 else unseen
                if sides[pulled] != far:
                    continue
                _promote_neighbours(graph, sides, heap, pulled)
                _enqueue(graph, sides, heap, queued, pulled, far)
                sides[pulled], moves[moved], members[count] = SEPARATOR, pulled, pulled
                cut, queued, moved, count = cut + weights[pulled], queued + 1, moved + 1, count + 1
            cost = _cost(near_weight, total - cut - near_weight, cut)
            fruitless += 1
            if cost < best:
                best, best_weights, kept, fruitless = cost, (near_weight, cut), moved, 0

        count = _undo(sides, far, moves, kept, moved, members, count)
        idle_passes = 0 if kept else idle_passes + 1
        if idle_passes == 2:
            break
        far, cut = 1 - far, best_weights[1]
        near_weight = total - cut - best_weights[0]
    return best
