"""Gradients of matrix products.

For ``C = A @ B`` and its gradient ``G``, those of the factors are ``G @ B^H`` and ``A^H @ G``. For
a sparse factor the product is computed only at its stored cells.
"""

import functools
from typing import Any, cast

import numpy as np

from sparsekit.dispatch.recording import gradient, non_differentiable, refused, summed_to
from sparsekit.dispatch.tape import stored
from sparsekit.gradients.local_rule import aligned_with, conj, fill_depends_on, on_pattern_of, onto
from sparsekit.gradients.reduce import on_kept_cells
from sparsekit.ops.products import contractions, kronecker, lowrank, matrices, topk
from sparsekit.ops.products.einsum import entries
from sparsekit.ops.products.engine import product, product_shape
from sparsekit.ops.products.masked import masked_product
from sparsekit.ops.products.matricize import Matricized
from sparsekit.ops.products.neighbors.search import nearest_neighbors
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.storage.align import summed_onto
from sparsekit.storage.arrays import Array, Shape, broadcast_shapes, computed_in
from sparsekit.storage.sparse import Data, Sparse, sparsified
from sparsekit_kernels.cpu.products.kron import kron_rows
from sparsekit_kernels.runtime import index_dtype


def _with_axis(operand: Data, axis: int) -> Data:
    """Insert an axis of length 1."""
    if isinstance(operand, Sparse):
        return operand.flat.with_axis(axis)
    return operand.reshape(*operand.shape[:axis], 1, *operand.shape[axis:])


def _as_matrices(grad: Any, x: Data, y: Data) -> tuple[Any, Any, Any]:
    """Give vectors, and the gradient of their product, the axes that `matmul` dropped."""
    if y.ndim == 1:
        grad, y = _with_axis(grad, grad.ndim), _with_axis(y, 1)
    if x.ndim == 1:
        grad, x = _with_axis(grad, grad.ndim - 1), _with_axis(x, 0)
    if isinstance(x, Sparse) and isinstance(y, Sparse) and not isinstance(grad, Sparse):
        grad = sparsified(grad, grad.ndim)
    return grad, x, y


def _adjoint(matrix: Data) -> Data:
    """Return the conjugate transpose of the last two axes."""
    return cast(Data, conj(matrix.mT if isinstance(matrix, Sparse) else matrix.swapaxes(-1, -2)))


def _product_for(factor: Data, a: Data, b: Data) -> Array:
    """Return ``a @ b`` as the gradient of ``factor``: at its stored cells, summed over batches."""
    if not isinstance(factor, Sparse):
        whole = product(a, b)
        sums = summed_onto(factor, whole) if isinstance(whole, Sparse) else whole
        return summed_to(sums, factor.shape)
    if isinstance(a, Sparse) and isinstance(b, Sparse):
        return masked_product(a, b, factor).values
    mask = factor.broadcast_to(product_shape(a.shape, b.shape))
    return summed_onto(factor, masked_product(a, b, mask))


def _shaped_like(grad: Array, factor: Data) -> Array:
    """Reshape a gradient to match the stored values of ``factor``."""
    return grad.reshape(factor.values.shape if isinstance(factor, Sparse) else factor.shape)


@gradient(matrices.matmul, "x")
@gradient(matrices.masked_matmul, "x")
def left(grad: Array, x_form: Data, y: Data, result_form: Data) -> Array:
    """Return the gradient of ``x @ y`` for ``x``."""
    incoming, x, y = _as_matrices(on_pattern_of(grad, result_form), x_form, y)
    return _shaped_like(_product_for(x, incoming, _adjoint(y)), x_form)


@gradient(matrices.matmul, "y")
@gradient(matrices.masked_matmul, "y")
def right(grad: Array, x: Data, y_form: Data, result_form: Data) -> Array:
    """Return the gradient of ``x @ y`` for ``y``."""
    incoming, x, y = _as_matrices(on_pattern_of(grad, result_form), x, y_form)
    return _shaped_like(_product_for(y, _adjoint(x), incoming), y_form)


non_differentiable(matrices.masked_matmul, "mask")


@gradient(matrices.mv, "x")
def _mv_matrix(grad: Array, x_form: Data, vec: Data, result_form: Data) -> Array:
    return left(grad, x_form, vec, result_form)


@gradient(matrices.mv, "vec")
def _mv_vector(grad: Array, x: Data, vec_form: Data, result_form: Data) -> Array:
    return right(grad, x, vec_form, result_form)


