"""Factorise a tensor of three axes into a sum of outer products, by alternating least squares.

python examples/cp_als.py [tensor.tns.gz]

A knowledge graph such as WN18RR is one: heads by relations by tails. Without a file, the tensor is
a few random blocks.
"""

import sys

import numpy as np

import sparsekit as sk

FORMULAS = "ijk,jr,kr->ir", "ijk,ir,kr->jr", "ijk,ir,jr->kr"


def generate(length=2000, rank=8, side=25):
    rng = np.random.default_rng(0)
    factors = [sk.random((length, rank), side / length, seed=rng) for _ in range(3)]
    return sk.einsum("ir,jr,kr->ijk", *factors)


def factorise(x, rank=16, sweeps=15):
    """Return the three factors, and the share of the squared norm explained after each sweep."""
    rng = np.random.default_rng(0)
    factors, fits = [rng.random((length, rank)) for length in x.shape], []
    squared_norm = float((x * x).sum())
    for _ in range(sweeps):
        for axis, formula in enumerate(FORMULAS):
            u, v = (one for at, one in enumerate(factors) if at != axis)
            projected = sk.einsum(formula, x, u, v)
            factors[axis] = projected @ np.linalg.pinv((u.T @ u) * (v.T @ v), hermitian=True)
        fits.append(np.vdot(projected, factors[-1]) / squared_norm)  # the residual is orthogonal
    return factors, fits


def main(path=None):
    x = sk.load(path).astype(float) if path else generate()
    factors, fits = factorise(x)
    ones = x.with_values(1.0)
    predicted = sk.einsum("ijk,ir,jr,kr->ijk", ones, *factors).data
    print(f"shape {x.shape}, {x.nnz():,} entries; {fits[-1]:.1%} of the squared norm is explained")
    print(f"at the stored cells: mean {x.data.mean():.3f}, model {predicted.mean():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
