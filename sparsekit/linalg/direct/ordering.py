"""The first step of a factorisation: an order of the unknowns in which the factors fill little."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from sparsekit.storage.arrays import Array
from sparsekit_kernels.cpu.factors.elimination_tree import EliminationTree, elimination_tree
from sparsekit_kernels.cpu.ordering.dissection import dissection_order
from sparsekit_kernels.cpu.ordering.graph import (
    INDEX,
    Graph,
    Groups,
    contracted,
    grouped,
    subgraph,
    twin_leaders,
)
from sparsekit_kernels.cpu.ordering.minimum_degree import minimum_degree_order
from sparsekit_kernels.csr import CsrMatrix

OrderingName: TypeAlias = Literal["auto", "amd", "nested_dissection", "natural"]

# Dissection takes about as long as this many flops of a factorisation, for each edge of the graph.
DISSECTION_FLOPS_PER_EDGE = 20_000

_EDGES_PER_VERTEX = 6  # that take as long to dissect


class Ordering(NamedTuple):
    """Groups of unknowns that are eliminated together, their graph, and its elimination tree."""

    name: str
    groups: Groups
    graph: Graph
    tree: EliminationTree


def graph_of(pattern: CsrMatrix) -> Graph:
    """Return a pattern as a graph, in which the diagonal makes loops."""
    return Graph(pattern.indptr, pattern.indices, np.ones(pattern.height, INDEX))


def dense_degree(size: int) -> int:
    """Return the degree above which a vertex is ordered last, since it would slow every step."""
    return max(int(10 * size**0.5), 16)


def ordered(pattern: CsrMatrix, how: str | Array, pairs: Array | None = None) -> Ordering:
    """Order a symmetric pattern by "amd", "nested_dissection", or a permutation.

    Unknowns with the same leader in ``pairs``, if that is not -1, are kept together.
    """
    graph = graph_of(pattern)
    if not isinstance(how, str):
        singles = grouped(np.arange(graph.size, dtype=INDEX))
        return Ordering("given", singles, graph, elimination_tree(graph, how))
    leaders = twin_leaders(graph)
    keys = leaders if pairs is None else np.where(pairs < 0, leaders, graph.size + pairs)
    if pairs is not None or (leaders.take(leaders) != leaders).any():
        _, firsts, labels = np.unique(keys, return_index=True, return_inverse=True)
        leaders = firsts[labels].astype(INDEX)
    groups = grouped(leaders)
    return _by_method(how, groups, contracted(graph, groups))


def dissected_if_worthwhile(ordering: Ordering, flops_per_product: int) -> Ordering:
    """Return a nested dissection if it is better, and trying it costs less than it could save."""
    _, groups, graph, tree = ordering
    size = len(graph.neighbours) + _EDGES_PER_VERTEX * graph.size
    if flops_per_product * tree.flops <= DISSECTION_FLOPS_PER_EDGE * size:
        return ordering
    other = _by_method("nested_dissection", groups, graph)
    return other if other.tree.flops < tree.flops else ordering


def _by_method(name: str, groups: Groups, graph: Graph) -> Ordering:
    """Order a graph by the named method, with its dense vertices last."""
    method = minimum_degree_order if name == "amd" else dissection_order
    is_dense = np.diff(graph.indptr) > dense_degree(graph.size)
    if is_dense.any():
        rest = np.flatnonzero(~is_dense)
        order = np.r_[rest[method(subgraph(graph, rest))], np.flatnonzero(is_dense)].astype(INDEX)
    else:
        order = method(graph)
    return Ordering(name, groups, graph, elimination_tree(graph, order))
