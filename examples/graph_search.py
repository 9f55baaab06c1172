"""Breadth-first levels, shortest paths and components, each in a few lines of `matmul_reduce`.

python examples/graph_search.py [graph.mtx]

Edges count in both directions, with the magnitude of their value as length. Without a file, the
graph is random.
"""

import sys

import numpy as np
from scipy.sparse import csgraph

import sparsekit as sk


def levels(graph, source):
    """Return the number of edges from ``source`` to each node, or inf, by breadth-first search."""
    found, seen = np.full(graph.shape[0], np.inf), np.zeros(graph.shape[0], bool)
    front, level = sk.sparse_coo_tensor([[source]], [True], graph.shape[:1]), 0
    while front.nnz():
        (nodes,) = front.coords
        found[nodes], seen[nodes], level = level, True, level + 1
        front = sk.matmul_reduce(front, graph, "any", "one", mask=seen, complement=True)
    return found


def distances(graph, source):
    """Return shortest distances by Bellman-Ford, relaxing only the nodes that just improved."""
    best, front = (
        np.full(graph.shape[0], np.inf),
        sk.sparse_coo_tensor([[source]], 0.0, graph.shape[:1]),
    )
    while front.nnz():
        best[front.coords] = front.data
        offers = sk.matmul_reduce(front, graph, "min", "add")
        (nodes,), is_better = offers.coords, offers.data < best[offers.coords]
        front = sk.sparse_coo_tensor([nodes[is_better]], offers.data[is_better], offers.shape)
    return best


def components(graph):
    """Label each node with the lowest node of its connected component."""
    labels, before = np.arange(graph.shape[0]), None
    while not np.array_equal(labels, before):
        before, labels = (
            labels,
            np.minimum(labels, sk.matmul_reduce(graph, labels, "min", "second")),
        )
        labels = labels[labels]  # a label's own label is as good, and gets there sooner
    return labels


def undirected(edges):
    """Return the symmetric graph of edge lengths. Of duplicate edges, the shortest is kept."""
    edges = edges.to_sparse_coo()
    ends = np.hstack([edges.coords, edges.coords[::-1]])
    lengths = np.tile(np.abs(edges.data).astype(float), 2)
    return sk.sparse_coo_tensor(ends, lengths, (max(edges.shape),) * 2).coalesce(reduce="min")


def main(path=None):
    rng = np.random.default_rng(0)
    ends, lengths = rng.integers(50_000, size=(2, 80_000)), rng.random(80_000) + 0.1
    graph = undirected(sk.load(path) if path else sk.sparse_coo_tensor(ends, lengths))
    peer = graph.tocsr()
    _, firsts, groups = np.unique(csgraph.connected_components(peer)[1], True, True)
    checks = {
        "levels": (levels(graph, 0), csgraph.dijkstra(peer, indices=0, unweighted=True)),
        "distances": (distances(graph, 0), csgraph.dijkstra(peer, indices=0)),
        "components": (components(graph), firsts[groups]),
    }
    for name, pair in checks.items():
        print(f"{name}: {'the same as' if np.allclose(*pair) else 'NOT'} csgraph's")
    return int(not all(np.allclose(*pair) for pair in checks.values()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
