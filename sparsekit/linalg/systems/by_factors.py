"""Solve an equilibrated system by LU factors, and tell a hard system from one without a solution.

A small residual does not tell them apart: rounding alone leaves a large one on a beam, and a
singular matrix often has a pivot of 1e-16, whose huge solution has a tiny backward error. So a
solution is accepted if it is backward stable and rounding could not have made most of it.
"""

import functools

import numpy as np
import scipy

from sparsekit.linalg.direct.refinement import EPSILON, SMALL_CHANGE, Refined, refined
from sparsekit.linalg.direct.scaling import ScaledMatrix
from sparsekit.linalg.direct.superlu import lu_inverse
from sparsekit.linalg.matrices import scaled
from sparsekit.linalg.operators import Function, Operator, Scaled
from sparsekit.linalg.reporting import Report
from sparsekit.linalg.systems.accuracy import Accuracy, Unsolved
from sparsekit.storage.arrays import Array
from sparsekit.storage.scipy_exchange import sparse_from_scipy, sparse_to_scipy

_STABLE = 1e-13  # a backward error at the level of rounding
_MAX_RESCALINGS = 3
_MOSTLY_ROUNDING = 0.2  # of a solution
_DAMPING = 2.0**-35  # singular values below it count as zero in a singular matrix
_NO_SOLUTION = "the matrix is singular to working precision, and b is not in its range"


class FactorSolver:
    """Keeps the factors of a matrix, and solves with them for it or for its adjoint."""

    def __init__(self, system: ScaledMatrix, accuracy: Accuracy, inverse: Operator | None) -> None:
        self._system, self._accuracy, self._inverse = system, accuracy, inverse

    def adjoint(self) -> "FactorSolver":
        inverse = self._inverse and self._inverse.adjoint()
        return FactorSolver(self._system.adjoint(), self._accuracy, inverse)

    def solve(self, b: Array, report: Report) -> tuple[Array, int]:
        """Return the solution for a nonzero vector, and the number of corrections that it took."""
        if self._inverse is None:
            return self._solve_singular(b)
        found, inverse = self._solve_stably(self._inverse, b)
        imbalance = self._imbalance(found, inverse, b)
        is_stable = np.abs(found.residual).max() <= _STABLE * found.row_sizes.max()
        if is_stable and imbalance == 0:
            return found.x, len(found.changes)
        # Pivots that are products of rounding errors give solutions that show nothing.
        growth = EPSILON * found.row_sizes.max() / np.abs(b).max()
        if found.backward_error <= _STABLE and growth < 1e8:
            if imbalance > self._accuracy.imbalance:
                raise Unsolved(_NO_SOLUTION)
            if growth <= self._accuracy.rtol:
                return found.x, len(found.changes)
        return self._solve_singular(b)

    def _solve_stably(self, inverse: Operator, b: Array) -> tuple[Refined, Operator]:
        """Return the best solution, and the inverse that gave it.

        Pivoting is stable in every row if the terms of all rows are of one size (Skeel, 1979).
        Only a solution shows those sizes, so unstable factors are replaced afterwards.
        """
        a, ones = self._system.matrix, np.ones(len(b))
        latest = best = refined(a, inverse, b)
        for _ in range(_MAX_RESCALINGS):
            if not _STABLE < best.backward_error < np.inf:
                break
            rows = np.ldexp(ones, -np.frexp(latest.row_sizes)[1].clip(-500, 500))
            other = lu_inverse(ScaledMatrix(scaled(a, rows, ones), rows, ones, False, False))
            if other is None:
                break
            latest = refined(a, other := Scaled(other, ones, rows), b)
            if latest.backward_error < best.backward_error:
                best, inverse = latest, other
        return best, inverse

    def _imbalance(self, found: Refined, inverse: Operator, b: Array) -> float:
        """Return the share of ``b`` that is outside the range of the matrix: 0 if it is regular.

        The sum of ``abs(x)`` equals ``u.H @ b``, where ``u`` solves the adjoint system for the
        signs of ``x``. So ``u`` says how far each row's errors move the solution. If they make
        most of it, the matrix is singular, and ``u`` is a null vector of its adjoint.
        """
        rounding, sizes = self._accuracy.rounding, found.row_sizes
        is_settled = max(found.changes, default=np.inf) <= SMALL_CHANGE
        if is_settled and rounding * sizes.max() <= SMALL_CHANGE * np.abs(b).max():
            return 0.0
        u, total = inverse.adjoint()(np.sign(found.x)), np.abs(found.x).sum()
        effects = np.abs(u) * sizes
        # Single precision's errors are taken as independent: their worst case would refuse many
        # systems that it solves well.
        of_entries = min(rounding, EPSILON) * effects.sum() + rounding * np.linalg.norm(effects)
        if abs(np.vdot(u, found.residual)) + of_entries < _MOSTLY_ROUNDING * total:
            return 0.0
        return float(total / (np.abs(u) * np.abs(b)).sum())

    def _solve_singular(self, b: Array) -> tuple[Array, int]:
        """Return a solution of about the least norm, if the singular system has any."""
        found = refined(self._system.matrix, self._damped_inverse, b)
        share, sizes = self._accuracy.imbalance, found.row_sizes
        overall = share * np.abs(b).max() + 4 * EPSILON * sizes
        by_row = np.where(b, 100 * share * sizes, np.inf)  # which no units can change
        if not (np.abs(found.residual) <= np.minimum(overall, by_row)).all():
            raise Unsolved(_NO_SOLUTION)
        return found.x, len(found.changes)

    @functools.cached_property
    def _damped_inverse(self) -> Operator:
        """``A.H @ inv(A @ A.H + d**2)``, from the factors of ``[[d, A], [A.H, -d]]``."""
        a, size = sparse_to_scipy(self._system.matrix), self._system.matrix.shape[0]
        damping = _DAMPING * scipy.sparse.eye_array(size)
        blocks = scipy.sparse.block_array([[damping, a], [a.conj().T, -damping]], format="csr")
        ones = np.ones(2 * size)
        augmented = sparse_from_scipy(blocks).coalesced
        inverse = lu_inverse(ScaledMatrix(augmented, ones, ones, False, False))
        if inverse is None:
            raise Unsolved(_NO_SOLUTION)
        return Function(
            a.shape,
            a.dtype,
            lambda b: inverse(np.r_[b, 0 * b])[size:],
            lambda x: inverse(np.r_[0 * x, x])[:size],
        )
