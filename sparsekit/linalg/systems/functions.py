"""``x`` with ``a @ x == b``, and its gradients.

For the gradient ``g`` of ``x``, that of ``b`` solves the adjoint system for ``g``, and that of
``a`` is minus its outer product with ``x``, at the stored cells.
"""

from collections.abc import Callable
from typing import Any, overload

import numpy as np

from sparsekit.dispatch.custom import custom_gradient
from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.tape import is_tracked, wrap
from sparsekit.linalg.arguments import (
    as_columns,
    as_companion,
    as_matrix,
    check_choice,
    check_tolerances,
    require_finite,
    solver,
    working_dtype,
)
from sparsekit.linalg.direct.triangular import triangle_inverse
from sparsekit.linalg.matrices import diagonal_of, with_dtype
from sparsekit.linalg.reporting import reporting
from sparsekit.linalg.systems.accuracy import accuracy_for
from sparsekit.linalg.systems.strategy import KRYLOV_METHODS, PRECONDITIONERS, Solver
from sparsekit.ops.index.diagonals import tril, triu
from sparsekit.ops.products.masked import masked_product
from sparsekit.storage.arrays import Array, DType
from sparsekit.storage.sparse import Sparse, SparseBase
from sparsekit.tensor.dense import DenseTensor

Inverse = Callable[[Array, bool], Array]  # of some columns, and whether to take the adjoint


