"""Which method solves a system, and which is tried when it fails."""

import functools
import logging
from collections.abc import Callable

import numpy as np

from sparsekit.linalg.direct.scaling import equilibrated
from sparsekit.linalg.direct.superlu import MAX_FRONT_WIDTH, front_width, lu_inverse
from sparsekit.linalg.iterative import recurrences
from sparsekit.linalg.iterative.driver import Iteration, Method
from sparsekit.linalg.matrices import diagonal_of, row_norms
from sparsekit.linalg.operators import Matrix, Operator, Scaled
from sparsekit.linalg.preconditioners.functions import diagonal_inverse, multigrid_cycle
from sparsekit.linalg.preconditioners.incomplete import ilu0
from sparsekit.linalg.reporting import Report
from sparsekit.linalg.systems.accuracy import Accuracy, Unsolved
from sparsekit.linalg.systems.by_factors import FactorSolver
from sparsekit.linalg.systems.by_iteration import LONG_PATIENCE, KrylovSolver
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse

MAX_ALWAYS_DIRECT = 2000  # unknowns
DIRECT_WORK_PER_ENTRY = 2000  # of the factors, which iteration would then hardly beat

_LEAST_PATIENCE = 30  # steps for each digit

KRYLOV_METHODS: dict[str, Method] = {
    "cg": recurrences.cg_steps,
    "minres": recurrences.minres_steps,
    "gmres": functools.partial(recurrences.gmres_steps, restart=40),
    "bicgstab": recurrences.bicgstab_steps,
}
PRECONDITIONERS: dict[str, Callable[[Sparse], Operator]] = {
    "jacobi": diagonal_inverse,
    "ilu": ilu0,
    "amg": multigrid_cycle,
}
_USUAL = {"cg": "amg", "minres": None, "gmres": "ilu", "bicgstab": "ilu"}

_LOG = logging.getLogger("sparsekit.linalg")


class Solver:
    """Solves with a matrix and with its adjoint. What has worked once is kept for the next call."""

    def __init__(
        self, a: Sparse, method: str, preconditioner: str | Operator | None, accuracy: Accuracy
    ) -> None:
        self._a, self._preconditioner, self._accuracy = a, preconditioner, accuracy
        self._system = equilibrated(a, Matrix(a).is_hermitian())
        self._patience: int | None = None
        self._names = self._choose() if method == "auto" else [method]
        self._prepared: dict[tuple[str, bool], FactorSolver | KrylovSolver] = {}

    def solve(self, b: Array, is_adjoint: bool, report: Report) -> Array:
        """Return the solution for a finite vector of the matrix's dtype."""
        rows, columns = self._system.rows, self._system.columns
        if is_adjoint:
            rows, columns = columns, rows
        if not b.any():
            return b
        # Powers of two bring the largest item near 1, before the scaling and after it.
        before = _unit_of(b)
        after = _unit_of(b := b / before * rows)
        failures = []
        for name in self._names:
            try:
                x, steps = self._method(name, is_adjoint).solve(b / after, report)
            except (Unsolved, np.linalg.LinAlgError) as failure:
                _LOG.info("%s failed: %s", name, failure)
                failures.append(f"{name} failed: {failure}")
                continue
            _LOG.info("%s converged in %d steps", name, steps)
            for failed in self._names[: len(failures)]:
                self._prepared.pop((failed, False), None)
            self._names = self._names[len(failures) :]
            solution: Array = x * after * columns * before
            return solution
        advice = "for a least-squares solution, use linalg.lsmr"
        if self._accuracy.rounding > np.finfo(np.float64).eps:
            advice += ", or if the matrix should be regular, assemble it in double precision"
        if "direct" not in self._names:
            advice = "try method='direct', or another method or preconditioner"
        raise np.linalg.LinAlgError("; ".join([*failures, advice]))

    def _choose(self) -> list[str]:
        """Return the methods to try in turn, and set how long an iteration may stall."""
        a, size = self._a, self._a.shape[0]
        width = front_width(a) if size > MAX_ALWAYS_DIRECT else 0
        work = size * width**2 / max(a.pattern.nnz, 1)
        diagonal = diagonal_of(a).real
        has_diagonal = diagonal_of(a).all() or not row_norms(a)[diagonal == 0].any()
        is_one_sided = (diagonal >= 0).all() or (diagonal <= 0).all()
        is_definite = self._system.is_hermitian and has_diagonal and is_one_sided
        iterative = "cg" if is_definite else "bicgstab"
        if width > MAX_FRONT_WIDTH:
            self._patience = LONG_PATIENCE
            return [iterative, "gmres"]
        if self._preconditioner == "auto" and (work <= DIRECT_WORK_PER_ENTRY or not has_diagonal):
            return ["direct"]
        self._patience = int(np.clip(work / 2000, _LEAST_PATIENCE, LONG_PATIENCE))
        return [iterative, "direct"]

    def _method(self, name: str, is_adjoint: bool) -> FactorSolver | KrylovSolver:
        if (name, is_adjoint) not in self._prepared:
            solver = self._method(name, False).adjoint() if is_adjoint else self._prepare(name)
            self._prepared[name, is_adjoint] = solver
        return self._prepared[name, is_adjoint]

    def _prepare(self, name: str) -> FactorSolver | KrylovSolver:
        system, chosen = self._system, self._preconditioner
        if name == "direct":
            return FactorSolver(system, self._accuracy, lu_inverse(system))
        chosen = _USUAL[name] if chosen == "auto" else chosen
        if chosen == "amg":  # whose smooth vectors are constant in the user's units
            chosen = PRECONDITIONERS["amg"](self._a)
        preconditioner = None
        if isinstance(chosen, str):
            preconditioner = PRECONDITIONERS[chosen](system.matrix)
        elif chosen is not None:
            unscaled = chosen.astype(self._a.dtype)
            preconditioner = Scaled(unscaled, 1 / system.columns, 1 / system.rows)
        steps = max(10 * self._a.shape[0], 100)
        iteration = Iteration(KRYLOV_METHODS[name], 0, 0, steps, patience=self._patience)
        has_factors_left = "direct" in self._names
        return KrylovSolver(system, self._accuracy, iteration, preconditioner, has_factors_left)


def _unit_of(vector: Array) -> float:
    """Return the largest power of two that is not above the largest magnitude in ``vector``."""
    return float(np.ldexp(0.5, np.frexp(np.abs(vector).max())[1]))
