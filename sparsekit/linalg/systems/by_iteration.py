"""Solve an equilibrated system by a Krylov method, until an estimate of the error is small.

The error is the inverse of the matrix times the residual, so the residual alone says little. One
extra solve, for a random vector, measures that inverse: item ``i`` of the solution has the size of
the inverse's row ``i``, and the error of unknown ``i`` is at most that times the residual's norm.
Unlike ``b``, such a vector has a part along every eigenvector, so none can hide.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from sparsekit.linalg.direct.accuracy import Accuracy
from sparsekit.linalg.direct.refinement import EPSILON
from sparsekit.linalg.direct.scaling import ScaledMatrix
from sparsekit.linalg.iterative.driver import Iteration
from sparsekit.linalg.operators import Matrix, Operator
from sparsekit.linalg.reporting import Report
from sparsekit.linalg.systems.forecast import LONG_PATIENCE
from sparsekit.storage.arrays import Array
from sparsekit.storage.scipy_exchange import sparse_to_scipy
from sparsekit.storage.sparse import CSR
from sparsekit_kernels.cpu.solvers.residual import residual_and_sizes
from sparsekit_kernels.cpu.solvers.vectors import norm

_ERROR_PER_RTOL = 10
_RELIABLE_ERROR = 1e-7  # if rounding alone could leave more, factors are preferred
_UNSEEN_PART = 3e-3  # of the random vector, whose parts along the eigenvectors are about 1
_LEAST_RTOL = 1e-8  # of one round, which rounding lets a Krylov method reach
_MAX_ROUNDS = 10
_TINY = float(np.finfo(np.float64).tiny) / EPSILON


class Components:
    """The strongly connected components of a matrix's graph. Each may have units of its own.

    A component of a Hermitian matrix *floats* if its rows sum to zero, as in a pure Neumann
    problem. A constant on it is then a null vector, and a solvable ``b`` sums to zero there.
    """

    def __init__(self, system: ScaledMatrix) -> None:
        a = system.matrix.keeping(system.matrix.values != 0)
        graph = sparse_to_scipy(a.as_layout(CSR), copy=False)
        self._count, self.labels = scipy.sparse.csgraph.connected_components(
            abs(graph) if a.dtype.kind == "c" else graph, connection="strong"
        )
        self._null_vectors: Array | None = None
        if system.symmetry == "hermitian":
            constant = 1 / system.columns
            sums, sizes = residual_and_sizes(
                a.rows(), constant.astype(a.dtype), np.zeros_like(constant, a.dtype)
            )
            is_floating = self.largest(np.abs(sums) - 4 * EPSILON * sizes) <= 0
            if is_floating.any():
                self._null_vectors = constant * (is_floating / self.norms(constant))[self.labels]

    def largest(self, vector: Array) -> Array:
        """Return the largest item of a real vector in each component."""
        if self._count == 1:
            return np.array([vector.max()])
        largest = np.full(self._count, -np.inf)
        np.maximum.at(largest, self.labels, vector)
        return largest

    def norms(self, vector: Array) -> Array:
        """Return the norm of a vector's part in each component."""
        if self._count == 1:
            return np.array([norm(vector)])
        scales = self.largest(magnitudes := np.abs(vector)) + _TINY
        squares = np.bincount(self.labels, (magnitudes / scales[self.labels]) ** 2)
        norms: Array = scales * np.sqrt(squares)
        return norms

    def balanced(self, vector: Array) -> Array:
        """Return ``vector`` without its parts along the null vectors of floating components."""
        if (null_vectors := self._null_vectors) is None:
            return vector
        parts = np.zeros(self._count, vector.dtype)
        np.add.at(parts, self.labels, null_vectors * vector)
        balanced: Array = vector - null_vectors * parts[self.labels]
        return balanced


