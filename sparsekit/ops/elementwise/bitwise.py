"""The ops behind the operators ``&``, ``|``, ``^``, ``~``, ``<<`` and ``>>``."""

from typing import Any

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand, OperandOrNumber, Out
from sparsekit.dispatch.results import Broadcast, Same
from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.storage.sparse import Data


def _bitwise(on_integers: np.ufunc, on_bool: np.ufunc, *operands: Any) -> Data:
    """Apply a bitwise ufunc or, to bools, the equivalent logical ufunc, which has a kernel."""
    is_bool = np.result_type(*(getattr(one, "dtype", one) for one in operands)).kind == "b"
    return elementwise(on_bool if is_bool else on_integers, *operands)


@op(np.bitwise_and, export=None, operator="and", gpu=True)
def bitwise_and(x: OperandOrNumber, y: OperandOrNumber, *, out: Out = None) -> Broadcast:
    return _bitwise(np.bitwise_and, np.logical_and, x, y)


@op(np.bitwise_or, export=None, operator="or", gpu=True)
def bitwise_or(x: OperandOrNumber, y: OperandOrNumber, *, out: Out = None) -> Broadcast:
    return _bitwise(np.bitwise_or, np.logical_or, x, y)


@op(np.bitwise_xor, export=None, operator="xor", gpu=True)
def bitwise_xor(x: OperandOrNumber, y: OperandOrNumber, *, out: Out = None) -> Broadcast:
    return _bitwise(np.bitwise_xor, np.logical_xor, x, y)


@op(np.invert, export=None, operator="invert", gpu=True)
def bitwise_not(x: Operand, *, out: Out = None) -> Same:
    return _bitwise(np.invert, np.logical_not, x)


@op(np.left_shift, export=None, operator="lshift")
def left_shift(x: OperandOrNumber, y: OperandOrNumber, *, out: Out = None) -> Broadcast:
    return elementwise(np.left_shift, x, y)


@op(np.right_shift, export=None, operator="rshift")
def right_shift(x: OperandOrNumber, y: OperandOrNumber, *, out: Out = None) -> Broadcast:
    return elementwise(np.right_shift, x, y)
