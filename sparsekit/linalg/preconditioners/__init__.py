"""Approximate inverses: Jacobi's, incomplete LU factors, and algebraic multigrid."""

from sparsekit.linalg.preconditioners.functions import amg, ilu, jacobi

__all__ = ["amg", "ilu", "jacobi"]
