"""Singular triplets, from the eigenvectors of the smaller of ``A.H @ A`` and ``A @ A.H``."""

from dataclasses import replace
from typing import Literal, Never, cast, overload

import numpy as np

from sparsekit.linalg.arguments import OperatorLike, as_operator, as_vector, solver, working_dtype
from sparsekit.linalg.direct.inverse import front_width
from sparsekit.linalg.matrices import adjoint_of
from sparsekit.linalg.operators import Matrix, Operator, Product, random_vector
from sparsekit.linalg.reporting import Report, reporting
from sparsekit.linalg.spectra.eigenvalues import checked_search, precisions_from
from sparsekit.linalg.spectra.lanczos import Lanczos, Search, no_convergence
from sparsekit.linalg.spectra.pencil import Pencil, ShiftInvert
from sparsekit.linalg.spectra.residuals import accepted_residual, rounding_errors, small_row_size
from sparsekit.ops.products.engine import product
from sparsekit.storage.annotations import ArrayLike, Seed
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.solvers.vectors import axpby, dot, norm

_MAX_TERMS_PER_ENTRY = 100
_MAX_FRONT_WIDTH = 1000
_SHIFT = 1e-13  # keeps the pivots of a singular Gram matrix above rounding error


@overload
def svds(  # type: ignore[overload-overlap]
    A: OperatorLike,
    k: int = ...,
    ncv: int | None = ...,
    tol: float = ...,
    which: Literal["LM", "SM"] = ...,
    v0: ArrayLike | None = ...,
    maxiter: float | None = ...,
    *,
    return_singular_vectors: Literal[False],
    solver: str = ...,
    rng: Seed | None = ...,
    options: dict[str, Never] | None = ...,
    random_state: Seed | None = ...,
    center: bool = ...,
    progress: bool = ...,
) -> Array: ...
@overload
def svds(
    A: OperatorLike,
    k: int = ...,
    ncv: int | None = ...,
    tol: float = ...,
    which: Literal["LM", "SM"] = ...,
    v0: ArrayLike | None = ...,
    maxiter: float | None = ...,
    return_singular_vectors: Literal[True, False, "u", "vh"] = ...,
    solver: str = ...,
    rng: Seed | None = ...,
    options: dict[str, Never] | None = ...,
    *,
    random_state: Seed | None = ...,
    center: bool = ...,
    progress: bool = ...,
) -> tuple[Array, Array, Array]: ...
@solver
def svds(
    A: OperatorLike,
    k: int = 6,
    ncv: int | None = None,
    tol: float = 0,
    which: Literal["LM", "SM"] = "LM",
    v0: ArrayLike | None = None,
    maxiter: float | None = None,
    return_singular_vectors: Literal[True, False, "u", "vh"] = True,
    solver: str = "arpack",
    rng: Seed | None = None,
    options: dict[str, Never] | None = None,
    *,
    random_state: Seed | None = None,
    center: bool = False,
    progress: bool = False,
) -> Array | tuple[Array | None, Array, Array | None]:
    """Find the ``k`` largest or smallest singular values of a matrix, and their vectors.

    Each triplet is checked against the matrix. Where single precision does not suffice, the work is
    done again in double.

    Parameters
    ----------
    A : matrix or linear operator, shape (m, n)
    k : int, from 1 to ``min(m, n)``
    ncv, maxiter, rng : as for `eigsh`
    tol : float
        The relative accuracy of the values. 0 means that of the dtype.
    which : "LM" for the largest values, "SM" for the smallest
    v0 : dense, shape (min(m, n),), optional
        A guess at a singular vector. With ``solver="propack"`` it may have shape (m,).
    return_singular_vectors : bool, "u" or "vh"
        False returns the values alone. "u" and "vh" return None for the other factor.
    solver, options, random_state
        For compatibility with SciPy. Every solver runs Lanczos, and ``random_state`` is ``rng``.
    center : bool
        Whether to decompose ``A - A.mean(axis=0)``, which is never formed. The rows of ``vh`` are
        then the principal axes of the rows of ``A``, and ``u * s`` are their scores.
    progress : bool
        Whether to show the residual as it falls.

    Returns
    -------
    u : ndarray, shape (m, k)
    s : ndarray, shape (k,), in ascending order
    vh : ndarray, shape (k, n)
        The largest entry of each row is positive.

    Examples
    --------
    >>> points = sk.from_dense([[0.0, 5.0], [3.0, 5.0], [6.0, 5.0]])
    >>> u, s, vh = sk.linalg.svds(points, 1, center=True)
    >>> np.allclose(u * s, [[-3], [0], [3]]), np.allclose(vh, [[1, 0]])
    (True, True)
    """
    if options is not None and not (isinstance(options, dict) and not options):
        raise ValueError("options is not supported; leave it out")
    if (method := solver.lower()) not in ("arpack", "propack", "lobpcg"):
        raise ValueError(f"solver must be one of 'arpack', 'propack', 'lobpcg', not {solver!r}")
    given = as_operator("A", A, square=False)
    dtype, is_wide = working_dtype(given), given.shape[0] < given.shape[1]
    can_start_left = method == "propack" and given.shape[0] > given.shape[1]
    if can_start_left and v0 is not None and np.size(cast(Array, v0)) == given.shape[0]:
        left = as_vector("v0", v0, given.shape[0])
        v0 = given.astype(dtype).adjoint()(np.ascontiguousarray(left, dtype))
    seed = random_state if rng is None else rng
    wanted = "LM" if which == "LM" else "SA"
    search = checked_search(min(given.shape), dtype, k, wanted, v0, ncv, maxiter, tol, seed)
    search.tolerance **= 2  # it applies to the eigenvalues of the Gram matrix, as in SciPy

    # Squaring loses most accuracy in the smallest values, so those start in double precision.
    for precision in precisions_from(dtype)[0 if which == "LM" else -1 :]:
        a = _Centred(given.astype(precision)) if center else given.astype(precision)
        tall, wide = (a.adjoint(), a) if is_wide else (a, a.adjoint())
        with reporting("svds", progress) as report:
            long, s, short, is_accurate = _triplets(tall, wide, search, report)
        if is_accurate.all():
            break
    else:
        raise no_convergence(
            f"svds: only {np.count_nonzero(is_accurate)} of {k} singular values are accurate, "
            "since rounding errors of far larger ones swamp the others; scale the rows or columns",
            s[is_accurate] ** 2,
            short[:, is_accurate],
        )
    s = s.astype(np.finfo(dtype).dtype, copy=False)
    if not return_singular_vectors:
        return s
    long, short = long.astype(dtype, copy=False), short.astype(dtype, copy=False)
    u, v = (short, long) if is_wide else (long, short)
    phases = np.sign(v[np.abs(v).argmax(axis=0), range(k)]).conj()
    u *= phases
    v *= phases
    return (
        None if return_singular_vectors == "vh" else u,
        s,
        None if return_singular_vectors == "u" else v.conj().T,
    )


