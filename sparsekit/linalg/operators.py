"""Linear operators for the solvers. Each writes its product into a vector that the caller owns."""

import functools
from collections.abc import Callable

import numpy as np
import scipy  # which loads `scipy.sparse.linalg` on first use

from sparsekit.dispatch.tape import wrap
from sparsekit.linalg.matrices import adjoint_of, with_dtype
from sparsekit.storage.arrays import Array, DType, computed_in
from sparsekit.storage.sparse import Sparse, SparseBase
from sparsekit_kernels.backend import Update
from sparsekit_kernels.cpu.solvers.entries import asymmetry
from sparsekit_kernels.cpu.solvers.vectors import axpby, dot, norm
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime.buffers import empty

# A matrix that was symmetric before it was scaled in single precision differs by less than this.
SYMMETRY_TOLERANCE = 2e-6


class Operator:
    """A linear map on C-contiguous vectors of ``dtype``. No ``out`` overlaps an input."""

    def __init__(self, shape: tuple[int, ...], dtype: DType) -> None:
        self.shape, self.dtype = shape, dtype

    def apply(self, x: Array, out: Array) -> None:
        """Set ``out = A @ x``."""
        raise NotImplementedError

    def adjoint(self) -> "Operator":
        """Return the conjugate transpose."""
        raise NotImplementedError

    def residual(self, b: Array, x: Array, out: Array) -> None:
        """Set ``out = b - self(x)``."""
        self.apply(x, out)
        axpby(out, 1, b, -1, out)

    def apply_and_dot(self, x: Array, out: Array) -> Numeric:
        """Set ``out = A @ x``, and return the real part of ``dot(x, out)``."""
        self.apply(x, out)
        return dot(x, out).real

    def apply_to_columns(self, columns: Array) -> Array:
        """Return ``A @ columns`` for a dense matrix."""
        images = empty((columns.shape[1], self.shape[0]), self.dtype)
        for column, image in zip(columns.T, images, strict=True):
            self.apply(np.ascontiguousarray(column), image)
        return images.T

    def astype(self, dtype: DType) -> "Operator":
        """Return the same operator for vectors of ``dtype``, which must be complex if ours is."""
        return self if dtype == self.dtype else _Converted(self, dtype)

    def is_hermitian(self, tolerance: float = SYMMETRY_TOLERANCE) -> bool:
        """Return whether ``dot(x, A y) == dot(A x, y)`` for two random vectors, up to rounding."""
        rng = np.random.default_rng(0)
        x, y = (random_vector(rng, self.shape[0], self.dtype) for _ in range(2))
        ax, ay = self(x), self(y)
        slack = max(np.sqrt(np.finfo(self.dtype).eps) / 8, tolerance) * (norm(ax) + norm(ay))
        return not self.shape[0] or bool(abs(dot(x, ay) - dot(ax, y)) <= slack)

    def __call__(self, x: Array) -> Array:
        out = empty(self.shape[0], self.dtype)
        self.apply(x, out)
        return out


class Matrix(Operator):
    """An explicit sparse matrix, which multiplies through its product plan."""

    def __init__(self, sparse: Sparse) -> None:
        super().__init__(sparse.shape, sparse.dtype)
        self.sparse = sparse

    def apply(self, x: Array, out: Array) -> None:
        if out.size:
            self.sparse.product_plan().multiply(x, out, None)

    def adjoint(self) -> "Matrix":
        return Matrix(adjoint_of(self.sparse))

    def residual(self, b: Array, x: Array, out: Array) -> None:
        self.sparse.product_plan().multiply(x, out, Update(-1, 1, b))

    def apply_to_columns(self, columns: Array) -> Array:
        out = empty((self.shape[0], columns.shape[1]), self.dtype)
        self.apply(np.ascontiguousarray(columns), out)
        return out

    def astype(self, dtype: DType) -> "Matrix":
        return Matrix(with_dtype(self.sparse, dtype))

    def is_hermitian(self, tolerance: float = SYMMETRY_TOLERANCE) -> bool:
        """Return whether each row equals the conjugate of its column, beside the row's size."""
        return (
            asymmetry((self.sparse.source or self.sparse).rows(), True, np.ones(self.shape[0]))[0]
            <= tolerance
        )


class Diagonal(Operator):
    """A diagonal matrix, given by its diagonal."""

    def __init__(self, weights: Array) -> None:
        super().__init__((len(weights),) * 2, weights.dtype)
        self._weights = weights

    def apply(self, x: Array, out: Array) -> None:
        axpby(out, 1, x, weights=self._weights)

    def apply_and_dot(self, x: Array, out: Array) -> Numeric:
        return axpby(out, 1, x, weights=self._weights, against=x).real

    def adjoint(self) -> "Diagonal":
        return Diagonal(self._weights.conj())


