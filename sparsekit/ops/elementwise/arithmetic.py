"""Arithmetic on any mix of sparse, dense and scalar operands, with NumPy's broadcasting.

A sparse result stores the union of the operands' patterns, unless a function says otherwise.
"""

import numpy as np

from sparsekit.dispatch.op import elementwise_op, op
from sparsekit.dispatch.operands import Operand, OperandOrNumber, Out
from sparsekit.dispatch.results import Broadcast, Same
from sparsekit.ops.elementwise.engine import elementwise


@elementwise_op(np.add, operator="add")
def add(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x + y``. The result is dense if a dense operand makes the unstored cells differ.

    Examples
    --------
    >>> sk.add(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([3, 0, 6, 4])
    """
    return elementwise(np.add, x, y, out=out)


@elementwise_op(np.subtract, operator="sub")
def subtract(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x - y``. The result is dense if a dense operand makes the unstored cells differ.

    Examples
    --------
    >>> sk.subtract(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([-1,  0,  0, -4])
    """
    return elementwise(np.subtract, x, y, out=out)


@elementwise_op(np.multiply, operator="mul")
def multiply(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x * y``, stored only where every sparse operand with a fill of zero is stored.

    Unstored zeros stay zero, even against inf or NaN.

    Examples
    --------
    >>> sk.multiply(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([2, 0, 9, 0])
    """
    return elementwise(np.multiply, x, y, out=out)


@elementwise_op(np.divide, aliases=["true_divide"], operator="truediv")
def divide(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x / y``, in floating point.

    Unstored zeros stay zero when divided by a scalar, a dense operand, or a sparse one that
    broadcasts. Divided by a sparse operand of the full shape, they give a fill of NaN.

    Examples
    --------
    >>> sk.divide(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([0.5, nan, 1. , 0. ])
    """
    return elementwise(np.divide, x, y, out=out)


@elementwise_op(np.maximum)
def maximum(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return the larger of each pair of cells, or NaN if either is NaN.

    Examples
    --------
    >>> sk.maximum(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([2, 0, 3, 4])
    """
    return elementwise(np.maximum, x, y, out=out)


@elementwise_op(np.minimum)
def minimum(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return the smaller of each pair of cells, or NaN if either is NaN.

    Examples
    --------
    >>> sk.minimum(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([1, 0, 3, 0])
    """
    return elementwise(np.minimum, x, y, out=out)


@op(np.floor_divide, export=None, operator="floordiv")
def floor_divide(x: OperandOrNumber, y: OperandOrNumber, *, out: Out = None) -> Broadcast:
    """Return ``x

    y``.
    """
    return elementwise(np.floor_divide, x, y, out=out)


@op(np.remainder, export=None, operator="mod")
def remainder(x: OperandOrNumber, y: OperandOrNumber, *, out: Out = None) -> Broadcast:
    """Return ``x % y``."""
    return elementwise(np.remainder, x, y, out=out)


@elementwise_op(np.negative, aliases=["negative"], operator="neg")
def neg(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return ``-x``.

    Examples
    --------
    >>> sk.neg(sk.from_dense([0, 2])).to_numpy()
    array([ 0, -2])
    """
    return elementwise(np.negative, x, out=out)


@elementwise_op(np.absolute, aliases=["absolute"], operator="abs")
def abs(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return the absolute value of each cell, which is real for complex input.

    Examples
    --------
    >>> sk.abs(sk.from_dense([0, 3 + 4j])).to_numpy()
    array([0., 5.])
    """
    return elementwise(np.absolute, x, out=out)


@elementwise_op(np.sign)
def sign(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return -1, 0 or 1 for real cells, and ``z / abs(z)`` for complex ones.

    Examples
    --------
    >>> sk.sign(sk.from_dense([0.0, -1.5, 2.5])).to_numpy()
    array([ 0., -1.,  1.])
    """
    return elementwise(np.sign, x, out=out)