def _triplets(
    tall: Operator, wide: Operator, search: Search, report: Report
) -> tuple[Array, Array, Array, Array]:
    """Return ``u, s, v`` of a tall operator in ascending order, and which triplets are accurate."""
    v = _gram_vectors(tall, wide, search, report)
    # The values come from A itself, since their squares have half the digits.
    u, s, rotation = _thin_svd(tall.apply_to_columns(v))
    v = v @ rotation
    is_accurate = _are_accurate(wide, u, s, v, search.tolerance)
    if search.which == "SA" and not is_accurate.all():
        # For a null vector v, A @ v is only noise, so find u among the adjoint's null vectors.
        poor = np.flatnonzero(~is_accurate)
        others = replace(search, count=len(poor), start=None)
        partners = _gram_vectors(wide, tall, others, report, u[:, is_accurate].T)
        left, values, right = _thin_svd(partners.conj().T @ tall.apply_to_columns(v[:, poor]))
        u[:, poor], s[poor], v[:, poor] = partners @ left, values, v[:, poor] @ right
        is_accurate = _are_accurate(wide, u, s, v, search.tolerance)
        is_accurate &= _are_accurate(tall, v, s, u, search.tolerance)
        order = np.argsort(s, kind="stable")
        return u[:, order], s[order], v[:, order], is_accurate[order]
    return u, s, v, is_accurate


def _gram_vectors(
    a: Operator, adjoint: Operator, search: Search, report: Report, excluded: Array | None = None
) -> Array:
    """Return the wanted eigenvectors of ``adjoint @ a``, as columns."""
    inverse = _inverse_of_gram(a) if search.which == "SA" else None
    aim = replace(search, which="LM") if inverse else replace(search, may_be_inverse=False)
    lanczos = Lanczos(inverse or _Gram(a, adjoint), None, aim, report, excluded)
    if not lanczos.run():
        found = min(len(lanczos.values), search.count - 1)  # a missed copy may displace the last
        raise no_convergence(
            f"svds: {found} of {search.count} singular values converged; raise maxiter, ncv or tol",
            lanczos.values[:found],
            lanczos.vectors[:found].T,
        )
    vectors = lanczos.vectors
    if inverse:  # one inverse iteration damps errors along large singular values
        vectors = lanczos.powered(vectors, vectors[:0] if excluded is None else excluded)[0]
    return vectors.T


