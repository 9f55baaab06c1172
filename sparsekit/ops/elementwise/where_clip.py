"""Element-wise functions that choose among values."""

import functools

import numpy as np

from sparsekit.dispatch.op import elementwise_op, op
from sparsekit.dispatch.operands import PYTHON_NUMBERS, Choice, Operand, OperandOrNumber, Out
from sparsekit.dispatch.results import Broadcast, Same
from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.storage.annotations import ArrayLike
from sparsekit.storage.arrays import as_array
from sparsekit.storage.sparse import Sparse


@op(method=True, gpu=True)
def where(
    condition: Operand,
    x: Choice,
    y: Choice,
    name: str | None = None,
    *,
    out: Out = None,
) -> Broadcast:
    """Return ``x`` where ``condition`` is nonzero, and ``y`` elsewhere.

    Examples
    --------
    >>> a = sk.from_dense([0, -2, 5])
    >>> sk.where(a > 0, a, 9).to_numpy()
    array([9, 9, 5])
    """
    return elementwise(np.where, condition, x, y)


@elementwise_op()
def clip(
    x: Operand,
    min: OperandOrNumber | None = None,
    max: OperandOrNumber | None = None,
    name: str | None = None,
    *,
    out: Out = None,
) -> Broadcast:
    """Limit each cell, stored or not, to the range from ``min`` to ``max``. None is no limit.

    Examples
    --------
    >>> sk.clip(sk.from_dense([0, -2, 5]), -1, 3).to_numpy()
    array([ 0, -1,  3])
    """
    return elementwise(np.clip, x, min, max)


@elementwise_op()
def nan_to_num(
    x: Operand,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
    name: str | None = None,
    *,
    out: Out = None,
) -> Same:
    """Replace NaN, and each infinity: by default with the largest finite number of its sign.

    Examples
    --------
    >>> a = sk.from_dense([2.0, 0.0])
    >>> sk.nan_to_num(a / a).to_numpy()
    array([1., 0.])
    """
    for label, given in (("nan", nan), ("posinf", posinf), ("neginf", neginf)):
        is_plain = given is None or type(given) in PYTHON_NUMBERS
        if not is_plain and (shape := as_array(given).shape) and isinstance(x, Sparse):
            raise ValueError(
                f"{label} has shape {shape}, but a sparse tensor takes one number; use where()"
            )
    return elementwise(functools.partial(np.nan_to_num, nan=nan, posinf=posinf, neginf=neginf), x)
