"""SciPy's own iterations on our products and factors, and its `norm`."""

from collections.abc import Callable
from typing import Literal, TypeAlias, overload

import numpy as np
import scipy

from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import dense_operand, named_data_of
from sparsekit.dispatch.tape import wrap
from sparsekit.linalg.arguments import (
    MatrixLike,
    OperatorLike,
    as_companion,
    as_constant_columns,
    as_limit,
    as_operator,
    as_vector,
    check_tolerances,
    refuse_tracked,
    require_finite,
    solver,
    working_dtype,
)
from sparsekit.linalg.direct.inverse import exact_inverse
from sparsekit.linalg.matrices import diagonal_matrix, sum_of, with_dtype
from sparsekit.linalg.operators import Matrix, exported, exported_matrix
from sparsekit.linalg.scipy_names.direct import SINGULAR
from sparsekit.linalg.spectra.singular_values import svds
from sparsekit.ops.reduce import norms
from sparsekit.storage.annotations import ArrayLike, Axes, Seed
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse

Which: TypeAlias = Literal["LM", "SM", "LR", "SR", "LI", "SI"]
Part: TypeAlias = Literal["r", "i", "R", "I"]
BlockOperator: TypeAlias = OperatorLike | Callable[[Array], ArrayLike]
Order: TypeAlias = float | Literal["fro", "f"] | None


@public
def aslinearoperator(A: OperatorLike) -> "scipy.sparse.linalg.LinearOperator":
    """Return a matrix, a `Factorization` or an operator as SciPy's ``LinearOperator``.

    A sparse matrix is multiplied by our kernels, as in `sparsekit.as_linear_operator`.

    Examples
    --------
    >>> sk.linalg.aslinearoperator(sk.from_dense([[0, 2], [3, 0]])).H @ np.ones(2)
    array([3., 2.])
    """
    return _for_scipy("A", A)


def _for_scipy(name: str, given: object) -> "scipy.sparse.linalg.LinearOperator":
    """Return the argument ``name`` as SciPy's operator, on our products if it is sparse."""
    if isinstance(given, np.ndarray):
        return scipy.sparse.linalg.aslinearoperator(dense_operand(name, given))
    if isinstance(operator := as_operator(name, given, square=False), Matrix):
        return exported_matrix(operator.sparse)
    return scipy.sparse.linalg.aslinearoperator(given)


@overload
def eigs(  # type: ignore[overload-overlap]
    A: OperatorLike,
    k: int = ...,
    M: OperatorLike | None = ...,
    sigma: complex | None = ...,
    which: Which = ...,
    v0: ArrayLike | None = ...,
    ncv: int | None = ...,
    maxiter: float | None = ...,
    tol: float = ...,
    *,
    return_eigenvectors: Literal[False],
    Minv: OperatorLike | None = ...,
    OPinv: OperatorLike | None = ...,
    OPpart: Part | None = ...,
    rng: Seed | None = ...,
) -> Array: ...
@overload
def eigs(
    A: OperatorLike,
    k: int = ...,
    M: OperatorLike | None = ...,
    sigma: complex | None = ...,
    which: Which = ...,
    v0: ArrayLike | None = ...,
    ncv: int | None = ...,
    maxiter: float | None = ...,
    tol: float = ...,
    return_eigenvectors: bool = ...,
    Minv: OperatorLike | None = ...,
    OPinv: OperatorLike | None = ...,
    OPpart: Part | None = ...,
    rng: Seed | None = ...,
) -> tuple[Array, Array]: ...
@solver
def eigs(
    A: OperatorLike,
    k: int = 6,
    M: OperatorLike | None = None,
    sigma: complex | None = None,
    which: Which = "LM",
    v0: ArrayLike | None = None,
    ncv: int | None = None,
    maxiter: float | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: OperatorLike | None = None,
    OPinv: OperatorLike | None = None,
    OPpart: Part | None = None,
    rng: Seed | None = None,
) -> Array | tuple[Array, Array]:
    """Find ``k`` eigenpairs of a square matrix by ARPACK, as ``scipy.sparse.linalg.eigs`` does.

    The products are ours, and so are the factors of ``A - sigma * M``, or without ``sigma`` of
    ``M``. ``rng`` needs SciPy 1.17. For a Hermitian matrix, use `eigsh`.

    Examples
    --------
    >>> a = sk.diags([np.arange(1.0, 7), np.ones(5)], [0, 1])
    >>> sk.linalg.eigs(a, 1, sigma=2.2, return_eigenvectors=False).real.round(9)
    array([2.])
    """
    a = as_operator("A", A)
    mass, size = as_companion("M", M, a), a.shape[0]
    check_tolerances(tol=tol)
    named = {"A": A, "M": M, "Minv": Minv, "OPinv": OPinv}
    options = {name: _for_scipy(name, one) for name, one in named.items() if one is not None}
    if k >= size - 1:  # too many for ARPACK, so SciPy calls LAPACK if it is given ndarrays
        options |= {name: one for name, one in named.items() if isinstance(one, np.ndarray)}
    elif sigma is None:
        if Minv is None and isinstance(mass, Matrix):
            options["Minv"] = _inverse("M", mass.sparse)
    elif OPinv is None and isinstance(a, Matrix) and isinstance(mass, Matrix | None):
        right = mass.sparse if mass else diagonal_matrix(np.ones(size))
        values = right.values * -np.asarray(sigma if sigma.imag else sigma.real + 0.0)
        shifted = sum_of(a.sparse, right.with_values(values, values.dtype.type(0)))
        options["OPinv"] = _inverse("A - sigma * M", shifted)
    if rng is not None:
        options["rng"] = rng
    result: Array | tuple[Array, Array] = scipy.sparse.linalg.eigs(
        k=k,
        sigma=sigma,
        which=which,
        v0=None if v0 is None else as_vector("v0", v0, size),
        ncv=ncv and min(ncv, size),
        maxiter=min(as_limit("maxiter", maxiter, 10 * size), np.iinfo(np.intc).max),
        tol=tol,
        return_eigenvectors=return_eigenvectors,
        OPpart=OPpart,
        **options,
    )
    return result


