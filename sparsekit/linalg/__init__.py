"""Linear systems, eigenvalues, singular values and exponentials of sparse matrices."""

from sparsekit.linalg.direct.factorization import Factorization, factorize
from sparsekit.linalg.iterative.krylov import bicgstab, cg, gmres, minres
from sparsekit.linalg.iterative.least_squares import lsmr
from sparsekit.linalg.preconditioners import amg, ilu, jacobi
from sparsekit.linalg.spectra.eigenvalues import eigsh
from sparsekit.linalg.spectra.exponential import expm_multiply
from sparsekit.linalg.spectra.singular_values import svds
from sparsekit.linalg.systems import solve, solve_triangular

__all__ = [
    "Factorization",
    "amg",
    "bicgstab",
    "cg",
    "eigsh",
    "expm_multiply",
    "factorize",
    "gmres",
    "ilu",
    "jacobi",
    "lsmr",
    "minres",
    "solve",
    "solve_triangular",
    "svds",
]