@overload
def solve(
    a: Any,
    b: DenseTensor,
    *,
    method: str = ...,
    preconditioner: Any = ...,
    rtol: float = ...,
    progress: bool = ...,
) -> DenseTensor: ...
@overload
def solve(
    a: Any,
    b: Any,
    *,
    method: str = ...,
    preconditioner: Any = ...,
    rtol: float = ...,
    progress: bool = ...,
) -> Array: ...
@solver
def solve(
    a: Any,
    b: Any,
    *,
    method: str = "auto",
    preconditioner: Any = "auto",
    rtol: float = 1e-8,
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
        "direct" is LU with refinement. "auto" takes it where the factors are cheap or the diagonal
        has zeros. Otherwise it takes "cg" for a Hermitian matrix whose diagonal has one sign, and
        "bicgstab" for any other. If that fails it takes "direct", or "gmres" for vast factors.
    preconditioner : "auto", "jacobi", "ilu", "amg", None, or a matrix or linear operator
        "auto" is "amg" for "cg", None for "minres", and "ilu" for the others.
    rtol : float
        An iteration stops once ``norm(b - a @ x) <= rtol * norm(b)`` and its estimated error is at
        most ``10 * rtol`` of the largest unknown, or once only rounding errors are left.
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
    check_choice("method", method, ("auto", "direct", *KRYLOV_METHODS))
    check_tolerances(rtol=rtol)
    if isinstance(preconditioner, str):
        check_choice("preconditioner", preconditioner, ("auto", *PRECONDITIONERS))
    if method == "direct" and not (preconditioner is None or isinstance(preconditioner, str)):
        raise ValueError("method='direct' has no use for a preconditioner; leave one of them out")

    def inverse_of(matrix: Sparse, a_dtype: DType, b_dtype: DType) -> Inverse:
        require_finite("a", matrix.unordered_values)
        accuracy = accuracy_for(min(rtol, 0.1), matrix.unordered_values, a_dtype, b_dtype)
        matrix = with_dtype(matrix, np.promote_types(matrix.dtype, np.float64))
        is_named = isinstance(preconditioner, str)
        chosen = (
            preconditioner if is_named else as_companion("preconditioner", preconditioner, matrix)
        )
        strategy = Solver(matrix, method, chosen, accuracy)

        def by_parts(columns: Array, is_split: bool, is_adjoint: bool) -> Array:
            parts = np.hstack([columns.real, columns.imag]) if is_split else columns
            rows = np.array(parts.T, matrix.dtype, order="C")
            with reporting("solve", progress) as report:
                for row in rows:
                    row[:] = strategy.solve(row, is_adjoint, report)
            count = columns.shape[1]
            return (rows[:count] + 1j * rows[count:] if is_split else rows).T

        def inverse(columns: Array, is_adjoint: bool) -> Array:
            require_finite("the gradient" if is_adjoint else "b", columns)
            is_split = columns.dtype.kind == "c" and matrix.dtype.kind != "c"
            try:
                exact = by_parts(columns, is_split, is_adjoint)
            except np.linalg.LinAlgError:
                if not is_split:
                    raise
                # A part that holds only rounding errors of the other may have no solution alone.
                exact = by_parts(columns * (0.5 + 0.5j), is_split, is_adjoint) * (1 - 1j)
            x: Array = exact.astype(columns.dtype, copy=False)
            if not (np.isfinite(x).all() and (x.any(0) == columns.any(0)).all()):
                raise np.linalg.LinAlgError(
                    f"the solution is beyond the range of {x.dtype}; scale a or b, or widen them"
                )
            return x

        return inverse

    return _solution(a, b, inverse_of, lambda gradient: gradient)


@overload
def solve_triangular(
    a: Any, b: DenseTensor, lower: bool | None = ..., unit_diagonal: bool = ...
) -> DenseTensor: ...
@overload
def solve_triangular(
    a: Any, b: Any, lower: bool | None = ..., unit_diagonal: bool = ...
) -> Array: ...
@solver
def solve_triangular(
    a: Any, b: Any, lower: bool | None = None, unit_diagonal: bool = False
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

    def inverse_of(matrix: Sparse, a_dtype: DType, b_dtype: DType) -> Inverse:
        nonlocal lower
        if lower is None:
            rows, columns = matrix.keeping(matrix.values != 0).coords
            lower = bool((columns < rows).any() or not (columns > rows).any())
        diagonal = None if unit_diagonal else diagonal_of(matrix)
        if diagonal is not None and not diagonal.all():
            row = np.flatnonzero(diagonal == 0)[0]
            raise np.linalg.LinAlgError(f"the matrix is singular: its diagonal is 0 in row {row}")
        operator = triangle_inverse(matrix, bool(lower), diagonal)
        return lambda columns, is_adjoint: (
            (operator.adjoint() if is_adjoint else operator)
            .astype(np.promote_types(matrix.dtype, columns.dtype))
            .apply_to_columns(columns)
        )

    margin = int(bool(unit_diagonal))
    return _solution(a, b, inverse_of, lambda g: tril(g, -margin) if lower else triu(g, margin))


def _solution(
    a: Any,
    b: Any,
    inverse_of: Callable[[Sparse, DType, DType], Inverse],
    restricted: Callable[[Any], Any],
) -> Array | DenseTensor:
    """Solve with the inverse that ``inverse_of`` makes, and record the call for its gradients.

    ``restricted`` keeps, of a gradient for ``a``, the cells on which the solution depends.
    """
    needs_matrix = is_tracked(a)

    @custom_gradient
    def solved(a: Any, b: Any) -> tuple[Any, Callable[[Any], Any]]:
        given = as_matrix("a", a)
        load = as_columns("b", b, given.shape[0])
        dtype, shape = working_dtype(given, load), (len(load), *(load.shape[1:] or [1]))
        matrix = with_dtype(given, dtype if given.dtype.kind == "c" else np.finfo(dtype).dtype)
        inverse = inverse_of(matrix, given.dtype, load.dtype)
        x = inverse(load.reshape(shape).astype(dtype, copy=False), False)

        def backward(grad: Any) -> tuple[Any, Array]:
            with np.errstate(all="ignore"):
                adjoint = inverse(grad.numpy().reshape(shape).astype(dtype, copy=False), True)
                of_matrix = None
                if needs_matrix:
                    left, right = -adjoint, x.conj().T
                    is_sparse = isinstance(data_of(a), SparseBase)
                    of_matrix = masked_product(left, right, matrix) if is_sparse else left @ right
                    of_matrix = restricted(wrap(of_matrix))
            return of_matrix, adjoint.reshape(load.shape)

        return x.reshape(load.shape), backward

    result: Array | DenseTensor = solved(a, b)
    return wrap(result) if isinstance(b, DenseTensor) and isinstance(result, np.ndarray) else result
