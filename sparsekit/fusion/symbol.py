"""The data that `fuse` traces a function with: a sparse result that is yet to be computed."""

import itertools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from sparsekit.ops.elementwise.engine import fill_or_self, zero_keepers
from sparsekit.ops.elementwise.routes import evaluate
from sparsekit.storage.arrays import Array, DType, broadcasts_to, differs
from sparsekit.storage.places import CPU, is_on_cpu
from sparsekit.storage.sparse import Sparse, Traced

_SERIALS = itertools.count()


class UnfusableError(Exception):
    """The call is in order, but one pass over patterns of one shape cannot compute it."""


REFUSALS = ContextVar("refusals", default=0)


def refusal(error: Exception) -> Exception:
    """Count an error that only tracing causes, since the user's function might catch it."""
    REFUSALS.set(REFUSALS.get() + 1)
    return error


def not_compilable(reason: str) -> Exception:
    return refusal(TypeError(reason))


class Symbol(Traced):
    """``function(*operands)``, with a shape, a dtype and a fill, but no pattern or values.

    Operands are symbols, sparse data, arrays and numbers. ``keepers`` are the positions of those
    whose unstored zeros stay zero. A symbol without a function stands for its one operand, and
    ``np.astype`` converts its one operand to the symbol's dtype.

    One that ``is_dense``, such as ``x + column``, has no true fill. It is computed only at the
    cells of a sparse result that it goes into.
    """

    place = CPU

    def __init__(
        self,
        function: Callable[..., Any] | None,
        operands: Sequence[Any],
        fill: Any,
        keepers: Sequence[int] = (),
        index_dtype: DType | None = None,
        is_dense: bool = False,
    ) -> None:
        sparse = [one for one in operands if isinstance(one, Sparse)]
        first, self.is_dense = min(sparse, key=is_dense_symbol), is_dense
        self.function, self.operands, self.keepers = function, operands, keepers
        self.fill, self.dtype = fill, np.dtype(fill.dtype)
        self.index_dtype = index_dtype or first.index_dtype
        self.shape, self.ndim, self.sparse_dim = first.shape, first.ndim, first.ndim
        self.model: Sparse = first.model if isinstance(first, Symbol) else first  # for the layout
        self.serial = next(_SERIALS)  # greater than those of its operands

    @property
    def is_pruned(self) -> bool:
        """Whether it is a bool that a function computes, which stores no cell equal to its fill."""
        return bool(self.dtype == bool and self.function not in (None, np.astype))

    def apply(self, function: Callable[..., Any], operands: Sequence[Any]) -> "Symbol":
        require_fusable(operands)
        given = [
            _frozen(one, self.model) if isinstance(one, np.ndarray) else one for one in operands
        ]
        eager = [np.array([one.fill]) if is_dense_symbol(one) else one for one in given]
        keepers = zero_keepers(function, eager, self.shape)
        are_dense = [is_dense_symbol(one) for one in given if isinstance(one, Sparse)]
        fills = [*map(fill_or_self, given)]
        if keepers or any(are_dense):  # a sample finds the dtype
            fills = [one.dtype.type(1) if np.ndim(one) else one for one in fills]
        try:
            unstored = evaluate(function, *fills)
        except ValueError:  # whether a fill that NumPy refuses matters depends on the pattern
            raise refusal(UnfusableError()) from None
        fill = unstored.flat[0]
        if keepers:
            return Symbol(function, given, fill.dtype.type(0), keepers)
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


def is_dense_symbol(operand: Any) -> bool:
    return isinstance(operand, Symbol) and operand.is_dense


def _frozen(array: Array, model: Sparse) -> Any:
    """A copy, since the function may go on to change it; unless that outweighs the entries."""
    if not array.ndim:
        return array.copy()  # not a scalar, which `where` would take for a plain number
    if not 0 < array.size <= model.unordered_values.size + sum(model.shape):
        raise refusal(UnfusableError())
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def require_fusable(operands: Sequence[Any]) -> None:
    """Pass numbers, flat sparse data of one shape on the CPU, and arrays that broadcast to that."""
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
