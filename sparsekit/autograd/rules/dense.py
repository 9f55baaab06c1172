"""Gradients of the ops that only dense tensors have."""

import numpy as np

from sparsekit.autograd.recording import gradient, non_differentiable, refused, unchanged
from sparsekit.autograd.rules.cellwise import zero_slope
from sparsekit.autograd.rules.moves import moves_values
from sparsekit.ops import dense as ops
from sparsekit.storage.arrays import Array

moves_values(ops.as_strided, "x")
non_differentiable(ops.argsort, "x")
gradient(ops.arange, "end")(zero_slope)
unchanged(ops.copy_into, "x")
refused(ops.setitem, "value")


@gradient(ops.arange, "start")
def _start(grad: Array, end_form: Array) -> Array:
    return np.zeros_like(grad) if end_form is None else grad  # alone, it is the end


@gradient(ops.arange, "step")
def _step(grad: Array) -> Array:
    return grad * np.arange(len(grad))
