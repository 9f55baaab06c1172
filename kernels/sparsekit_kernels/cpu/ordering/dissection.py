"""The nested dissection ordering of George (1973).

A separator cuts the graph in two. It is ordered after both sides, so no fill joins them, and each
side is cut in the same way. Small parts are ordered by minimum degree, with their separators as a
halo. On a 3-D mesh the factors then have O(n^(4/3)) entries, and take O(n^2) work.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.ordering.graph import INDEX, Graph, halo_of, subgraph
from sparsekit_kernels.cpu.ordering.minimum_degree import minimum_degree_order
from sparsekit_kernels.cpu.ordering.separator import SEPARATOR, bisect
from sparsekit_kernels.runtime import Array, threads_for

# A part is left whole if it has at most a share of the vertices, within these bounds.
MIN_PART = 500
_MAX_PART = 3000
_PARTS = 40

_FIRST_ATTEMPTS = 2  # the first separator costs the most, and would leave threads idle


class _Part(NamedTuple):
    """Some vertices, the graph that they induce, and their first place in the order."""

    vertices: Array
    graph: Graph
    first: int


def dissection_order(graph: Graph) -> Array:
    """Return the vertices in the order in which to eliminate them."""
    order = np.empty(graph.size, INDEX)
    smallest = max(MIN_PART, min(graph.size // _PARTS, _MAX_PART))

    def dissect(part: _Part, sides: Array | None = None) -> list[_Part]:
        """Order a part's separator and return its two sides, or order all of it."""
        vertices, end = part.vertices, part.first + len(part.vertices)
        if len(vertices) > smallest:
            sides = bisect(part.graph)[0] if sides is None else sides
            left, right, cut = (np.flatnonzero(sides == side) for side in (0, 1, SEPARATOR))
            if min(len(left), len(right)) > len(vertices) // 20:
                order[end - len(cut) : end] = vertices[cut]
                pieces = (left, part.first), (right, part.first + len(left))
                return [_Part(vertices[one], subgraph(part.graph, one), at) for one, at in pieces]
        surrounded = subgraph(graph, np.concatenate([vertices, halo_of(graph, vertices)]))
        order[part.first : end] = vertices[minimum_degree_order(surrounded, len(vertices))]
        return []

    # Each part needs arrays of its own, which kernels on the thread team cannot allocate.
    with ThreadPoolExecutor(threads_for(len(graph.neighbours))) as pool:
        attempts = range(_FIRST_ATTEMPTS if graph.size > smallest else 0)
        cuts = sorted(pool.map(lambda one: bisect(graph, one), attempts), key=lambda cut: cut[1])
        whole = _Part(np.arange(graph.size, dtype=INDEX), graph, 0)
        parts = dissect(whole, cuts[0][0] if cuts else None)
        while parts:
            parts = [piece for pieces in pool.map(dissect, parts) for piece in pieces]
    return order
