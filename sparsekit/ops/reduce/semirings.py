"""Semirings by name, the dtypes that they give, and their products with a dense matrix."""

import functools
import reprlib
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from sparsekit.ops.reduce.engine import inexact
from sparsekit.storage.arrays import SUPPORTED, Array, DType, as_fill, computed_in, require_memory
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import INT64
from sparsekit_kernels.cpu.semirings import by_dense, dense_gradients
from sparsekit_kernels.cpu.semirings.operations import SLOPES, Semiring, semiring
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime.compile.foreign import Foreign, foreign

Reducer: TypeAlias = Literal["sum", "mean", "min", "max", "any"]
Combine: TypeAlias = str | Callable[[Any, Any], Any]

FOLDS = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum, "any": np.add}
COMBINATIONS = ("multiply", "add", "minimum", "maximum", "first", "second", "one")

_READ_AS = {given: computed_in(native) for given, native in SUPPORTED.items()}
_MIRRORED = {"first": "second", "second": "first"}


class Algebra(NamedTuple):
    """A semiring for factors of known dtypes, and the ``dtype`` of its result.

    ``combine`` forms a term from two entries, and ``reduce`` accumulates a cell's terms. ``ring``
    is the form that the kernels take.
    """

    reduce: str
    combine: str | Foreign
    dtype: DType
    ring: Semiring

    @property
    def picks_one(self) -> bool:
        """Whether the reduction selects one of the terms, as min and max do."""
        return self.reduce in ("min", "max")

    @property
    def is_arithmetic(self) -> bool:
        """Whether the ordinary matrix product computes the totals."""
        return self.combine == "multiply" and self.reduce in ("sum", "mean")

    def fill(self, empty: Any) -> Any:
        """Return the value of a cell without terms: ``empty``, or the reduction's identity."""
        if empty is None:
            return self.dtype.type(self.ring.state[0][0])
        try:
            return as_fill(empty, self.dtype)
        except ValueError:
            raise ValueError(
                f"empty must be one number that the {self.dtype} result can hold, not {empty!r}; "
                "cast the factors first"
            ) from None

    def finished(self, totals: Array, counts: Callable[[], Array]) -> Array:
        """Turn accumulated totals into the result's values, possibly in place.

        A mean is divided by ``counts()``, the number of terms in each cell.
        """
        if self.reduce == "mean":
            with np.errstate(all="ignore"):
                totals /= np.maximum(counts(), 1).astype(totals.real.dtype)
        return totals if totals.dtype == self.dtype else converted(totals, self.dtype)


def algebra_of(reduce: str, combine: Combine, x: DType, y: DType, swapped: bool = False) -> Algebra:
    """Check ``reduce`` and ``combine``, and return their `Algebra` for factors of these dtypes.

    With ``swapped``, the kernels will be given the second factor first.
    """
    if reduce not in FOLDS:
        raise ValueError(f"reduce must be one of {', '.join(FOLDS)}, not {reduce!r}")
    if callable(combine):
        compiled = foreign(combine, computed_in(np.promote_types(x, y)), swapped)
        return _algebra(reduce, compiled, x, y)
    if not isinstance(combine, str) or combine not in COMBINATIONS:
        raise (ValueError if isinstance(combine, str) else TypeError)(
            f"combine must be one of {', '.join(COMBINATIONS)}, or a function of two numbers, "
            f"not {reprlib.repr(combine)}"
        )
    if swapped:
        return _algebra(reduce, _MIRRORED.get(combine, combine), y, x)
    return _algebra(reduce, combine, x, y)


@functools.lru_cache(maxsize=256)
def _algebra(reduce: str, combine: str | Foreign, x: DType, y: DType) -> Algebra:
    """Work out the dtypes of a checked semiring, and build it."""
    operands = np.promote_types(x, y)
    if isinstance(combine, Foreign):  # Numba widens a float beside a constant; NumPy does not
        terms = INT64 if combine.returned.kind == "b" and reduce == "sum" else combine.returned
        terms = operands if terms.kind == operands.kind in "fc" else terms
    else:
        count = operands if operands.kind in "fc" else INT64
        terms = {"first": x, "second": y, "one": count}.get(combine, operands)
    if terms.kind == "c" and (reduce in ("min", "max") or combine in ("minimum", "maximum")):
        raise TypeError(f"{terms} has no order; take real() or abs() of the operands")
    dtype = {"any": np.dtype(bool), "mean": inexact(terms)}.get(reduce, terms)
    ring = semiring(FOLDS[reduce], computed_in(dtype), combine, computed_in(operands))
    return Algebra(reduce, combine, dtype, ring)


def for_kernels(values: Array) -> Array:
    """Return values as a contiguous array that the semiring kernels can read.

    They convert each item as they read it, so float16 is the only dtype that needs a copy.
    """
    dtype = _READ_AS[values.dtype]
    is_ready = values.dtype is dtype and values.flags.c_contiguous
    return values if is_ready else converted(values, dtype)


def reduce_product_with_dense(
    algebra: Algebra, a: CsrMatrix, dense: Array, allowed: Array | None = None
) -> Array:
    """Return the semiring product of a sparse and a dense matrix, before `Algebra.finished`."""
    shape = a.height, dense.shape[1]
    require_memory(shape[0] * shape[1] * algebra.ring.dtype.itemsize, f"a result of shape {shape}")
    a = a._replace(values=for_kernels(a.values))
    return by_dense.multiply(algebra.ring, a, for_kernels(dense), allowed)


def row_lengths(a: CsrMatrix) -> Array:
    """Return the number of entries in each row, as a column vector."""
    return np.diff(a.indptr)[:, None]


def gradient_with_dense(
    algebra: Algebra, a: CsrMatrix, dense: Array, result: Array, grad: Array, of_dense: bool
) -> Array:
    """Return the gradient of a semiring product for ``dense``, or for the values of ``a``.

    ``of_dense`` chooses which. The algebra's ``combine`` must be a built-in one.
    """
    dtype, name = algebra.ring.dtype, str(algebra.combine)
    slope = SLOPES.get(_MIRRORED.get(name, name) if of_dense else name)
    if slope is None:
        return np.zeros(dense.shape if of_dense else a.nnz, dtype)
    extremes = converted(result, dtype) if algebra.picks_one else None
    if algebra.picks_one and algebra.dtype != dtype:  # the result was rounded
        extremes = reduce_product_with_dense(algebra, a, dense)
    grad = converted(
        grad / np.maximum(row_lengths(a), 1) if algebra.reduce == "mean" else grad, dtype
    )
    a, dense = a._replace(values=for_gradient(a.values, dtype)), for_gradient(dense, dtype)
    return dense_gradients.pull_back(algebra.ring, slope, a, dense, extremes, grad, of_dense)


def for_gradient(values: Array, dtype: DType) -> Array:
    """Return the conjugate of ``values`` as ``dtype``.

    If ``dtype`` is real, the product ignores a complex factor, so its real part will do.
    """
    if values.dtype.kind == "c":
        values = values.conj() if dtype.kind == "c" else values.real
    return converted(values, dtype)
