"""The protocol of a back end, which the packages `cpu` and `cuda` each follow for their arrays.

A `CsrMatrix` always holds host arrays: patterns are built and checked on the CPU.
"""

from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array

A = TypeVar("A")  # an array of the back end
P = TypeVar("P")  # a pattern, as its product kernels read it

DType = np.dtype[Any]


class Update(NamedTuple, Generic[A]):
    """The scaling ``alpha * product + beta * addend``, in the shape and dtype of the product."""

    alpha: Any
    beta: Any
    addend: A


class ProductPlan(Protocol[A]):
    """One sparse matrix, with all that the back end keeps to multiply it by dense factors."""

    def multiply(self, dense: A, out: A, update: Update[A] | None) -> None:
        """Set ``out``, which is not empty and overlaps no input, to the product.

        All arrays are contiguous vectors or matrices of one dtype, to which the values of the
        sparse matrix convert safely.
        """


class SumPlan(Protocol[A]):
    """Disjoint groups (*runs*) of positions, prepared for summing values repeatedly."""

    def sum(self, values: A) -> A:
        """Return the sum of the values in each run. Floats are added in double precision."""


class Backend(Protocol[A, P]):
    """The array operations and kernels that every device provides."""

    @property
    def PLACE(self) -> Literal["cpu", "gpu"]:
        """Where the back end's arrays are."""

    def upload(self, array: Array, /) -> A:
        """Return a host array in a form that the back end's kernels can read."""

    def upload_pattern(self, pattern: CsrMatrix, /) -> P:
        """Return a pattern in the form that `plan_products` takes."""

    def plan_products(self, pattern: P, values: A, /) -> ProductPlan[A]: ...

    def plan_sums(self, runs: CsrMatrix, /) -> SumPlan[A]: ...

    def empty(self, shape: int | tuple[int, ...], dtype: DType, /) -> A: ...

    def full(self, shape: tuple[int, ...], value: complex | np.generic, dtype: DType, /) -> A: ...

    def copy(self, array: A, dtype: DType, /) -> A:
        """Return a C-contiguous copy in ``dtype``."""

    def contiguous(self, array: A, dtype: DType, /) -> A:
        """Return ``array`` if it is C-contiguous and of ``dtype``, or else a copy that is."""

    def gather(self, values: A, order: A, /) -> A:
        """Return ``values[order]``, for indices that are in range and not negative."""

    def zero_unless(self, condition: A, values: A, /) -> A:
        """Return ``np.where(condition, values, 0)`` for real floats."""

    def apply(self, ufunc: np.ufunc, /, *operands: object, out: A | None = None) -> A:
        """Return ``ufunc(*operands, out=out)`` as an array, without floating-point warnings."""

    def matmul(self, x: A, y: A, /) -> A:
        """Return the product of two dense factors."""

    def sddmm(self, rows: A, cols: A, x: A, y: A, out: A, /) -> None:
        """Set ``out[p] = dot(x[rows[p]], y[cols[p]])``, for matrices of the dtype of ``out``."""
