"""Gradients of reading and updating the cells that an index, a mask or a diagonal selects."""

from collections.abc import Callable

from sparsekit.dispatch.recording import gradient, non_differentiable, refused
from sparsekit.dispatch.tape import stored
from sparsekit.gradients.gather_rule import gather_gradient, selected, stored_cells_check
from sparsekit.gradients.local_rule import onto, same_cells
from sparsekit.ops.index import diagonals, indexing, masks
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.storage.arrays import Array, padded
from sparsekit.storage.sparse import Data

_op: Callable[..., object]
for _op in (indexing.getitem, indexing.slice, indexing.select, indexing.index_select):
    gather_gradient(_op, "x")
gather_gradient(indexing.masked_fill, "x", "value")
gather_gradient(indexing.set_at, "x", "value")


gradient(indexing.add_at, "x")(same_cells)


@gradient(indexing.add_at, "value", check=stored_cells_check(indexing.add_at, "value"))
def _addend(grad: Array, index: object, value_form: Data, result_form: Data) -> Array:
    """Read the gradient at the index, and sum it over the axes along which the value broadcast."""
    cells = selected(grad, result_form, index)
    cells = reshaped(cells, padded(cells.shape, value_form.ndim))
    return onto(value_form, stored(cells), cells)


for _op in (diagonals.tril, diagonals.triu, diagonals.diagonal):
    gather_gradient(_op, "x")
gather_gradient(diagonals.set_diagonal, "x", "values")
non_differentiable(masks.nonzero, "x")


gradient(masks.mask_as, "x")(same_cells)


non_differentiable(masks.mask_as, "mask")


refused(indexing.setitem, "value")
