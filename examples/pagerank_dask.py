"""Rank the nodes of a graph that is larger than a worker's memory, on a Dask cluster.

Row j of the matrix holds the weights of the links into node j. Each file holds a block of rows, and
every step reads each file again, so a worker needs room for one block and a few vectors.
"""

import argparse
import math
import tempfile
from pathlib import Path

import dask
import numpy as np
from dask.distributed import Client, LocalCluster

import sparsekit as sk

DAMPING = 0.85


def write_shard(path, seed, rows, nodes, links):
    """Give each of ``rows`` nodes ``links`` incoming links, one from each range of sources."""
    rng, width = np.random.default_rng(seed), nodes // links
    sources = rng.integers(width, size=(rows, links), dtype=np.int32)
    sources += np.arange(links, dtype=np.int32) * width
    weights = rng.random((rows, links)) * rng.pareto(3, (rows, 1))
    crows = np.arange(rows + 1, dtype=np.int32) * links
    shard = sk.sparse_csr_tensor(crows, sources.ravel(), weights.ravel(), (rows, nodes), copy=False)
    sk.save(path, shard)
    return shard.nbytes


def write_graph(folder, shards, rows, links):
    """Have the workers write a random graph. Return the paths, and the matrix's bytes in memory."""
    paths = [Path(folder, f"rows-{at:04}.npz") for at in range(shards)]
    write = dask.delayed(write_shard)
    sizes = dask.compute(*(write(p, at, rows, shards * rows, links) for at, p in enumerate(paths)))
    return paths, sum(sizes)


def pagerank(incoming, tolerance=1e-8):
    """Return the ranks and the number of steps. Only vectors pass through this process."""
    nodes = incoming.shape[0]
    out_weights = incoming.sum(axis=0).compute()
    share = np.divide(DAMPING, out_weights, out=np.zeros(nodes), where=out_weights > 0)
    ranks, steps, change = np.full(nodes, 1 / nodes), 0, np.inf
    while change > tolerance:
        updated = (incoming @ (ranks * share)).compute()
        # Random jumps, and the rank of dead ends. NumPy's sum would round differently for an
        # unaligned array, which is how one may arrive from a worker.
        updated += (1 - math.fsum(updated)) / nodes
        ranks, steps, change = updated, steps + 1, np.abs(updated - ranks).sum()
    return ranks, steps


def local_cluster(memory_limit):
    """Start two worker processes, each of which is restarted if it nears ``memory_limit``."""
    # Most of such a small limit goes to Python's libraries, which spilling or pausing cannot free.
    relief = {f"distributed.worker.memory.{name}": False for name in ("target", "spill", "pause")}
    with dask.config.set(relief):
        return LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # any port for its health check
        )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, default=50, help="files of a million links each")
    parser.add_argument("--memory-limit", default="400MB", help="of each worker")
    options = parser.parse_args(arguments)
    if options.shards < 1:
        parser.error("--shards must be at least 1")
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(options.memory_limit) as cluster,
        Client(cluster),
    ):
        paths, nbytes = write_graph(folder, options.shards, rows=1000, links=1000)
        print(f"The matrix takes {nbytes / 1e6:,.0f} MB; a worker may use {options.memory_limit}.")
        ranks, steps = pagerank(sk.load_dask(paths))
    print(f"{len(ranks):,} nodes, {steps} steps. Top nodes, from 0:")
    for node in np.argsort(-ranks, kind="stable")[:5]:
        print(f"{node:>10}  {ranks[node]:.6f}")


if __name__ == "__main__":
    main()
