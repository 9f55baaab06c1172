"""Symbols: the placeholders for sparse data with which `fuse` traces a function."""

import itertools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from sparsekit.ops.elementwise.engine import fill_or_self, zero_preserving_operands
from sparsekit.ops.elementwise.masking import TESTS
from sparsekit.ops.elementwise.routes import evaluate
from sparsekit.storage.arrays import Array, DType, broadcasts_to, differs
from sparsekit.storage.places import CPU, is_on_cpu
from sparsekit.storage.sparse import Sparse, Traced

_SERIALS = itertools.count()


class UnfusableError(Exception):
    """The call is valid but cannot be fused, so the function must run as it is."""


REFUSALS = ContextVar("refusals", default=0)


def refusal(error: Exception) -> Exception:
    """Count and return an error that only tracing causes, as the user's function may catch it."""
    REFUSALS.set(REFUSALS.get() + 1)
    return error


def not_compilable(reason: str) -> Exception:
    """Return the TypeError for an operation that cannot be traced."""
    return refusal(TypeError(reason))


class Symbol(Traced):
    """A node of the traced expression: ``function(*operands)``, which is not computed yet.

    It has a shape, a dtype and a fill, but no pattern or values. Operands are symbols, sparse data,
    arrays and numbers. ``zero_preserving`` holds the positions of the operands whose unstored zeros
    stay zero. A symbol without a function stands for its one operand, and ``np.astype`` converts
    its one operand to the symbol's dtype.

    A symbol that ``is_dense``, such as ``x + column``, has no true fill. It is computed only at the
    cells of a sparse result that uses it.
    """

    place = CPU

    def __init__(
        self,
        function: Callable[..., Any] | None,
        operands: Sequence[Any],
        fill: Any,
        zero_preserving: Sequence[int] = (),
        index_dtype: DType | None = None,
        is_dense: bool = False,
    ) -> None:
        sparse = [one for one in operands if isinstance(one, Sparse)]
        first, self.is_dense = min(sparse, key=is_dense_symbol), is_dense
        self.function, self.operands, self.zero_preserving = function, operands, zero_preserving
        self.fill, self.dtype = fill, np.dtype(fill.dtype)
        self.index_dtype = index_dtype or first.index_dtype
        self.shape, self.ndim, self.sparse_dim = first.shape, first.ndim, first.ndim
        self.model: Sparse = first.model if isinstance(first, Symbol) else first  # for the layout
        self.serial = next(_SERIALS)  # greater than those of its operands

    @property
    def is_pruned(self) -> bool:
        """Whether this is a computed bool result, which stores no cell equal to its fill."""
        return bool(self.dtype == bool and self.function not in (None, np.astype, *TESTS))

    def apply(self, function: Callable[..., Any], operands: Sequence[Any]) -> "Symbol":
        require_fusable(operands)
        given = [
            _snapshot(one, self.model) if isinstance(one, np.ndarray) else one for one in operands
        ]
        eager = [np.array([one.fill]) if is_dense_symbol(one) else one for one in given]
        zero_preserving = zero_preserving_operands(function, eager, self.shape)
        are_dense = [is_dense_symbol(one) for one in given if isinstance(one, Sparse)]
        fills = [*map(fill_or_self, given)]
        if zero_preserving or any(are_dense):  # only the dtype is needed
            fills = [one.dtype.type(1) if np.ndim(one) else one for one in fills]
        try:
            unstored = evaluate(function, *fills)
        except ValueError:  # whether a fill that NumPy refuses matters depends on the pattern
            raise refusal(UnfusableError()) from None
        fill = unstored.flat[0]
        if zero_preserving:
            return Symbol(function, given, fill.dtype.type(0), zero_preserving)
        is_dense = any(are_dense) or bool(unstored.ndim and differs(unstored, fill).any())
        if is_dense and not all(are_dense) and function not in (np.add, np.subtract):
            raise refusal(UnfusableError())  # the values decide whether the result is sparse
        return Symbol(function, given, fill, is_dense=is_dense)

    def astype(self, fill: Any, index_dtype: DType | None) -> "Symbol":
        return Symbol(np.astype, [self], fill, (), index_dtype, self.is_dense)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # a protocol that NumPy or Python is probing for
            raise AttributeError(name)
        raise not_compilable(
            "only element-wise operations can be compiled; reduce, multiply matrices, index, "
            "convert, set a fill or read stored entries outside the function"
        )


def is_dense_symbol(operand: object) -> bool:
    return isinstance(operand, Symbol) and operand.is_dense


def _snapshot(array: Array, model: Sparse) -> Any:
    """Copy a dense operand, since the traced function may change it later.

    Raises `UnfusableError` if the array is empty, or larger than the entries and axes of ``model``.
    """
    if not array.ndim:
        return array.copy()  # not a scalar, which `where` would take for a plain number
    if not 0 < array.size <= model.unordered_values.size + sum(model.shape):
        raise refusal(UnfusableError())
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def require_fusable(operands: Sequence[Any]) -> None:
    """Raise `UnfusableError` unless the fused kernels can take these operands.

    They take numbers, sparse data of one shape on the CPU without dense blocks, and arrays that
    broadcast to that shape.
    """
    shapes, dense = set(), []
    for one in operands:
        if isinstance(one, Sparse) and one.sparse_dim == one.ndim and is_on_cpu(one):
            shapes.add(one.shape)
        elif isinstance(one, np.ndarray):
            dense.append(one.shape)
        elif getattr(one, "ndim", 0):
            raise refusal(UnfusableError())
    if len(shapes) != 1 or not all(broadcasts_to(one, *shapes) for one in dense):
        raise refusal(UnfusableError())
