"""Gradients of the constructors. The tape itself undoes a change of dtype or place."""

from typing import Any

from sparsekit.autograd.recording import gradient, unchanged
from sparsekit.autograd.rules.cellwise import as_record
from sparsekit.ops import conversion, creation
from sparsekit.ops.engine.arguments import on_host
from sparsekit.storage.arrays import Array
from sparsekit.storage.checked import csr_record
from sparsekit.storage.records import Sparse, Triplets

unchanged(creation.sparse_coo_tensor, "values")
unchanged(creation.to_tensor, "data")


@gradient(creation.sparse_csr_tensor, "values")
def _csr_values(
    grad: Array, crows: Any, cols: Any, values_form: Array, result_form: Sparse
) -> Array:
    indices = on_host(crows), on_host(cols)
    given = csr_record(*indices, values_form, result_form.shape, 0)
    return given.listing.spread(grad) if isinstance(given, Triplets) else grad


@gradient(creation.from_dense, "a")
@gradient(conversion.to_sparse_coo, "x")
def _stored_cells(grad: Array, result_form: Sparse) -> Array:
    return as_record(grad, result_form).to_array()
