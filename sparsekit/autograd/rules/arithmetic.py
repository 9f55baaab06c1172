"""Gradients of arithmetic. Operands that tie for a maximum or minimum get half each."""

from typing import Any

import numpy as np

from sparsekit.autograd.rules.cellwise import cellwise, conj
from sparsekit.ops import arithmetic as ops
from sparsekit.storage.arrays import Array


def _share(grad: Array, larger: Any, smaller: Any) -> Array:
    return np.where(larger == smaller, grad / 2, np.where(larger < smaller, 0, grad))


cellwise(ops.add, x=lambda grad: grad, y=lambda grad: grad)
cellwise(ops.subtract, x=lambda grad: grad, y=lambda grad: -grad)
cellwise(
    ops.multiply, np.multiply, x=lambda grad, y: grad * conj(y), y=lambda grad, x: grad * conj(x)
)
cellwise(
    ops.divide,
    np.divide,
    x=lambda grad, y: grad / conj(y),
    y=lambda grad, y, result: -grad * conj(result / y),
)
cellwise(
    ops.maximum, x=lambda grad, x, y: _share(grad, x, y), y=lambda grad, x, y: _share(grad, y, x)
)
cellwise(
    ops.minimum, x=lambda grad, x, y: _share(grad, y, x), y=lambda grad, x, y: _share(grad, x, y)
)
