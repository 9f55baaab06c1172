"""Gradients of signs, roundings and parts of complex numbers. That of a step is zero."""

import numpy as np

from sparsekit.autograd.rules.cellwise import cellwise, conj, zero_slope
from sparsekit.ops import parts as ops
from sparsekit.storage.arrays import Array


def _angle(grad: Array, x: Array) -> Array:
    return np.where(x == 0, 0, grad * 1j / conj(x)) if x.dtype.kind == "c" else zero_slope(grad)


def _sign(grad: Array, x: Array) -> Array:
    """A complex sign is ``exp(1j * angle(x))``."""
    return _angle(np.imag(grad * conj(np.sign(x))), x)


cellwise(ops.neg, x=lambda grad: -grad)
cellwise(ops.abs, x=lambda grad, x: grad * np.sign(x))
cellwise(ops.sign, x=_sign)
cellwise(ops.conj, x=lambda grad: conj(grad))
cellwise(ops.real, x=lambda grad: grad)
cellwise(ops.imag, x=lambda grad, x: grad * 1j if x.dtype.kind == "c" else zero_slope(grad))
cellwise(ops.angle, x=_angle)
for _step in (ops.floor, ops.ceil, ops.trunc, ops.round):
    cellwise(_step, x=zero_slope)
