"""The generalised problem ``A x = value * M x``: spectral transforms, and checks of eigenpairs."""

import functools
import math
from typing import NamedTuple

import numpy as np

from sparsekit.linalg.direct.inverse import MAX_FRONT_WIDTH, exact_inverse, front_width
from sparsekit.linalg.iterative.krylov import minres_inverse
from sparsekit.linalg.matrices import diagonal_matrix, diagonal_of, row_norms, sum_of
from sparsekit.linalg.operators import Matrix, Operator, Product, Shifted
from sparsekit.linalg.spectra.lanczos import Search
from sparsekit.linalg.spectra.residuals import accepted_residual, rounding_errors, small_row_size
from sparsekit.storage.arrays import Array
from sparsekit_kernels.cpu.solvers.vectors import axpby_norm, dot, gemv_h, norm

# A row is an outlier if it is this many times larger than the small rows, by the dtype's bits.
_OUTLIER_RATIO = {32: 1e3, 64: 1e6}
_NUDGES = 0, 1e2, 1e5, 1e8  # offsets to try if the shift is an eigenvalue, in units of epsilon


class Pairs(NamedTuple):
    """Eigenvalues, their vectors as rows, and each pair's error divided by the error allowed."""

    values: Array
    vectors: Array
    errors: Array

    @property
    def is_accurate(self) -> Array:
        return self.errors <= 1

    @property
    def is_at_rounding(self) -> bool:
        """Return whether every pair is nearly as accurate as the precision allows."""
        return self.worst() <= 10 * math.sqrt(np.finfo(self.vectors.dtype).eps)

    def worst(self) -> float:
        """Return the largest error, counting NaN as infinite."""
        return float(np.nan_to_num(self.errors, nan=np.inf).max(initial=0))


class Pencil:
    """The Hermitian operators ``A`` and ``M``, of one dtype. A ``mass`` of None is the identity."""

    def __init__(self, a: Operator, mass: Operator | None) -> None:
        self.a, self.mass = a, mass

    def shift_past_outliers(self, which: str) -> float | None:
        """Return a shift near the wanted values if huge rows, as of a penalty, would swamp them.

        The inverse of the shifted matrix makes those rows harmless. For an end of the spectrum the
        shift is Gershgorin's bound, so that the nearest values are the wanted ones.
        """
        if not isinstance(self.a, Matrix) or which == "LM":
            return None
        a, side = self.a.sparse, {"SA": -1, "LA": 1, "SM": 0}[which]
        limit = row_norms(a).max() / _OUTLIER_RATIO[np.finfo(a.dtype).bits] - self._small_row_size
        if limit <= 0:
            return None
        radii = row_norms(a.keeping(a.coords[0] != a.coords[1]))
        shift = side * float((side * diagonal_of(a).real + radii).max())
        if self.mass:  # with a mass matrix, only the sign of Gershgorin's bound still holds
            if side * shift > self._small_row_size * accepted_residual(a.dtype):
                return None
            shift = 0.0
        return shift if abs(shift) < limit and front_width(a) <= MAX_FRONT_WIDTH else None

    def checked(
        self, vectors: Array, metric: Operator | None, search: Search, sigma: float | None
    ) -> Pairs:
        """Return the vectors with their Rayleigh quotients, and the errors of those pairs.

        A residual is compared with the eigenvalue, the small rows of ``A`` and its own rounding
        error. Compared with the norm of ``A``, any vector that avoids the largest rows would pass.
        """
        a, mass = self.a, self.mass
        rtol, values, errors = accepted_residual(a.dtype), *np.empty((2, len(vectors)))
        for at, vector in enumerate(vectors):
            image, weighted = a(vector), mass(vector) if mass else vector
            value = values[at] = dot(vector, image).real / dot(vector, weighted).real
            residual = axpby_norm(image, 1, image, -value, weighted)
            allowed = rtol * (abs(value) * norm(weighted) + self._small_row_size * norm(vector))
            allowed += 100 * search.tolerance * (abs(value) + abs(sigma or 0)) * norm(weighted)
            if residual > allowed:
                allowed += rounding_errors(a, vector)
            overlaps = gemv_h(vectors[: at + 1], metric(vector) if metric else vector)
            overlaps[at] -= 1
            errors[at] = np.maximum(residual and residual / allowed, np.abs(overlaps).max() / rtol)
        return Pairs(values, vectors, errors)

    @functools.cached_property
    def _small_row_size(self) -> float:
        return small_row_size(self.a)


class ShiftInvert(NamedTuple):
    """The transform that makes eigenvalues near ``sigma`` dominant; no shift if that is None.

    ``inverse`` is the user's inverse of ``A - sigma * M``, or without ``sigma``, of ``M``.
    """

    sigma: float | None
    mode: str = "normal"
    inverse: Operator | None = None

    def apply_to(self, pencil: Pencil) -> tuple[Operator, Operator | None]:
        """Return an operator with the pencil's eigenvectors, and a metric to make it Hermitian."""
        a, mass, sigma = pencil.a, pencil.mass, self.sigma
        if sigma is None:
            return (Product(self.inverse or _inverse_mass(mass), a) if mass else a), mass
        inverse = self.inverse or _shifted_inverse(a, sigma, mass)
        right = {"normal": mass, "buckling": a, "cayley": Shifted(a, -sigma, mass)}[self.mode]
        return Product(inverse, right) if right else inverse, a if self.mode == "buckling" else mass


def _inverse_mass(mass: Operator) -> Operator:
    """Return the inverse of ``M``: by factorisation, or by MINRES if it is matrix-free."""
    if not isinstance(mass, Matrix):
        return minres_inverse(mass, "M")
    if (inverse := exact_inverse(mass.sparse)) is None:
        raise np.linalg.LinAlgError("M is singular; pass a sigma, with which it may be")
    return inverse


def _shifted_inverse(a: Operator, sigma: float, mass: Operator | None) -> Operator:
    """Invert ``a - sigma * mass``: by factorisation, or by MINRES if it is matrix-free."""
    mass = mass or Matrix(diagonal_matrix(np.ones(a.shape[0], a.dtype)))
    if not (isinstance(a, Matrix) and isinstance(mass, Matrix)):
        return minres_inverse(Shifted(a, sigma, mass), "A - sigma * M")
    typical = abs(sigma) + (small_row_size(a) or 1) / (small_row_size(mass) or 1)
    for nudge in _NUDGES:
        shift = a.dtype.type(sigma - nudge * float(np.finfo(a.dtype).eps) * typical)
        scaled = mass.sparse.with_values(mass.sparse.values * -shift, mass.sparse.fill)
        if inverse := exact_inverse(sum_of(a.sparse, scaled) if shift else a.sparse):
            return inverse
    raise np.linalg.LinAlgError(
        "A - sigma * M is singular for every sigma near this one; check that A and M share no null "
        "vector, such as an empty row"
    )
