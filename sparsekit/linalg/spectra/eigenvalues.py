"""`eigsh`: a few eigenpairs of ``A x = value * M x``, by Lanczos on a spectral transform.

Every pair is checked against the matrices. If one is inaccurate, the search is repeated in double
precision, and then without the user's tolerance.
"""

from dataclasses import replace
from typing import Literal, TypeAlias, overload

import numpy as np

from sparsekit.linalg.arguments import (
    OperatorLike,
    as_companion,
    as_limit,
    as_operator,
    as_vector,
    check_tolerances,
    require_finite,
    solver,
    working_dtype,
)
from sparsekit.linalg.matrices import adjoint_of, sum_of
from sparsekit.linalg.operators import Matrix, Operator
from sparsekit.linalg.reporting import Report, reporting
from sparsekit.linalg.spectra.lanczos import Lanczos, Search, no_convergence
from sparsekit.linalg.spectra.pencil import Pairs, Pencil, ShiftInvert
from sparsekit.storage.annotations import ArrayLike, Seed
from sparsekit.storage.arrays import Array, DType
from sparsekit_kernels.cpu.solvers.vectors import norm

Which: TypeAlias = Literal["LM", "SM", "LA", "SA", "BE"]
Mode: TypeAlias = Literal["normal", "buckling", "cayley"]


