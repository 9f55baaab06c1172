"""Sparse least squares by LSMR (Fong and Saunders, 2011).

LSMR is MINRES on the normal equations, computed by Golub-Kahan bidiagonalisation. Each step takes
one product with ``A``, one with its adjoint, and O(m + n) vector work.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsekit.linalg.arguments import (
    OperatorLike,
    as_limit,
    as_operator,
    as_vector,
    check_tolerances,
    solver,
    working_dtype,
)
from sparsekit.linalg.operators import Operator, Scaled
from sparsekit.linalg.reporting import Report, reporting
from sparsekit.storage.annotations import ArrayLike
from sparsekit.storage.arrays import Array, DType
from sparsekit_kernels.cpu.solvers.vectors import axpby, axpby_norm, norm

# SciPy's values of ``istop``.
_SOLVED, _LEAST_SQUARES, _ILL_CONDITIONED, _NOT_CONVERGED = 1, 2, 3, 7
_AT_PRECISION = 3  # added to the first three when machine precision ends the iteration


class _Tolerances(NamedTuple):
    """The stopping tolerances of `lsmr`."""

    atol: float
    btol: float
    conlim: float


class _Norms(NamedTuple):
    """The norms of ``r``, of ``A.H @ r`` and of ``A``, and the condition number of ``A``."""

    residual: float
    normal_residual: float
    matrix: float
    condition: float


@solver
def lsmr(
    A: OperatorLike,
    b: ArrayLike,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    maxiter: float | None = None,
    show: bool = False,
    x0: ArrayLike | None = None,
    *,
    progress: bool = False,
) -> tuple[Array, int, int, float, float, float, float, float]:
    """Minimise ``norm(b - A @ x)**2 + damp**2 * norm(x - x0)**2``, for a matrix of any shape.

    Parameters
    ----------
    A : matrix or linear operator, shape (m, n)
    b : dense, shape (m,)
    damp : float
    atol, btol : float
        The relative errors of ``A`` and ``b``. It stops when ``x`` is exact for such a problem.
    conlim : float
        It also stops if its estimate of the condition number passes this; 0 means never.
    maxiter : int, optional
        The iteration limit: by default ``min(m, n)``.
    show, progress : bool
        Whether to show the residual as it falls.
    x0 : dense, shape (n,), optional

    Returns
    -------
    x : ndarray, shape (n,)
    istop : int
        0 if ``x0`` is a solution; 1 if ``x`` solves the system, and 2 if it is the least-squares
        solution, each by the true residual; 3 if ``conlim`` was passed; 4 to 6 for those three at
        the precision of the dtype; 7 if ``maxiter`` was reached, NaN arose, or ``x`` is beyond
        the range of the dtype.
    itn : int
    normr, normar : float
        The norms of the residual ``r`` and of ``A.H @ r``, both with the damping.
    norma, conda, normx : float
        Estimates of the norm and the condition number of ``A``, and the norm of ``x``.

    Examples
    --------
    >>> sk.linalg.lsmr(sk.from_dense([[1.0], [1.0]]), [1.0, 3.0])[:2]
    (array([2.]), 2)
    """
    check_tolerances(atol=atol, btol=btol, damp=abs(damp))
    a = as_operator("A", A, square=False)
    b = as_vector("b", b, a.shape[0])
    start = None if x0 is None else as_vector("x0", x0, a.shape[1])
    a = a.astype(dtype := working_dtype(a, b, start))
    limit = as_limit("maxiter", maxiter, min(a.shape), 0)
    b = np.ascontiguousarray(b, dtype)
    start = np.array(start, dtype) if start is not None and b.any() else np.zeros(a.shape[1], dtype)

    # Scaling by powers of two is exact, and keeps the products of A and b within the dtype's range.
    b_scale = _scale_for(norm(b), dtype)
    a_scale = _scale_for(
        max(norm(a.adjoint()(b / b_scale / (norm(b / b_scale) or 1))), abs(damp)), dtype
    )
    if a_scale != 1:
        a = Scaled(a, np.full(a.shape[0], a_scale**-0.5), np.full(a.shape[1], a_scale**-0.5))
    with reporting("lsmr", progress or show) as report:
        problem = a, b / b_scale, start / b_scale * a_scale, damp / a_scale
        y, stop, steps, sizes = _solve(*problem, _Tolerances(atol, btol, conlim), limit, report)
    x = (y.astype(np.promote_types(dtype, np.float64)) * (b_scale / a_scale)).astype(dtype)
    if not np.isfinite(x).all() or (y.any() and norm(x) < np.finfo(dtype).tiny):
        stop = _NOT_CONVERGED
    norms = (
        sizes.residual * b_scale,
        sizes.normal_residual * b_scale * a_scale,
        sizes.matrix * a_scale,
    )
    return x, stop, steps, *norms, sizes.condition, float(norm(x))


def _scale_for(size: float, dtype: DType) -> float:
    """Return a power of four near ``size`` to divide by, or 1 if it needs no scaling."""
    exponent, widest = math.frexp(size)[1], np.finfo(dtype).maxexp - 2
    return 1.0 if abs(exponent) < 16 else 4.0 ** (min(max(exponent, -widest), widest) // 2)


def _solve(
    a: Operator,
    b: Array,
    start: Array,
    damp: float,
    limits: _Tolerances,
    limit: int,
    report: Report,
) -> tuple[Array, int, int, _Norms]:
    """Run LSMR from ``start``, and return ``x``, ``istop``, the steps taken and the true norms."""
    adjoint, size, eps = a.adjoint(), norm(b), float(np.finfo(b.dtype).eps)
    x, r = start.copy(), np.empty_like(b)

    def recomputed(sizes: _Norms) -> _Norms:
        """Replace the estimated residual norms by those computed from ``x``."""
        a.residual(b, x, r)
        gradient = adjoint(r) - damp**2 * (x - start)
        residual = math.hypot(norm(r), damp * norm(x - start))
        return sizes._replace(residual=residual, normal_residual=float(norm(gradient)))

    def stop_code(sizes: _Norms, limits: _Tolerances) -> int:
        """Return the stopping criterion that is met, or 0 if there is none."""
        if sizes.residual <= limits.btol * size + limits.atol * sizes.matrix * norm(x):
            return _SOLVED
        if sizes.normal_residual <= limits.atol * sizes.matrix * sizes.residual:
            return _LEAST_SQUARES
        return _ILL_CONDITIONED if 0 < limits.conlim <= sizes.condition else 0

    sizes, steps = recomputed(_Norms(0, 0, 0, 1)), 0
    if sizes.normal_residual == 0:
        return x, 0, 0, sizes
    estimates = _lsmr_steps(a, adjoint, x, r.copy(), damp)
    for steps, sizes in zip(range(1, limit + 1), estimates, strict=False):
        report(steps, sizes.residual / size)
        if stop_code(sizes, limits) and (found := stop_code(recomputed(sizes), limits)):
            return x, found, steps, recomputed(sizes)
        if found := stop_code(sizes, _Tolerances(eps / 2, eps / 2, 2 / eps)):
            return x, found + _AT_PRECISION, steps, recomputed(sizes)
    return x, _NOT_CONVERGED, steps, recomputed(sizes)


def _givens(a: float, b: float) -> tuple[float, float, float]:
    """Return the cosine, sine and length of the Givens rotation that zeroes ``b``."""
    length = math.hypot(a, b)
    return (a / length, b / length, length) if length else (1.0, 0.0, 0.0)


def _normalise(vector: Array, length: float) -> float:
    """Divide ``vector`` in place by its norm ``length``, and return that norm."""
    axpby(vector, 1 / length if length else 0, vector)
    return float(length)


def _lsmr_steps(
    a: Operator, adjoint: Operator, x: Array, u: Array, damp: float
) -> Iterator[_Norms]:
    """Update ``x``, whose residual is ``u``, and yield estimated norms. Names follow the paper."""
    beta = _normalise(u, norm(u))
    alpha = _normalise(v := adjoint(u), norm(v))
    h, h_bar, image, back = v.copy(), np.zeros_like(v), np.empty_like(u), np.empty_like(v)
    alpha_bar, zeta_bar, rho, rho_bar, c_bar, s_bar = alpha, alpha * beta, 1.0, 1.0, 1.0, 0.0
    beta_ddot, beta_dot, rho_dot, tau, theta_tilde, zeta, lost = beta, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0
    size, largest, smallest = alpha, 0.0, math.inf
    while True:
        a.apply(v, image)
        beta = _normalise(u, axpby_norm(u, 1, image, -alpha, u))
        adjoint.apply(u, back)
        alpha = _normalise(v, axpby_norm(v, 1, back, -beta, v))

        # Rotations eliminate the damping, then QR-factorise the bidiagonal matrix, twice.
        former_rho, former_rho_bar, former_zeta = rho, rho_bar, zeta
        c_hat, s_hat, alpha_hat = _givens(alpha_bar, damp)
        c, s, rho = _givens(alpha_hat, beta)
        theta, alpha_bar = s * alpha, c * alpha
        theta_bar, pivot = s_bar * rho, c_bar * rho
        c_bar, s_bar, rho_bar = _givens(pivot, theta)
        zeta, zeta_bar = c_bar * zeta_bar, -s_bar * zeta_bar
        if not 0 < rho_bar < math.inf:
            return
        axpby(h_bar, 1, h, -theta_bar / former_rho * rho / former_rho_bar, h_bar)
        axpby(x, 1, x, zeta / rho / rho_bar, h_bar)
        axpby(h, 1, v, -theta / rho, h)

        # The same rotations, and one more, give the residual's norm.
        lost, turned = math.hypot(lost, s_hat * beta_ddot), c_hat * beta_ddot
        beta_hat, beta_ddot = c * turned, -s * turned
        c_tilde, s_tilde, rho_tilde = _givens(rho_dot, theta_bar)
        tau = (former_zeta - theta_tilde * tau) / rho_tilde
        theta_tilde, rho_dot = s_tilde * rho_bar, c_tilde * rho_bar
        beta_dot = c_tilde * beta_hat - s_tilde * beta_dot
        residual = math.hypot(lost, beta_dot - (zeta - theta_tilde * tau) / rho_dot, beta_ddot)

        size = math.hypot(size, beta)
        yield _Norms(residual, abs(zeta_bar), size, max(largest, pivot) / min(smallest, pivot))
        size = math.hypot(size, alpha)
        largest, smallest = max(largest, rho_bar), min(smallest, rho_bar)
