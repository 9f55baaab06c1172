"""Take an AnnData through normalisation, PCA and a neighbour graph, and hand it back to scanpy.

python examples/scanpy_neighbours.py [cells.h5ad | genes_by_cells.mtx.gz]

Afterwards `sc.tl.leiden` and `sc.tl.umap` go on from it. Running this file needs scanpy, beside
which it is timed. Without a path, cells are simulated.
"""

import sys
import time

import numpy as np

import sparsekit as sk

DEPTH, COMPONENTS, NEIGHBOURS = 10_000, 50, 15


def prepare(adata):
    """Do what `prepare_with_scanpy` does, with exact neighbours however many cells there are."""
    counts = sk.from_scipy(adata.X).to_sparse_csr().astype(np.float32)
    levels = sk.log1p(counts * (DEPTH / counts.sum(axis=1, keepdims=True)))
    u, s, vh = sk.linalg.svds(levels, COMPONENTS, tol=0.01, center=True)
    scores, variances = (u * s)[:, ::-1].copy(), s[::-1] ** 2 / (len(u) - 1)
    distances, neighbours = sk.nearest_neighbors(scores, NEIGHBOURS - 1)  # scanpy counts the cell
    weights = as_graph(neighbours, memberships(distances))

    adata.X = levels.to_scipy(matrix=True)
    adata.obsm["X_pca"], adata.varm["PCs"] = scores, vh[::-1].T
    adata.obsp["distances"] = as_graph(neighbours, distances).to_scipy(matrix=True)
    adata.obsp["connectivities"] = (weights + weights.T - weights * weights.T).to_scipy(matrix=True)
    adata.uns["log1p"] = {"base": None}
    shares = variances / float(levels.var(axis=0, ddof=1).sum())
    adata.uns["pca"] = {"variance": variances, "variance_ratio": shares}
    adata.uns["neighbors"] = {
        "connectivities_key": "connectivities",
        "distances_key": "distances",
        "params": {"n_neighbors": NEIGHBOURS, "method": "umap", "metric": "euclidean"},
    }


def memberships(distances):
    """Return UMAP's weights: 1 at the nearest neighbour, and decaying to a sum of log2(k)."""
    nearest_other = np.where(distances > 0, distances, np.inf).min(axis=1, keepdims=True)
    beyond = np.maximum(distances - nearest_other, 0)
    scales = np.maximum(distances.mean(axis=1, keepdims=True), np.float32(1e-30))
    floors, factor = scales / 1000, 2.0**10
    for _ in range(22):  # a bisection of the logarithm
        is_wide = np.exp(-beyond / scales).sum(axis=1, keepdims=True) > np.log2(NEIGHBOURS)
        scales, factor = np.where(is_wide, scales / factor, scales * factor), factor**0.5
    return np.exp(-beyond / np.maximum(scales, floors))


def as_graph(neighbours, values):
    """Return the CSR matrix with ``values[i]`` in the columns ``neighbours[i]`` of row i."""
    cells, count = neighbours.shape
    starts = np.arange(cells + 1) * count
    return sk.sparse_csr_tensor(starts, neighbours.ravel(), values.ravel(), (cells, cells))


def prepare_with_scanpy(adata):
    import scanpy as sc

    sc.pp.normalize_total(adata, target_sum=DEPTH)
    sc.pp.log1p(adata)
    sc.pp.pca(adata, COMPONENTS)
    sc.pp.neighbors(adata, NEIGHBOURS)


def generate(cells=2000, genes=4000, types=60):
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-3, 1, genes) * rng.lognormal(0, 1.5, (types, genes))
    return sk.from_dense(rng.poisson(rates[rng.integers(types, size=cells)]), "csr")


def main(path=None):
    from anndata import AnnData

    counts = sk.load(path) if path else generate()
    counts = (counts.T if ".mtx" in str(path) else counts).to_sparse_csr().astype(np.float32)
    for job in (prepare_with_scanpy, prepare):
        times = []
        for _ in range(4):
            adata, start = AnnData(counts.to_scipy(matrix=True)), time.perf_counter()
            job(adata)
            times.append(time.perf_counter() - start)
        print(f"{job.__name__}: {times[0]:.2f} s at first, then {min(times):.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
