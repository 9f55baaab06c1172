"""Rounding. A sparse result shares its input's pattern."""

import operator

import numpy as np

from sparsekit.dispatch.op import elementwise_op, op
from sparsekit.dispatch.operands import Operand, Out
from sparsekit.dispatch.results import Same
from sparsekit.ops.elementwise.engine import elementwise


@elementwise_op(np.floor)
def floor(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Round each cell down.

    Examples
    --------
    >>> sk.floor(sk.from_dense([0.0, -1.5, 2.5])).to_numpy()
    array([ 0., -2.,  2.])
    """
    return elementwise(np.floor, x, out=out)


@elementwise_op(np.ceil)
def ceil(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Round each cell up.

    Examples
    --------
    >>> sk.ceil(sk.from_dense([0.0, -1.5, 2.5])).to_numpy()
    array([ 0., -1.,  3.])
    """
    return elementwise(np.ceil, x, out=out)


@elementwise_op(np.trunc)
def trunc(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Round each cell toward zero.

    Examples
    --------
    >>> sk.trunc(sk.from_dense([0.0, -1.5, 2.5])).to_numpy()
    array([ 0., -1.,  2.])
    """
    return elementwise(np.trunc, x, out=out)


@elementwise_op(np.round, np.around, aliases=["around"])
def round(x: Operand, decimals: int = 0, name: str | None = None, *, out: Out = None) -> Same:
    """Round each cell to ``decimals`` places, with ties to even.

    Examples
    --------
    >>> sk.round(sk.from_dense([0.0, -1.5, 2.5])).to_numpy()
    array([ 0., -2.,  2.])
    """
    if operator.index(decimals) == 0 and x.dtype.kind == "f":
        return elementwise(np.rint, x, out=out)
    return elementwise(lambda cells: np.round(cells, decimals).copy(), x)


@op(np.rint, export=None, gpu=True)
def rint(x: Operand, *, out: Out = None) -> Same:
    """Round each cell to the nearest whole number. Unlike in `round`, integers give floats."""
    return elementwise(np.rint, x, out=out)
