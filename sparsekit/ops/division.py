"""What the operators ``//`` and ``%`` call."""

from typing import Any

import numpy as np

from sparsekit.autograd.operands import OperandOrNumber, Out
from sparsekit.autograd.primitive import primitive
from sparsekit.ops.engine.elementwise import elementwise


@primitive
def floor_divide(x: OperandOrNumber, y: OperandOrNumber, *, out: Out = None) -> Any:
    return elementwise(np.floor_divide, x, y, out=out)


@primitive
def remainder(x: OperandOrNumber, y: OperandOrNumber, *, out: Out = None) -> Any:
    return elementwise(np.remainder, x, y, out=out)
