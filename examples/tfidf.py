"""Weight the terms of each document by TF-IDF, and find the documents most like the first.

python examples/tfidf.py [counts.mtx]

The file holds documents by terms. Without one, documents are drawn at random.
"""

import sys

import numpy as np

import sparsekit as sk


def generate(documents=20_000, terms=30_000, length=150):
    """Return random term counts in which a few terms are common and most are rare."""
    rows = np.arange(documents).repeat(length)
    cols = (terms ** np.random.default_rng(0).random(len(rows))).astype(int) - 1
    return sk.sparse_coo_tensor(
        [rows, cols], np.ones(len(rows)), (documents, terms)
    ).to_sparse_csr()


def run(counts):
    """Return TF-IDF weights with smoothed frequencies, in rows of unit length or empty."""
    rarity = sk.log((1 + counts.shape[0]) / (1 + counts.count_nonzero(axis=0))) + 1
    weights = counts * rarity
    return weights / weights.norm(axis=1, keepdims=True)


def run_with_scipy(counts):
    from sklearn.feature_extraction.text import TfidfTransformer

    return TfidfTransformer().fit_transform(counts)


def main(path=None):
    weights = run(sk.load(path).to_sparse_csr() if path else generate())
    similarity = weights @ weights[0].to_dense()
    for document in similarity.argsort(descending=True)[:5]:
        print(f"document {document:d}: cosine {similarity[document]:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
