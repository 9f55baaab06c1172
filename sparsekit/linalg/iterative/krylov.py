"""The public Krylov solvers for square systems, with SciPy's arguments and results."""

import functools
from collections.abc import Callable
from typing import Any, Literal, SupportsFloat, TypeAlias

import numpy as np

from sparsekit.linalg.arguments import (
    OperatorLike,
    as_companion,
    as_limit,
    as_operator,
    as_vector,
    check_tolerances,
    solver,
    working_dtype,
)
from sparsekit.linalg.iterative import recurrences
from sparsekit.linalg.iterative.driver import Iteration, Method, Outcome
from sparsekit.linalg.operators import Function, Operator, Shifted
from sparsekit.linalg.reporting import reporting
from sparsekit.storage.annotations import ArrayLike
from sparsekit.storage.arrays import Array

Callback: TypeAlias = Callable[[Array], object] | None
Guess: TypeAlias = ArrayLike | Literal["Mb"] | None


@solver
def cg(
    A: OperatorLike,
    b: ArrayLike,
    x0: Guess = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: float | None = None,
    M: OperatorLike | None = None,
    callback: Callback = None,
    progress: bool = False,
) -> tuple[Array, int]:
    """Solve ``A @ x == b`` for a Hermitian, definite matrix, by conjugate gradients.

    Parameters
    ----------
    A : matrix or linear operator, shape (n, n)
    b : dense, shape (n,) or (n, 1)
    x0 : dense, optional
        The initial guess; zero by default. "Mb" stands for ``M @ b``.
    rtol, atol : float
        Success means that ``norm(b - A @ x) <= max(rtol * norm(b), atol)``, recomputed from x.
    maxiter : int, optional
        The iteration limit: by default ``10 * n``.
    M : matrix or linear operator, optional
        A preconditioner, which approximates the inverse of ``A``, such as `jacobi`, `ilu` or `amg`.
    callback : function, optional
        Called with a copy of ``x`` after each step.
    progress : bool
        Whether to show the residual as it falls.

    Returns
    -------
    x : ndarray, shape (n,)
    info : int
        0 on success. The number of steps, if ``maxiter`` was reached or the residual stalled. -1
        after a breakdown: NaN, or a matrix or preconditioner that does not suit the method.

    Examples
    --------
    >>> a = sk.from_dense([[4.0, 1.0], [1.0, 3.0]])
    >>> sk.linalg.cg(a, [6.0, 7.0])
    (array([1., 2.]), 0)
    """
    system = _System(A, b, x0, M, rtol, atol)
    steps = as_limit("maxiter", maxiter, 10 * system.size, 0)
    return system.solve("cg", recurrences.cg_steps, steps, callback, progress)


@solver
def minres(
    A: OperatorLike,
    b: ArrayLike,
    x0: Guess = None,
    *,
    rtol: float = 1e-5,
    shift: float = 0.0,
    maxiter: float | None = None,
    M: OperatorLike | None = None,
    callback: Callback = None,
    show: bool = False,
    check: bool = False,
    progress: bool = False,
) -> tuple[Array, int]:
    """Solve ``(A - shift * I) @ x == b`` for a Hermitian matrix, which may be indefinite.

    Arguments and results are as for `cg`, with ``5 * n`` steps by default. ``M`` must be positive
    definite. ``check`` refuses an ``A`` or ``M`` that is not Hermitian. ``show`` is ``progress``.
    If ``A`` is singular and ``b`` is not in its range, ``x`` is the least-squares solution, and
    ``info`` is positive.

    Examples
    --------
    >>> a = sk.from_dense([[0.0, 1.0], [1.0, 0.0]])
    >>> sk.linalg.minres(a, [6.0, 7.0])
    (array([7., 6.]), 0)
    """
    system = _System(A, b, x0, M, rtol, 0.0)
    for name, operator in (("A", system.a), ("M", system.preconditioner)) if check else ():
        if operator and not operator.is_hermitian():
            raise ValueError(f"{name} is not Hermitian; use gmres or bicgstab")
    if shift:
        system.a = Shifted(system.a, shift)
    steps = as_limit("maxiter", maxiter, 5 * system.size, 0)
    return system.solve("minres", recurrences.minres_steps, steps, callback, progress or show)


@solver
def bicgstab(
    A: OperatorLike,
    b: ArrayLike,
    x0: Guess = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: float | None = None,
    M: OperatorLike | None = None,
    callback: Callback = None,
    progress: bool = False,
) -> tuple[Array, int]:
    """Solve ``A @ x == b`` for any square matrix, by BiCGSTAB, which needs little memory.

    Arguments and results are as for `cg`.

    Examples
    --------
    >>> a = sk.from_dense([[4.0, 1.0], [0.0, 3.0]])
    >>> sk.linalg.bicgstab(a, [6.0, 6.0])
    (array([1., 2.]), 0)
    """
    system = _System(A, b, x0, M, rtol, atol)
    steps = as_limit("maxiter", maxiter, 10 * system.size, 0)
    return system.solve("bicgstab", recurrences.bicgstab_steps, steps, callback, progress)


