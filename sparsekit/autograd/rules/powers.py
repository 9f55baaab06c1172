"""Gradients of powers, roots, exponentials and logarithms."""

from typing import Any

import numpy as np

from sparsekit.autograd.rules.cellwise import cellwise, conj, holomorphic
from sparsekit.ops import powers as ops
from sparsekit.ops.engine.elementwise import evaluate
from sparsekit.storage.arrays import Array

holomorphic(ops.square, lambda x: 2 * x)
holomorphic(ops.sqrt, lambda result: 0.5 / result)
holomorphic(ops.exp, lambda result: result)
holomorphic(ops.expm1, lambda x: evaluate(np.exp, x))
holomorphic(ops.log, lambda x: 1 / x)
holomorphic(ops.log1p, lambda x: 1 / (1 + x))


def _base(grad: Array, x: Any, factor: Any) -> Array:
    lowered = factor * 1.0 - (factor != 0)  # x ** 0 is flat, even at zero
    return grad * conj(factor * evaluate(np.power, x, lowered))


def _exponent(grad: Array, x: Any, result: Array) -> Array:
    base = x + (x == 0) * result.dtype.type(1)  # 0 ** factor is flat too
    return grad * conj(result * evaluate(np.log, base))


cellwise(ops.pow, x=_base, factor=_exponent)
