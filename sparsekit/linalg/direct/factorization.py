"""`factorize`, and the object that keeps the factors for many uses."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple, NoReturn, Self, TypeVar, overload

import numpy as np

from sparsekit.dispatch.custom import custom_gradient
from sparsekit.dispatch.operands import dense_operand
from sparsekit.dispatch.tape import is_tracked, refuse_tracked, wrap
from sparsekit.linalg.arguments import MatrixLike, as_matrix, require_finite, solver, working_dtype
from sparsekit.linalg.direct import readout
from sparsekit.linalg.direct.accuracy import accuracy_for, rounding_of
from sparsekit.linalg.direct.differentiable import Inverse, solution
from sparsekit.linalg.direct.factors import Factored, Kind, analyser_for, factored
from sparsekit.linalg.direct.ordering import OrderingName
from sparsekit.linalg.direct.system import System, asymmetry_of, symmetry_tolerance
from sparsekit.linalg.direct.verified import FactorSolver
from sparsekit.linalg.matrices import with_dtype
from sparsekit.storage.annotations import ArrayLike
from sparsekit.storage.arrays import Array, DType, read_only
from sparsekit.storage.sparse import Sparse
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.dense import DenseTensor
from sparsekit.tensor.sparse import SparseTensor
from sparsekit_kernels.cpu.ordering.graph import INDEX

Recorded = TypeVar("Recorded", bound=Tensor)

_ORDERINGS = "auto", "amd", "nested_dissection", "natural"


class SignAndLogarithm(NamedTuple):
    """A determinant as its sign and the logarithm of its magnitude, under NumPy's names."""

    sign: np.inexact
    logabsdet: np.floating | DenseTensor


@solver
def factorize(
    a: MatrixLike, kind: Kind = "auto", *, ordering: OrderingName | ArrayLike = "auto"
) -> "Factorization":
    """Factorise a square matrix, to solve with it many times or to read its determinant or inverse.

    Parameters
    ----------
    a : matrix, shape (n, n)
    kind : "auto", "cholesky", "ldl" or "lu"
        Cholesky's method needs a Hermitian positive definite matrix, and LDL a Hermitian or a
        complex symmetric one. "auto" takes the first that fits. It also sets aside rows that only
        fix a value, if the rest is then symmetric.
    ordering : "auto", "amd", "nested_dissection", "natural", or a permutation
        The order of elimination. "auto" is approximate minimum degree, or nested dissection where
        that repays its time in one factorisation. For many, dissection often pays sooner.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the matrix does not suit ``kind``. The message names a row.
    MemoryError
        If the factors would not fit. The message has their size.

    Examples
    --------
    >>> f = sk.linalg.factorize(sk.from_dense([[4.0, 2.0], [2.0, 3.0]]))
    >>> f.kind, f.solve([8.0, 8.0])
    ('cholesky', array([1., 2.]))
    """
    matrix = as_matrix("a", a)
    if not isinstance(ordering, str):
        return Factorization(a, matrix, kind, _as_permutation(ordering, matrix.shape[0]))
    if ordering not in _ORDERINGS:
        choices = ", ".join(map(repr, _ORDERINGS))
        raise ValueError(f"ordering must be one of {choices} or a permutation, not {ordering!r}")
    is_natural = ordering == "natural"
    return Factorization(
        a, matrix, kind, np.arange(matrix.shape[0], dtype=INDEX) if is_natural else ordering
    )


def smallest_pivot(factors: "Factorization") -> float:
    """Return the least magnitude of a pivot of the equilibrated matrix: about 1 at best."""
    return readout.smallest_pivot(factors._system.scaled, factors._factored)


def _as_permutation(given: ArrayLike, size: int) -> Array:
    """Return the user's ordering as an array, or raise ValueError if it is no permutation."""
    order = dense_operand("ordering", given)
    is_integer = order.dtype.kind in "iu" or not order.size
    if order.shape != (size,) or not is_integer or (np.sort(order) != np.arange(size)).any():
        raise ValueError(f"ordering must hold each integer from 0 to {size - 1} once")
    return order.astype(INDEX)