@solver
def gmres(
    A: OperatorLike,
    b: ArrayLike,
    x0: Guess = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: float | None = None,
    M: OperatorLike | None = None,
    callback: Callable[[Any], object] | None = None,  # its argument depends on callback_type
    callback_type: Literal["x", "pr_norm", "legacy"] | None = None,
    progress: bool = False,
) -> tuple[Array, int]:
    """Solve ``A @ x == b`` for any square matrix, by restarted GMRES.

    The other arguments and the results are as for `cg`.

    Parameters
    ----------
    restart : int, optional
        The steps in a cycle, each of which keeps a vector: by default 20.
    maxiter : int, optional
        The limit on cycles: by default ``10 * n``. A positive ``info`` counts cycles too.
    callback_type : "x", "pr_norm" or "legacy", optional
        With "x", ``callback`` gets ``x`` after each cycle. Otherwise it gets the relative residual
        after each step; and with "legacy", the default, ``maxiter`` then counts steps.

    Examples
    --------
    >>> a = sk.from_dense([[4.0, 1.0], [0.0, 3.0]])
    >>> sk.linalg.gmres(a, [6.0, 6.0])
    (array([1., 2.]), 0)
    """
    system = _System(A, b, x0, M, rtol, atol)
    _check_callback(callback)
    cycle = max(min(as_limit("restart", restart, 20), system.size), 1)
    steps_per_count = 1 if callback and callback_type in (None, "legacy") else cycle
    steps = steps_per_count * as_limit("maxiter", maxiter, 10 * system.size, 0)
    method = functools.partial(recurrences.gmres_steps, restart=cycle)
    with reporting("gmres", progress) as show:

        def report(step: int, residual: SupportsFloat) -> None:
            show(step, residual)
            if callback and callback_type != "x":
                callback(residual)

        after_cycle = callback if callback_type == "x" else None
        outcome = system.run(Iteration(method, rtol, atol, steps, report, None, after_cycle))
    return outcome.x, -(-outcome.info // steps_per_count) if outcome.info > 0 else outcome.info


class _System:
    """A linear system whose arguments have been checked and converted to one dtype."""

    def __init__(
        self, A: object, b: object, x0: object, M: object, rtol: float, atol: float
    ) -> None:
        check_tolerances(rtol=rtol, atol=atol)
        self._rtol, self._atol = rtol, atol
        a = as_operator("A", A)
        self.size, preconditioner = a.shape[0], as_companion("M", M, a)
        b = as_vector("b", b, self.size)
        is_named = isinstance(x0, str)
        if is_named and x0 != "Mb":
            raise ValueError(f"x0 must be a vector or 'Mb', not {x0!r}")
        x0 = None if x0 is None or is_named else as_vector("x0", x0, self.size)
        dtype = working_dtype(a, b)
        if any(one is not None and one.dtype.kind == "c" for one in (x0, preconditioner)):
            dtype = np.promote_types(dtype, np.complex64)
        self.a, self._b = a.astype(dtype), np.ascontiguousarray(b, dtype)
        self.preconditioner = preconditioner and preconditioner.astype(dtype)
        if is_named:
            x0 = self.preconditioner(self._b) if self.preconditioner else self._b
        self._x0 = None if x0 is None else np.ascontiguousarray(x0, dtype)

    def run(self, iteration: Iteration) -> Outcome:
        return iteration.solve(self.a, self.preconditioner, self._b, self._x0)

    def solve(
        self, name: str, method: Method, steps: int, callback: Callback, progress: bool
    ) -> tuple[Array, int]:
        """Run a method with an optional progress display, and return SciPy's ``(x, info)``."""
        _check_callback(callback)
        with reporting(name, progress) as report:
            outcome = self.run(Iteration(method, self._rtol, self._atol, steps, report, callback))
        return outcome.x, outcome.info


def _check_callback(callback: object) -> None:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, not {type(callback).__name__}")


def minres_inverse(a: Operator, name: str) -> Operator:
    """Return an operator that solves with a Hermitian ``a`` by MINRES, to nearly full precision."""
    eps = float(np.finfo(a.dtype).eps)
    iteration = Iteration(recurrences.minres_steps, 100 * eps, 0, 20 * a.shape[0])

    def solved(b: Array) -> Array:
        outcome = iteration.solve(a, None, b)
        if not outcome.residual <= eps**0.5:
            raise np.linalg.LinAlgError(
                f"solving with {name} left a relative residual of {outcome.residual:.1e}; pass "
                "matrices, which can be factorised, or their inverse"
            )
        return outcome.x

    return Function(a.shape, a.dtype, solved, solved)
