"""Gradients of contractions: those of the one matrix product that each of them is."""

from typing import Any

from sparsekit.autograd.recording import gradient
from sparsekit.autograd.rules import products
from sparsekit.autograd.rules.cellwise import as_record
from sparsekit.ops import contractions as ops
from sparsekit.ops.engine.contraction import Contraction
from sparsekit.ops.engine.product import product
from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.records import Sparse

for _op in (ops.addmv, ops.addbmm):
    gradient(_op, "input")(products.addend)
gradient(ops.addmv, "x", ("x_form", "vec", "alpha", "result_form"))(
    lambda grad, vec, **kept: products.scaled_left(grad, y=vec, **kept)
)
gradient(ops.addmv, "vec", ("x", "vec_form", "alpha", "result_form"))(
    lambda grad, vec_form, **kept: products.scaled_right(grad, y_form=vec_form, **kept)
)


def _restored(grad: Array, operand: Any, order: Shape) -> Array:
    """The gradient of ``operand``, from that of the matrix made of its axes in ``order``."""
    inverse = tuple(map(order.index, range(len(order))))
    if not isinstance(operand, Sparse):
        return grad.reshape([operand.shape[axis] for axis in order]).transpose(inverse)
    permuted = as_record(grad, operand.flat.permuted(order))
    return permuted.permuted(inverse).values.reshape(operand.values.shape)


def _as_matrix(grad: Array, factors: Contraction, result: Any) -> tuple[Array, Any]:
    """The gradient of the matrix product inside `tensordot`, and the form of that product."""
    shape = factors.left.shape[0], factors.right.shape[1]
    if not isinstance(result, Sparse):
        return grad.reshape(shape), None
    return grad, result if result.shape == shape else product(factors.left, factors.right)


@gradient(ops.tensordot, "x")
def _left(grad: Array, x_form: Any, y: Any, axes: Any, result_form: Any) -> Array:
    factors = Contraction(x_form, y, *ops.paired_axes(axes, x_form.shape, y.shape))
    grad, form = _as_matrix(grad, factors, result_form)
    grad = products.left(grad, factors.left, factors.right, form)
    return _restored(grad, x_form, factors.x_order)


@gradient(ops.tensordot, "y")
def _right(grad: Array, x: Any, y_form: Any, axes: Any, result_form: Any) -> Array:
    factors = Contraction(x, y_form, *ops.paired_axes(axes, x.shape, y_form.shape))
    grad, form = _as_matrix(grad, factors, result_form)
    grad = products.right(grad, factors.left, factors.right, form)
    return _restored(grad, y_form, factors.y_order)


@gradient(ops.addbmm, "x")
def _batch_left(grad: Array, x_form: Any, y: Any, alpha: Any, result_form: Any) -> Array:
    factors = Contraction(x_form, y, *ops.BATCH_AND_INNER)
    grad = products.scaled_left(grad, factors.left, factors.right, alpha, result_form)
    return _restored(grad, x_form, factors.x_order)


@gradient(ops.addbmm, "y")
def _batch_right(grad: Array, x: Any, y_form: Any, alpha: Any, result_form: Any) -> Array:
    factors = Contraction(x, y_form, *ops.BATCH_AND_INNER)
    grad = products.scaled_right(grad, factors.left, factors.right, alpha, result_form)
    return _restored(grad, y_form, factors.y_order)
