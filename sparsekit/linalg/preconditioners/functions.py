"""The public preconditioners, for the argument ``M`` of our solvers or SciPy's."""

import numpy as np
import scipy

from sparsekit.linalg.arguments import (
    MatrixLike,
    as_columns,
    as_finite_matrix,
    require_finite,
    solver,
)
from sparsekit.linalg.matrices import diagonal_of
from sparsekit.linalg.operators import Diagonal, Operator, exported
from sparsekit.linalg.preconditioners.incomplete import ilu0
from sparsekit.linalg.preconditioners.multigrid import build_cycle
from sparsekit.storage.annotations import ArrayLike
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse


@solver
def jacobi(a: MatrixLike) -> "scipy.sparse.linalg.LinearOperator":
    """Return the Jacobi preconditioner, which divides by the diagonal and costs almost nothing.

    Examples
    --------
    >>> sk.linalg.jacobi(sk.from_dense([[4.0, 1.0], [1.0, 2.0]])) @ np.ones(2)
    array([0.25, 0.5 ])
    """
    return exported(diagonal_inverse(as_finite_matrix("a", a)))


@solver
def ilu(a: MatrixLike) -> "scipy.sparse.linalg.LinearOperator":
    """Return the ILU(0) preconditioner: incomplete LU factors with the pattern of ``a``.

    For a Hermitian matrix this is incomplete Cholesky, which suits `cg`. If a pivot is too small,
    the diagonal is enlarged and the factorisation repeated. Each application runs on one thread.

    Examples
    --------
    >>> a = sk.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (3, 3))
    >>> sk.linalg.ilu(a) @ np.array([1.0, 0.0, 1.0])  # exact, as this matrix has no fill
    array([1., 1., 1.])
    """
    return exported(ilu0(as_finite_matrix("a", a)))


@solver
def amg(
    a: MatrixLike, near_null_space: ArrayLike | None = None
) -> "scipy.sparse.linalg.LinearOperator":
    """Return a preconditioner that applies one cycle of smoothed-aggregation multigrid.

    For diffusion, elasticity and graph Laplacians, the steps of `cg` then hardly grow with the
    size. An unsymmetric matrix should be close to one of those.

    Parameters
    ----------
    a : matrix, shape (n, n)
    near_null_space : dense, shape (n,) or (n, k), optional
        Vectors that ``a`` nearly annihilates, such as the rigid motions of an elastic body. By
        default, the constant vector.

    Examples
    --------
    >>> line = sk.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (100, 100))
    >>> a = sk.kronsum(line, line)
    >>> sk.linalg.cg(a, np.ones(10_000), M=sk.linalg.amg(a), maxiter=10)[1]
    0
    """
    matrix, vectors = as_finite_matrix("a", a), None
    if near_null_space is not None:
        vectors = as_columns("near_null_space", near_null_space, matrix.shape[0])
        require_finite("near_null_space", vectors)
        if not np.can_cast(vectors.dtype, matrix.dtype, "same_kind") or not vectors.any():
            raise ValueError("near_null_space must not be all zero, nor complex for a real matrix")
        vectors = vectors.reshape(len(vectors), -1).astype(np.promote_types(matrix.dtype, float))
    return exported(multigrid_cycle(matrix, vectors))


def diagonal_inverse(a: Sparse) -> Operator:
    """Return an operator that divides by the diagonal of ``a``."""
    return Diagonal(1 / _nonzero_diagonal(a))


def multigrid_cycle(a: Sparse, null_space: Array | None = None) -> Operator:
    """Return an operator that applies one multigrid cycle. Raises if the diagonal has a zero."""
    _nonzero_diagonal(a)
    return build_cycle(a, null_space)


def _nonzero_diagonal(a: Sparse) -> Array:
    """Return the diagonal, with 1 for each empty row. Raise if another row has a zero there."""
    diagonal = diagonal_of(a)
    if not diagonal.all():
        rows = a.pattern.coords[0][a.values != 0]
        if len(faults := rows[diagonal[rows] == 0]):
            raise np.linalg.LinAlgError(
                f"the diagonal is 0 in row {faults[0]}; use ilu, or solve with method='direct'"
            )
    return np.where(diagonal == 0, 1, diagonal)