@gradient(matrices.addmm, "input")
def addend(grad: Array, input_form: Data, beta: complex, result_form: Data) -> Array:
    """Return the gradient of ``beta * input + alpha * (x @ y)`` for ``input``."""
    return onto(input_form, grad * conj(beta), result_form)


def _inner_product_gradient(
    grad: Array, x: Data, y: Data, alpha: complex, result: Data
) -> tuple[Array, Any]:
    """Return the gradient of the product inside `addmm`, and that product's form."""
    grad, shape = grad * conj(alpha), product_shape(x.shape, y.shape)
    if not isinstance(result, Sparse):
        return summed_to(grad, shape), None
    if result.shape == shape:
        return grad, result
    form = product(x, y)
    return onto(form, grad, result), form


@gradient(matrices.addmm, "x")
def scaled_left(grad: Array, x_form: Data, y: Data, alpha: complex, result_form: Data) -> Array:
    """Return the gradient of ``beta * input + alpha * (x @ y)`` for ``x``."""
    grad, form = _inner_product_gradient(grad, x_form, y, alpha, result_form)
    return left(grad, x_form, y, form)


@gradient(matrices.addmm, "y")
def scaled_right(grad: Array, x: Data, y_form: Data, alpha: complex, result_form: Data) -> Array:
    """Return the gradient of ``beta * input + alpha * (x @ y)`` for ``y``."""
    grad, form = _inner_product_gradient(grad, x, y_form, alpha, result_form)
    return right(grad, x, y_form, form)


for _op in (contractions.addmv, contractions.addbmm):
    gradient(_op, "input")(addend)
gradient(contractions.addmv, "x", ("x_form", "vec", "alpha", "result_form"))(
    lambda grad, vec, **kept: scaled_left(grad, y=vec, **kept)
)
gradient(contractions.addmv, "vec", ("x", "vec_form", "alpha", "result_form"))(
    lambda grad, vec_form, **kept: scaled_right(grad, y_form=vec_form, **kept)
)


def _unmatricized(grad: Array, operand: Data, order: Shape) -> Array:
    """Return the gradient of ``operand`` from that of the matrix made of its axes in ``order``."""
    inverse = tuple(map(order.index, range(len(order))))
    if not isinstance(operand, Sparse):
        return grad.reshape([operand.shape[axis] for axis in order]).transpose(inverse)
    permuted = on_pattern_of(grad, operand.flat.permuted(order))
    return permuted.permuted(inverse).values.reshape(operand.values.shape)


def _tensordot_as_matrix(grad: Array, factors: Matricized, result: Data) -> tuple[Array, Any]:
    """Return the gradient of the matrix product inside `tensordot`, and that product's form."""
    shape = factors.left.shape[0], factors.right.shape[1]
    if not isinstance(result, Sparse):
        return grad.reshape(shape), None
    return grad, result if result.shape == shape else product(factors.left, factors.right)


@gradient(contractions.tensordot, "x")
def _tensordot_left(grad: Array, x_form: Data, y: Data, axes: object, result_form: Data) -> Array:
    factors = Matricized(x_form, y, *contractions.paired_axes(axes, x_form.shape, y.shape))
    grad, form = _tensordot_as_matrix(grad, factors, result_form)
    grad = left(grad, factors.left, factors.right, form)
    return _unmatricized(grad, x_form, factors.x_order)


@gradient(contractions.tensordot, "y")
def _tensordot_right(grad: Array, x: Data, y_form: Data, axes: object, result_form: Data) -> Array:
    factors = Matricized(x, y_form, *contractions.paired_axes(axes, x.shape, y_form.shape))
    grad, form = _tensordot_as_matrix(grad, factors, result_form)
    grad = right(grad, factors.left, factors.right, form)
    return _unmatricized(grad, y_form, factors.y_order)


@gradient(contractions.addbmm, "x")
def _addbmm_left(grad: Array, x_form: Data, y: Data, alpha: complex, result_form: Data) -> Array:
    factors = Matricized(x_form, y, *contractions.BATCH_AND_INNER)
    grad = scaled_left(grad, factors.left, factors.right, alpha, result_form)
    return _unmatricized(grad, x_form, factors.x_order)


