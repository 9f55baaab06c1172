"""The symbolic factor: the dense fronts that a multifrontal factorisation works on.

A front eliminates a run of unknowns, its *pivots*. The later unknowns that their columns reach are
its *boundary*. What elimination leaves on the boundary is an *update*, which is added into the
parent's front (Duff and Reid, 1983). A vertex joins its parent's front wherever that is cheaper,
even if the front then stores some zeros (Ashcraft and Grimes, 1989). All of it takes time in
proportion to the entries of the matrix and the sizes of the boundaries.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from sparsekit_kernels.cpu.factors.elimination_tree import EliminationTree
from sparsekit_kernels.cpu.ordering.graph import INDEX, Groups, grouped
from sparsekit_kernels.csr import CsrMatrix, starts_of
from sparsekit_kernels.runtime import Array, inline, kernel, run, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

Amount = TypeVar("Amount", float, Array)  # of one front in a kernel, or of all fronts in NumPy


class FrontTree(NamedTuple):
    """The fronts, in postorder. A front's *rows* are its own pivots and then its boundary.

    The pivots of front ``f`` are the unknowns from ``firsts[f]`` to ``firsts[f + 1]``, in the order
    of elimination. Item ``t`` of its boundary is the row ``relative[boundary_starts[f] + t]`` of
    its parent. Children are chained from the last one. A missing front is -1.
    """

    firsts: Array
    boundary_starts: Array
    boundary_sizes: Array
    relative: Array
    parents: Array
    last_children: Array
    siblings: Array


class Entries(NamedTuple):
    """The entries of the matrix's lower triangle by front, with their rows and columns there."""

    starts: Array
    rows: Array
    columns: Array
    numbers: Array  # in the matrix


class _OrderedPattern(NamedTuple):
    """A symmetric pattern, its unknowns in the order of elimination, and the place of each."""

    indptr: Array
    indices: Array
    order: Array
    places: Array


def find_fronts(
    pattern: CsrMatrix, groups: Groups, tree: EliminationTree
) -> tuple[Array, FrontTree, Entries]:
    """Return the unknowns in the order of elimination, their fronts, and the entries of each.

    ``pattern`` is symmetric, and the vertices of ``tree`` are ``groups`` of its unknowns.
    """
    widths, leaders = tree.weights.copy(), np.arange(len(tree.order), dtype=INDEX)
    _amalgamate(tree.parents, tree.counts, widths, leaders)
    supernodes = grouped(leaders)
    tops = supernodes.members[supernodes.starts[1:] - 1]
    order, count = groups.expanded(tree.order[supernodes.members]), len(tops)
    places = np.empty(len(order), INDEX)
    places[order] = np.arange(len(order), dtype=INDEX)

    firsts, boundary_starts = starts_of(widths[tops]), starts_of(tree.counts[tops])
    parents = np.append(supernodes.labels, INDEX.type(-1))[tree.parents[tops]]
    boundaries = boundary_starts, np.zeros(count, INDEX), np.empty(boundary_starts[-1], INDEX)
    fronts = FrontTree(firsts, *boundaries, parents, *np.full((2, count), -1, INDEX))
    matrix = _OrderedPattern(pattern.indptr, pattern.indices, order, places)
    sizes = np.empty(count, np.int64)
    run(_count_entries, count, pattern.nnz, matrix, firsts, sizes, offsets=firsts)
    starts = starts_of(sizes)
    entries = Entries(starts, *(np.empty(starts[-1], INDEX) for _ in range(3)))
    homes = np.arange(count, dtype=INDEX).repeat(widths[tops])
    _list_rows(matrix, fronts, entries._replace(starts=starts.copy()), homes, np.full(count, -1))
    return order, fronts, entries


@inline
def front_cost(pivots: Amount, boundary: Amount) -> Amount:
    """Return about how many nanoseconds a front takes to factorise, and to solve with twice."""
    stored, update = pivots * (pivots / 2 + boundary + 8), (boundary + 4) * (boundary + 4) / 2
    flops = pivots * (pivots * pivots / 3 + pivots * boundary + boundary * boundary)
    cost: Amount = 300 + 1.5 * stored + 0.8 * update + 0.03 * flops
    return cost


@kernel
def _amalgamate(parents: Array, counts: Array, widths: Array, leaders: Array) -> None:
    """Set the top vertex of each vertex's front, whose width becomes that of the front."""
    for vertex in range(len(parents)):
        parent = parents[vertex]
        if parent >= 0:
            own, above = float(widths[vertex]), float(widths[parent])
            boundary = float(counts[parent])
            apart = front_cost(own, float(counts[vertex])) + front_cost(above, boundary)
            if front_cost(own + above, boundary) <= apart:
                leaders[vertex] = parent
                widths[parent] += widths[vertex]
    for vertex in range(len(parents) - 1, -1, -1):
        leaders[vertex] = leaders[leaders[vertex]]


@kernel
def _count_entries(
    start: int, stop: int, matrix: _OrderedPattern, firsts: Array, sizes: Array
) -> None:
    """Count the entries on and below the diagonal in each front's columns."""
    indptr, indices, order, places = matrix
    for front in range(start, stop):
        size = 0
        for column in range(firsts[front], firsts[front + 1]):
            for entry in range(indptr[order[column]], indptr[order[column] + 1]):
                size += places[indices[entry]] >= column
                keep_rolled()
        sizes[front] = size


@kernel
def _list_rows(
    matrix: _OrderedPattern,
    tree: FrontTree,
    entries: Entries,
    homes: Array,
    last_rows: Array,
) -> None:
    """Append each row to the boundaries on the paths from its entries' fronts up to its own.

    ``homes`` has each unknown's front, and ``last_rows`` each front's latest row. The starts of
    ``entries`` advance as they are listed.
    """
    (indptr, indices, order, places), (cursors, rows, columns, numbers) = matrix, entries
    firsts, boundary_starts, sizes, relative, parents, last_children, siblings = tree
    for row in range(len(order)):
        home = homes[row]
        for entry in range(indptr[order[row]], indptr[order[row] + 1]):
            column = places[indices[entry]]
            if column > row:
                continue
            owner = front = widened(homes[column])
            while front != home and last_rows[front] != row:
                parent = widened(parents[front])
                place = row - firsts[home]
                if parent != home:
                    listed = sizes[parent] - (last_rows[parent] == row)
                    place = firsts[parent + 1] - firsts[parent] + listed
                relative[boundary_starts[front] + sizes[front]] = place
                sizes[front] += 1
                last_rows[front], front = row, parent
            at, last = cursors[owner], firsts[owner + 1] + sizes[owner] - 1
            rows[at] = (row if owner == home else last) - firsts[owner]
            columns[at], numbers[at], cursors[owner] = column - firsts[owner], entry, at + 1
    for front in range(len(parents)):
        if parents[front] >= 0:
            siblings[front], last_children[parents[front]] = last_children[parents[front]], front
