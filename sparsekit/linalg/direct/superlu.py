"""Sparse LU factors, by SciPy's SuperLU."""

import functools

import numpy as np
import scipy

from sparsekit.linalg.direct.scaling import ScaledMatrix, equilibrated
from sparsekit.linalg.matrices import diagonal_of, with_dtype
from sparsekit.linalg.operators import Function, Operator, Scaled
from sparsekit.storage.scipy_exchange import sparse_to_scipy
from sparsekit.storage.sparse import CSR, Sparse

MAX_FRONT_WIDTH = 6000  # beyond it, factors take gigabytes and minutes

# A Hermitian matrix keeps its diagonal pivots down to this share of a column's largest entry.
_PIVOT_THRESHOLD = 0.01


def lu_inverse(a: ScaledMatrix) -> Operator | None:
    """Return the inverse of the scaled matrix, or None if it is exactly singular."""
    if a.is_structurally_singular:  # on which SuperLU can crash
        return None
    matrix, options = a.matrix, {"Equil": False}
    settings = {}
    if a.is_hermitian and diagonal_of(matrix).all():  # this order has about half the fill
        options["SymmetricMode"] = True
        # Relaxed supernodes follow the tree of A.T @ A, and can fill the factors of this order.
        settings = {
            "permc_spec": "MMD_AT_PLUS_A",
            "diag_pivot_thresh": _PIVOT_THRESHOLD,
            "relax": 1,
        }
    columns = sparse_to_scipy(matrix.as_layout(CSR), copy=False).tocsc()
    try:
        factors = scipy.sparse.linalg.splu(columns, options=options, **settings)
    except RuntimeError as error:
        if "singular" not in str(error):
            raise MemoryError(f"the factors do not fit in memory: {error}") from None
        return None
    adjoint = functools.partial(factors.solve, trans="H")
    return Function(matrix.shape, matrix.dtype, factors.solve, adjoint)


def hermitian_inverse(a: Sparse) -> Operator | None:
    """Return the inverse of a finite Hermitian matrix, or None if it is exactly singular."""
    system = equilibrated(with_dtype(a, np.promote_types(a.dtype, np.float64)), True)
    inverse = lu_inverse(system)
    return inverse and Scaled(inverse, system.columns, system.rows).astype(a.dtype)


def front_width(a: Sparse) -> float:
    """Estimate how many unknowns cut the graph of ``a`` in two, which sets the cost of its factors.

    It is the mean length of a row of the band, in the order of Cuthill and McKee.
    """
    size, (rows, cols) = a.shape[0], a.pattern.coords
    graph = sparse_to_scipy(a.with_values(np.ones(len(rows), bool), np.False_).as_layout(CSR))
    positions = np.empty(size, np.int64)
    positions[scipy.sparse.csgraph.reverse_cuthill_mckee(graph)] = np.arange(size)
    rows, cols, widths = positions[rows], positions[cols], np.zeros(size, np.int64)
    np.maximum.at(widths, np.maximum(rows, cols), np.abs(rows - cols))
    return float(widths.mean())
