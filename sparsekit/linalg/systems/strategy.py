"""Which method solves a system, and which is tried when it fails.

Factors are exact, and cheap on plane meshes and networks. Multigrid and incomplete factors take
time in proportion to the entries if they work at all, which only a trial shows. So an iteration
goes first where the factors are predicted to cost more, and may stall for a fraction of that cost.
"""

import functools
import logging
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from sparsekit.linalg.direct.accuracy import Accuracy, rounding_of
from sparsekit.linalg.direct.factors import analyser_for, factored
from sparsekit.linalg.direct.system import System
from sparsekit.linalg.direct.verified import FactorSolver
from sparsekit.linalg.iterative import recurrences
from sparsekit.linalg.iterative.driver import Iteration, Method
from sparsekit.linalg.matrices import diagonal_of, row_norms
from sparsekit.linalg.operators import Operator, Scaled
from sparsekit.linalg.preconditioners.functions import diagonal_inverse, multigrid_cycle
from sparsekit.linalg.preconditioners.incomplete import ilu0
from sparsekit.linalg.reporting import Report
from sparsekit.linalg.systems.by_iteration import KrylovSolver
from sparsekit.linalg.systems.forecast import Forecast
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse

MethodName: TypeAlias = Literal["auto", "direct", "cg", "minres", "gmres", "bicgstab"]
PreconditionerName: TypeAlias = Literal["auto", "jacobi", "ilu", "amg"]

MAX_ALWAYS_DIRECT = 2000  # unknowns

_MAX_FALLBACK_FLOPS = 1e14

_KRYLOV_METHODS: dict[str, Method] = {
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
    """Solves with a matrix and its adjoint, and keeps the set-up of each method that it tries."""

    def __init__(self, a: Sparse, method: str, preconditioner: str | Operator | None) -> None:
        self.system = System(a, may_split=not isinstance(preconditioner, Operator))
        self.rounding = rounding_of(self.system.a.values, a.dtype)
        self._method, self._preconditioner = method, preconditioner
        self._forecast = Forecast(self.system.scaled)
        self._prepared: dict[str, KrylovSolver | str] = {}  # or why the set-up failed

    def solve(
        self,
        b: Array,
        is_adjoint: bool,
        x0: Array | None,
        accuracy: Accuracy,
        report: Report,
        maxiter: int | None = None,
    ) -> Array:
        """Return the solution of the equilibrated system for each nonzero row of ``b``."""
        names = self._choose(len(b))
        failures = []
        for name in names:
            try:
                if name == "direct":
                    solver = self._factor_solver.adjoint if is_adjoint else self._factor_solver
                    x, steps = solver.solve(b, accuracy), 0
                else:
                    krylov = self._krylov(name).adjoint if is_adjoint else self._krylov(name)
                    pairs = zip(b, np.zeros_like(b) if x0 is None else x0, strict=True)
                    found = [krylov.solve(*pair, accuracy, report, maxiter) for pair in pairs]
                    x, steps = np.array([one for one, _ in found]), max(steps for _, steps in found)
            except (LinAlgError, MemoryError) as failure:
                if isinstance(failure, MemoryError) and name == names[-1]:
                    raise
                _LOG.info("%s failed: %s", name, failure)
                label = "the factors" if name == "direct" else name
                failures.append(
                    f"{failure}" if names == ["direct"] else f"{label} failed: {failure}"
                )
            else:
                _LOG.info("%s solved it, in %d steps of iteration", name, steps)
                return x
        advice = "for a least-squares solution, use linalg.lsmr"
        if accuracy.rounding > np.finfo(np.float64).eps:
            advice += ", or if the matrix should be regular, assemble it in double precision"
        if "direct" not in names:
            advice = "try method='direct', or another method or preconditioner"
        raise LinAlgError("; ".join([*failures, advice]))

    def _choose(self, count: int) -> list[str]:
        """Return the methods to try in turn, for ``count`` right-hand sides."""
        if self._method != "auto":
            return [self._method]
        if self._preconditioner == "auto":
            is_small = self.system.a.shape[0] <= MAX_ALWAYS_DIRECT
            if is_small or not self._has_diagonal or self._forecast.cost <= count:
                return ["direct"]
        diagonal = diagonal_of(self.system.a).real
        is_one_sided = (diagonal >= 0).all() or (diagonal <= 0).all()
        is_definite = self.system.scaled.symmetry == "hermitian" and is_one_sided
        return ["cg" if is_definite else "bicgstab", "direct", *["gmres"] * self._forecast.is_vast]

    @functools.cached_property
    def _has_diagonal(self) -> bool:
        """Whether only empty rows have a zero on the diagonal."""
        is_zero = diagonal_of(self.system.a) == 0
        return not (is_zero.any() and row_norms(self.system.a)[is_zero].any())

    @functools.cached_property
    def _factor_solver(self) -> FactorSolver:
        """The direct solver, which is set up on first use."""
        system = self.system.scaled
        analysis = analyser_for(system).analysis()
        if self._method == "auto" and self._has_diagonal and analysis.flops > _MAX_FALLBACK_FLOPS:
            raise LinAlgError(f"its factors would have {analysis.nnz:,} entries")
        inverse = factored(system, analysis=analysis)
        _LOG.debug("the factors are of the kind %s, with %d entries", inverse.kind, analysis.nnz)
        return FactorSolver(system, inverse, measures_error=True)

    def _krylov(self, name: str) -> KrylovSolver:
        """Return the named iteration with its preconditioner, which is set up on first use."""
        if name not in self._prepared:
            try:
                self._prepared[name] = self._prepare(name)
            except LinAlgError as failure:
                self._prepared[name] = str(failure)
        if isinstance(prepared := self._prepared[name], str):
            raise LinAlgError(prepared)
        return prepared

    def _prepare(self, name: str) -> KrylovSolver:
        """Set up the named iteration, or raise LinAlgError if its preconditioner fails."""
        a, system = self.system.a, self.system.scaled
        chosen = _USUAL[name] if self._preconditioner == "auto" else self._preconditioner
        if chosen == "amg":  # whose smooth vectors are constant in the user's units
            chosen = PRECONDITIONERS["amg"](a)
        preconditioner = None
        if isinstance(chosen, str):
            preconditioner = PRECONDITIONERS[chosen](system.matrix)
        elif chosen is not None:
            preconditioner = Scaled(chosen.astype(a.dtype), 1 / system.columns, 1 / system.rows)
        iteration = Iteration(_KRYLOV_METHODS[name], 0, 0, max(10 * a.shape[0], 100))
        if is_auto := self._method == "auto":
            iteration.is_hopeless = self._forecast.is_hopeless
        has_factors_left = is_auto and not self._forecast.is_vast
        return KrylovSolver(system, iteration, preconditioner, has_factors_left)
