"""Gradients of convolutions, on the forward call's table, which the pattern has kept."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsekit.autograd.recording import gradient, unchanged
from sparsekit.ops import convolution as ops
from sparsekit.ops.engine.convolution import Table, by_tap, regular_table, submanifold_table
from sparsekit.storage.arrays import Array, computed_in
from sparsekit.storage.places import converted
from sparsekit.storage.records import Sparse
from sparsekit_kernels.convolve import convolve, correlate


def _register(op: Callable[..., Any], table_of: Callable[..., Table]) -> None:
    @gradient(op, "x")
    def _sites(
        grad: Array, x_form: Sparse, weight: Array, stride: Any, padding: Any, dilation: Any
    ) -> Array:
        pairs = table_of(x_form.pattern, weight.shape[:-2], stride, padding, dilation).pairs
        grad = converted(grad, computed_in(grad.dtype))
        transposed = converted(by_tap(weight).swapaxes(1, 2), grad.dtype)
        no_bias = np.zeros(x_form.shape[-1], grad.dtype)
        return convolve(pairs.reversed(), grad, transposed, no_bias, x_form.pattern.nnz)

    @gradient(op, "weight")
    def _weight(
        grad: Array, x: Sparse, weight_form: Array, stride: Any, padding: Any, dilation: Any
    ) -> Array:
        pairs = table_of(x.pattern, weight_form.shape[:-2], stride, padding, dilation).pairs
        grad = converted(grad, computed_in(grad.dtype))
        return correlate(pairs, converted(x.values, grad.dtype), grad).reshape(weight_form.shape)

    unchanged(op, "bias")


_register(ops.conv2d, regular_table)
_register(ops.conv3d, regular_table)
_register(ops.subm_conv2d, submanifold_table)
_register(ops.subm_conv3d, submanifold_table)
