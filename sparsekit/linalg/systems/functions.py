"""The public solvers of square systems, which check their arguments and record gradients."""

import functools
from typing import cast, overload

import numpy as np

from sparsekit.linalg.arguments import (
    MatrixLike,
    OperatorLike,
    as_companion,
    as_constant_columns,
    as_limit,
    as_matrix,
    check_tolerances,
    require_finite,
    solver,
    working_dtype,
)
from sparsekit.linalg.direct.accuracy import accuracy_for
from sparsekit.linalg.direct.differentiable import Inverse, solution
from sparsekit.linalg.direct.triangular import triangle_inverse
from sparsekit.linalg.matrices import diagonal_of, with_dtype
from sparsekit.linalg.reporting import reporting
from sparsekit.linalg.systems.strategy import (
    PRECONDITIONERS,
    MethodName,
    PreconditionerName,
    Solver,
)
from sparsekit.ops.index.diagonals import tril, triu
from sparsekit.storage.annotations import ArrayLike
from sparsekit.storage.arrays import Array, DType
from sparsekit.storage.cache import SOLVER
from sparsekit.tensor.dense import DenseTensor

Preconditioner = PreconditionerName | OperatorLike | None


@overload
def solve(  # type: ignore[overload-overlap]
    a: MatrixLike,
    b: DenseTensor,
    *,
    method: MethodName = ...,
    preconditioner: Preconditioner = ...,
    rtol: float = ...,
    x0: ArrayLike | None = ...,
    maxiter: float | None = ...,
    progress: bool = ...,
) -> DenseTensor: ...
@overload
def solve(
    a: MatrixLike,
    b: ArrayLike,
    *,
    method: MethodName = ...,
    preconditioner: Preconditioner = ...,
    rtol: float = ...,
    x0: ArrayLike | None = ...,
    maxiter: float | None = ...,
    progress: bool = ...,
) -> Array: ...
@solver
def solve(
    a: MatrixLike,
    b: ArrayLike,
    *,
    method: MethodName = "auto",
    preconditioner: Preconditioner = "auto",
    rtol: float = 1e-8,
    x0: ArrayLike | None = None,
    maxiter: float | None = None,
    progress: bool = False,
) -> Array | DenseTensor:
    """Solve the square system ``a @ x == b``, with gradients for ``a`` and ``b``.

    By default the result is within 1e-6 of a backward-stable direct solver's, in whatever units the
    rows and the unknowns are. A singular system gets a solution if it has any. The work is done in
    double precision, and the result is rounded to the dtype of the operands. The logger
    ``sparsekit.linalg`` says at the level INFO which method ran, and with what outcome.

    Parameters
    ----------
    a : matrix, shape (n, n)
    b : dense, shape (n,) or (n, k)
    method : "auto", "direct", "cg", "minres", "gmres" or "bicgstab"
        "direct" is `factorize` with refinement. "auto" takes it unless an iteration promises to be
        quicker: "cg" for a Hermitian matrix whose diagonal has one sign, and "bicgstab" for any
        other. If that stalls, it falls back on "direct". A tensor keeps the factors or the
        preconditioner for the next call, until ``clear_cache()``.
    preconditioner : "auto", "jacobi", "ilu", "amg", None, or a matrix or linear operator
        "auto" is "amg" for "cg", None for "minres", and "ilu" for the others.
    rtol : float
        An iteration stops once ``norm(b - a @ x) <= rtol * norm(b)`` and its estimated error is at
        most ``10 * rtol`` of the largest unknown, or once only rounding errors are left.
    x0 : dense, of the shape of ``b``, optional
        A guess, from which an iteration starts, unless it dwarfs any solution.
    maxiter : int, optional
        The most steps of an iteration, after which it has failed.
    progress : bool
        Whether to show the residual as it falls.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the system has no solution, or if the method that you chose fails on it.

    Examples
    --------
    >>> a = sk.sparse_coo_tensor([[0, 1], [0, 1]], [2.0, 4.0], stop_gradient=False)
    >>> x = sk.linalg.solve(a, [2.0, 8.0])
    >>> x.sum().backward()
    >>> x.tolist(), a.grad.values().tolist()
    ([1.0, 2.0], [-0.5, -0.5])
    """
    check_tolerances(rtol=rtol)
    matrix, steps = as_matrix("a", a), None if maxiter is None else as_limit("maxiter", maxiter, 0)
    guess = None if x0 is None else as_constant_columns("x0", x0, matrix.shape[0])
    if guess is not None:
        require_finite("x0", guess)
        if guess.shape != (shape := np.shape(cast(Array, b))):
            raise ValueError(f"x0 must have the shape of b, {shape}, not {guess.shape}")
    is_named = preconditioner is None or isinstance(preconditioner, str)
    if is_named and preconditioner not in (None, "auto", *PRECONDITIONERS):
        names = ", ".join(map(repr, ["auto", *PRECONDITIONERS]))
        raise ValueError(
            f"preconditioner must be one of {names} or an operator, not {preconditioner!r}"
        )
    if method == "direct" and not is_named:
        raise ValueError("method='direct' has no use for a preconditioner; leave one of them out")

    def prepare() -> Solver:
        """Return the solver for this method and preconditioner."""
        require_finite("a", matrix.unordered_values)
        if preconditioner is None or isinstance(preconditioner, str):
            return Solver(matrix, method, preconditioner)
        return Solver(matrix, method, as_companion("preconditioner", preconditioner, matrix))

    def inverse_for(b_dtype: DType) -> Inverse:
        """Return the function that solves, as accurately as a ``b`` of this dtype deserves."""
        strategy = (
            matrix.cache.fetch(SOLVER, prepare, (method, preconditioner)) if is_named else prepare()
        )
        accuracy = accuracy_for(min(rtol, 0.1), strategy.rounding, b_dtype)

        def inverse(columns: Array, is_adjoint: bool) -> Array:
            require_finite("the gradient" if is_adjoint else "b", columns)
            start = None if guess is None or is_adjoint else guess.reshape(columns.shape)
            with reporting("solve", progress) as report:
                method = functools.partial(
                    strategy.solve, accuracy=accuracy, report=report, maxiter=steps
                )
                return strategy.system.solve(columns, is_adjoint, method, start)

        return inverse

    return solution(a, matrix, b, inverse_for)


