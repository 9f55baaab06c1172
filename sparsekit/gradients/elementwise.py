"""Gradients of element-wise ops.

A piecewise constant op has a zero gradient, and operands that tie for a maximum or minimum get half
each.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.recording import decomposition, non_differentiable, refused
from sparsekit.gradients.local_rule import conj, elementwise_gradient, holomorphic, zero_gradient
from sparsekit.ops.elementwise import (
    arithmetic,
    bitwise,
    complex_parts,
    logic,
    powers,
    rounding,
    trigonometry,
    ufuncs,
    updates,
    where_clip,
)
from sparsekit.ops.elementwise.arithmetic import add, divide, multiply
from sparsekit.ops.elementwise.routes import evaluate
from sparsekit.ops.shape.shapes import unsqueeze
from sparsekit.storage.annotations import OperandLike
from sparsekit.storage.arrays import Array


def _maximum_gradient(grad: Array, larger: Array, smaller: Array) -> Array:
    """Return the gradient of ``maximum(larger, smaller)`` for ``larger``; a tie gets half."""
    return np.where(larger == smaller, grad / 2, np.where(larger < smaller, 0, grad))


elementwise_gradient(arithmetic.add, x=lambda grad: grad, y=lambda grad: grad)
elementwise_gradient(arithmetic.subtract, x=lambda grad: grad, y=lambda grad: -grad)
elementwise_gradient(
    arithmetic.multiply,
    x=lambda grad, y: grad * conj(y),
    y=lambda grad, x: grad * conj(x),
)
elementwise_gradient(
    arithmetic.divide,
    x=lambda grad, y: grad / conj(y),
    y=lambda grad, y, result: -grad * conj(result / y),
)
elementwise_gradient(
    arithmetic.maximum,
    x=lambda grad, x, y: _maximum_gradient(grad, x, y),
    y=lambda grad, x, y: _maximum_gradient(grad, y, x),
)
elementwise_gradient(
    arithmetic.minimum,
    x=lambda grad, x, y: _maximum_gradient(grad, y, x),
    y=lambda grad, x, y: _maximum_gradient(grad, x, y),
)


elementwise_gradient(arithmetic.floor_divide, x=zero_gradient, y=zero_gradient)
elementwise_gradient(
    arithmetic.remainder, x=lambda grad: grad, y=lambda grad, x, y: -grad * np.floor_divide(x, y)
)


def _angle(grad: Array, x: Array) -> Array:
    return np.where(x == 0, 0, grad * 1j / conj(x)) if x.dtype.kind == "c" else zero_gradient(grad)


def _sign(grad: Array, x: Array) -> Array:
    """Return the gradient of `sign`, which for complex ``x`` is ``exp(1j * angle(x))``."""
    return _angle(np.imag(grad * conj(np.sign(x))), x)


elementwise_gradient(arithmetic.neg, x=lambda grad: -grad)
elementwise_gradient(arithmetic.abs, x=lambda grad, x: grad * np.sign(x))
elementwise_gradient(arithmetic.sign, x=_sign)
elementwise_gradient(complex_parts.conj, x=lambda grad: conj(grad))
elementwise_gradient(complex_parts.real, x=lambda grad: grad)
elementwise_gradient(
    complex_parts.imag, x=lambda grad, x: grad * 1j if x.dtype.kind == "c" else zero_gradient(grad)
)
elementwise_gradient(complex_parts.angle, x=_angle)
_op: Callable[..., object]
for _op in (rounding.floor, rounding.ceil, rounding.trunc, rounding.round, rounding.rint):
    elementwise_gradient(_op, x=zero_gradient)


holomorphic(powers.square, lambda x: 2 * x)
holomorphic(powers.sqrt, lambda result: 0.5 / result)
holomorphic(powers.exp, lambda result: result)
holomorphic(powers.expm1, lambda x: evaluate(np.exp, x))
holomorphic(powers.log, lambda x: 1 / x)
holomorphic(powers.log1p, lambda x: 1 / (1 + x))


def _pow_base(grad: Array, x: Array, factor: Array) -> Array:
    lowered = factor * 1.0 - (factor != 0)  # x ** 0 has a zero derivative, even at zero
    return cast(Array, grad * conj(factor * evaluate(np.power, x, lowered)))


def _pow_exponent(grad: Array, x: Array, result: Array) -> Array:
    base = x + (x == 0) * result.dtype.type(1)  # 0 ** factor has a zero derivative
    return cast(Array, grad * conj(result * evaluate(np.log, base)))


elementwise_gradient(powers.pow, x=_pow_base, factor=_pow_exponent)


holomorphic(trigonometry.sin, lambda x: evaluate(np.cos, x))
holomorphic(trigonometry.cos, lambda x: -evaluate(np.sin, x))
holomorphic(trigonometry.tan, lambda result: 1 + result * result)
holomorphic(trigonometry.asin, lambda x: 1 / np.sqrt((1 - x) * (1 + x)))
holomorphic(trigonometry.acos, lambda x: -1 / np.sqrt((1 - x) * (1 + x)))
holomorphic(trigonometry.atan, lambda x: 1 / (1 + x * x))
holomorphic(trigonometry.sinh, lambda x: evaluate(np.cosh, x))
holomorphic(trigonometry.cosh, lambda x: evaluate(np.sinh, x))
holomorphic(trigonometry.tanh, lambda result: (1 - result) * (1 + result))
# These two use the result, since x * x could overflow.
holomorphic(trigonometry.asinh, lambda result: 1 / evaluate(np.cosh, result))
holomorphic(trigonometry.acosh, lambda result: 1 / evaluate(np.sinh, result))
holomorphic(trigonometry.atanh, lambda x: 1 / ((1 - x) * (1 + x)))
holomorphic(trigonometry.deg2rad, lambda x: math.pi / 180)
holomorphic(trigonometry.rad2deg, lambda x: 180 / math.pi)


def _clip_min(grad: Array, x: Array, min: Array, result: Array) -> Array:
    return np.where((result != x) & (result == min), grad, 0)


def _clip_max(grad: Array, x: Array, min: Array, result: Array) -> Array:
    is_bound = result != x if min is None else (result != x) & (result != min)
    return np.where(is_bound, grad, 0)


def _nan_to_num(grad: Array, x: Array) -> Array:
    """Pass the gradient on only for the real and imaginary parts that are finite."""
    real = np.where(np.isfinite(np.real(x)), np.real(grad), 0)
    return real + 1j * np.where(np.isfinite(x.imag), grad.imag, 0) if x.dtype.kind == "c" else real


non_differentiable(where_clip.where, "condition")
elementwise_gradient(
    where_clip.where,
    x=lambda grad, condition: np.where(condition, grad, 0),
    y=lambda grad, condition: np.where(condition, 0, grad),
)
elementwise_gradient(
    where_clip.clip,
    x=lambda grad, x, result: np.where(result == x, grad, 0),
    min=_clip_min,
    max=_clip_max,
)
elementwise_gradient(where_clip.nan_to_num, x=_nan_to_num)


# These give bools or integers.
for _op in (logic.isnan, logic.isinf, logic.isfinite, logic.logical_not, bitwise.bitwise_not):
    non_differentiable(_op, "x")
for _op in (
    *(logic.equal, logic.not_equal, logic.allclose),
    *(logic.less_than, logic.less_equal, logic.greater_than, logic.greater_equal),
    *(logic.logical_and, logic.logical_or, logic.logical_xor),
    *(bitwise.bitwise_and, bitwise.bitwise_or, bitwise.bitwise_xor),
):
    non_differentiable(_op, "x", "y")


@decomposition(updates.addcmul)
def _addcmul(
    input: OperandLike, tensor1: OperandLike, tensor2: OperandLike, value: OperandLike
) -> Any:
    return add(input, multiply(multiply(value, tensor1), tensor2))


@decomposition(updates.addcdiv)
def _addcdiv(
    input: OperandLike, tensor1: OperandLike, tensor2: OperandLike, value: OperandLike
) -> Any:
    return add(input, divide(multiply(value, tensor1), tensor2))


@decomposition(updates.addr)
def _addr(
    input: OperandLike, vec1: OperandLike, vec2: OperandLike, beta: OperandLike, alpha: OperandLike
) -> Any:
    updates.check_vectors(data_of(vec1).shape, data_of(vec2).shape)
    return add(multiply(beta, input), multiply(alpha, multiply(unsqueeze(vec1, 1), vec2)))


refused(ufuncs.apply_ufunc, "x")
non_differentiable(bitwise.left_shift, "x", "y")
non_differentiable(bitwise.right_shift, "x", "y")
