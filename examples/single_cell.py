"""Single-cell RNA counts to marker genes: normalise, select genes, PCA, cluster, and test.

python examples/single_cell.py [matrix.mtx.gz]

The file holds genes by cells, as 10x Genomics writes it. Without one, cells are simulated.
"""

import sys

import numpy as np

import sparsekit as sk

DEPTH = 10_000  # the total that every cell is scaled to
CLUSTERS = 8


def generate(genes=8000, cells=3000, types=12):
    """Return Poisson counts, with rates that depend on the gene and on the cell's type."""
    rng = np.random.default_rng(0)
    rates = rng.lognormal(-3.5, 1, (genes, 1)) * rng.lognormal(0, 1, (genes, types))
    shares = np.arange(1, types + 1)
    kinds = rng.choice(types, cells, p=shares / shares.sum())
    return sk.from_dense(rng.poisson(rates[:, kinds]), "csr")


def normalised(counts):
    """Return the logarithms of the counts, after scaling every cell to the same total."""
    return sk.log1p(counts * (DEPTH / counts.sum(axis=0)))


def run(counts, genes=2000, components=10):
    """Return the most variable genes, the singular values, and each cell's scores (up to sign)."""
    levels = normalised(counts)
    chosen = np.sort(levels.var(axis=1).argsort(descending=True)[:genes])
    cells = levels[chosen].astype(np.float32).T
    u, s, _ = sk.linalg.svds(cells, components, center=True)
    return chosen, s[::-1], (u * s)[:, ::-1]


def cluster(scores, count, steps=20):
    """Return each cell's cluster, by k-means from cells that are far apart."""
    centres = scores[:1]
    while len(centres) < count:
        centres = np.vstack([centres, scores[sk.nearest_neighbors(centres, 1, scores)[0].argmax()]])
    for _ in range(steps):
        nearest = sk.nearest_neighbors(centres, 1, scores)[1][:, 0]
        labels = np.unique(nearest, return_inverse=True)[1]  # without any that became empty
        centres = sk.group_reduce(scores, labels, "mean")
    return labels


def markers(levels, labels):
    """Return Wilcoxon's score and the mean level of each gene, in each cluster against the rest."""
    ranks, offsets = sk.rankdata(levels, axis=1)
    sizes, cells = np.bincount(labels), len(labels)
    sums = np.asarray(sk.group_reduce(ranks, labels, axis=1) + offsets * sizes)
    scores = (sums - sizes * (cells + 1) / 2) / np.sqrt(sizes * (cells - sizes) * (cells + 1) / 12)
    return scores, np.asarray(sk.group_reduce(levels, labels, "mean", axis=1))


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
    counts = sk.load(path).to_sparse_csr() if path else generate()
    chosen, singular_values, components = run(counts)
    print(f"{len(components)} cells, {len(chosen)} genes kept")
    print("singular values:", singular_values.round(1))
    labels = cluster(np.asarray(components), CLUSTERS)
    scores, means = markers(normalised(counts), labels)
    for label, size in enumerate(np.bincount(labels)):
        best = np.argsort(-scores[:, label])[:3]
        genes = ", ".join(f"{gene} (mean level {means[gene, label]:.1f})" for gene in best)
        print(f"cluster {label}, {size} cells: genes {genes}")


if __name__ == "__main__":
    main(*sys.argv[1:])
