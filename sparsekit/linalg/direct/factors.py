"""The third step of a factorisation: the numeric factors, as an operator that solves."""

import copy
import functools
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from sparsekit.linalg.direct.analysis import Analyser, Analysis
from sparsekit.linalg.direct.refinement import EPSILON
from sparsekit.linalg.direct.scaling import ScaledMatrix
from sparsekit.linalg.matrices import diagonal_of
from sparsekit.linalg.operators import Operator
from sparsekit.storage.arrays import Array, require_memory
from sparsekit.storage.sparse import Sparse
from sparsekit.support.progress import progress_bar
from sparsekit_kernels.cpu.factors import multifrontal, substitution
from sparsekit_kernels.cpu.factors.panels import Factors
from sparsekit_kernels.runtime import threads_for

Kind: TypeAlias = Literal["auto", "cholesky", "ldl", "lu"]


class Factored(Operator):
    """The inverse of an equilibrated matrix, by its factors."""

    def __init__(self, matrix: Sparse, analysis: Analysis, factors: Factors, kind: Kind) -> None:
        super().__init__(matrix.shape, factors.values.dtype)
        self.analysis, self.factors, self.kind, self._is_adjoint = analysis, factors, kind, False
        self._waves = functools.lru_cache(1)(
            functools.partial(substitution.plan, analysis.tree, factors)
        )
        # With singletons: the substitutions before and after the factors, in their own order.
        self._substitutions: Sequence[Operator] = ()
        self._orders = analysis.order, analysis.column_order
        if singletons := analysis.singletons:
            self._substitutions = singletons.substitutions(matrix)
            self._orders = singletons.order, analysis.columns_of(singletons.order)
            self._core_order = singletons.places[analysis.order]

    def apply(self, x: Array, out: Array) -> None:
        """Solve for one vector."""
        out[:] = self.apply_to_columns(x[:, None])[:, 0]

    def apply_to_columns(self, columns: Array) -> Array:
        """Solve for the columns as a block."""
        if not self._substitutions:
            return self._solve(columns, self._orders)
        (before, after), x = self._substitutions, np.empty(columns.shape, self.dtype)
        loads = before.apply_to_columns(columns[self._orders[0]].astype(self.dtype, copy=False))
        x[self._orders[1]] = after.apply_to_columns(self._solve(loads, (self._core_order,) * 2))
        return x

    def _solve(self, columns: Array, orders: tuple[Array, Array]) -> Array:
        """Solve by the fronts. ``orders`` has each pivot's row in the columns and in the result."""
        threads, side = threads_for(self.analysis.nnz // 8), 0
        if self._is_adjoint:  # the conjugate of the transpose's solution for the conjugate
            columns, side = columns.conj(), self.factors.sides - 1
        given = orders, np.ascontiguousarray(columns, self.dtype), side
        x = substitution.solve(self.analysis.tree, self.factors, self._waves(threads), *given)
        return x.conj() if self._is_adjoint else x

    def adjoint(self) -> "Factored":
        """Return the inverse of the conjugate transpose, which shares the factors."""
        other = copy.copy(self)
        other._is_adjoint = not (self._is_adjoint or self.factors.is_hermitian)
        other._orders = self._orders[::-1]
        other._substitutions = [one.adjoint() for one in reversed(self._substitutions)]
        return other


def negligible_pivot(size: int) -> float:
    """Return what rounding may leave of a zero pivot, in an equilibrated matrix of this size."""
    return float(16 * EPSILON * np.sqrt(size))


def analyser_for(
    system: ScaledMatrix, kind: Kind = "auto", ordering: str | Array = "auto"
) -> Analyser:
    """Return the `Analyser` for a kind of factorisation, whose cost decides on the ordering."""
    sides = 2 if kind == "lu" or system.symmetry is None else 1
    return Analyser(system, ordering, sides * (4 if system.matrix.dtype.kind == "c" else 1))


def factored(
    system: ScaledMatrix, kind: Kind = "auto", analysis: Analysis | None = None
) -> Factored:
    """Factorise a matrix, which has the symmetry that ``kind`` needs.

    "auto" is Cholesky's method if that works, or else LDL if the matrix is symmetric, or else LU.
    """
    analysis = analysis or analyser_for(system, kind).analysis()
    if kind == "lu" or system.symmetry is None or analysis.is_only_for_lu:
        return _factored(system, "lu", analysis)
    if kind == "ldl" or system.symmetry != "hermitian":
        return _factored(system, "ldl", analysis)
    diagonal = diagonal_of(system.matrix).real
    row = int(diagonal.argmin()) if len(diagonal) else 0
    if (diagonal > 0).all():
        try:
            result = _factored(system, "cholesky", analysis)
        except multifrontal.NotPositive as error:
            row = analysis.order[error.args[0]]
        else:
            is_small = result.factors.diagonal.real <= negligible_pivot(len(diagonal))
            if not is_small.any():
                return result
            row = analysis.order[is_small.argmax()]
    if kind == "auto":
        return _factored(system, "ldl", analysis)
    raise np.linalg.LinAlgError(
        f"the matrix is not positive definite: the pivot in row {row} is negative, or zero but for "
        "rounding; use kind='ldl'"
    )


def _factored(system: ScaledMatrix, kind: Kind, analysis: Analysis) -> Factored:
    """Factorise by one kind of method, after checking that the factors fit in memory."""
    values, sides = system.matrix.values, 2 if kind == "lu" else 1
    schedule = analysis.schedule(threads_for(int(analysis.flops / 100) + analysis.nnz // 2))
    require_memory(
        sides * values.itemsize * sum(multifrontal.needed_items(analysis.tree, schedule)),
        f"a factorisation with {sides * analysis.nnz:,} entries",
        "use an iterative method, such as linalg.solve(a, b, method='gmres')",
    )
    is_hermitian = kind != "lu" and system.symmetry == "hermitian"
    variant = multifrontal.Variant(kind != "cholesky", sides, is_hermitian)
    with progress_bar("factorize") as update:
        factors = multifrontal.factorise(
            analysis.tree, schedule, analysis.entries(values), variant, update
        )
    return Factored(system.matrix, analysis, factors, kind)
