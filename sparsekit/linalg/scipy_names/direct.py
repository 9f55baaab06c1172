"""SciPy's direct solvers, on our factors."""

import functools
from collections.abc import Callable, Mapping
from typing import Literal, cast, overload

import numpy as np
import scipy

from sparsekit.dispatch.mode import no_grad
from sparsekit.dispatch.tape import is_tracked, refuse_tracked, wrap
from sparsekit.linalg.arguments import MatrixLike, as_matrix, solver
from sparsekit.linalg.direct.factorization import factorize
from sparsekit.linalg.matrices import diagonal_of, with_dtype
from sparsekit.linalg.systems import solve, solve_triangular
from sparsekit.ops.shape.joining import concatenate
from sparsekit.storage.annotations import ArrayLike, SciPySparse
from sparsekit.storage.arrays import Array
from sparsekit.storage.scipy_exchange import (
    SciPyMatrix,
    is_scipy,
    sparse_from_scipy,
    sparse_to_scipy,
)
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.dense import DenseTensor
from sparsekit.tensor.sparse import SparseTensor

SINGULAR = "Factor is exactly singular"  # SciPy's words, which programs look for

_ORDERINGS = "COLAMD", "MMD_ATA", "MMD_AT_PLUS_A", "NATURAL"
_BLOCK_CELLS = 2**22  # of a sparse right-hand side, that are dense at one time


