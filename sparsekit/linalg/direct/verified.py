"""Solve an equilibrated system by its factors, and tell a hard system from one without a solution.

A small residual does not tell them apart: rounding alone leaves a large one on a beam, and a
singular matrix often has a pivot of 1e-16, whose huge solution has a tiny backward error. So a
solution is accepted if it is backward stable and rounding could not have made most of it.
"""

import functools

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from sparsekit.linalg.direct.accuracy import Accuracy
from sparsekit.linalg.direct.factors import factored
from sparsekit.linalg.direct.refinement import (
    EPSILON,
    SMALL_CHANGE,
    Refined,
    refined,
)
from sparsekit.linalg.direct.scaling import ScaledMatrix
from sparsekit.linalg.matrices import scaled
from sparsekit.linalg.operators import Function, Operator, Scaled
from sparsekit.storage.arrays import Array
from sparsekit.storage.scipy_exchange import sparse_from_scipy, sparse_to_scipy
from sparsekit_kernels.cpu.solvers.residual import backward_errors, residual_and_sizes

_STABLE = 1e-13  # a backward error at the level of rounding
_MAX_RESCALINGS = 3
_MOSTLY_ROUNDING = 0.2  # of a solution
_DAMPING = 2.0**-35  # singular values below it count as zero in a singular matrix
_NO_SOLUTION = "the matrix is singular to working precision, and b is not in its range"