@overload
def solve_triangular(  # type: ignore[overload-overlap]
    a: MatrixLike, b: DenseTensor, lower: bool | None = ..., unit_diagonal: bool = ...
) -> DenseTensor: ...
@overload
def solve_triangular(
    a: MatrixLike, b: ArrayLike, lower: bool | None = ..., unit_diagonal: bool = ...
) -> Array: ...
@solver
def solve_triangular(
    a: MatrixLike, b: ArrayLike, lower: bool | None = None, unit_diagonal: bool = False
) -> Array | DenseTensor:
    """Solve ``a @ x == b`` for one triangle of ``a``, with gradients for ``a`` and ``b``.

    Parameters
    ----------
    a : matrix, shape (n, n)
    b : dense, shape (n,) or (n, k)
        Threads share out its columns.
    lower : bool, optional
        Whether it is the lower triangle that counts. The other is ignored. By default it is the
        upper one if the matrix has nonzeros only there, and otherwise the lower.
    unit_diagonal : bool
        Whether to take the diagonal for ones.

    Examples
    --------
    >>> sk.linalg.solve_triangular(sk.from_dense([[2.0, 9.0], [1.0, 1.0]]), [2.0, 3.0])
    array([1., 2.])
    """

    matrix = as_matrix("a", a)
    if lower is None:
        rows, columns = matrix.keeping(matrix.values != 0).coords
        lower = bool((columns < rows).any() or not (columns > rows).any())

    def inverse_for(b_dtype: DType) -> Inverse:
        dtype = working_dtype(matrix, np.empty(0, b_dtype))
        widened = with_dtype(matrix, dtype if matrix.dtype.kind == "c" else np.finfo(dtype).dtype)
        diagonal = None if unit_diagonal else diagonal_of(widened)
        if diagonal is not None and not diagonal.all():
            row = np.flatnonzero(diagonal == 0)[0]
            raise np.linalg.LinAlgError(f"the matrix is singular: its diagonal is 0 in row {row}")
        operator = triangle_inverse(widened, bool(lower), diagonal)
        return lambda columns, is_adjoint: (
            (operator.adjoint() if is_adjoint else operator).astype(dtype).apply_to_columns(columns)
        )

    margin = int(bool(unit_diagonal))
    return solution(
        a, matrix, b, inverse_for, "N", lambda g: tril(g, -margin) if lower else triu(g, margin)
    )
