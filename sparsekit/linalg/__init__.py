"""Linear systems, eigenvalues, singular values and exponentials of sparse matrices."""

from typing import TYPE_CHECKING

import sparsekit.tensor as _tensor  # noqa: F401  (first; see `support.loading`)
from sparsekit.linalg.direct.factorization import Factorization, factorize
from sparsekit.linalg.iterative.krylov import bicgstab, cg, gmres, minres
from sparsekit.linalg.iterative.least_squares import lsmr
from sparsekit.linalg.preconditioners import amg, ilu, jacobi
from sparsekit.linalg.scipy_names.direct import factorized, splu, spsolve, spsolve_triangular
from sparsekit.linalg.scipy_names.iterative import aslinearoperator, eigs, lobpcg, lsqr, norm
from sparsekit.linalg.spectra.eigenvalues import eigsh
from sparsekit.linalg.spectra.exponential import expm_multiply
from sparsekit.linalg.spectra.singular_values import svds
from sparsekit.linalg.systems import solve, solve_triangular

if TYPE_CHECKING:  # which must not see `__getattr__`, or it would accept every name
    from scipy.sparse.linalg import LinearOperator as LinearOperator
else:
    from sparsekit.linalg.scipy_names import module_getattr as __getattr__  # noqa: F401

__all__ = [
    "Factorization",
    "amg",
    "aslinearoperator",
    "bicgstab",
    "cg",
    "eigs",
    "eigsh",
    "expm_multiply",
    "factorize",
    "factorized",
    "gmres",
    "ilu",
    "jacobi",
    "lobpcg",
    "lsmr",
    "lsqr",
    "minres",
    "norm",
    "solve",
    "solve_triangular",
    "splu",
    "spsolve",
    "spsolve_triangular",
    "svds",
]
