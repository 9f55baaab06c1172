"""Gradients of constructors and conversions. The tape itself undoes coalescing, casts and moves."""

import numpy as np

from sparsekit.dispatch.recording import gradient, non_differentiable, unchanged
from sparsekit.gradients.gather_rule import gather_gradient
from sparsekit.gradients.local_rule import on_pattern_of, same_cells, zero_gradient
from sparsekit.ops.arguments import on_host
from sparsekit.ops.create import constructors, conversion, generators
from sparsekit.storage.annotations import ArrayLike
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import Sparse, SparseBase, Triplets
from sparsekit.storage.validation import validated_csr

unchanged(constructors.sparse_coo_tensor, "values")
unchanged(constructors.to_tensor, "data")


@gradient(constructors.sparse_csr_tensor, "values")
def _csr_values(
    grad: Array, crows: ArrayLike, cols: ArrayLike, values_form: Array, result_form: Sparse
) -> Array:
    """Map the gradient back to the values as given, before their rows were sorted and summed."""
    indices = on_host(crows), on_host(cols)
    values = constructors.broadcast_scalar(values_form, indices[1].shape)
    given = validated_csr(*indices, values, result_form.shape, 0)
    return given.uncoalesced.spread(grad) if isinstance(given, Triplets) else grad


@gradient(constructors.from_dense, "a")
@gradient(conversion.to_sparse_coo, "x")
def _stored_cells(grad: Array, result_form: Sparse) -> Array:
    """Return a dense gradient that is zero in the cells that the sparse result dropped."""
    return on_pattern_of(grad, result_form).to_array()


gather_gradient(generators.from_diagonals, "diagonals")


for _op in (
    conversion.sum_duplicates,
    conversion.cast,
    conversion.to_place,
    conversion.values,
    conversion.with_fill,
):
    unchanged(_op, "x")
unchanged(conversion.with_values, "values")
non_differentiable(conversion.with_values, "x")


gradient(conversion.to_dense, "x")(same_cells)
gradient(conversion.prune, "x")(same_cells)


@gradient(conversion.relayout, "x")
def _relayout(grad: Array, x_form: SparseBase, result_form: SparseBase) -> Array:
    """Pass the gradient on, and copy it to the duplicates that the conversion summed."""
    if result_form is x_form:
        return grad
    grad = grad.reshape(x_form.coalesced.values.shape)
    return x_form.uncoalesced.spread(grad) if isinstance(x_form, Triplets) else grad


gradient(generators.arange, "end")(zero_gradient)
unchanged(conversion.copy_into, "x")


@gradient(generators.arange, "start")
def _start(grad: Array, end_form: Array) -> Array:
    return np.zeros_like(grad) if end_form is None else grad  # a single argument is the end


@gradient(generators.arange, "step")
def _step(grad: Array) -> Array:
    return grad * np.arange(len(grad))
