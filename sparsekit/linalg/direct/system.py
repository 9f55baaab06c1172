"""A square matrix as the solvers take it: with its symmetry known, and equilibrated.

Rows that only fix a boundary value make a matrix unsymmetric. Their unknowns are known at once, so
their columns can move to the right-hand side, which often leaves a symmetric rest.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sparsekit.linalg.direct.refinement import EPSILON
from sparsekit.linalg.direct.scaling import ScaledMatrix, Symmetry, equilibrated
from sparsekit.linalg.matrices import diagonal_of, reduce_rows, with_dtype
from sparsekit.linalg.operators import Matrix
from sparsekit.storage.arrays import Array, DType
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.solvers.entries import asymmetry

# Solves the equilibrated system, or its adjoint, for nonzero vectors in rows, perhaps from guesses.
Method: TypeAlias = Callable[[Array, bool, Array | None], Array]


def symmetry_tolerance(dtype: DType) -> float:
    """Return the asymmetry that rounding leaves in a matrix that was assembled in ``dtype``."""
    return 1e-6 if dtype.kind in "fc" and np.finfo(dtype).bits <= 32 else 1e-12


def asymmetry_of(a: Sparse, is_hermitian: bool) -> tuple[float, int]:
    """Return how unsymmetric a matrix is, in its own units or with a unit diagonal, and where."""
    diagonal = np.abs(diagonal_of(a))
    return asymmetry(a.rows(), is_hermitian, 1 / np.sqrt(np.where(diagonal, diagonal, 1)))


def symmetry_of(a: Sparse, tolerance: float) -> Symmetry:
    """Return "hermitian", or else "symmetric" if the matrix equals its transpose, or else None."""
    if asymmetry_of(a, True)[0] <= tolerance:
        return "hermitian"
    return "symmetric" if a.dtype.kind == "c" and asymmetry_of(a, False)[0] <= tolerance else None


class System:
    """Holds ``a``, in double precision, and ``scaled``, its equilibrated form.

    With ``may_split``, ``a`` lacks the columns of rows that fix a value if that makes it symmetric.
    """

    def __init__(self, given: Sparse, may_split: bool, like: ScaledMatrix | None = None) -> None:
        tolerance = symmetry_tolerance(given.dtype)
        a = with_dtype(given, np.promote_types(given.dtype, np.float64))
        a = a.with_values(a.values, a.fill)  # a twin, since ``given`` may keep us in its cache
        symmetry, self._coupling = symmetry_of(a, tolerance), None
        if symmetry is None and may_split:
            diagonal = diagonal_of(a)
            nonzeros = reduce_rows(np.add, a, (a.values != 0).astype(np.int32))
            is_fixed = (nonzeros == 1) & (diagonal != 0)
            if is_fixed.any():
                is_moved = is_fixed[a.pattern.cols] & ~is_fixed[a.coords[0]]
                rest = a.with_values(np.where(is_moved, 0, a.values), a.fill)
                if symmetry := symmetry_of(rest, tolerance):
                    moved = a.keeping(is_moved)
                    weights = moved.values / diagonal[moved.pattern.cols]
                    a, self._coupling = rest, Matrix(moved.with_values(weights, a.fill))
        self.a, self.scaled = a, equilibrated(a, symmetry, like)

    @property
    def is_split(self) -> bool:
        """Whether the columns of rows that fix a value have been set aside."""
        return self._coupling is not None

    def solve(self, b: Array, is_adjoint: bool, method: Method, x0: Array | None = None) -> Array:
        """Return the solution for each finite column of ``b``, in the dtype of ``b``."""
        if b.dtype.kind != "c" or self.a.dtype.kind == "c":
            exact = self._solve(b, is_adjoint, method, x0)
        else:
            try:
                exact = self._solve_parts(b, is_adjoint, method, x0)
            except np.linalg.LinAlgError:
                # A part that holds only rounding errors of the other may have no solution alone.
                exact = self._solve_parts(b * (0.5 + 0.5j), is_adjoint, method, None) * (1 - 1j)
        x = exact.astype(b.dtype, copy=False)
        if not np.isfinite(x).all() or (x.any(axis=0) != b.any(axis=0)).any():
            raise np.linalg.LinAlgError(
                f"the solution is beyond the range of {x.dtype}; scale a or b, or widen them"
            )
        return x

    def _solve_parts(self, b: Array, is_adjoint: bool, method: Method, x0: Array | None) -> Array:
        """Solve with a real matrix for the real and the imaginary parts of ``b`` together."""
        x0 = None if x0 is None else np.hstack([x0.real, x0.imag])
        real, imaginary = np.hsplit(
            self._solve(np.hstack([b.real, b.imag]), is_adjoint, method, x0), 2
        )
        x: Array = real + 1j * imaginary
        return x

    def _solve(self, b: Array, is_adjoint: bool, method: Method, x0: Array | None) -> Array:
        """Scale ``b``, solve the equilibrated system by ``method``, and scale the result back."""
        before, after, coupling = self.scaled.rows, self.scaled.columns, self._coupling
        b = b.astype(self.a.dtype, copy=False)
        if is_adjoint:
            before, after = after, before
        elif coupling:
            # What rounding leaves of a load would have no solution in a row that is now empty.
            rest = b - coupling.apply_to_columns(b)
            b = np.where(np.abs(rest) < 4 * EPSILON * np.abs(b), 0, rest)
        vectors = np.multiply(b.T, before, order="C")
        # Powers of two bring each vector's largest item near 1.
        sizes = np.abs(vectors).max(axis=1, initial=0, keepdims=True)
        units, is_loaded = np.ldexp(0.5, np.frexp(sizes)[1]), sizes[:, 0] > 0
        vectors /= units
        if x0 is not None:
            guesses = (x0 if b.dtype.kind == "c" else x0.real).T / after / units
            x0 = guesses[is_loaded].astype(b.dtype)
        if is_loaded.all() and vectors.size:
            vectors = method(vectors, is_adjoint, x0)
        elif is_loaded.any():
            vectors[is_loaded] = method(vectors[is_loaded], is_adjoint, x0)
        vectors *= units
        vectors *= after
        x: Array = vectors.T
        return x - coupling.adjoint().apply_to_columns(x) if coupling and is_adjoint else x
