"""Gradients of matrix products: a product for a dense factor, a sampled one for a sparse factor."""

from typing import Any

from sparsekit.autograd.recording import gradient, non_differentiable, summed_to
from sparsekit.autograd.rules.cellwise import as_record, conj, onto
from sparsekit.ops import products as ops
from sparsekit.ops.engine.masked_product import masked_product
from sparsekit.ops.engine.product import product, product_shape
from sparsekit.storage.align import summed_onto
from sparsekit.storage.arrays import Array
from sparsekit.storage.records import Sparse, sparsified


def _with_axis(operand: Any, axis: int) -> Any:
    if isinstance(operand, Sparse):
        return operand.flat.with_axis(axis)
    return operand.reshape(*operand.shape[:axis], 1, *operand.shape[axis:])


def _as_matrices(grad: Any, x: Any, y: Any) -> tuple[Any, Any, Any]:
    """Give vectors, and the gradient of their product, the axes that `matmul` dropped."""
    if y.ndim == 1:
        grad, y = _with_axis(grad, grad.ndim), _with_axis(y, 1)
    if x.ndim == 1:
        grad, x = _with_axis(grad, grad.ndim - 1), _with_axis(x, 0)
    if isinstance(x, Sparse) and isinstance(y, Sparse) and not isinstance(grad, Sparse):
        grad = sparsified(grad, grad.ndim)
    return grad, x, y


def _adjoint(matrix: Any) -> Any:
    return conj(matrix.mT if isinstance(matrix, Sparse) else matrix.swapaxes(-1, -2))


def _product_for(factor: Any, a: Any, b: Any) -> Array:
    """``a @ b`` as the gradient of ``factor``: at its stored cells, and summed over batches."""
    if not isinstance(factor, Sparse):
        whole = product(a, b)
        sums = summed_onto(factor, whole) if isinstance(whole, Sparse) else whole
        return summed_to(sums, factor.shape)
    if isinstance(a, Sparse) and isinstance(b, Sparse):
        return masked_product(a, b, factor).values
    mask = factor.broadcast_to(product_shape(a.shape, b.shape))
    return summed_onto(factor, masked_product(a, b, mask))


def _shaped_like(grad: Array, factor: Any) -> Array:
    return grad.reshape(factor.values.shape if isinstance(factor, Sparse) else factor.shape)


@gradient(ops.matmul, "x")
@gradient(ops.masked_matmul, "x")
def left(grad: Array, x_form: Any, y: Any, result_form: Any) -> Array:
    incoming, x, y = _as_matrices(as_record(grad, result_form), x_form, y)
    return _shaped_like(_product_for(x, incoming, _adjoint(y)), x_form)


@gradient(ops.matmul, "y")
@gradient(ops.masked_matmul, "y")
def right(grad: Array, x: Any, y_form: Any, result_form: Any) -> Array:
    incoming, x, y = _as_matrices(as_record(grad, result_form), x, y_form)
    return _shaped_like(_product_for(y, _adjoint(x), incoming), y_form)


non_differentiable(ops.masked_matmul, "mask")


@gradient(ops.mv, "x")
def _matrix(grad: Array, x_form: Any, vec: Any, result_form: Any) -> Array:
    return left(grad, x_form, vec, result_form)


@gradient(ops.mv, "vec")
def _vector(grad: Array, x: Any, vec_form: Any, result_form: Any) -> Array:
    return right(grad, x, vec_form, result_form)


@gradient(ops.addmm, "input")
def addend(grad: Array, input_form: Any, beta: Any, result_form: Any) -> Array:
    return onto(input_form, grad * conj(beta), result_form)


def _of_product(grad: Array, x: Any, y: Any, alpha: Any, result: Any) -> tuple[Array, Any]:
    """The gradient of the product inside `addmm`, and the form of that product."""
    grad, shape = grad * conj(alpha), product_shape(x.shape, y.shape)
    if not isinstance(result, Sparse):
        return summed_to(grad, shape), None
    if result.shape == shape:
        return grad, result
    form = product(x, y)
    return onto(form, grad, result), form


@gradient(ops.addmm, "x")
def scaled_left(grad: Array, x_form: Any, y: Any, alpha: Any, result_form: Any) -> Array:
    grad, form = _of_product(grad, x_form, y, alpha, result_form)
    return left(grad, x_form, y, form)


@gradient(ops.addmm, "y")
def scaled_right(grad: Array, x: Any, y_form: Any, alpha: Any, result_form: Any) -> Array:
    grad, form = _of_product(grad, x, y_form, alpha, result_form)
    return right(grad, x, y_form, form)
