"""Recommend items by alternating least squares on implicit feedback, and measure the recall.

python examples/recommender.py [users_by_items.mtx]

The method is that of Hu, Koren and Volinsky (2008), with a few steps of conjugate gradients for
each half-step (Takács, Pilászy and Tikk, 2011). Without a file, the feedback is simulated. If the
package `implicit` is installed, it is timed on the same job.
"""

import importlib.util
import sys
import time

import numpy as np

import sparsekit as sk

FACTORS, SWEEPS, CG_STEPS = 64, 10, 3
CONFIDENCE, REGULARISATION = 5.0, 10.0
SHOWN = 10  # items for each user


def generate(users=20_000, items=5000, tastes=40, clicks=50):
    """Return clicks of users who each have a taste, and mostly click on items that suit it."""
    rng = np.random.default_rng(0)
    rows = np.arange(users).repeat(clicks)
    within = (rng.random(len(rows)) ** 2 * (items // tastes)).astype(int)
    taste = (
        np.where(rng.random(len(rows)) < 0.7, rows, rng.integers(tastes, size=len(rows))) % tastes
    )
    return sk.sparse_coo_tensor([rows, within * tastes + taste], 1.0, (users, items))


def split(feedback):
    """Return which items each user has used, with a random fifth of them held out for testing."""
    used = (feedback.to_sparse_csr() > 0).astype(np.float32)
    is_held = np.random.default_rng(1).random(used.nnz()) < 0.2
    return [used.with_values(part.astype(np.float32)).prune() for part in (~is_held, is_held)]


def improved(own, other, used):
    """Return better factors for all rows of ``used`` at once, given those of its columns."""
    gram = other.T @ other + REGULARISATION * np.eye(other.shape[1], dtype=other.dtype)

    def normal_product(vectors):
        return vectors @ gram + (CONFIDENCE - 1) * (
            sk.masked_matmul(vectors, other.T, used) @ other
        )

    def dots(a, b):
        return np.einsum("ij,ij->i", a, b)[:, None] + np.float32(1e-20)

    direction = residual = CONFIDENCE * (used @ other) - normal_product(own)
    size = dots(residual, residual)
    for _ in range(CG_STEPS):
        image = normal_product(direction)
        step = size / dots(direction, image)
        own, residual = own + step * direction, residual - step * image
        former, size = size, dots(residual, residual)
        direction = residual + size / former * direction
    return own


def fit(used):
    """Return the factors of the users and of the items."""
    rng, transpose = np.random.default_rng(0), used.T.to_scipy()
    users, items = (0.01 * rng.random((length, FACTORS), np.float32) for length in used.shape)
    transpose = sk.from_scipy(transpose)  # with rows of its own, for products in a loop
    for _ in range(SWEEPS):
        users = improved(users, items, used)
        items = improved(items, users, transpose)
    return users, items


def recommend(used):
    """Return the best items for each user, among those that the user has not used."""
    users, items = fit(used)
    return np.asarray(sk.matmul_topk(users, items.T, SHOWN, exclude=used, ranked=True)[1])


def recommend_with_implicit(used):
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    matrix = used.to_scipy(matrix=True)
    with threadpool_limits(1, "blas"):  # as its manual asks
        model = AlternatingLeastSquares(
            FACTORS, REGULARISATION, CONFIDENCE, iterations=SWEEPS, random_state=0
        )
        model.fit(matrix, show_progress=False)
        return model.recommend(np.arange(matrix.shape[0]), matrix, SHOWN)[0]


def recall(recommended, held):
    """Return the mean share of a user's held-out items that were recommended."""
    users = np.arange(len(recommended))[:, None]
    hits = (held[users, recommended].to_numpy() * (recommended >= 0)).sum(axis=1)
    counts = np.asarray(held.sum(axis=1))
    return float((hits[counts > 0] / counts[counts > 0]).mean())


def main(path=None):
    used, held = split(sk.load(path) if path else generate())
    print(f"{used.shape[0]:,} users, {used.shape[1]:,} items, {used.nnz():,} pairs to learn from")
    for job in [recommend, *[recommend_with_implicit] * bool(importlib.util.find_spec("implicit"))]:
        times = []
        for _ in range(2):  # the first may compile
            start = time.perf_counter()
            recommended = job(used)
            times.append(time.perf_counter() - start)
        print(f"{job.__name__}: recall {recall(recommended, held):.3f} in {min(times):.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
