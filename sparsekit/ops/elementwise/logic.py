"""Tests, comparisons and logical functions. A sparse result stores no cell equal to its fill."""

import functools
import math
from typing import Any

import numpy as np

from sparsekit.dispatch.op import elementwise_op, op
from sparsekit.dispatch.operands import PYTHON_NUMBERS, Operand, OperandOrNumber, Out
from sparsekit.dispatch.results import Broadcast, Same
from sparsekit.ops.elementwise.engine import elementwise, stored_and_unstored
from sparsekit.ops.elementwise.routes import evaluate
from sparsekit.storage.annotations import ArrayLike
from sparsekit.storage.arrays import as_array
from sparsekit.storage.sparse import Sparse


@elementwise_op(np.isnan)
def isnan(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return whether each cell is NaN.

    Examples
    --------
    >>> sk.isnan(sk.from_dense([0.0, np.nan, np.inf])).to_numpy()
    array([False,  True, False])
    """
    return elementwise(np.isnan, x, out=out)


@elementwise_op(np.isinf)
def isinf(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return whether each cell is infinite.

    Examples
    --------
    >>> sk.isinf(sk.from_dense([0.0, np.nan, np.inf])).to_numpy()
    array([False, False,  True])
    """
    return elementwise(np.isinf, x, out=out)


@elementwise_op(np.isfinite)
def isfinite(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return whether each cell is neither NaN nor infinite.

    Examples
    --------
    >>> sk.isfinite(sk.from_dense([0.0, np.nan, np.inf])).to_numpy()
    array([ True, False, False])
    """
    return elementwise(np.isfinite, x, out=out)


@elementwise_op(np.logical_not)
def logical_not(x: Operand, name: str | None = None, *, out: Out = None) -> Same:
    """Return whether each cell is zero.

    Examples
    --------
    >>> sk.logical_not(sk.from_dense([0, 2])).to_numpy()
    array([ True, False])
    """
    return elementwise(np.logical_not, x, out=out)


@elementwise_op(np.logical_and)
def logical_and(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return whether both cells are nonzero.

    Examples
    --------
    >>> sk.logical_and(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([ True, False,  True, False])
    """
    return elementwise(np.logical_and, x, y, out=out)


@elementwise_op(np.logical_or)
def logical_or(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return whether either cell is nonzero.

    Examples
    --------
    >>> sk.logical_or(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([ True, False,  True,  True])
    """
    return elementwise(np.logical_or, x, y, out=out)


@elementwise_op(np.logical_xor)
def logical_xor(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return whether exactly one of the cells is nonzero.

    Examples
    --------
    >>> sk.logical_xor(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([False, False, False,  True])
    """
    return elementwise(np.logical_xor, x, y, out=out)


@elementwise_op(np.equal, operator="eq")
def equal(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x == y``. Cells that neither stores are equal, so the fill is True.

    Examples
    --------
    >>> sk.equal(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([False,  True,  True, False])
    """
    return elementwise(np.equal, x, y, out=out)


@elementwise_op(np.not_equal, operator="ne")
def not_equal(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x != y``.

    Examples
    --------
    >>> sk.not_equal(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([ True, False, False,  True])
    """
    return elementwise(np.not_equal, x, y, out=out)


@elementwise_op(np.less, aliases=["less"], operator="lt")
def less_than(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x < y``.

    Examples
    --------
    >>> sk.less_than(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([ True, False, False,  True])
    """
    return elementwise(np.less, x, y, out=out)


@elementwise_op(np.less_equal, operator="le")
def less_equal(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x <= y``.

    Examples
    --------
    >>> sk.less_equal(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([ True,  True,  True,  True])
    """
    return elementwise(np.less_equal, x, y, out=out)


@elementwise_op(np.greater, aliases=["greater"], operator="gt")
def greater_than(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x > y``.

    Examples
    --------
    >>> sk.greater_than(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([False, False, False, False])
    """
    return elementwise(np.greater, x, y, out=out)


@elementwise_op(np.greater_equal, operator="ge")
def greater_equal(
    x: OperandOrNumber, y: OperandOrNumber, name: str | None = None, *, out: Out = None
) -> Broadcast:
    """Return ``x >= y``.

    Examples
    --------
    >>> sk.greater_equal(sk.from_dense([1, 0, 3, 0]), sk.from_dense([2, 0, 3, 4])).to_numpy()
    array([False,  True,  True, False])
    """
    return elementwise(np.greater_equal, x, y, out=out)


@op(np.allclose, method=True)
def allclose(
    x: OperandOrNumber,
    y: OperandOrNumber,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
    name: str | None = None,
) -> bool:
    """Return whether ``abs(x - y) <= atol + rtol * abs(y)`` in every cell, stored or not.

    Examples
    --------
    >>> sk.allclose(sk.from_dense([1.0, 0.0]), [1.0 + 1e-9, 1e-12])
    True
    """
    is_close = functools.partial(np.isclose, equal_nan=equal_nan)
    # As in NumPy, an array of tolerances broadcasts like any other operand.
    given: tuple[Any, Any] = rtol, atol
    tolerances = [one if type(one) in PYTHON_NUMBERS else as_array(one) for one in given]
    if not isinstance(x, Sparse) and not isinstance(y, Sparse):
        return bool(evaluate(is_close, x, y, *tolerances).all())
    result, unstored = stored_and_unstored(is_close, (x, y, *tolerances))
    is_full = result.values.size == math.prod(result.shape)
    return bool(unstored is None and result.values.all() and (result.fill or is_full))