@overload
def spsolve(  # type: ignore[overload-overlap]
    A: MatrixLike, b: SparseTensor, permc_spec: str | None = ..., use_umfpack: bool = ...
) -> SparseTensor | Array: ...
@overload
def spsolve(  # type: ignore[overload-overlap]
    A: MatrixLike, b: DenseTensor, permc_spec: str | None = ..., use_umfpack: bool = ...
) -> DenseTensor: ...
@overload
def spsolve(
    A: MatrixLike, b: ArrayLike, permc_spec: str | None = ..., use_umfpack: bool = ...
) -> Array: ...
@overload
def spsolve(
    A: MatrixLike, b: SciPySparse, permc_spec: str | None = ..., use_umfpack: bool = ...
) -> SciPyMatrix: ...
@solver
def spsolve(
    A: MatrixLike,
    b: ArrayLike | SciPySparse,
    permc_spec: str | None = None,
    use_umfpack: bool = True,
) -> Array | Tensor | SciPyMatrix:
    """Solve ``A @ x == b`` as `solve` does with ``method="direct"``, gradients included.

    Parameters
    ----------
    A : matrix, shape (n, n)
    b : dense or sparse, shape (n,) or (n, k)
        A single column gives a dense vector. Several sparse columns give a sparse matrix, which is
        a tensor if ``A`` or ``b`` is one.
    permc_spec, use_umfpack
        These have no effect.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the system has no solution, where SciPy warns and returns NaN.

    Examples
    --------
    >>> sk.linalg.spsolve(sk.from_dense([[2.0, 0.0], [1.0, 1.0]]), [[2.0], [3.0]])
    array([1., 2.])
    """
    _check_ordering(permc_spec)
    a = A if is_tracked(A) else wrap(as_matrix("A", A))  # a tensor, which keeps its factors
    if not (is_scipy(b) or isinstance(b, SparseTensor)):
        x = solve(a, cast(ArrayLike, b), method="direct")
        return x[:, 0] if x.shape[1:] == (1,) else x
    loads = b if isinstance(b, SparseTensor) else wrap(sparse_from_scipy(b))
    if loads.ndim != 2 or loads.shape[1] == 1:
        column = loads.to_dense()
        return spsolve(a, column if is_tracked(column) else column.numpy())
    width = max(_BLOCK_CELLS // max(loads.shape[0], 1), 1)
    blocks = (loads[:, at : at + width].to_dense() for at in range(0, loads.shape[1] or 1, width))
    result = concatenate([solve(a, one, method="direct").to_sparse_csr() for one in blocks], 1)
    if isinstance(A, Tensor) or isinstance(b, Tensor):
        return result
    is_compressed = is_scipy(A) and getattr(A, "format", None) in ("csr", "csc")
    kind: Callable[[object], object] = type(A) if is_compressed else scipy.sparse.csc_array
    return kind(result.to_scipy())


@overload
def spsolve_triangular(  # type: ignore[overload-overlap]
    A: MatrixLike,
    b: DenseTensor,
    lower: bool = ...,
    overwrite_A: bool = ...,
    overwrite_b: bool = ...,
    unit_diagonal: bool = ...,
) -> DenseTensor: ...
@overload
def spsolve_triangular(
    A: MatrixLike,
    b: ArrayLike,
    lower: bool = ...,
    overwrite_A: bool = ...,
    overwrite_b: bool = ...,
    unit_diagonal: bool = ...,
) -> Array: ...
@solver
def spsolve_triangular(
    A: MatrixLike,
    b: ArrayLike,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Array | DenseTensor:
    """Call `solve_triangular` with SciPy's arguments. Nothing is ever overwritten.

    Examples
    --------
    >>> sk.linalg.spsolve_triangular(sk.from_dense([[2.0, 0.0], [1.0, 1.0]]), [2.0, 3.0])
    array([1., 2.])
    """
    return solve_triangular(A, b, lower, unit_diagonal)


class SuperLULike:
    """What `splu` returns: our factors, with the members of SciPy's ``SuperLU``."""

    def __init__(self, a: MatrixLike, options: Mapping[str, object]) -> None:
        self._matrix, self._options = as_matrix("A", a), options
        self._tracked = a if is_tracked(a) else None
        self._factors = factorize(a if is_tracked(a) else wrap(self._matrix))
        with no_grad():
            if not self._factors.slogdet().sign or self._is_structurally_singular():
                raise RuntimeError(SINGULAR)
        self.shape, self.nnz = self._factors.shape, self._factors.nnz

    @overload
    def solve(self, rhs: DenseTensor, trans: Literal["N", "T", "H"] = ...) -> DenseTensor: ...  # type: ignore[overload-overlap]
    @overload
    def solve(self, rhs: ArrayLike, trans: Literal["N", "T", "H"] = ...) -> Array: ...
    def solve(self, rhs: ArrayLike, trans: Literal["N", "T", "H"] = "N") -> Array | DenseTensor:
        """Solve with the matrix, its transpose, or its conjugate transpose."""
        if str(trans) in ("n", "t", "h"):  # which SuperLU takes too
            trans = cast(Literal["N", "T", "H"], trans.upper())
        return self._factors.solve(rhs, trans)

    @property
    def L(self) -> SciPyMatrix:
        """SuperLU's unit lower triangle."""
        return self._superlu.L

    @property
    def U(self) -> SciPyMatrix:
        """SuperLU's upper triangle."""
        return self._superlu.U

    @property
    def perm_r(self) -> Array:
        """The row of ``L @ U`` to which each row of the matrix moves."""
        return np.asarray(self._superlu.perm_r)

    @property
    def perm_c(self) -> Array:
        """The column of ``L @ U`` to which each column of the matrix moves."""
        return np.asarray(self._superlu.perm_c)

    def _is_structurally_singular(self) -> bool:
        """Return whether the pattern is singular. Rounding may hide that, and SuperLU crash."""
        if diagonal_of(self._matrix).all():
            return False
        matrix = sparse_to_scipy(with_dtype(self._matrix, self._factors.dtype)).tocsr()
        return bool(scipy.sparse.csgraph.structural_rank(matrix) < matrix.shape[0])

    @functools.cached_property
    def _superlu(self) -> "scipy.sparse.linalg.SuperLU":
        """SciPy's own factors, since ours may be scaled and have 2 x 2 pivots."""
        refuse_tracked(self._tracked, "SuperLU's factors")
        matrix = sparse_to_scipy(with_dtype(self._matrix, self._factors.dtype)).tocsc()
        return scipy.sparse.linalg.splu(matrix, **self._options)


@solver
def splu(
    A: MatrixLike,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: Mapping[str, object] | None = None,
) -> SuperLULike:
    """Call `factorize`, and return an object with the members of SciPy's ``SuperLU``.

    ``solve(rhs, trans="N")``, ``shape`` and ``nnz`` are those of our factors. The first use of
    ``L``, ``U``, ``perm_r`` or ``perm_c`` factorises the matrix again with SciPy's SuperLU, and the
    arguments after ``A`` apply only to that.

    Raises
    ------
    RuntimeError
        If a pivot is exactly zero, as in SciPy, or if the pattern is singular for any values.

    Examples
    --------
    >>> sk.linalg.splu(sk.from_dense([[2.0, 0.0], [1.0, 1.0]])).solve([4.0, 2.0], "T")
    array([1., 2.])
    """
    _check_ordering(permc_spec)
    if not isinstance(options, Mapping | None):
        raise TypeError(f"options must be a dict, not a {type(options).__name__}")
    settings = {"permc_spec": permc_spec, "diag_pivot_thresh": diag_pivot_thresh, "relax": relax}
    return SuperLULike(A, {**settings, "panel_size": panel_size, "options": dict(options or {})})


@solver
def factorized(A: MatrixLike) -> Callable[[ArrayLike], Array]:
    """Factorise a matrix, and return the function ``splu(A).solve``.

    Examples
    --------
    >>> sk.linalg.factorized(sk.from_dense([[2.0, 0.0], [1.0, 1.0]]))([2.0, 3.0])
    array([1., 2.])
    """
    return splu(A).solve


def _check_ordering(permc_spec: str | None) -> None:
    """Raise ValueError for a name that is none of SuperLU's orderings."""
    if permc_spec is not None and permc_spec.upper() not in _ORDERINGS:
        raise ValueError(f"permc_spec must be one of {', '.join(_ORDERINGS)}, not {permc_spec!r}")
