"""Powers, roots, exponentials and logarithms."""

import math
from typing import Any

import numpy as np

from sparsekit.dispatch.op import elementwise_op
from sparsekit.dispatch.operands import Operand, OperandOrNumber, Out
from sparsekit.dispatch.results import Broadcast, Same
from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.storage.sparse import COO, CSR, Sparse


@elementwise_op(np.square)
def square(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the square of each cell.

    Examples
    --------
    >>> sk.square(sk.from_dense([0, -3])).to_numpy()
    array([0, 9])
    """
    return elementwise(np.square, x, out=out)


@elementwise_op(np.sqrt)
def sqrt(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the square root of each cell; NaN for negative real input.

    Examples
    --------
    >>> sk.sqrt(sk.from_dense([0.0, 9.0])).to_numpy()
    array([0., 3.])
    """
    return elementwise(np.sqrt, x, out=out)


@elementwise_op(np.exp)
def exp(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the exponential of each cell. A fill of 0 becomes 1; `expm1` keeps it.

    Examples
    --------
    >>> sk.exp(sk.from_dense([0.0, 1.0])).to_numpy()
    array([1.        , 2.71828183])
    """
    return elementwise(np.exp, x, out=out)


@elementwise_op(np.expm1)
def expm1(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return ``exp(x) - 1``, accurate near zero.

    Examples
    --------
    >>> sk.expm1(sk.from_dense([0.0, 1.0])).to_numpy()
    array([0.        , 1.71828183])
    """
    return elementwise(np.expm1, x, out=out)


@elementwise_op(np.log)
def log(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the natural logarithm of each cell. A fill of 0 becomes -inf; `log1p` keeps it.

    Examples
    --------
    >>> sk.log(sk.from_dense([0.0, 2.0])).to_numpy()
    array([      -inf, 0.69314718])
    """
    return elementwise(np.log, x, out=out)


@elementwise_op(np.log1p)
def log1p(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return ``log(1 + x)``, accurate near zero.

    Examples
    --------
    >>> sk.log1p(sk.from_dense([0.0, 1.0])).to_numpy()
    array([0.        , 0.69314718])
    """
    return elementwise(np.log1p, x, out=out)


@elementwise_op(np.power, aliases=["power"], operator="pow")
def pow(
    x: OperandOrNumber, factor: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x ** factor``, for unstored cells too: a fill of 0 to the power 0 is 1.

    Examples
    --------
    >>> sk.pow(sk.from_dense([0, 3]), 2).to_numpy()
    array([0, 9])
    """
    if isinstance(factor, COO | CSR) and _has_unused_negative_fill(factor):
        # No cell holds this fill, and NumPy would refuse it as a power of an integer.
        factor = factor.with_values(factor.values, factor.dtype.type(0))
    if 0 in getattr(x, "shape", ()) or 0 in getattr(factor, "shape", ()):
        factor = _nonnegative_exponent(x, factor)
    return elementwise(np.power, x, factor, out=out)


def _has_unused_negative_fill(x: Sparse) -> bool:
    """Return whether ``x`` stores every cell and has a negative integer fill."""
    return bool(x.values.size == math.prod(x.shape) and x.dtype.kind == "i" and x.fill < 0)


def _nonnegative_exponent(x: Any, factor: Any) -> Any:
    """Clamp an integer exponent at zero, for a result that has no cells.

    NumPy refuses negative powers of integers only where there is a cell to compute, so computing
    the fill must not raise either.
    """
    if np.result_type(*(getattr(one, "dtype", one) for one in (x, factor))).kind != "i":
        return factor
    if isinstance(factor, int):
        return max(factor, 0)
    return elementwise(np.maximum, factor, factor.dtype.type(0))