def _inverse_of_gram(a: Operator) -> Operator | None:
    """Return the inverse of ``A.H @ A``, if its factors are cheap.

    The smallest values stand out in it, whereas in ``A.H @ A`` they crowd together.
    """
    if not isinstance(a, Matrix):
        return None
    lengths = np.diff(a.sparse.pattern.indptr).astype(float)
    if lengths @ lengths > _MAX_TERMS_PER_ENTRY * lengths.sum():
        return None
    unit = a.sparse.with_values(a.sparse.values / (small_row_size(a) or 1), a.sparse.fill)
    gram = cast(Sparse, product(adjoint_of(unit), unit))
    if not np.isfinite(gram.values).all() or front_width(gram) > _MAX_FRONT_WIDTH:
        return None
    return ShiftInvert(-_SHIFT).apply_to(Pencil(Matrix(gram), None))[0]


def _are_accurate(a: Operator, x: Array, s: Array, y: Array, tolerance: float) -> Array:
    """Return for each column whether ``a @ x`` equals ``s * y`` within the accepted error."""
    residuals = a.apply_to_columns(x) - y * s
    lengths = np.array([norm(np.ascontiguousarray(column)) for column in residuals.T])
    relative = max(accepted_residual(a.dtype), 100 * tolerance)
    allowed = relative * s
    # Single precision gets no allowance for small values, since double can take over.
    if np.finfo(a.dtype).bits == 64 and not (lengths <= allowed).all():
        allowed += accepted_residual(a.dtype) * small_row_size(a)
        allowed += [rounding_errors(a, column) for column in x.T]
    is_accurate: Array = lengths <= allowed
    return is_accurate


class _Gram(Product):
    """The Gram operator ``wide @ tall``, scaled so that squares neither overflow nor underflow."""

    def __init__(self, tall: Operator, wide: Operator) -> None:
        super().__init__(wide, tall)
        sample = random_vector(np.random.default_rng(0), tall.shape[1], tall.dtype)
        self._scale = 1 / (norm(tall(sample)) / norm(sample) or 1)

    def apply(self, x: Array, out: Array) -> None:
        scaled = np.empty_like(x)
        axpby(scaled, self._scale, x)
        super().apply(scaled, out)
        axpby(out, self._scale, out)


class _Centred(Operator):
    """``A`` less the mean of each column: that is, a product with ``A`` less its own mean."""

    def __init__(self, operator: Operator, is_adjoint: bool = False) -> None:
        super().__init__(operator.shape, operator.dtype)
        self._operator, self._is_adjoint = operator, is_adjoint
        self._ones = np.ones(self.shape[is_adjoint], self.dtype)

    def apply(self, x: Array, out: Array) -> None:
        if self._is_adjoint:
            self._operator.apply(self._centre(x, np.empty_like(x)), out)
        else:
            self._operator.apply(x, out)
            self._centre(out, out)

    def _centre(self, x: Array, out: Array) -> Array:
        axpby(out, 1, x, -dot(self._ones, x) / len(x), self._ones)
        return out

    def adjoint(self) -> Operator:
        return _Centred(self._operator.adjoint(), not self._is_adjoint)

    def apply_to_columns(self, columns: Array) -> Array:
        if self._is_adjoint:
            return self._operator.apply_to_columns(columns - _means(columns))
        images = self._operator.apply_to_columns(columns)
        images -= _means(images)
        return images


def _means(columns: Array) -> Array:
    means: Array = columns.mean(axis=0, dtype=np.promote_types(columns.dtype, np.float64))
    return means.astype(columns.dtype)


def _thin_svd(columns: Array) -> tuple[Array, Array, Array]:
    """Return the thin SVD ``u, s, v`` of a dense matrix, with ``s`` in ascending order.

    Nearly orthogonal columns are first reduced by Cholesky QR, which is faster.
    """
    gram = columns.conj().T @ columns
    lengths = np.sqrt(gram.diagonal().real)
    cosines = gram / lengths / lengths[:, None]
    is_in_range = lengths.min() > np.finfo(gram.dtype).tiny ** 0.25
    if is_in_range and np.abs(cosines).sum(axis=0).max() < 1.5:
        triangle = np.linalg.cholesky(cosines).conj().T
        u, s, vh = np.linalg.svd(triangle * lengths)
        u = columns @ (np.linalg.solve(triangle, u[:, ::-1]) / lengths[:, None])
    else:
        u, s, vh = np.linalg.svd(columns, full_matrices=False)
        u = u[:, ::-1].copy()
    return u, s[::-1].copy(), vh[::-1].conj().T
