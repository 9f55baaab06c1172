"""The types that the solvers accept, and the functions that check and convert their arguments."""

import functools
from collections.abc import Callable
from typing import ParamSpec, Protocol, TypeAlias, TypeGuard, TypeVar

import numpy as np
import scipy

from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import dense_operand, named_data_of, refuse_own_ufuncs
from sparsekit.dispatch.tape import Variable, is_tracked
from sparsekit.linalg.matrices import with_dtype
from sparsekit.linalg.operators import Function, Matrix, Operator
from sparsekit.storage.annotations import NestedSequence, SciPySparse, SupportsArray
from sparsekit.storage.arrays import Array, DType, as_dtype, computed_in
from sparsekit.storage.places import require_cpu
from sparsekit.storage.sparse import Sparse, SparseBase, sparsified

P = ParamSpec("P")
R = TypeVar("R")


class LinearOperatorLike(Protocol):
    """A matrix that is known only by its products, such as SciPy's ``LinearOperator``."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def matvec(self, x: Array, /) -> object: ...


MatrixLike: TypeAlias = SupportsArray | NestedSequence | SciPySparse  # tensors have ``__array__``
OperatorLike: TypeAlias = MatrixLike | LinearOperatorLike


def solver(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate as `public`, and silence NumPy's warnings, since solvers report NaN themselves."""

    @functools.wraps(function)
    def quiet(*args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return public(quiet)


def working_dtype(*operands: Operator | SparseBase | Array | None) -> DType:
    """Return the floating dtype in which to compute with these operands, ignoring None."""
    dtype = np.result_type(*(one.dtype for one in operands if one is not None))
    return computed_in(dtype) if dtype.kind in "fc" else np.dtype(np.float64)


def as_matrix(name: str, given: object, *, square: bool = True) -> Sparse:
    """Convert an explicit matrix to sparse storage of the same dtype; refuse an operator."""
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


def as_finite_matrix(name: str, given: object) -> Sparse:
    """Convert a square matrix to floating sparse storage; refuse NaN and infinity."""
    matrix = as_matrix(name, given)
    require_finite(name, matrix.values)
    return with_dtype(matrix, working_dtype(matrix))


def as_operator(name: str, given: object, *, square: bool = True) -> Operator:
    """Convert a matrix or a linear operator to an `Operator`. Call ``astype`` before using it."""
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


def as_companion(name: str, given: object, a: Operator | Sparse) -> Operator | None:
    """Convert an optional operator that must have the shape of ``a``, such as a preconditioner."""
    if given is None:
        return None
    operator = as_operator(name, given)
    if operator.shape != a.shape:
        raise ValueError(f"{name} has shape {operator.shape}, but the matrix has shape {a.shape}")
    return operator


def as_columns(name: str, given: object, height: int) -> Array:
    """Convert to a dense vector or matrix, which must have ``height`` rows."""
    refuse_own_ufuncs(name, given)
    array = dense_operand(name, given)
    require_cpu(array, "a solver")
    if array.ndim not in (1, 2) or len(array) != height:
        raise ValueError(
            f"{name} must have shape ({height},) or ({height}, k) to fit the matrix, "
            f"not {array.shape}"
        )
    return array


def as_constant_columns(name: str, given: object, height: int) -> Array:
    """Convert like `as_columns`, but refuse a tensor that needs a gradient."""
    refuse_tracked(name, given)
    return as_columns(name, given, height)


def as_vector(name: str, given: object, length: int) -> Array:
    """Convert a dense vector or a single column to an array of shape ``(length,)``."""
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


def as_limit(name: str, given: float | None, default: int, least: int = 1) -> int:
    """Return an optional limit as an int. Whole floats pass, since ``maxiter=1e4`` is common."""
    if given is None:
        return default
    if isinstance(given, bool) or given % 1:
        raise TypeError(f"{name} must be an integer, not {given!r}")
    if given < least:
        raise ValueError(f"{name} must be at least {least}, not {given}")
    return int(given)


def check_tolerances(**tolerances: float) -> None:
    """Refuse a negative or non-finite tolerance. As in SciPy, rtol and atol may be infinite."""
    for name, value in tolerances.items():
        if not (0 <= value < np.inf or (name in ("rtol", "atol") and value > 0)):
            raise ValueError(f"{name} must be finite and not negative, but is {value}")


def require_finite(name: str, values: Array) -> None:
    if not np.isfinite(values).all():
        raise np.linalg.LinAlgError(f"{name} contains NaN or infinity; find where it was computed")


def _is_matrix_free(given: object) -> TypeGuard[LinearOperatorLike]:
    return not isinstance(given, Variable) and hasattr(given, "matvec") and hasattr(given, "shape")


def _check_shape(name: str, shape: tuple[int, ...], square: bool) -> None:
    if len(shape) != 2 or (square and shape[0] != shape[1]):
        raise ValueError(f"{name} must be a {'square ' * square}matrix, but has shape {shape}")


def refuse_tracked(name: str, given: object) -> None:
    """Raise ValueError if ``given`` needs a gradient, which the caller cannot provide."""
    if is_tracked(given):
        raise ValueError(
            f"there is no gradient for {name}; detach() it, or use linalg.solve or custom_gradient"
        )