class Factorization:
    """The factors of a matrix, as `factorize` returns them.

    It is immutable, and threads may share it. As a linear operator it is the inverse of the matrix,
    for ``M=`` and ``OPinv=``. The factors are in double precision, and results are rounded to
    `dtype`.
    """

    def __init__(
        self,
        a: object,
        matrix: Sparse,
        kind: Kind,
        ordering: str | Array,
        like: "Factorization | None" = None,
    ) -> None:
        require_finite("a", matrix.unordered_values)
        self._tracked = a if is_tracked(a) else None
        self._matrix, self._asked, self._ordering = matrix, kind, ordering
        self._system: System = System(matrix, kind == "auto", like._system.scaled if like else None)
        system = self._system.scaled
        if (kind == "cholesky" and system.symmetry != "hermitian") or (
            kind == "ldl" and not system.symmetry
        ):
            row = asymmetry_of(self._system.a, True)[1]
            other = "ldl" if system.symmetry else "lu"
            raise np.linalg.LinAlgError(
                f"the matrix is not Hermitian: row {row} differs from column {row}; "
                f"use kind={other!r}"
            )
        analysis = (
            like._factored.analysis if like else analyser_for(system, kind, ordering).analysis()
        )
        self._factored: Factored = factored(system, kind, analysis)

    @property
    def kind(self) -> str:
        """Which factors these are: "cholesky", "ldl" or "lu"."""
        return self._factored.kind

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the matrix."""
        return self._matrix.shape

    @property
    def dtype(self) -> DType:
        """The dtype of the matrix, or float64 for one of integers."""
        return working_dtype(self._matrix)

    @property
    def nnz(self) -> int:
        """The number of entries in L, and for LU in U too, apart from those of delayed pivots."""
        entries, singletons = self._factored.analysis.nnz, self._factored.analysis.singletons
        if self.kind != "lu":
            return entries
        return 2 * entries - self.shape[0] + (singletons.nnz if singletons else 0)

    def __repr__(self) -> str:
        ordering, megabytes = self._factored.analysis.ordering, readout.nbytes(self._factored) / 1e6
        if ordering == "given" and np.array_equal(self._ordering, np.arange(self.shape[0])):
            ordering = "natural"
        return (
            f"Factorization(kind={self.kind!r}, shape={self.shape}, dtype={self.dtype}, "
            f"nnz={self.nnz}, ordering={ordering!r}, memory={megabytes:,.1f} MB)"
        )

    @overload
    def solve(  # type: ignore[overload-overlap]
        self, b: DenseTensor, trans: Literal["N", "T", "H"] = ...
    ) -> DenseTensor: ...
    @overload
    def solve(self, b: ArrayLike, trans: Literal["N", "T", "H"] = ...) -> Array: ...
    @solver
    def solve(self, b: ArrayLike, trans: Literal["N", "T", "H"] = "N") -> Array | DenseTensor:
        """Solve ``a @ x == b``, with gradients for ``b`` and the entries of ``a``.

        A solution by LDL or LU is refined until its backward error is at the level of rounding.

        Parameters
        ----------
        b : dense, shape (n,) or (n, k)
        trans : "N", "T" or "H"
            Whether to solve with the matrix, its transpose, or its conjugate transpose.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the matrix is singular, and ``b`` is not in its range.
        """
        return solution(self._tracked, self._matrix, b, self._inverse_for, trans)

    def _inverse_for(self, b_dtype: DType) -> Inverse:
        """Return the function that solves, as accurately as a ``b`` of this dtype deserves."""

        def method(vectors: Array, is_adjoint: bool, x0: Array | None) -> Array:
            """Solve the equilibrated system for vectors in rows."""
            if self.kind == "cholesky":  # which is backward stable, for the triangle that it reads
                x = self._factored.apply_to_columns(vectors.T).T
                if self._is_exactly_hermitian or self._fits_every_row(x, vectors, is_adjoint):
                    return x
            # Cholesky takes the entries as exact, and a slight asymmetry must not change that.
            rounding = 0.0 if self.kind == "cholesky" else self._rounding
            accuracy = accuracy_for(1e-8, rounding, b_dtype)
            return (self._solver.adjoint if is_adjoint else self._solver).solve(vectors, accuracy)

        def inverse(columns: Array, is_adjoint: bool) -> Array:
            """Solve the given system for columns, which must be finite."""
            require_finite("b", columns)
            return self._system.solve(columns, is_adjoint, method)

        return inverse

    @functools.cached_property
    def _is_exactly_hermitian(self) -> bool:
        """Whether the matrix is Hermitian without any allowance for rounding."""
        return self._factored.analysis.is_exactly_hermitian(self._system.scaled.matrix.values)

    def _fits_every_row(self, x: Array, b: Array, is_adjoint: bool) -> bool:
        """Return whether the backward error in each row is within the tolerance for asymmetry.

        An entry that passed for a rounding error counts if its unknown dwarfs the others.
        """
        solver = self._solver.adjoint if is_adjoint else self._solver
        return bool(solver.backward_errors(x, b).max() <= symmetry_tolerance(self._matrix.dtype))

    @functools.cached_property
    def _solver(self) -> FactorSolver:
        """The solver that refines and checks solutions, which Cholesky's seldom need."""
        return FactorSolver(self._system.scaled, self._factored, measures_error=False)

    @functools.cached_property
    def _rounding(self) -> float:
        """The relative error that rounding may have left in the entries of the matrix."""
        return rounding_of(self._system.scaled.matrix.values, self._matrix.dtype)

    @solver
    def refactor(self, a: MatrixLike) -> "Factorization":
        """Factorise other values on the same pattern, without a new analysis. It pivots afresh."""
        matrix = as_matrix("a", a)
        if not matrix.pattern.same_as(self._matrix.pattern):
            raise ValueError(
                f"a must store the same cells as the first matrix, which has shape {self.shape} "
                f"and {self._matrix.pattern.nnz} entries; keep zeros stored, or call factorize()"
            )
        return Factorization(a, matrix, self._asked, self._ordering, self)

    @solver
    def slogdet(self) -> SignAndLogarithm:
        """Return the sign of the determinant and the logarithm of its magnitude, as NumPy does.

        For a Hermitian matrix the logarithm has a gradient, which costs `inverse_entries`.
        """
        sign, logarithm = readout.slogdet(self._system.scaled, self._factored)
        value = np.finfo(self.dtype).dtype.type(logarithm)
        if not is_tracked(self._tracked):
            return SignAndLogarithm(self.dtype.type(sign), value)
        self._require_hermitian("a gradient of the determinant")

        @np.errstate(all="ignore")
        def backward(grad: DenseTensor) -> Tensor:
            """Return the gradient of the logarithm, which is the inverse, times ``grad``."""
            if isinstance(self._tracked, SparseTensor):
                return grad * wrap(self._inverse_entries())
            return grad * self.solve(np.eye(self.shape[0], dtype=self.dtype))

        return SignAndLogarithm(
            self.dtype.type(sign), self._recorded(DenseTensor(np.array(value)), backward)
        )

    @property
    @solver
    def inertia(self) -> tuple[int, int, int]:
        """The numbers of positive, negative and zero eigenvalues of a Hermitian matrix."""
        self._require_hermitian("the inertia")
        return readout.inertia(self._factored)

    @solver
    def inverse_entries(self) -> SparseTensor:
        """Return the inverse of a Hermitian matrix at the cells that the matrix stores.

        Its diagonal holds the variances of a Gaussian field whose precision is the matrix.
        """
        self._require_hermitian("inverting on the pattern")
        return self._without_gradient("inverse_entries()", self._inverse_entries())

    def _inverse_entries(self) -> Sparse:
        """Return the inverse on the pattern, or raise LinAlgError if there is none."""
        if self._system.scaled.is_structurally_singular or readout.inertia(self._factored)[2]:
            raise np.linalg.LinAlgError("the matrix is singular, so it has no inverse")
        return with_dtype(readout.inverse_entries(self._system.scaled, self._factored), self.dtype)

    @property
    @solver
    def permutation(self) -> Array:
        """Return the order in which Cholesky's factor `L` has the unknowns."""
        if self.kind != "cholesky" or self._system.is_split:
            raise ValueError(
                "only Cholesky's factors of a positive definite matrix have L and a permutation; "
                "pass kind='cholesky'"
            )
        given = self._ordering
        return read_only(self._factored.analysis.order if isinstance(given, str) else given)

    @property
    @solver
    def L(self) -> SparseTensor:
        """Return Cholesky's factor, with ``L @ L.conj().T == a[permutation][:, permutation]``."""
        triangle = readout.triangle(self._system.scaled, self._factored, self.permutation)
        return self._without_gradient("L", with_dtype(triangle, self.dtype))

    @solver
    def matvec(self, b: ArrayLike) -> Array:
        """Return `solve` as an ndarray. SciPy's solvers call this and the next method."""
        return self._product(b, "N")

    @solver
    def rmatvec(self, b: ArrayLike) -> Array:
        """Return `solve` with the conjugate transpose, as an ndarray."""
        return self._product(b, "H")

    matmat, rmatmat = matvec, rmatvec

    def __matmul__(self, b: ArrayLike) -> Array | DenseTensor:
        return self.solve(b)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __copy__(self) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Factorization cannot be pickled; pickle the matrix, and factorize() it")

    def _product(self, b: ArrayLike, trans: Literal["N", "H"]) -> Array:
        """Solve for a caller that takes only ndarrays, which would lose a gradient."""
        for factor in (self._tracked, b):
            refuse_tracked(factor, "the ndarray that matvec() and SciPy's solvers return")
        return np.asarray(self.solve(b, trans))

    def _require_hermitian(self, what: str) -> None:
        """Raise ValueError unless these are the factors of a whole Hermitian matrix."""
        if not self._factored.factors.is_hermitian or self._system.is_split:
            raise ValueError(f"{what} needs the Cholesky or LDL factors of a Hermitian matrix")

    def _recorded(self, result: Recorded, backward: Callable[[DenseTensor], object]) -> Recorded:
        """Record a result as computed from the matrix, with this backward pass."""
        recorded: Recorded = custom_gradient(lambda _: (result, backward))(self._tracked)
        return recorded

    def _without_gradient(self, name: str, result: Sparse) -> SparseTensor:
        """Return a result that refuses a backward pass, instead of counting as a constant."""

        def backward(grad: DenseTensor) -> NoReturn:
            """Refuse the backward pass."""
            raise ValueError(f"{name} of a factorisation has no gradient; detach() it")

        return self._recorded(wrap(result), backward)
