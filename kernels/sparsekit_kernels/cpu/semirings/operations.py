"""The two operations of a semiring, as functions that kernels inline."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sparsekit_kernels.cpu.elementwise import scalar_function
from sparsekit_kernels.cpu.reduce.fold import identity
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, inline
from sparsekit_kernels.runtime.compile.foreign import Foreign, call_foreign
from sparsekit_kernels.runtime.simd.intrinsics import as_item, plus, select, times

Function: TypeAlias = Callable[..., Any]
# The fold's identity; an empty array of the dtype in which factors combine; and the address of a
# user's function, with an empty array of the dtype that it returns.
State: TypeAlias = tuple[Array, Array, int, Array]


class Semiring(NamedTuple):
    """The operations of a semiring, and the ``state`` that kernels pass to ``term``.

    ``term(a, b, state)`` combines two factors into a number of `dtype`, and ``fold(term, total)``
    returns the next total.
    """

    term: Function
    fold: Function
    state: State

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.state[0].dtype

    @property
    def is_foreign(self) -> bool:
        """Whether ``term`` calls a user's compiled function."""
        return bool(self.state[2])


def semiring(
    ufunc: np.ufunc, dtype: np.dtype[Any], combine: str | Foreign, operands: np.dtype[Any]
) -> Semiring:
    """Return the semiring that combines in the dtype ``operands`` and folds in ``dtype``.

    ``ufunc`` is the fold: ``np.add``, ``np.minimum`` or ``np.maximum``.
    """
    name, address, returned = (
        (combine, 0, operands) if isinstance(combine, str) else ("foreign", *combine[:2])
    )
    fold = plus if ufunc is np.add else scalar_function(ufunc, dtype)
    state = (
        np.array([identity(ufunc, dtype)]),
        np.empty(0, operands),
        address,
        np.empty(0, returned),
    )
    term = _term(name, operands)
    if name in ("add", "multiply") and dtype.kind in "iu" and state[0][0] != 0:
        term = _keeping_infinity(term, name == "add")
    return Semiring(term, fold, state)  # type: ignore[arg-type]


@functools.cache
def _keeping_infinity(term: Function, is_sum: bool) -> Function:
    """Return an integer ``term`` for which the identity of min or max acts as infinity.

    That identity is the dtype's largest or smallest number, which would otherwise wrap around.
    """

    @inline
    def keeping_infinity(a: Numeric, b: Numeric, state: State) -> Numeric:
        x, y, infinity = as_item(state[0], a), as_item(state[0], b), state[0][0]
        is_infinite = (x == infinity) & (is_sum | (y > 0)) | (y == infinity) & (is_sum | (x > 0))
        return select(is_infinite, infinity, term(a, b, state))

    return keeping_infinity


@functools.cache
def _term(name: str, operands: np.dtype[Any]) -> Function:
    """Return the inlined function that combines two factors by the operation ``name``."""
    if name in _WITHOUT_ARITHMETIC:
        return _WITHOUT_ARITHMETIC[name]
    ufunc = getattr(np, name)
    operation: Any = {np.add: plus, np.multiply: times}.get(ufunc) or scalar_function(
        ufunc, operands
    )

    @inline
    def arithmetic(a: Numeric, b: Numeric, state: State) -> Numeric:
        return as_item(state[0], operation(as_item(state[1], a), as_item(state[1], b)))

    return arithmetic


@inline
def _first(a: Numeric, b: Numeric, state: State) -> Numeric:
    return as_item(state[0], a)


@inline
def _second(a: Numeric, b: Numeric, state: State) -> Numeric:
    return as_item(state[0], b)


@inline
def _one(a: Numeric, b: Numeric, state: State) -> Numeric:
    return as_item(state[0], 1)


@inline
def _foreign(a: Numeric, b: Numeric, state: State) -> Numeric:
    """Combine two factors by the user's function, whose address is in ``state``."""
    pair = as_item(state[1], a), as_item(state[1], b)
    return as_item(state[0], call_foreign(state[2], state[3], pair))


_WITHOUT_ARITHMETIC = {"first": _first, "second": _second, "one": _one, "foreign": _foreign}


@inline
def is_winner(term: Numeric, extreme: Numeric) -> Numeric:
    """Return whether a term is the minimum or maximum of its cell. NaN always is."""
    return (term == extreme) | (term != term)


@inline
def _times_other(grad: Numeric, own: Numeric, other: Numeric) -> Numeric:
    return times(other, grad)


@inline
def _unchanged(grad: Numeric, own: Numeric, other: Numeric) -> Numeric:
    return grad


@inline
def _if_smaller(grad: Numeric, own: Numeric, other: Numeric) -> Numeric:
    """Return the gradient of ``minimum(own, other)`` for ``own``. A tie gets half."""
    return select(own == other, times(0.5, grad), select(own > other, times(0, grad), grad))


@inline
def _if_larger(grad: Numeric, own: Numeric, other: Numeric) -> Numeric:
    """Return the gradient of ``maximum(own, other)`` for ``own``. A tie gets half."""
    return _if_smaller(grad, other, own)


# For each combination, the gradient of its first factor. Those not listed ignore that factor.
SLOPES = {
    "multiply": _times_other,
    "add": _unchanged,
    "first": _unchanged,
    "minimum": _if_smaller,
    "maximum": _if_larger,
}
