"""Gradients of conversions. The tape itself undoes coalescing, and a change of dtype or place."""

from typing import Any

from sparsekit.autograd.recording import gradient, non_differentiable, unchanged
from sparsekit.autograd.rules.cellwise import onto
from sparsekit.ops import conversion as ops
from sparsekit.storage.arrays import Array
from sparsekit.storage.records import Record, Triplets

for _op in (ops.coalesce, ops.cast, ops.to_place, ops.values, ops.with_fill):
    unchanged(_op, "x")
unchanged(ops.with_values, "values")
non_differentiable(ops.with_values, "x")


@gradient(ops.to_dense, "x")
@gradient(ops.prune, "x")
def _same_cells(grad: Array, x_form: Any, result_form: Any) -> Array:
    return onto(x_form, grad, result_form)


@gradient(ops.relayout, "x")
def _relayout(grad: Array, x_form: Record, result_form: Record) -> Array:
    if result_form is x_form:
        return grad
    grad = grad.reshape(x_form.coalesced.values.shape)
    return x_form.listing.spread(grad) if isinstance(x_form, Triplets) else grad
