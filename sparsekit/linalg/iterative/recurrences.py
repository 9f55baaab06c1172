"""The recurrences of CG, MINRES, BiCGSTAB and GMRES, each written as a `Method` for the driver.

Each updates ``x`` in place, and yields the residual norm after every step. A step costs one product
(two in BiCGSTAB) and O(n) vector work, which in GMRES grows with the size of the basis.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from sparsekit.linalg.iterative.basis import lanczos_step, orthonormalise
from sparsekit.linalg.iterative.driver import Breakdown, Start
from sparsekit.linalg.iterative.stationary import StationaryPoint
from sparsekit.linalg.operators import Operator
from sparsekit.storage.arrays import Array, require_memory
from sparsekit_kernels.cpu.solvers.vectors import advance, axpby, axpby_norm, dot, gemv, norm
from sparsekit_kernels.runtime.buffers import empty

_REORTHOGONALISE_BELOW = 1e-2  # GMRES repeats Gram-Schmidt if less of a vector than this remains


def cg_steps(start: Start) -> Iterator[float]:
    """Run preconditioned conjugate gradients (Hestenes and Stiefel, 1952).

    The matrix and the preconditioner may each be positive or negative definite.
    """
    a, m, x, r, goal, steps = start
    p, q, z = start.vectors(3)
    z = z if m else r
    size, rho, curvature = norm(r), 0.0, 0.0
    for step in range(steps):
        former_rho, rho = rho, m.apply_and_dot(r, z) if m else size**2
        _require_definite("the preconditioner", rho, former_rho)
        if step:
            axpby(p, 1, z, rho / former_rho, p)
        else:
            axpby(p, 1, z)
        former_curvature, curvature = curvature, a.apply_and_dot(p, q)
        _require_definite("the matrix", curvature, former_curvature)
        size = advance(x, r, rho / curvature, p, q)
        yield size
        if size <= goal:
            return


def _require_definite(name: str, product: float, former: float) -> None:
    """Raise `Breakdown` unless ``x.H @ A @ x`` is finite, nonzero and of its former sign."""
    if former and 0 < product / former < math.inf:  # the usual case
        return
    if not math.isfinite(product):
        raise Breakdown(f"{name} gave NaN or infinity")
    if not product or (former and (product > 0) != (former > 0)):
        raise Breakdown(f"{name} is indefinite or singular")


def minres_steps(start: Start) -> Iterator[float]:
    """Run preconditioned MINRES (Paige and Saunders, 1975).

    Givens rotations factorise the tridiagonal matrix of the Lanczos process. The Lanczos vectors
    ``v`` have length 1 in the preconditioner's norm, and ``z = M v``. The residual is updated
    explicitly, since the rotations would give its size only in that norm.
    """
    a, m, x, r, goal, steps = start
    v, former_v, new, z, w, former_w = start.vectors(6)
    v[:], former_v[:], w[:], former_w[:] = r, 0, 0, 0
    phi = _normalise(v, m, z)
    beta = delta = epsilon = sin = largest = np.float64(0)
    cos = np.float64(-1)
    stationary = StationaryPoint(start)
    for _ in range(steps):
        direction = z if m else v
        a.apply(direction, new)
        alpha = lanczos_step(new, direction, v, beta, former_v)
        # Apply the last two Givens rotations to the new column, to get the search direction.
        above, diagonal = cos * delta + sin * alpha, sin * delta - cos * alpha
        axpby(former_w, 1, direction, -above, w, -epsilon, former_w)
        w, former_w, former_v, v, new = former_w, w, v, new, former_v
        beta = _normalise(v, m, z)
        epsilon, delta = sin * beta, -cos * beta
        gamma, largest = np.hypot(diagonal, beta), max(largest, np.hypot(alpha, beta))
        slope = np.hypot(diagonal, delta) / largest  # norm(A @ r) over norm(A) * norm(r)
        if not stationary.follow(slope):
            break
        if not slope > 10 * np.finfo(x.dtype).eps:
            stationary.restore_if_no_worse()
            raise Breakdown("the matrix is singular, or gave NaN")
        cos, sin = diagonal / gamma, beta / gamma
        axpby(w, 1 / gamma, w)
        axpby(x, 1, x, cos * phi, w)
        phi *= sin
        size = axpby_norm(r, sin**2, r, -phi * cos, v)
        yield size
        if size <= goal:
            break
    stationary.restore_if_no_worse()


def _normalise(v: Array, m: Operator | None, z: Array) -> np.float64:
    """Scale ``v`` to length 1 in M's norm, set ``z = M v``, and return the former length."""
    length = np.sqrt(m.apply_and_dot(v, z)) if m else norm(v)
    if np.isnan(length):
        raise Breakdown("the preconditioner is not positive definite, or a product gave NaN")
    for vector in (v, z) if m else (v,):
        axpby(vector, 1 / length if length else 0, vector)
    return length


