"""Gradients of changes of shape, which keep the stored values in their order."""

from typing import Any

from sparsekit.autograd.recording import gradient
from sparsekit.autograd.rules.cellwise import onto
from sparsekit.autograd.tape import stored
from sparsekit.ops import shapes as ops
from sparsekit.storage.arrays import Array


@gradient(ops.reshape, "x")
@gradient(ops.squeeze, "x")
@gradient(ops.unsqueeze, "x")
def _reshape(grad: Array, x_form: Any, result_form: Any) -> Array:
    if not result_form.ndim:  # dense, even if the one cell was not stored
        return onto(x_form, grad.reshape(x_form.shape), result_form)
    return grad.reshape(stored(x_form).shape)


@gradient(ops.reshape, "input")
def _reshape_input(grad: Array, input_form: Any, result_form: Any) -> Array:
    return _reshape(grad, input_form, result_form)


@gradient(ops.broadcast_to, "x")
def _broadcast_to(grad: Array, x_form: Any, result_form: Any) -> Array:
    return onto(x_form, grad, result_form)
