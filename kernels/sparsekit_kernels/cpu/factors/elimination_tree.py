"""The elimination tree of an ordered graph, and how many entries each column of the factor has.

A vertex's parent is the first later vertex that its column of the factor reaches (Liu, 1990). The
counts are those of Gilbert, Ng and Peyton (1994). Both take nearly O(edges) time, however much fill
there is.
"""

from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.ordering.graph import INDEX, Graph
from sparsekit_kernels.runtime import Array, inline, kernel, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled


class EliminationTree(NamedTuple):
    """The vertices in postorder. The other arrays are indexed by place in that order."""

    order: Array
    parents: Array  # -1 for a root
    weights: Array
    counts: Array  # of the unknowns below a vertex's own in its columns of the factor

    @property
    def nnz(self) -> int:
        """The number of entries in the triangular factor."""
        weights = self.weights.astype(np.int64)
        return int((weights * (2 * self.counts.astype(np.int64) + weights + 1)).sum()) // 2

    @property
    def flops(self) -> float:
        """About how many multiplications and additions Cholesky's method takes."""
        return float((self.weights * np.square(self.counts + self.weights / 2)).sum())


def elimination_tree(graph: Graph, order: Array) -> EliminationTree:
    """Return the tree for eliminating in ``order``. Its postorder gives the same fill."""
    places, parents, links, numbers = np.full((4, graph.size), -1, INDEX)
    places[order] = steps = np.arange(graph.size, dtype=INDEX)
    _find_parents(graph.indptr, graph.neighbours, order, places, parents, links)
    tree = EliminationTree(*np.zeros((4, graph.size), INDEX))
    _number_in_postorder(order, parents, np.ones(graph.size, INDEX), numbers, links, tree)
    places[tree.order], tree.weights[:], links[:] = steps, graph.weights.take(tree.order), -1
    _count_columns(graph.indptr, graph.neighbours, places, tree, links, steps)
    return tree


@kernel
def _find_parents(
    indptr: Array, neighbours: Array, order: Array, places: Array, parents: Array, ancestors: Array
) -> None:
    """Find each step's parent, by climbing from its earlier neighbours with path compression."""
    for step in range(len(order)):
        for edge in range(indptr[order[step]], indptr[order[step] + 1]):
            below = places[neighbours[edge]]
            while 0 <= below < step:
                above, ancestors[below] = ancestors[below], step
                if above < 0:
                    parents[below] = step
                below = above


@kernel
def _number_in_postorder(
    order: Array,
    parents: Array,
    sizes: Array,
    numbers: Array,
    free: Array,
    out: EliminationTree,
) -> None:
    """Give each subtree a range of numbers, from the top of its parent's downwards."""
    for step in range(len(order)):
        if parents[step] >= 0:
            sizes[parents[step]] += sizes[step]
    free_for_roots = len(order) - 1
    for step in range(len(order) - 1, -1, -1):
        parent = parents[step]
        if parent < 0:
            number, free_for_roots = free_for_roots, free_for_roots - sizes[step]
        else:
            number = widened(free[parent])
            free[parent] = number - sizes[step]
        numbers[step], free[step] = number, number - 1
        out.order[number], out.parents[number] = order[step], numbers[parent] if parent >= 0 else -1


@inline
def _root_of(sets: Array, item: int) -> int:
    """Return the root of an item's set, and halve the path to it."""
    while sets[item] != item:
        sets[item] = sets[sets[item]]
        item = sets[item]
    return item


@kernel
def _count_columns(
    indptr: Array,
    neighbours: Array,
    places: Array,
    tree: EliminationTree,
    previous: Array,
    sets: Array,
) -> None:
    """Count, for each column, the rows whose paths up the tree pass through it.

    A row's paths start at its entries, and end at the row itself or where they meet an earlier
    path. Starts count up and ends count down, so the sum over a subtree is the count of its root.
    """
    order, parents, weights, counts = tree
    for column in range(len(order)):
        for edge in range(indptr[order[column]], indptr[order[column] + 1]):
            row = places[neighbours[edge]]
            if row > column:
                counts[column] += weights[row]
                counts[row if previous[row] < 0 else _root_of(sets, previous[row])] -= weights[row]
                previous[row] = column
            keep_rolled()
        if parents[column] >= 0:
            sets[column] = parents[column]
            counts[parents[column]] += counts[column]
