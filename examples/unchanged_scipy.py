"""Find topics in documents with scikit-learn, without and with `sparsekit.accelerate`.

python examples/unchanged_scipy.py [counts.mtx]

The file holds documents by terms. Without one, documents are drawn at random.
"""

import sys
import time

import numpy as np
import scipy.io
import scipy.sparse

import sparsekit as sk

TOPICS = 20


def generate(documents=20_000, terms=3000, length=80):
    """Return random term counts in which a few terms are common and most are rare."""
    rows = np.arange(documents, dtype=np.int32).repeat(length)
    cols = (terms ** np.random.default_rng(0).random(len(rows))).astype(np.int32) - 1
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, cols)), (documents, terms))


def run_with_scipy(counts):
    """Return the topics' singular values, using only SciPy and scikit-learn."""
    from sklearn.decomposition import TruncatedSVD

    levels = counts.astype(np.float64).log1p()
    return TruncatedSVD(TOPICS, random_state=0).fit(levels).singular_values_


def run(counts):
    with sk.accelerate():
        return run_with_scipy(counts)


def timed(counts):
    """Return the result of a warm run, and its seconds."""
    run_with_scipy(counts)  # so that nothing is imported or compiled in the timed run
    start = time.perf_counter()
    return run_with_scipy(counts), time.perf_counter() - start


def main(path=None):
    counts = scipy.sparse.csr_array(scipy.io.mmread(path, spmatrix=False)) if path else generate()
    expected, before = timed(counts)
    with sk.accelerate() as report:
        found, after = timed(counts)
    print(report)
    print(f"{before:.2f} s without, {after:.2f} s with: {before / after:.1f} times as fast")
    print(f"The singular values differ by up to {np.abs(found / expected - 1).max():.0e}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
