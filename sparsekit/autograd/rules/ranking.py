"""Gradients of the largest entries. The choice is a constant, so the others get zero."""

from typing import Any

from sparsekit.autograd.recording import gradient
from sparsekit.autograd.rules.cellwise import onto
from sparsekit.autograd.rules.products import left, right
from sparsekit.ops import ranking as ops
from sparsekit.storage.arrays import Array


@gradient(ops.topk, "x")
def _kept(grad: Array, x_form: Any, result_form: Any) -> Array:
    return onto(x_form, grad, result_form)


@gradient(ops.matmul_topk, "a")
def _left(grad: Array, a_form: Any, b: Any, result_form: Any) -> Array:
    return left(grad, a_form, b, result_form)


@gradient(ops.matmul_topk, "b")
def _right(grad: Array, a: Any, b_form: Any, result_form: Any) -> Array:
    return right(grad, a, b_form, result_form)
