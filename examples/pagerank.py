"""Rank the nodes of a graph by PageRank, with sparsekit and with SciPy.

Entry (i, j) of the matrix is the weight of the link from node i to node j.
"""

import argparse
import sys
import time

import numpy as np
import scipy.sparse

import sparsekit as sk

DAMPING = 0.85
TOLERANCE = 1e-10


def power_law_graph(nodes=100_000, links=2_000_000):
    """Return a random graph in which a few nodes get most of the links."""
    rng = np.random.default_rng(0)
    popular = rng.permutation(nodes)[(nodes * rng.random(links) ** 3).astype(int)]
    sources = rng.integers(nodes, size=links)
    indices = np.array([sources, popular], np.int32)
    return sk.sparse_coo_tensor(indices, np.ones(links), (nodes, nodes))


def pagerank(incoming, out_weights):
    """Return the ranks and the number of power iterations. ``incoming`` is the transposed graph.

    Both libraries run this same code.
    """
    nodes = len(out_weights)
    share = np.divide(DAMPING, out_weights, out=np.zeros(nodes), where=out_weights > 0)
    ranks, steps, change = np.full(nodes, 1 / nodes), 0, np.inf
    while change > TOLERANCE:
        updated = incoming @ (ranks * share)
        updated += (1 - updated.sum()) / nodes  # random jumps, and the rank of dead ends
        ranks -= updated
        ranks, steps, change = updated, steps + 1, np.abs(ranks, out=ranks).sum()
    return ranks, steps


def best_time(incoming, out_weights):
    """Return the seconds of the fastest of three runs, after one that compiles and warms up."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        pagerank(incoming, out_weights)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def read_graph(path):
    """Load a square matrix of finite, non-negative link weights."""
    graph = sk.load(path).to_sparse_csr()
    if not graph.shape[0] == graph.shape[1] > 0:
        raise ValueError(f"{path}: a graph is square and has nodes, but the shape is {graph.shape}")
    weights = graph.values().numpy()
    if weights.dtype.kind == "c" or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{path}: link weights must be real, finite and not negative")
    return graph.astype("float64")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a Matrix Market file (default: a random graph)")
    path = parser.parse_args(arguments).path
    try:
        graph = read_graph(path) if path else power_law_graph().to_sparse_csr()
    except (OSError, ValueError) as error:
        parser.error(str(error))

    out_weights = graph @ np.ones(graph.shape[1])
    ranks, steps = pagerank(graph.T, out_weights)
    print(f"{graph.shape[0]:,} nodes, {graph.nnz():,} links, {steps} steps. Top nodes, from 0:")
    for node in np.argsort(-ranks, kind="stable")[:5]:
        print(f"{node:>10}  {ranks[node]:.6f}")

    peer = graph.to_scipy()
    formats = {"CSR": scipy.sparse.csr_array(peer.T), "CSC": peer.T, "COO": peer.T.tocoo()}
    own_time = best_time(graph.T, out_weights)
    peer_time, name = min((best_time(m, out_weights), name) for name, m in formats.items())
    print(f"sparsekit {own_time * 1e3:8.1f} ms  (threads: {sk.get_num_threads()})")
    print(f"SciPy     {peer_time * 1e3:8.1f} ms  ({name}, its fastest format here)")
    print(f"sparsekit runs at {peer_time / own_time:.2f} times SciPy's speed.")

    difference = np.abs(ranks - pagerank(peer.T, peer.sum(axis=1))[0]).max()
    agrees = difference <= TOLERANCE
    print(f"The ranks {'agree' if agrees else 'DISAGREE'}: they differ by up to {difference:.1e}.")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