class Function(Operator):
    """An operator given by two functions, for ``A @ x`` and for ``A.H @ x``."""

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: DType,
        forward: Callable[[Array], object],
        backward: Callable[[Array], object],
    ) -> None:
        super().__init__(shape, dtype)
        self._forward, self._backward = forward, backward

    def apply(self, x: Array, out: Array) -> None:
        image = np.asarray(self._forward(x.copy()))  # the code may keep or overwrite its argument
        if image.dtype.kind == "c" and out.dtype.kind != "c":
            raise TypeError("a real operator returned complex numbers; give it a complex dtype")
        out[:] = image.reshape(len(out))

    def adjoint(self) -> "Function":
        return Function(self.shape[::-1], self.dtype, self._backward, self._forward)

    def astype(self, dtype: DType) -> Operator:
        """Return the operator for ``dtype``. Real functions are never given complex vectors."""
        own = dtype if self.dtype.kind == "c" else np.finfo(dtype).dtype
        same = Function(self.shape, own, self._forward, self._backward)
        return same if own == dtype else _Converted(same, dtype)


class _Converted(Operator):
    """Applies an operator to vectors of another dtype; a real one, to each complex part in turn."""

    def __init__(self, operator: Operator, dtype: DType) -> None:
        super().__init__(operator.shape, dtype)
        self._operator = operator

    def apply(self, x: Array, out: Array) -> None:
        own = self._operator
        if self.dtype.kind == own.dtype.kind or own.dtype.kind == "c":
            out[:] = own(x.astype(own.dtype))
        else:
            out.real, out.imag = own(x.real.astype(own.dtype)), own(x.imag.astype(own.dtype))

    def adjoint(self) -> Operator:
        return _Converted(self._operator.adjoint(), self.dtype)


class Product(Operator):
    """The product ``left @ right``, applied one factor at a time."""

    def __init__(self, left: Operator, right: Operator) -> None:
        super().__init__((left.shape[0], right.shape[1]), left.dtype)
        self._left, self._right = left, right

    def apply(self, x: Array, out: Array) -> None:
        self._left.apply(self._right(x), out)

    def adjoint(self) -> "Product":
        return Product(self._right.adjoint(), self._left.adjoint())


class Scaled(Operator):
    """The operator ``diag(rows) @ operator @ diag(columns)``, for real scale factors."""

    def __init__(self, operator: Operator, rows: Array, columns: Array) -> None:
        super().__init__(operator.shape, operator.dtype)
        self._operator = operator
        self._rows, self._columns = (np.asarray(one, self.dtype) for one in (rows, columns))

    def apply(self, x: Array, out: Array) -> None:
        axpby(scaled := empty(len(x), x.dtype), 1, x, weights=self._columns)
        self._operator.apply(scaled, out)
        axpby(out, 1, out, weights=self._rows)

    def adjoint(self) -> "Scaled":
        return Scaled(self._operator.adjoint(), self._columns, self._rows)


class Shifted(Operator):
    """The operator ``operator - shift * mass``. The mass matrix is the identity by default."""

    def __init__(self, operator: Operator, shift: complex, mass: Operator | None = None) -> None:
        super().__init__(operator.shape, operator.dtype)
        self._operator, self._shift, self._mass = operator, shift, mass

    def apply(self, x: Array, out: Array) -> None:
        self._operator.apply(x, out)
        axpby(out, 1, out, -self._shift, self._mass(x) if self._mass else x)

    def adjoint(self) -> "Shifted":
        mass = self._mass and self._mass.adjoint()
        return Shifted(self._operator.adjoint(), self._shift.conjugate(), mass)


def random_vector(rng: np.random.Generator, length: int, dtype: DType) -> Array:
    """Return a vector whose real and imaginary parts are uniform between -0.5 and 0.5."""
    parts: Array = rng.random(length * (2 if dtype.kind == "c" else 1), np.finfo(dtype).dtype)
    parts -= 0.5
    return parts.view(dtype)


def exported(operator: Operator) -> "scipy.sparse.linalg.LinearOperator":
    """Wrap an operator as a SciPy ``LinearOperator``. Our solvers unwrap it through ``native``."""

    def product(own: Callable[[], Operator], x: Array) -> Array:
        x = np.ravel(x)
        dtype = np.promote_types(x.dtype, operator.dtype)
        with np.errstate(all="ignore"):
            return own().astype(dtype)(np.ascontiguousarray(x, dtype))

    wrapper = scipy.sparse.linalg.LinearOperator(
        operator.shape,
        matvec=functools.partial(product, lambda: operator),
        rmatvec=functools.partial(product, functools.cache(operator.adjoint)),
        dtype=operator.dtype,
    )
    wrapper.native = operator
    return wrapper


def exported_matrix(data: SparseBase) -> "scipy.sparse.linalg.LinearOperator":
    """Wrap a matrix as a SciPy ``LinearOperator`` that multiplies a block of vectors at once."""
    dtype = computed_in(data.dtype) if data.dtype.kind in "fc" else np.float64
    matrix = wrap(data).astype(dtype, copy=False)
    return scipy.sparse.linalg.LinearOperator(
        matrix.shape,
        matvec=functools.partial(_times_vectors, matrix.matmat, matrix.shape[1]),
        rmatvec=functools.partial(_times_vectors, matrix.rmatmat, matrix.shape[0]),
        matmat=matrix.matmat,
        rmatmat=matrix.rmatmat,
        dtype=matrix.dtype,
    )


def _times_vectors(by_columns: Callable[[Array], Array], length: int, x: Array) -> Array:
    """Multiply a vector, a column, or from SciPy 1.18 on, vectors that lie along the last axis."""
    if x.ndim == 1 or x.shape == (length, 1):
        return by_columns(x)
    return by_columns(x.swapaxes(-1, -2)).swapaxes(-1, -2)
