"""Seeded matrices for the solvers' tests, as SciPy's arrays."""

import functools

import numpy as np
import scipy.linalg
import scipy.sparse as sp

DTYPES = ["float64", "float32", "complex128"]


def numbers(shape, dtype="float64", seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *np.atleast_1d(shape)))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def scattered(shape, dtype="float64", seed=0, density=0.2):
    is_stored = np.random.default_rng(seed + 1).random(shape) < density
    return sp.csr_array(numbers(shape, dtype, seed) * is_stored)


def hermitian(size, dtype="float64", seed=0):
    half = scattered((size, size), dtype, seed)
    return half + half.conj().T


def dominant(a, signs=1):
    """With a diagonal that outweighs each row and column."""
    weights = signs * (1 + np.maximum(abs(a).sum(axis=0), abs(a).sum(axis=1)))
    return sp.csr_array(a + sp.diags_array(weights, dtype=a.dtype))


def definite(size, dtype="float64", seed=0):
    return dominant(hermitian(size, dtype, seed))


def indefinite(size, dtype="float64", seed=0):
    return dominant(hermitian(size, dtype, seed), (-1.0) ** np.arange(size))


def unsymmetric(size, dtype="float64", seed=0):
    return dominant(scattered((size, size), dtype, seed))


def diffusion(side, strengths=(1, 1), roughness=0.0):
    """On a grid with an axis for each strength, held at zero around it."""
    rng, eye = np.random.default_rng(0), sp.eye_array(side)
    step, total = sp.eye_array(side + 1, side) - sp.eye_array(side + 1, side, k=-1), 0
    for axis, strength in enumerate(strengths):
        factors = [step if at == axis else eye for at in range(len(strengths))]
        slope = functools.reduce(lambda a, b: sp.kron(a, b, "csr"), factors)
        conductivity = strength * rng.lognormal(0, roughness, slope.shape[0])
        total = total + slope.T @ sp.diags_array(conductivity) @ slope
    return compact(total)


def line(size):
    return compact(sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(size, size)))


def free_grid(side, axes=2):
    """The Laplacian of a grid whose edges are not held, so that constants are its null space."""
    return laplacian(-sp.triu(held := diffusion(side, (1,) * axes), 1) - sp.tril(held, -1))


def laplacian(graph):
    return compact(sp.diags_array(graph.sum(axis=1)) - graph)


def power_law_graph(size):
    ends = (size * np.random.default_rng(0).random((2, 4 * size)) ** 3).astype(int)
    graph = sp.triu(sp.coo_array((np.ones(4 * size), tuple(ends)), (size, size)), 1)
    return sp.csr_array(graph + graph.T)


def with_awkward_spectrum(seed, largest):
    """A dense symmetric matrix and its rising eigenvalues: repeats, zeros, and often outliers.

    The outliers have rows of their own, so that rounding the entries does not blur the others.
    """
    rng = np.random.default_rng(seed)
    choices = np.r_[0, 0, rng.integers(-3, 4, 3), rng.standard_normal(rng.integers(30))]
    values = rng.choice(np.abs(choices) if rng.random() < 0.3 else choices, rng.integers(2, 60))
    basis = np.linalg.qr(rng.standard_normal((len(values),) * 2))[0]
    block = (basis * values) @ basis.T if rng.random() < 0.6 else np.diag(values)
    outliers = np.full(
        rng.choice([0, 0, 1, 3]), rng.choice([-1, 1]) * largest ** rng.uniform(0.2, 1)
    )
    a = scipy.linalg.block_diag(np.diag(outliers), (block + block.T) / 2)
    return a, np.sort(np.r_[outliers, values])


def compact(a):
    """With sorted int32 indices, for which the kernels are compiled anyway."""
    a = sp.csr_array(a)
    a.sum_duplicates()
    return sp.csr_array((a.data, a.indices.astype(np.int32), a.indptr.astype(np.int32)), a.shape)


def solved_in_extended_precision(a, b):
    """By Gaussian elimination with partial pivoting, for a dense matrix that is well scaled."""
    rows = np.column_stack([a, b]).astype(np.promote_types(np.result_type(a, b), np.longdouble))
    for at in range(len(rows)):
        pivot = at + np.abs(rows[at:, at]).argmax()
        rows[[at, pivot]] = rows[[pivot, at]]
        rows[at] /= rows[at, at]
        others = np.arange(len(rows)) != at
        rows[others] -= rows[others, at, None] * rows[at]
    return rows[:, -1]


def tolerance(dtype):
    return 1e-5 if np.finfo(dtype).bits == 32 else 1e-11


def residual(a, x, b):
    """Relative to ``b``, and in double precision."""
    x = np.asarray(x)
    wide = np.promote_types(x.dtype, np.float64)
    return np.linalg.norm(b - a.astype(wide) @ x.astype(wide)) / np.linalg.norm(b)


def assert_close(actual, expected, tolerance):
    """Relative to the largest expected value."""
    assert np.shape(actual) == np.shape(expected)
    atol = tolerance * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)