@overload
def eigsh(  # type: ignore[overload-overlap]
    A: OperatorLike,
    k: int = ...,
    M: OperatorLike | None = ...,
    sigma: float | None = ...,
    which: Which = ...,
    v0: ArrayLike | None = ...,
    ncv: int | None = ...,
    maxiter: float | None = ...,
    tol: float = ...,
    *,
    return_eigenvectors: Literal[False],
    Minv: OperatorLike | None = ...,
    OPinv: OperatorLike | None = ...,
    mode: Mode = ...,
    rng: Seed | None = ...,
    progress: bool = ...,
) -> Array: ...
@overload
def eigsh(
    A: OperatorLike,
    k: int = ...,
    M: OperatorLike | None = ...,
    sigma: float | None = ...,
    which: Which = ...,
    v0: ArrayLike | None = ...,
    ncv: int | None = ...,
    maxiter: float | None = ...,
    tol: float = ...,
    return_eigenvectors: bool = ...,
    Minv: OperatorLike | None = ...,
    OPinv: OperatorLike | None = ...,
    mode: Mode = ...,
    rng: Seed | None = ...,
    *,
    progress: bool = ...,
) -> tuple[Array, Array]: ...
@solver
def eigsh(
    A: OperatorLike,
    k: int = 6,
    M: OperatorLike | None = None,
    sigma: float | None = None,
    which: Which = "LM",
    v0: ArrayLike | None = None,
    ncv: int | None = None,
    maxiter: float | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: OperatorLike | None = None,
    OPinv: OperatorLike | None = None,
    mode: Mode = "normal",
    rng: Seed | None = None,
    *,
    progress: bool = False,
) -> Array | tuple[Array, Array]:
    """Find ``k`` eigenpairs of a Hermitian matrix, each value as often as it is repeated.

    Parameters
    ----------
    A : matrix or linear operator, shape (n, n)
    k : int, from 1 to ``n``
    M : matrix or linear operator, optional
        Hermitian and positive definite, for the problem ``A @ x == value * M @ x``.
    sigma : float, optional
        Find the values nearest to it, by factorising ``A - sigma * M``. ``which`` then applies to
        ``1 / (value - sigma)``.
    which : "LM", "SM", "LA", "SA" or "BE"
        The largest or smallest in magnitude, the largest or smallest, or half from each end.
    v0 : dense, shape (n,), optional
        A guess at an eigenvector.
    ncv : int, optional
        The size of the Lanczos basis: by default ``2 * k + 8``, and at least 24.
    maxiter : int, optional
        The limit on restarts: by default ``10 * n``.
    tol : float
        The residual of each pair, relative to its value. 0 means the precision of the dtype.
    return_eigenvectors : bool
    Minv, OPinv : matrix or linear operator, optional
        The inverse of ``M``; with ``sigma``, that of ``A - sigma * M``. They replace the factors.
    mode : "normal", "buckling" or "cayley"
        With ``sigma``, the last two apply ``which`` to ``value / (value - sigma)`` and to
        ``(value + sigma) / (value - sigma)``. For buckling, ``A`` is the positive definite one.
    rng : seed or `numpy.random.Generator`, optional
        For the random start. By default it is fixed, so that every call is bit-identical.
    progress : bool
        Whether to show the residual as it falls.

    Returns
    -------
    values : ndarray, shape (k,), in ascending order
        As in SciPy, without vectors and without ``sigma`` the most wanted one comes last instead.
    vectors : ndarray, shape (n, k), with orthonormal columns; with ``M``, in its inner product

    Raises
    ------
    scipy.sparse.linalg.ArpackNoConvergence
        If a pair fails to converge, or its residual shows that rounding has spoilt it. Single
        precision is first replaced by double. The good pairs are in ``eigenvalues`` and
        ``eigenvectors``.

    Examples
    --------
    >>> a = sk.from_dense(np.diag([1.0, 2.0, 3.0, 7.0, 7.0, 7.0]))
    >>> sk.linalg.eigsh(a, 4)[0].round(9)
    array([3., 7., 7., 7.])
    """
    _check_combination(M, sigma, Minv, OPinv, mode)
    a = as_operator("A", A)
    mass = as_companion("M", M, a)
    inverse = as_companion("Minv", Minv, a) or as_companion("OPinv", OPinv, a)
    dtype = working_dtype(a, mass)
    search = checked_search(a.shape[0], dtype, k, which, v0, ncv, maxiter, tol, rng)
    # Factorisation uses double precision anyway, and single would lose the small eigenvalues.
    is_factorised = sigma is not None and inverse is None and isinstance(a, Matrix)
    precisions = precisions_from(dtype)[-1 if is_factorised else 0 :]
    # Errors that tol permits in large pairs can spoil small ones, so the last attempt has tol=0.
    attempts = [*((one, search.tolerance) for one in precisions), (precisions[-1], 0.0)]
    for precision, tolerance in dict.fromkeys(attempts):
        search = replace(search, tolerance=tolerance)
        hermitian = _as_hermitian("A", a, dtype, precision)
        pencil = Pencil(hermitian, mass and _as_hermitian("M", mass, dtype, precision))
        transform = ShiftInvert(sigma, mode, inverse and inverse.astype(precision))
        with reporting("eigsh", progress) as report:
            pairs, has_converged = _eigenpairs(pencil, transform, search, report)
        if not has_converged or pairs.is_accurate.all():
            break

    order = np.argsort(pairs.values, kind="stable")
    order = order[pairs.is_accurate[order]]
    values = pairs.values[order].astype(np.finfo(dtype).dtype)
    vectors = pairs.vectors[order].astype(dtype, copy=False).T
    if not has_converged or len(values) < k:
        raise no_convergence(_failure(len(values), k, has_converged, sigma, M), values, vectors)
    if return_eigenvectors:
        return values, vectors
    return values[search.ranked(values)[::-1]] if sigma is None and which != "BE" else values


def precisions_from(dtype: DType) -> list[DType]:
    """Return the dtypes in which to compute, in turn: ``dtype``, and then double precision."""
    return [*dict.fromkeys([dtype, np.promote_types(dtype, np.float64)])]


def _eigenpairs(
    pencil: Pencil, transform: ShiftInvert, search: Search, report: Report
) -> tuple[Pairs, bool]:
    """Search each wanted end of the spectrum. Return the pairs, and whether all converged."""
    lower = search.count // 2
    counts = {"LA": search.count - lower, "SA": lower} if search.which == "BE" else {}
    vectors, has_converged = np.empty((0, pencil.a.shape[0]), pencil.a.dtype), True
    for which, count in (counts or {search.which: search.count}).items():
        if not count:
            continue
        end = replace(search, which=which, count=count)
        shift = pencil.shift_past_outliers(which) if transform.sigma is None else None
        attempts = [] if shift is None else [(ShiftInvert(shift), replace(end, which="LM"))]
        for one, aim in [*attempts, (transform, end)]:
            operator, metric = one.apply_to(pencil)
            lanczos = Lanczos(operator, metric, aim, report, vectors if one is transform else None)
            is_done = lanczos.run()
            pairs = pencil.checked(np.vstack([vectors, lanczos.vectors]), metric, aim, one.sigma)
            if one.sigma is not None and not pairs.is_at_rounding:
                # One inverse iteration damps errors along large eigenvalues and M's null space.
                powered = np.vstack([vectors, lanczos.powered(lanczos.vectors, vectors[:0])[0]])
                pairs = min(pairs, pencil.checked(powered, metric, aim, one.sigma), key=Pairs.worst)
            if is_done and pairs.is_accurate.all():
                break
        vectors, has_converged = pairs.vectors, has_converged and is_done
    return pairs, has_converged