@gradient(contractions.addbmm, "y")
def _addbmm_right(grad: Array, x: Data, y_form: Data, alpha: complex, result_form: Data) -> Array:
    factors = Matricized(x, y_form, *contractions.BATCH_AND_INNER)
    grad = scaled_right(grad, factors.left, factors.right, alpha, result_form)
    return _unmatricized(grad, y_form, factors.y_order)


@gradient(topk.matmul_topk, "a")
def _topk_left(grad: Array, a_form: Data, b: Data, outputs: tuple[Any, ...]) -> Array:
    kept = on_kept_cells(grad, outputs, b.shape[-1])
    return left(kept.values, a_form, b, kept)


@gradient(topk.matmul_topk, "b")
def _topk_right(grad: Array, a: Data, b_form: Data, outputs: tuple[Any, ...]) -> Array:
    kept = on_kept_cells(grad, outputs, b_form.shape[-1])
    return right(kept.values, a, b_form, kept)


@gradient(entries.without_blocks, "x")
def _into_blocks(grad: Array, x_form: Sparse) -> Array:
    return _shaped_like(grad, x_form)


@gradient(entries.contract_entries, "x")
def _entry_values(grad: Array, x_form: Sparse, factors: list[Data], labels: entries.Pass) -> Array:
    return _shaped_like(_contract_backward(grad, x_form, factors, labels, 0), x_form)


@gradient(entries.contract_entries, "factors")
def _entry_factor(
    grad: Array, x: Sparse, factors: list[Data], labels: entries.Pass, position: int
) -> Array:
    sums = _contract_backward(grad, x, factors, labels, 1 + position)
    return _shaped_like(sums, factors[position])


def _contract_backward(
    grad: Array, x: Sparse, factors: list[Data], labels: entries.Pass, at: int
) -> Array:
    """Return the gradient of operand ``at``: the same contraction, with it as the output."""
    layout = entries.Layout(conj(x), [*map(conj, factors)], labels)
    inputs = layout.inputs()
    inputs[at] = layout.indexed(grad, layout.output()[1])
    return layout.summed(inputs, layout.targets()[at])


non_differentiable(topk.matmul_topk, "exclude")
refused(nearest_neighbors, "x")
refused(nearest_neighbors, "queries")


refused(lowrank.pca_lowrank, "x")


def _kron(grad: Array, x: Data, y: Data, result: Data, of_left: bool) -> Array:
    """Return the gradient of ``kron(x, y)`` for ``x`` if ``of_left``, and otherwise for ``y``."""
    own, other = (x, y) if of_left else (y, x)
    if isinstance(x, Sparse) and isinstance(y, Sparse) and kronecker.suits_kron_rows(x, y):
        # The result stores every pair of entries, so its gradient is a dense matrix over those.
        count, size = grad.size, (x.values.size, y.values.size)
        numbers = np.arange(count, dtype=index_dtype(count))
        by_pair = np.empty(count, computed_in(grad.dtype))
        by_pair[kron_rows(x.flat.pattern.rows, y.flat.pattern.rows, numbers).values] = grad
        by_own = by_pair.reshape(size) if of_left else by_pair.reshape(size).T
        return _shaped_like(by_own @ conj(stored(other)).ravel(), own)
    factors = kronecker.interleaved(x, y)
    cells = reshaped(on_pattern_of(grad, result), broadcast_shapes(*(z.shape for z in factors)))
    first, second = factors if of_left else factors[::-1]
    sums = onto(first, stored(cells) * conj(aligned_with(second, cells)), cells)
    return _shaped_like(summed_to(sums, stored(first).shape), own)


def _check_kron_fill(name: str, /, result: Data, **call: Any) -> None:
    """Refuse a sparse Kronecker product whose fill depends on the dense factor ``name``."""
    other = call["y" if name == "x" else "x"]
    if isinstance(result, Sparse) and not isinstance(call[name], Sparse) and other.fill:
        raise fill_depends_on(name)


@gradient(kronecker.kronecker_product, "x", check=functools.partial(_check_kron_fill, "x"))
def _kron_left(grad: Array, x_form: Data, y: Data, result_form: Data) -> Array:
    return _kron(grad, x_form, y, result_form, of_left=True)


@gradient(kronecker.kronecker_product, "y", check=functools.partial(_check_kron_fill, "y"))
def _kron_right(grad: Array, x: Data, y_form: Data, result_form: Data) -> Array:
    return _kron(grad, x, y_form, result_form, of_left=False)
