"""The hierarchy and the cycle of algebraic multigrid.

Each level smooths with a Chebyshev polynomial, which needs only products and so runs on all
threads. Small coarse levels are visited twice, as in a W-cycle, and the coarsest is solved by its
sparse factors. A cycle costs a small multiple of one product with the matrix.
"""

import copy

import numpy as np

from sparsekit.linalg.direct.inverse import generalised_inverse
from sparsekit.linalg.iterative.basis import lanczos_step
from sparsekit.linalg.matrices import diagonal_of, row_norms
from sparsekit.linalg.operators import Diagonal, Matrix, Operator, Product, random_vector
from sparsekit.linalg.preconditioners.coarsening import coarsened
from sparsekit.ops.products.engine import product
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.backend import Update
from sparsekit_kernels.cpu.solvers.vectors import axpby, norm
from sparsekit_kernels.runtime.buffers import empty

MAX_COARSEST_SIZE = 200

_MIN_COARSENING = 1.2  # coarsening stops when a level shrinks by less than this factor
_DEGREE = 2  # of the Chebyshev smoother
_LANCZOS_STEPS = 10
_MARGIN = 1.1  # a safety factor, since Lanczos underestimates the largest eigenvalue
_TWICE_BELOW = 0.4  # a level with under this fraction of its parent's entries is visited twice


def build_cycle(a: Sparse, null_space: Array | None) -> Operator:
    """Return one multigrid cycle as an operator, which is Hermitian and definite if ``a`` is."""
    return _build_level(a, null_space, np.abs(diagonal_of(a)), Matrix(a).is_hermitian(), depth=0)


def _build_level(
    a: Sparse, null_space: Array | None, scales: Array, is_hermitian: bool, depth: int
) -> Operator:
    """Build the cycle for ``a`` and, recursively, for all coarser levels.

    ``scales`` is the size that the diagonal would have without cancellation. A diagonal entry that
    is negligible beside it counts as zero.
    """
    negligible = float(np.finfo(a.dtype).eps) ** 0.75
    diagonal = diagonal_of(a)
    is_nonzero = np.abs(diagonal) > negligible * scales
    if a.shape[0] <= MAX_COARSEST_SIZE:
        return generalised_inverse(a.keeping(is_nonzero[a.coords].all(axis=0)), negligible)
    inverse = np.where(is_nonzero, 1 / diagonal, 0)
    weights = inverse / _spectral_radius(a, np.abs(inverse), is_hermitian)
    level = _Level(Matrix(a), weights)
    below = coarsened(a, 4 / 3 * weights, null_space)
    if below and below.matrix.shape[0] * _MIN_COARSENING <= a.shape[0]:
        squares = below.restrictor.mapped(lambda values: np.abs(values) ** 2, scales.dtype.type(0))
        scales = product(squares, np.abs(diagonal))
        coarse = _build_level(below.matrix, below.null_space, scales, is_hermitian, depth + 1)
        is_cheap = below.matrix.pattern.nnz < _TWICE_BELOW * a.pattern.nnz
        if depth and is_cheap and isinstance(coarse, _Level):
            coarse = _Twice(coarse)
        level.correction = Matrix(below.prolongator), coarse, Matrix(below.restrictor)
    return level


def _spectral_radius(a: Sparse, sizes: Array, is_hermitian: bool) -> float:
    """Estimate the spectral radius of ``diag(sizes) @ a`` from above.

    The result is Gershgorin's bound, or for a Hermitian matrix a Lanczos estimate if that is lower.
    """
    bound = float((row_norms(a) * sizes).max()) or 1.0
    if not is_hermitian:
        return bound
    scaling = Diagonal(np.sqrt(sizes).astype(a.dtype))
    operator = Product(scaling, Product(Matrix(a), scaling))
    vector = random_vector(np.random.default_rng(0), a.shape[0], a.dtype)
    former, new, coupling = np.zeros_like(vector), np.empty_like(vector), 0.0
    axpby(vector, 1 / norm(vector), vector)
    projected = np.zeros((_LANCZOS_STEPS + 1,) * 2)
    for step in range(_LANCZOS_STEPS):
        operator.apply(vector, new)
        projected[step, step] = lanczos_step(new, vector, vector, coupling, former)
        coupling = norm(new)
        if not coupling > 1e-6:
            break
        projected[step + 1, step] = coupling
        axpby(new, 1 / coupling, new)
        former, vector, new = vector, new, former
    largest = np.abs(np.linalg.eigvalsh(projected[:-1, :-1])).max()
    return min(_MARGIN * float(largest) or 1.0, bound)


class _Level(Operator):
    """One level of the cycle: pre-smoothing, coarse-grid correction and post-smoothing."""

    correction: tuple[Matrix, Operator, Operator] | None = None

    def __init__(self, a: Matrix, weights: Array) -> None:
        super().__init__(a.shape, a.dtype)
        self.a, self._weights = a, weights.astype(a.dtype)

    def apply(self, x: Array, out: Array) -> None:
        r, step = empty(len(x), x.dtype), empty(len(x), x.dtype)
        self._smooth(x, None, out, r, step)
        if self.correction:
            prolongator, coarse, restrictor = self.correction
            self.a.residual(x, out, r)
            plan = prolongator.sparse.product_plan()
            plan.multiply(coarse(restrictor(r)), step, Update(1, 1, out))
            self._smooth(x, step, out, r, step)

    def _smooth(self, b: Array, start: Array | None, out: Array, r: Array, step: Array) -> None:
        """Smooth ``a @ out == b`` with a Chebyshev polynomial of the fourth kind (Lottes, 2023).

        ``start`` is the initial guess, or None for zero. ``r`` and ``step`` are workspace, and
        ``start`` may be ``step``.
        """
        if start is None:
            axpby(out, 4 / 3, b, weights=self._weights)
            former = out
        else:
            self.a.residual(b, start, r)
            axpby(r, 4 / 3, r, weights=self._weights)
            axpby(out, 1, start, 1, r)
            former, r, step = r, step, r
        for k in range(1, _DEGREE):
            self.a.residual(b, out, r)
            of_residual, of_former = (8 * k + 4) / (2 * k + 3), (2 * k - 1) / (2 * k + 3)
            axpby(step, of_residual, r, c=of_former, z=former, weights=self._weights)
            axpby(out, 1, out, 1, step)
            former = step

    def adjoint(self) -> "_Level":
        other = copy.copy(self)
        other.a, other._weights = self.a.adjoint(), self._weights.conj()
        if self.correction:
            other.correction = self.correction[0], self.correction[1].adjoint(), self.correction[2]
        return other


class _Twice(Operator):
    """Two cycles of a level, as in a W-cycle, so that more levels do not slow convergence."""

    def __init__(self, level: _Level) -> None:
        super().__init__(level.shape, level.dtype)
        self._level = level

    def apply(self, x: Array, out: Array) -> None:
        self._level.apply(x, out)
        self._level.a.residual(x, out, r := empty(len(x), x.dtype))
        axpby(out, 1, out, 1, self._level(r))

    def adjoint(self) -> "_Twice":
        return _Twice(self._level.adjoint())