def _failure(found: int, k: int, has_converged: bool, sigma: float | None, M: object) -> str:
    """Return the message for a search that found too few accurate pairs."""
    near = "pass a sigma near the wanted values" if sigma is None else "move sigma nearer to them"
    if found == k:
        return (
            "eigsh: maxiter was reached while checking for more copies of repeated eigenvalues; "
            "raise maxiter or ncv"
        )
    if not has_converged:
        return f"eigsh: {found} of {k} eigenpairs converged; raise maxiter, ncv or tol, or {near}"
    check_mass = "" if M is None else ", or check that M is positive definite"
    return (
        f"eigsh: only {found} of {k} eigenpairs are accurate, since rounding errors of far larger "
        f"values swamp the others; {near}{check_mass}"
    )


def checked_search(
    size: int,
    dtype: DType,
    k: int,
    which: str,
    v0: ArrayLike | None,
    ncv: int | None,
    maxiter: float | None,
    tol: float,
    rng: Seed | None,
) -> Search:
    """Validate the arguments that `eigsh` and `svds` share, and return them as a `Search`."""
    if not 1 <= k <= size:
        raise ValueError(f"k must be from 1 to {size}, the shorter side of A, not {k}")
    if ncv is not None and ncv <= k:
        raise ValueError(f"ncv must be above k, which is {k}, but is {ncv}")
    check_tolerances(tol=tol)
    start = None if v0 is None else as_vector("v0", v0, size)
    if start is not None:
        start = np.ascontiguousarray(start if dtype.kind == "c" else start.real, dtype)
        if not 0 < norm(start) < np.inf:
            raise ValueError("v0 must be finite and not all zero; leave it out for a random one")
    if isinstance(rng, np.random.RandomState):
        rng = rng.randint(2**31 - 1)
    generator = np.random.default_rng(0 if rng is None else rng)
    restarts = as_limit("maxiter", maxiter, 10 * size)
    return Search(int(k), which, float(tol), ncv, restarts, start, generator)


def _check_combination(
    M: object, sigma: float | None, Minv: object, OPinv: object, mode: str
) -> None:
    """Raise ValueError if these arguments of `eigsh` do not go together."""
    if sigma is None and (OPinv is not None or mode != "normal"):
        raise ValueError("OPinv and mode apply only with sigma; pass that too")
    if Minv is not None and (M is None or sigma is not None):
        raise ValueError("Minv applies only with M and without sigma; leave it out")
    if sigma is not None and (not np.isfinite(sigma) or (mode != "normal" and not sigma)):
        raise ValueError(f"sigma cannot be {sigma} in {mode} mode; choose another shift")


def _as_hermitian(name: str, operator: Operator, given: DType, dtype: DType) -> Operator:
    """Check symmetry to the precision of ``given``, and return the operator in ``dtype``."""
    if not (operator := operator.astype(given)).is_hermitian():
        require_finite(name, operator(np.ones(operator.shape[0], given)))
        raise ValueError(
            f"{name} is not symmetric, or if complex, not Hermitian; pass "
            f"({name} + {name}.conj().T) / 2, or use scipy.sparse.linalg.eigs"
        )
    operator = operator.astype(dtype)
    if isinstance(operator, Matrix) and not operator.is_hermitian(10 * np.finfo(dtype).eps):
        half = operator.sparse.mapped(lambda values: values / 2, dtype.type(0))
        return Matrix(sum_of(half, adjoint_of(half)))
    return operator
