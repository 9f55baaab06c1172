"""Seeded inputs in SciPy's types."""

import itertools

import numpy as np
import scipy.sparse


def with_random_values(matrix):
    """The pattern as canonical CSR, with float64 values from 0.5 to 1.5, which cannot cancel."""
    matrix = scipy.sparse.csr_array(matrix)
    matrix.sum_duplicates()
    index_dtype = scipy.sparse.get_index_dtype(maxval=max(*matrix.shape, matrix.nnz))
    indices, indptr = (part.astype(index_dtype) for part in (matrix.indices, matrix.indptr))
    return scipy.sparse.csr_array((dense(matrix.nnz), indices, indptr), shape=matrix.shape)


def dense(shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape).astype(dtype)


def _from_cells(rows, cols, shape):
    return with_random_values(scipy.sparse.coo_array((np.ones(len(rows)), (rows, cols)), shape))


def stencil(entries):
    """The 27-point stencil on a cube: even rows, with nearby columns."""
    side = max(2, round((entries / 27) ** (1 / 3)))
    line = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    return with_random_values(scipy.sparse.kron(scipy.sparse.kron(line, line, "csr"), line, "csr"))


def uniform(entries):
    """About ten entries a row, anywhere."""
    side = entries // 10
    return _from_cells(*np.random.default_rng(0).integers(side, size=(2, entries)), (side, side))


def power_law(entries):
    """A graph with a few very long rows and columns, and many short ones."""
    rng, side = np.random.default_rng(0), entries // 10
    rows, cols = rng.permutation(side)[(side * rng.random((2, entries)) ** 2).astype(int)]
    return _from_cells(rows, cols, (side, side))


def pruned(entries):
    """A wide layer of a neural network, with a tenth of its weights left."""
    height = round((entries * 2.5) ** 0.5)
    kept = np.random.default_rng(0).random((height, 4 * height)) < 0.1
    return _from_cells(*kept.nonzero(), kept.shape)


KINDS = {kind.__name__: kind for kind in (stencil, uniform, power_law, pruned)}


def diffusion(entries, ndim=3):
    """The Laplacian on a cube or a square, with a rough conductivity and zero on its boundary."""
    side, rng = max(3, round((entries / (2 * ndim + 1)) ** (1 / ndim))), np.random.default_rng(0)
    ones = scipy.sparse.eye_array(side + 1, side)
    step, total = ones - scipy.sparse.eye_array(side + 1, side, k=-1), 0
    for axis in range(ndim):
        before, after = (scipy.sparse.eye_array(side**n) for n in (axis, ndim - 1 - axis))
        slope = scipy.sparse.kron(before, scipy.sparse.kron(step, after, "csr"), "csr")
        total += slope.T @ (slope * rng.lognormal(0, 0.7, (slope.shape[0], 1)))
    return _canonical(total)


def _canonical(matrix):
    matrix = matrix.tocsr().sorted_indices()
    indices, indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return scipy.sparse.csr_array((matrix.data, indices, indptr), matrix.shape)


def convection(entries):
    """Diffusion on a square with a drift, which makes it unsymmetric."""
    a = diffusion(entries, 2)
    return _canonical(a - 0.3 * scipy.sparse.tril(a, -1) + 0.3 * scipy.sparse.triu(a, 1))


def saddle_point(entries):
    """Diffusion on a square, with a constraint on each pair of unknowns. Zero pivots are stored."""
    a = diffusion(entries * 2 // 3, 2)
    rows = np.arange(a.shape[0] // 2 * 2)
    constraints = _from_cells(rows // 2, rows, (len(rows) // 2, a.shape[0]))
    zeros = scipy.sparse.eye_array(len(rows) // 2, format="csr") * 0.0
    return _canonical(scipy.sparse.block_array([[a, constraints.T], [constraints, zeros]]))


def solid(entries):
    """The stiffness of a cube of nodes with springs to their 26 neighbours, clamped at one face."""
    side, rng = max(3, round((entries / 150) ** (1 / 3))), np.random.default_rng(0)
    nodes, total = np.arange(side**3).reshape(side, side, side), 0
    identity = scipy.sparse.eye_array(side**3, format="csr")
    for step in (one for one in itertools.product([-1, 0, 1], repeat=3) if one > (0, 0, 0)):
        starts = nodes[tuple(slice(max(-one, 0), side - max(one, 0)) for one in step)].ravel()
        differences = identity[starts + np.dot(step, [side**2, side, 1])] - identity[starts]
        stretch = scipy.sparse.kron(differences, scipy.sparse.csr_array([step]), "csr")
        total += stretch.T @ (stretch * rng.uniform(0.5, 1.5, (len(starts), 1)))
    return _canonical(total.tocsr()[3 * side**2 :, 3 * side**2 :])


def relations(entries):
    """A knowledge graph of shape (subjects, 12, objects), as a canonical ``coo_array``."""
    rng, shape = np.random.default_rng(0), (entries // 10, 12, entries // 10)
    coords = tuple(rng.integers(length, size=entries) for length in shape)
    tensor = scipy.sparse.coo_array((dense(entries), coords), shape)
    tensor.sum_duplicates()
    return tensor


def shifted(matrix):
    """A partner for binary ops: every other entry, on average, is up to eight columns away."""
    rng, (rows, cols) = np.random.default_rng(1), matrix.tocoo().coords
    steps = np.where(rng.random(matrix.nnz) < 0.5, 0, rng.integers(1, 9, matrix.nnz))
    return _from_cells(rows, (cols + steps) % matrix.shape[1], matrix.shape).astype(matrix.dtype)


def triplets(matrix):
    """Coordinates and values in random order, with a fifth of the entries listed twice."""
    order = np.random.default_rng(1).permutation(matrix.nnz + matrix.nnz // 5) % matrix.nnz
    return np.array(matrix.tocoo().coords).take(order, axis=1), matrix.data[order]


def edges(matrix):
    """The undirected graph of a pattern: its strictly lower triangle, holding int64 ones."""
    square = with_random_values(matrix)
    square.resize(max(matrix.shape), max(matrix.shape))
    return (scipy.sparse.tril(square + square.T, -1, "csr") != 0).astype(np.int64)


def some_of(length):
    """A tenth of the positions along an axis, in order."""
    return np.sort(np.random.default_rng(1).choice(length, -(-length // 10), replace=False))