@dataclass
class KrylovSolver:
    """Keeps a preconditioner, and solves with it for a matrix or for its adjoint.

    With ``has_factors_left``, it gives up on a matrix for which it cannot bound the error.
    Otherwise it iterates until the residual is at the level of rounding.
    """

    system: ScaledMatrix
    iteration: Iteration
    preconditioner: Operator | None
    has_factors_left: bool

    @functools.cached_property
    def adjoint(self) -> "KrylovSolver":
        """The solver of the conjugate transpose, which shares the preconditioner."""
        is_hermitian, preconditioner = self.system.symmetry == "hermitian", self.preconditioner
        if preconditioner and not is_hermitian:
            preconditioner = preconditioner.adjoint()
        other = replace(self, system=self.system.adjoint(), preconditioner=preconditioner)
        if is_hermitian:
            other._components, other._inverse_size = self._components, self._inverse_size
        return other

    def solve(
        self, b: Array, x: Array, accuracy: Accuracy, report: Report, maxiter: int | None
    ) -> tuple[Array, int]:
        """Solve for a nonzero vector from the guess ``x``; return the solution and its steps."""
        a, parts = self.system.matrix, self._components
        residual = parts.balanced(b)
        if (parts.norms(b - residual) > accuracy.imbalance * parts.norms(b)).any():
            raise LinAlgError("the matrix is singular, as its rows sum to zero, and b does not")
        if self.has_factors_left and not self._is_bounded:
            raise LinAlgError(
                "it converges too slowly, or the matrix is too ill-conditioned for it"
            )

        goal, steps = accuracy.rtol * norm(b) / 2, 0
        if x.any():
            of_guess, sizes = residual_and_sizes(a.rows(), x, b)
            # A guess far too large would round the solution away, unseen if it is a null vector.
            if EPSILON * norm(sizes) <= _LEAST_RTOL * norm(b):
                residual = parts.balanced(of_guess)
            else:
                x = np.zeros_like(x)
        for _ in range(_MAX_ROUNDS):
            iteration = replace(self.iteration, rtol=_LEAST_RTOL / 2, atol=goal, report=report)
            if maxiter is not None:
                iteration.max_steps = maxiter - steps
            outcome = iteration.solve(Matrix(a), self.preconditioner, residual)
            if outcome.failure and not (outcome.has_stagnated and outcome.residual < 0.01):
                raise LinAlgError(
                    f"{outcome.failure}, at a relative residual of {outcome.residual:.1e}"
                )
            x, steps = x + outcome.x, steps + outcome.steps
            residual, sizes = residual_and_sizes(a.rows(), x, b)
            if not self._is_bounded and EPSILON * sizes.max() > 1e-4 * np.abs(b).max():
                raise LinAlgError("the solution grows without bound, as for a singular matrix")
            residual = parts.balanced(residual)
            residual[np.abs(residual) <= EPSILON * sizes + _TINY] = 0  # no x could do better
            share = max(_ERROR_PER_RTOL * accuracy.rtol / self._inverse_size, self._rounding)
            goals = np.minimum(
                share * self._scales(x), self._goal_in_user_units(residual, b, accuracy.rtol)
            )
            is_open = parts.norms(residual) > goals
            if not is_open.any():
                return x, steps
            residual = parts.balanced(residual * is_open[parts.labels])
            goal = goals[is_open].min() / 2
        raise LinAlgError("its corrections do not shrink")

    @property
    def _rounding(self) -> float:
        """The norm of the residual that rounding leaves, for unknowns of size 1."""
        return float(4 * EPSILON * np.sqrt(self.system.matrix.shape[0]))

    @property
    def _is_bounded(self) -> bool:
        """Whether a residual at the level of rounding implies a small error."""
        return self._inverse_size * self._rounding <= _RELIABLE_ERROR

    @functools.cached_property
    def _components(self) -> Components:
        """The parts of the system whose errors are judged apart."""
        return Components(self.system)

    @functools.cached_property
    def _inverse_size(self) -> float:
        """An estimate of the largest norm of a row of the inverse, or inf if iteration fails."""
        a = self.system.matrix
        load = np.random.default_rng(0).standard_normal(a.shape[0]).astype(a.dtype)
        is_hopeless = self.iteration.is_hopeless or (lambda steps: steps > LONG_PATIENCE)
        iteration = replace(self.iteration, rtol=0, atol=_UNSEEN_PART, is_hopeless=is_hopeless)
        outcome = iteration.solve(Matrix(a), self.preconditioner, self._components.balanced(load))
        return np.inf if outcome.failure else max(float(np.abs(outcome.x).max()), 1.0)

    def _scales(self, x: Array) -> Array:
        """Return for each component the size against which the errors of its unknowns count.

        An error must be small beside the largest unknown both in our units and in the user's.
        """
        parts, units, magnitudes = self._components, self.system.columns, np.abs(x)
        as_given = parts.largest(magnitudes * units) / parts.largest(units)
        scales: Array = np.minimum(parts.largest(magnitudes), as_given)
        return scales.clip(EPSILON**3 * magnitudes.max())

    def _goal_in_user_units(self, residual: Array, b: Array, rtol: float) -> Array:
        """Return how far each component's residual must fall for ``rtol`` in the user's units."""
        units = self.system.rows / self.system.rows.min()
        excess = norm(residual / units) / (rtol * norm(b / units))
        return self._components.norms(residual) / excess if excess > 1 else np.array(np.inf)