def _inverse(name: str, a: Sparse) -> "scipy.sparse.linalg.LinearOperator":
    """Return the inverse by our factors as SciPy's operator, or raise SciPy's RuntimeError."""
    require_finite(name, a.values)
    if (inverse := exact_inverse(with_dtype(a, working_dtype(a)))) is None:
        raise RuntimeError(SINGULAR)
    return exported(inverse)


@solver
def lobpcg(
    A: BlockOperator,
    X: ArrayLike,
    B: BlockOperator | None = None,
    M: BlockOperator | None = None,
    Y: ArrayLike | None = None,
    tol: float | None = None,
    maxiter: int | None = None,
    largest: bool = True,
    verbosityLevel: int = 0,
    retLambdaHistory: bool = False,
    retResidualNormsHistory: bool = False,
    restartControl: int = 20,
) -> tuple[Array, ...]:
    """Improve the guesses ``X`` at extreme eigenvectors, by ``scipy.sparse.linalg.lobpcg``.

    The products are ours. The preconditioner ``M`` may be `amg`'s result, or a `Factorization`.

    Examples
    --------
    >>> a, guess = sk.diags([np.arange(1.0, 21)], [0]), np.ones((20, 1))
    >>> sk.linalg.lobpcg(a, guess, M=sk.linalg.jacobi(a), largest=False)[0].round(6)
    array([1.])
    """
    refuse_tracked("X", X)
    guesses = np.array(dense_operand("X", X))  # a copy, since SciPy overwrites it
    if guesses.ndim != 2:
        raise ValueError(f"X must have a column for each eigenvector, not shape {guesses.shape}")
    operators = {
        name: one if one is None or callable(one) else _for_scipy(name, one)
        for name, one in {"A": A, "B": B, "M": M}.items()
    }
    for name, one in operators.items():
        if (shape := getattr(one, "shape", None)) not in (None, (len(guesses),) * 2):
            raise ValueError(f"{name} has shape {shape}, but X has {len(guesses)} rows")
    result: tuple[Array, ...] = scipy.sparse.linalg.lobpcg(
        X=guesses,
        Y=None if Y is None else as_constant_columns("Y", Y, len(guesses)),
        tol=tol,
        maxiter=maxiter,
        largest=largest,
        verbosityLevel=verbosityLevel,
        retLambdaHistory=retLambdaHistory,
        retResidualNormsHistory=retResidualNormsHistory,
        restartControl=restartControl,
        **operators,
    )
    return result


@solver
def lsqr(
    A: OperatorLike,
    b: ArrayLike,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: float | None = None,
    show: bool = False,
    calc_var: bool = False,
    x0: ArrayLike | None = None,
) -> tuple[Array, int, int, float, float, float, float, float, float, Array]:
    """Solve a least-squares problem by ``scipy.sparse.linalg.lsqr``, on our products.

    `lsmr` solves the same problems, and does its vector algebra on our threads too.

    Examples
    --------
    >>> sk.linalg.lsqr(sk.from_dense([[1.0], [1.0]]), [1.0, 3.0])[0].round(9)
    array([2.])
    """
    a = _for_scipy("A", A)
    load = as_vector("b", b, a.shape[0])
    start = None if x0 is None else as_vector("x0", x0, a.shape[1])
    result: tuple[Array, int, int, float, float, float, float, float, float, Array]
    result = scipy.sparse.linalg.lsqr(
        a, load, damp, atol, btol, conlim, iter_lim, show, calc_var, start
    )
    return result


@overload
def norm(x: MatrixLike, ord: Order = ..., axis: None = ...) -> np.floating: ...
@overload
def norm(x: MatrixLike, ord: Order = ..., axis: Axes = ...) -> Array: ...
@solver
def norm(x: MatrixLike, ord: Order = None, axis: Axes | None = None) -> np.floating | Array:
    """Return `sparsekit.norm` as a NumPy scalar or array, without a gradient.

    For a matrix, ``ord=2`` is the largest singular value, which `svds` finds.

    Examples
    --------
    >>> a = sk.from_dense([[3.0, 0.0], [0.0, -4.0]])
    >>> sk.linalg.norm(a), sk.linalg.norm(a, 2).round(9), sk.linalg.norm(a, 1, axis=0)
    (np.float64(5.0), np.float64(4.0), array([3., 4.]))
    """
    refuse_tracked("x", x)
    tensor = wrap(named_data_of("x", x))
    order = "fro" if ord == "f" else ord
    is_spectral = order == 2 and tensor.ndim == 2
    found = norms.norm(tensor, None if is_spectral else order, axis).to_numpy()
    if is_spectral and found.ndim == 0 and 0 < found < np.inf:
        found = svds(tensor, 1)[1][0]
    result: np.floating | Array = found[()]
    return result