class FactorSolver:
    """Solves with the factors of a matrix, or of its adjoint, and vouches for each solution.

    With ``measures_error`` it always corrects a solution once, which shows the error. Otherwise a
    small backward error is enough.
    """

    def __init__(self, system: ScaledMatrix, inverse: Operator, measures_error: bool) -> None:
        self._system, self._inverse, self._measures_error = system, inverse, measures_error

    @functools.cached_property
    def adjoint(self) -> "FactorSolver":
        """The solver of the conjugate transpose, which shares the factors."""
        return FactorSolver(self._system.adjoint(), self._inverse.adjoint(), self._measures_error)

    def solve(self, b: Array, accuracy: Accuracy) -> Array:
        """Return the solution for each nonzero row of ``b``, or raise LinAlgError.

        Most are settled together, by at most one correction. The others are examined one by one.
        """
        x = np.ascontiguousarray(self._inverse.apply_to_columns(b.T).T)
        rows, is_plain = self._system.matrix.rows(), not self._measures_error
        residuals, sizes = residual_and_sizes(rows, x, b, is_plain)
        errors = backward_errors(residuals, sizes, b)
        limit = SMALL_CHANGE if self._measures_error else accuracy.imbalance
        noise = max(accuracy.rounding, EPSILON) * sizes.max(axis=1)
        is_modest = noise <= limit * np.abs(b).max(axis=1)
        is_settled = is_modest & (errors <= _STABLE)
        if self._measures_error or not is_settled.all():
            corrections = self._inverse.apply_to_columns(residuals.T).T
            x += corrections
            if not (errors <= _STABLE).all():
                errors = self.backward_errors(x, b)
            is_settled = is_modest & (errors <= _STABLE)
            if self._measures_error:
                changes = np.abs(corrections).max(axis=1)
                is_settled &= changes <= SMALL_CHANGE * np.abs(x).max(axis=1)
        for at in np.flatnonzero(~is_settled):
            x[at] = self._examine(b[at], accuracy)
        return x

    def backward_errors(self, x: Array, b: Array) -> Array:
        """Return for each solution, a row of ``x``, the largest backward error of any equation."""
        rows, x = self._system.matrix.rows(), np.ascontiguousarray(x)
        return backward_errors(*residual_and_sizes(rows, x, b, not self._measures_error), b)

    def _examine(self, b: Array, accuracy: Accuracy) -> Array:
        """Solve for one doubtful vector: as a regular system if it is one, or as a singular one."""
        found, inverse = self._solve_stably(b)
        imbalance = self._imbalance(found, inverse, b, accuracy.rounding)
        # A row whose solution is zero by cancellation has a backward error of about 1.
        by_row = np.where(b, accuracy.rtol * found.row_sizes, np.inf)
        is_stable = (
            np.abs(found.residual) <= np.minimum(by_row, _STABLE * found.row_sizes.max())
        ).all()
        if is_stable and imbalance == 0:
            return found.x
        # Pivots that are products of rounding errors give solutions that show nothing.
        growth = EPSILON * found.row_sizes.max() / np.abs(b).max()
        if found.backward_error <= _STABLE and growth < 1e8:
            if imbalance > accuracy.imbalance:
                raise LinAlgError(_NO_SOLUTION)
            if imbalance <= _STABLE and growth <= accuracy.rtol:
                return found.x
        return self._solve_singular(b, accuracy.imbalance)

    def _solve_stably(self, b: Array) -> tuple[Refined, Operator]:
        """Return the best solution, and the inverse that gave it.

        Pivoting is stable in every row if the terms of all rows are of one size (Skeel, 1979).
        Only a solution shows those sizes, so unstable factors are replaced afterwards.
        """
        a, ones, inverse = self._system.matrix, np.ones(len(b)), self._inverse
        latest = best = refined(a, inverse, b)
        for _ in range(_MAX_RESCALINGS):
            if not _STABLE < best.backward_error < np.inf:
                break
            rows = np.ldexp(ones, -np.frexp(latest.row_sizes)[1].clip(-500, 500))
            rescaled = self._system._replace(matrix=scaled(a, rows, ones), symmetry=None)
            latest = refined(a, other := Scaled(factored(rescaled), ones, rows), b)
            if not latest.backward_error < best.backward_error / 2:
                break
            best, inverse = latest, other
        return best, inverse

    @staticmethod
    def _imbalance(found: Refined, inverse: Operator, b: Array, rounding: float) -> float:
        """Return the share of ``b`` that is outside the range of the matrix: 0 if it is regular.

        The sum of ``abs(x)`` equals ``u.H @ b``, where ``u`` solves the adjoint system for the
        signs of ``x``. So ``u`` says how far each row's errors move the solution. If they make
        most of it, the matrix is singular, and ``u`` is a null vector of its adjoint.
        """
        u, total = inverse.adjoint()(np.sign(found.x)), np.abs(found.x).sum()
        effects = np.abs(u) * found.row_sizes
        # Single precision's errors are taken as independent: their worst case would refuse many
        # systems that it solves well.
        of_entries = min(rounding, EPSILON) * effects.sum() + rounding * np.linalg.norm(effects)
        if abs(np.vdot(u, found.residual)) + of_entries < _MOSTLY_ROUNDING * total:
            return 0.0
        return float(total / (np.abs(u) * np.abs(b)).sum())

    def _solve_singular(self, b: Array, share: float) -> Array:
        """Return a solution of about the least norm, if all but ``share`` of ``b`` has one."""
        found = refined(self._system.matrix, self._damped_inverse, b)
        overall = share * np.abs(b).max() + 4 * EPSILON * found.row_sizes
        by_row = np.where(b, 100 * share * found.row_sizes, np.inf)  # which no units can change
        if not (np.abs(found.residual) <= np.minimum(overall, by_row)).all():
            raise LinAlgError(_NO_SOLUTION)
        return found.x

    @functools.cached_property
    def _damped_inverse(self) -> Operator:
        """``A.H @ inv(A @ A.H + d**2)``, from the factors of ``[[d, A], [A.H, -d]]``."""
        a, size = sparse_to_scipy(self._system.matrix), self._system.matrix.shape[0]
        damping = _DAMPING * scipy.sparse.eye_array(size)
        blocks = scipy.sparse.block_array([[damping, a], [a.conj().T, -damping]], format="csr")
        ones, columns = np.ones(2 * size), self._system.matching
        columns = (
            np.arange(size) if columns is None or self._system.is_structurally_singular else columns
        )
        partners = np.r_[size + columns, np.argsort(columns)]
        augmented = sparse_from_scipy(blocks).coalesced
        inverse = factored(ScaledMatrix(augmented, ones, ones, "hermitian", partners, False), "ldl")
        return Function(
            a.shape,
            a.dtype,
            lambda b: inverse(np.r_[b, 0 * b])[size:],
            lambda x: inverse(np.r_[0 * x, x])[:size],
        )
