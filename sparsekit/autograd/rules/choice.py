"""Gradients of the element-wise choices: each cell's goes to the operand that it came from."""

from typing import Any

import numpy as np

from sparsekit.autograd.recording import gradient, non_differentiable
from sparsekit.autograd.rules.cellwise import cellwise, onto
from sparsekit.ops import choice as ops
from sparsekit.storage.arrays import Array


def _lower_bound(grad: Array, x: Any, min: Any, result: Array) -> Array:
    return np.where((result != x) & (result == min), grad, 0)


def _upper_bound(grad: Array, x: Any, min: Any, result: Array) -> Array:
    is_bound = result != x if min is None else (result != x) & (result != min)
    return np.where(is_bound, grad, 0)


def _finite_parts(grad: Array, x: Array) -> Array:
    real = np.where(np.isfinite(np.real(x)), np.real(grad), 0)
    return real + 1j * np.where(np.isfinite(x.imag), grad.imag, 0) if x.dtype.kind == "c" else real


non_differentiable(ops.where, "condition")
cellwise(
    ops.where,
    x=lambda grad, condition: np.where(condition, grad, 0),
    y=lambda grad, condition: np.where(condition, 0, grad),
)
cellwise(
    ops.clip,
    x=lambda grad, x, result: np.where(result == x, grad, 0),
    min=_lower_bound,
    max=_upper_bound,
)
cellwise(ops.nan_to_num, x=_finite_parts)
non_differentiable(ops.mask_as, "mask")


@gradient(ops.mask_as, "x")
def _mask_as(grad: Array, x_form: Any, result_form: Any) -> Array:
    return onto(x_form, grad, result_form)
