"""Gradients of the activation functions."""

from typing import Any

import numpy as np

from sparsekit.autograd.recording import gradient
from sparsekit.autograd.tape import stored
from sparsekit.ops import activations as ops
from sparsekit.ops.engine.lines import along
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import CPU, place_of
from sparsekit_kernels.softmax import softmax_gradient_runs


def _where(passes: Array, grad: Array) -> Array:
    """``np.where(passes, grad, 0)``, which on the CPU mispredicts a branch for every other cell."""
    if place_of(grad) != CPU:
        return np.where(passes, grad, 0)
    return (grad.view(f"i{grad.itemsize}") * passes).view(grad.dtype)


@gradient(ops.relu, "x")
def _relu(grad: Array, result: Any) -> Array:
    return _where(stored(result) > 0, grad)


@gradient(ops.relu6, "x")
def _relu6(grad: Array, result: Any) -> Array:
    return _where((stored(result) > 0) & (stored(result) < 6), grad)


@gradient(ops.leaky_relu, "x")
def _leaky_relu(grad: Array, x: Any, negative_slope: float) -> Array:
    return np.where(stored(x) > 0, grad, grad * float(negative_slope))


@gradient(ops.softmax, "x")
def _softmax(grad: Array, result: Any, axis: int) -> Array:
    return along(softmax_gradient_runs, result, int(axis) % result.ndim, stored(result), grad)
