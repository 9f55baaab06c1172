"""LSMR, of Fong and Saunders (2011): MINRES on the normal equations, by bidiagonalisation."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sparsekit.linalg.arguments import (
    as_count,
    as_operator,
    as_vector,
    check_tolerances,
    solver,
    working_dtype,
)
from sparsekit.linalg.operators import Operator, Scaled
from sparsekit.linalg.reporting import Report, reporting
from sparsekit.storage.arrays import Array, DType
from sparsekit_kernels.cpu.solvers.vectors import axpby, axpby_norm, norm

_SOLVED, _LEAST, _ILL_CONDITIONED, _NOT_CONVERGED = 1, 2, 3, 7
_AT_PRECISION = 3  # added to the first three


class _Limits(NamedTuple):
    atol: float
    btol: float
    conlim: float


class _Sizes(NamedTuple):
    residual: float
    normal_residual: float
    matrix: float
    condition: float


@solver
def lsmr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    maxiter: Any = None,
    show: bool = False,
    x0: Any = None,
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
        The most steps: by default ``min(m, n)``.
    show, progress : bool
        Whether to show the residual as it falls.
    x0 : dense, shape (n,), optional

    Returns
    -------
    x : ndarray, shape (n,)
    istop : int
        0 if ``x0`` is a solution; 1 if ``x`` solves the system, and 2 if it is the least-squares
        solution, each by the true residual; 3 if ``conlim`` was passed; 4 to 6 for those three at
        the precision of the dtype; 7 if the steps ran out, NaN arose, or ``x`` is beyond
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
    most = as_count("maxiter", maxiter, min(a.shape), 0)
    b = np.ascontiguousarray(b, dtype)
    start = np.array(start, dtype) if start is not None and b.any() else np.zeros(a.shape[1], dtype)

    # Powers of two change no digit, and keep the products of A and b within the dtype's range.
    of_b = _unit(norm(b), dtype)
    of_a = _unit(max(norm(a.adjoint()(b / of_b / (norm(b / of_b) or 1))), abs(damp)), dtype)
    if of_a != 1:
        a = Scaled(a, np.full(a.shape[0], of_a**-0.5), np.full(a.shape[1], of_a**-0.5))
    with reporting("lsmr", progress or show) as report:
        problem = a, b / of_b, start / of_b * of_a, damp / of_a
        y, stop, steps, sizes = _solve(*problem, _Limits(atol, btol, conlim), most, report)
    x = (y.astype(np.promote_types(dtype, np.float64)) * (of_b / of_a)).astype(dtype)
    if not np.isfinite(x).all() or (y.any() and norm(x) < np.finfo(dtype).tiny):
        stop = _NOT_CONVERGED
    norms = sizes.residual * of_b, sizes.normal_residual * of_b * of_a, sizes.matrix * of_a
    return x, stop, steps, *norms, sizes.condition, float(norm(x))


def _unit(size: float, dtype: DType) -> float:
    """Return 1 for a moderate size, and otherwise a power of four near it."""
    exponent, widest = math.frexp(size)[1], np.finfo(dtype).maxexp - 2
    return 1.0 if abs(exponent) < 16 else 4.0 ** (min(max(exponent, -widest), widest) // 2)


def _solve(
    a: Operator, b: Array, start: Array, damp: float, limits: _Limits, most: int, report: Report
) -> tuple[Array, int, int, _Sizes]:
    """Iterate from ``start``, and return the solution, the code, the steps and the true sizes."""
    adjoint, size, eps = a.adjoint(), norm(b), float(np.finfo(b.dtype).eps)
    x, r = start.copy(), np.empty_like(b)

    def checked(sizes: _Sizes) -> _Sizes:
        a.residual(b, x, r)
        gradient = adjoint(r) - damp**2 * (x - start)
        residual = math.hypot(norm(r), damp * norm(x - start))
        return sizes._replace(residual=residual, normal_residual=float(norm(gradient)))

    def verdict(sizes: _Sizes, limits: _Limits) -> int:
        if sizes.residual <= limits.btol * size + limits.atol * sizes.matrix * norm(x):
            return _SOLVED
        if sizes.normal_residual <= limits.atol * sizes.matrix * sizes.residual:
            return _LEAST
        return _ILL_CONDITIONED if 0 < limits.conlim <= sizes.condition else 0

    sizes, steps = checked(_Sizes(0, 0, 0, 1)), 0
    if sizes.normal_residual == 0:
        return x, 0, 0, sizes
    for steps, sizes in zip(
        range(1, most + 1), _steps(a, adjoint, x, r.copy(), damp), strict=False
    ):
        report(steps, sizes.residual / size)
        if verdict(sizes, limits) and (found := verdict(checked(sizes), limits)):
            return x, found, steps, checked(sizes)
        if found := verdict(sizes, _Limits(eps / 2, eps / 2, 2 / eps)):
            return x, found + _AT_PRECISION, steps, checked(sizes)
    return x, _NOT_CONVERGED, steps, checked(sizes)


def _rotation(a: float, b: float) -> tuple[float, float, float]:
    length = math.hypot(a, b)
    return (a / length, b / length, length) if length else (1.0, 0.0, 0.0)


def _normalised(vector: Array, length: Any) -> float:
    axpby(vector, 1 / length if length else 0, vector)
    return float(length)


def _steps(a: Operator, adjoint: Operator, x: Array, u: Array, damp: float) -> Iterator[_Sizes]:
    """Improve ``x``, whose residual is ``u``. The names are the paper's."""
    beta = _normalised(u, norm(u))
    alpha = _normalised(v := adjoint(u), norm(v))
    h, h_bar, image, back = v.copy(), np.zeros_like(v), np.empty_like(u), np.empty_like(v)
    alpha_bar, zeta_bar, rho, rho_bar, c_bar, s_bar = alpha, alpha * beta, 1.0, 1.0, 1.0, 0.0
    beta_ddot, beta_dot, rho_dot, tau, theta_tilde, zeta, lost = beta, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0
    size, largest, smallest = alpha, 0.0, math.inf
    while True:
        a.apply(v, image)
        beta = _normalised(u, axpby_norm(u, 1, image, -alpha, u))
        adjoint.apply(u, back)
        alpha = _normalised(v, axpby_norm(v, 1, back, -beta, v))

        # Rotations remove the damping, make the bidiagonal matrix upper, and factorise that.
        former_rho, former_rho_bar, former_zeta = rho, rho_bar, zeta
        c_hat, s_hat, alpha_hat = _rotation(alpha_bar, damp)
        c, s, rho = _rotation(alpha_hat, beta)
        theta, alpha_bar = s * alpha, c * alpha
        theta_bar, pivot = s_bar * rho, c_bar * rho
        c_bar, s_bar, rho_bar = _rotation(pivot, theta)
        zeta, zeta_bar = c_bar * zeta_bar, -s_bar * zeta_bar
        if not 0 < rho_bar < math.inf:
            return
        axpby(h_bar, 1, h, -theta_bar / former_rho * rho / former_rho_bar, h_bar)
        axpby(x, 1, x, zeta / rho / rho_bar, h_bar)
        axpby(h, 1, v, -theta / rho, h)

        # The same rotations, and one more, give the residual's norm.
        lost, turned = math.hypot(lost, s_hat * beta_ddot), c_hat * beta_ddot
        beta_hat, beta_ddot = c * turned, -s * turned
        c_tilde, s_tilde, rho_tilde = _rotation(rho_dot, theta_bar)
        tau = (former_zeta - theta_tilde * tau) / rho_tilde
        theta_tilde, rho_dot = s_tilde * rho_bar, c_tilde * rho_bar
        beta_dot = c_tilde * beta_hat - s_tilde * beta_dot
        residual = math.hypot(lost, beta_dot - (zeta - theta_tilde * tau) / rho_dot, beta_ddot)

        size = math.hypot(size, beta)
        yield _Sizes(residual, abs(zeta_bar), size, max(largest, pivot) / min(smallest, pivot))
        size, largest, smallest = (
            math.hypot(size, alpha),
            max(largest, rho_bar),
            min(smallest, rho_bar),
        )