def bicgstab_steps(start: Start) -> Iterator[float]:
    """Run preconditioned BiCGSTAB (van der Vorst, 1992).

    Near a breakdown it returns early, so that the driver restarts it with a new shadow residual.
    """
    a, m, x, r, goal, steps = start
    shadow, p, v, t, y, z = start.vectors(6)
    y, z = (y, z) if m else (p, r)
    shadow[:] = p[:] = r
    rho, size = dot(shadow, r), norm(r)
    negligible = np.finfo(x.dtype).eps ** 2 * size
    for step in range(steps):
        if m:
            m.apply(p, y)
        a.apply(y, v)
        alpha = rho / dot(shadow, v)
        if not np.isfinite(alpha):
            if step:
                return
            raise Breakdown("the recurrence broke down at its first step")
        size = axpby_norm(r, 1, r, -alpha, v)
        if size <= goal:
            axpby(x, 1, x, alpha, y)
            yield size
            return
        if m:
            m.apply(r, z)
        a.apply(z, t)
        length = norm(t)
        omega = dot(t, r) / length / length if length else length
        axpby(x, 1, x, alpha, y, omega, z)
        size = axpby_norm(r, 1, r, -omega, t)
        yield size
        former_rho, rho = rho, dot(shadow, r)
        if size <= goal or not omega or abs(rho) <= negligible * size:
            return
        beta = rho / former_rho * alpha / omega
        axpby(p, 1, r, beta, p, -beta * omega, v)


def gmres_steps(start: Start, restart: int) -> Iterator[float]:
    """Run one cycle of restarted GMRES (Saad and Schultz, 1986), and update ``x`` at its end.

    The preconditioner is applied on the right, so that the true residual is what is minimised.
    """
    a, m, x, r, goal, steps = start
    steps, size = min(steps, restart), norm(r)
    require_memory((steps + 1) * x.nbytes, f"a basis of {steps} vectors")
    basis = empty((steps + 1, len(x)), x.dtype)
    axpby(basis[0], 1 / size, r)
    columns: list[list[complex]] = []  # of the triangular factor
    rotations: list[tuple[complex, float]] = []
    rotated: list[complex] = [size]  # the right-hand side of the least-squares problem
    for step in range(steps):
        a.apply(m(basis[step]) if m else basis[step], basis[step + 1])
        overlaps, below = orthonormalise(
            basis[step + 1], basis[: step + 1], None, _REORTHOGONALISE_BELOW
        )
        column, scale = overlaps.tolist(), np.hypot(np.linalg.norm(overlaps), below)
        if not np.isfinite(scale):
            raise Breakdown("a product gave NaN or infinity")
        for row, (cos, sin) in enumerate(rotations):
            upper, lower = column[row : row + 2]
            column[row : row + 2] = cos.conjugate() * upper + sin * lower, cos * lower - sin * upper
        pivot = float(np.hypot(abs(column[-1]), below))
        if pivot <= np.finfo(x.dtype).eps * scale:  # the matrix is singular on this space
            break
        cos, sin = column[-1] / pivot, float(below) / pivot
        rotations.append((cos, sin))
        columns.append([*column[:-1], pivot])
        rotated[step:] = cos.conjugate() * rotated[step], -sin * rotated[step]
        yield abs(rotated[-1])
        if abs(rotated[-1]) <= goal:
            break
    if not columns:
        raise Breakdown("the matrix is singular")
    triangle = np.array([column + [0] * (len(columns) - len(column)) for column in columns]).T
    coefficients = scipy.linalg.solve_triangular(triangle, rotated[:-1], check_finite=False)
    gemv(r, coefficients, basis[: len(columns)])
    axpby(x, 1, x, 1, m(r) if m else r)
