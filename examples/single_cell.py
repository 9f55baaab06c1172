"""Single-cell RNA counts to principal components: normalise, log1p, select genes, PCA.

python examples/single_cell.py [matrix.mtx.gz]

The file holds genes by cells, as 10x Genomics writes it. Without one, cells are simulated.
"""

import sys

import numpy as np

import sparsekit as sk

DEPTH = 10_000  # the total that every cell is scaled to


def generate(genes=8000, cells=3000, types=12):
    """Return Poisson counts, with rates that depend on the gene and on the cell's type."""
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-3.5, 1, (genes, 1)) * rng.lognormal(0, 1, (genes, types))
    shares = np.arange(1, types + 1)
    kinds = rng.choice(types, cells, p=shares / shares.sum())
    return sk.from_dense(rng.poisson(rates[:, kinds]), "csr")


def run(counts, genes=2000, components=10):
    """Return the most variable genes, the singular values, and each cell's scores (up to sign)."""
    levels = sk.log1p(counts * (DEPTH / counts.sum(axis=0)))
    chosen = np.sort(levels.var(axis=1).argsort(descending=True)[:genes])
    cells = levels[chosen].astype(np.float32).T
    u, s, _ = sk.linalg.svds(cells, components, center=True)
    return chosen, s[::-1], (u * s)[:, ::-1]


def run_with_scipy(counts, genes=2000, components=10):
    from sklearn.decomposition import PCA
    from sklearn.utils.sparsefuncs import inplace_column_scale, mean_variance_axis

    levels = counts.astype(np.float64)
    inplace_column_scale(levels, DEPTH / np.maximum(levels.sum(axis=0), 1))
    np.log1p(levels.data, out=levels.data)
    _, variances = mean_variance_axis(levels, axis=1)
    chosen = np.sort(np.argsort(-variances, kind="stable")[:genes])
    pca = PCA(components, svd_solver="arpack", random_state=0)
    scores = pca.fit_transform(levels[chosen].astype(np.float32).T)
    return chosen, pca.singular_values_, scores


def main(path=None):
    chosen, singular_values, scores = run(sk.load(path).to_sparse_csr() if path else generate())
    print(f"{len(scores)} cells, {len(chosen)} genes kept")
    print("singular values:", singular_values.round(1))


if __name__ == "__main__":
    main(*sys.argv[1:])
