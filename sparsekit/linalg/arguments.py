"""What the solvers accept, checked and brought into one form."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
import scipy

from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import dense_operand, named_data_of, refuse_own_ufuncs
from sparsekit.dispatch.tape import Variable, is_tracked
from sparsekit.linalg.matrices import with_dtype
from sparsekit.linalg.operators import Function, Matrix, Operator
from sparsekit.storage.arrays import Array, DType, as_dtype, as_integer, computed_in
from sparsekit.storage.places import require_cpu
from sparsekit.storage.sparse import Sparse, SparseBase, sparsified

P = ParamSpec("P")
R = TypeVar("R")


def solver(function: Callable[P, R]) -> Callable[P, R]:
    """`public`, without floating-point warnings: a solver reports NaN and overflow itself."""

    @functools.wraps(function)
    def quiet(*args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return public(quiet)


def working_dtype(*operands: Any) -> DType:
    """The float or complex dtype that holds all those of the operands that are not None."""
    dtype = np.result_type(*(one.dtype for one in operands if one is not None))
    return computed_in(dtype) if dtype.kind in "fc" else np.dtype(np.float64)


def as_matrix(name: str, given: Any, *, square: bool = True) -> Sparse:
    """A matrix whose entries are at hand, in its own dtype."""
    if _is_matrix_free(given):
        raise TypeError(f"{name} must be a matrix with entries, not a {type(given).__name__}")
    refuse_own_ufuncs(name, given)
    data = named_data_of(name, given)
    require_cpu(data, "a solver")
    _check_shape(name, data.shape, square)
    if not isinstance(data, SparseBase):
        return sparsified(data, 2)
    data.coalesced.require_zero_fill()
    return data.coalesced.flat


def as_finite_matrix(name: str, given: Any) -> Sparse:
    """A square matrix of floats or complex numbers, to be factorised or coarsened."""
    matrix = as_matrix(name, given)
    require_finite(name, matrix.values)
    return with_dtype(matrix, working_dtype(matrix))


def as_operator(name: str, given: Any, *, square: bool = True) -> Operator:
    """A matrix, or anything with ``shape`` and ``matvec``. It computes only after ``astype``."""
    refuse_tracked(name, given)
    if not _is_matrix_free(given):
        return Matrix(as_matrix(name, given, square=square))
    _check_shape(name, tuple(given.shape), square)
    native = getattr(given, "native", None)
    if isinstance(native, Operator):
        return native
    theirs = scipy.sparse.linalg.aslinearoperator(given)
    dtype = as_dtype(np.float64 if theirs.dtype is None else theirs.dtype)
    return Function(tuple(map(int, theirs.shape)), dtype, theirs.matvec, theirs.rmatvec)


def as_companion(name: str, given: Any, a: Operator | Sparse) -> Operator | None:
    """An optional operator of the shape of ``a``, such as its preconditioner."""
    if given is None:
        return None
    operator = as_operator(name, given)
    if operator.shape != a.shape:
        raise ValueError(f"{name} has shape {operator.shape}, but the matrix has shape {a.shape}")
    return operator


def as_columns(name: str, given: Any, height: int) -> Array:
    """A dense vector or matrix with ``height`` rows."""
    refuse_own_ufuncs(name, given)
    array = dense_operand(name, given)
    require_cpu(array, "a solver")
    if array.ndim not in (1, 2) or len(array) != height:
        raise ValueError(
            f"{name} must have shape ({height},) or ({height}, k) to fit the matrix, "
            f"not {array.shape}"
        )
    return array


def as_constant_columns(name: str, given: Any, height: int) -> Array:
    refuse_tracked(name, given)
    return as_columns(name, given, height)


def as_vector(name: str, given: Any, length: int) -> Array:
    """A dense vector, which may have been given as one column."""
    refuse_tracked(name, given)
    refuse_own_ufuncs(name, given)
    array = dense_operand(name, given)
    require_cpu(array, "a solver")
    if array.shape not in ((length,), (length, 1)) and not array.size == length == 1:
        raise ValueError(
            f"{name} must have shape ({length},) or ({length}, 1) to fit the matrix, "
            f"not {array.shape}"
        )
    return array.reshape(length)


def as_count(name: str, given: Any, default: int, least: int = 1) -> int:
    """Also a whole float, since ``maxiter=1e4`` is a habit."""
    if given is None:
        return default
    try:
        count = as_integer(int(given) if isinstance(given, float) and given % 1 == 0 else given)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {given!r}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return count


def check_tolerances(**tolerances: float) -> None:
    """Raise unless each is finite and not negative. SciPy allows infinite ``rtol`` and ``atol``."""
    for name, value in tolerances.items():
        if not (0 <= value < np.inf or (name in ("rtol", "atol") and value > 0)):
            raise ValueError(f"{name} must be finite and not negative, but is {value}")


def check_choice(name: str, given: object, choices: tuple[object, ...]) -> None:
    if given not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")


def require_finite(name: str, values: Array) -> None:
    if not np.isfinite(values).all():
        raise np.linalg.LinAlgError(f"{name} contains NaN or infinity; find where it was computed")


def _is_matrix_free(given: Any) -> bool:
    return not isinstance(given, Variable) and hasattr(given, "matvec") and hasattr(given, "shape")


def _check_shape(name: str, shape: tuple[int, ...], square: bool) -> None:
    if len(shape) != 2 or (square and shape[0] != shape[1]):
        raise ValueError(f"{name} must be a {'square ' * square}matrix, but has shape {shape}")


def refuse_tracked(name: str, given: Any) -> None:
    if is_tracked(given):
        raise ValueError(
            f"there is no gradient for {name}; detach() it, or use linalg.solve or custom_gradient"
        )
