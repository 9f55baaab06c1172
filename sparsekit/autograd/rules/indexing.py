"""Gradients of reading and updating the cells that an index selects."""

import inspect
from typing import Any

import numpy as np

from sparsekit.autograd.recording import gradient
from sparsekit.autograd.rules.cellwise import as_record, onto
from sparsekit.autograd.rules.moves import keeps_cells, moves_values
from sparsekit.autograd.tape import stored
from sparsekit.ops import indexing as ops
from sparsekit.ops.engine.reshape import reshaped
from sparsekit.storage.arrays import Array, padded

for _op in (ops.getitem, ops.slice, ops.select, ops.index_select):
    moves_values(_op, "x")
moves_values(ops.masked_fill, "x", "value")
moves_values(ops.set_at, "x", "value")


def selected(grad: Array, result: Any, index: Any) -> Any:
    """The gradient of ``result[index]``, as a record or an array."""
    cells = inspect.unwrap(ops.getitem)(as_record(grad, result), index)
    return np.asarray(cells) if isinstance(cells, np.generic) else cells


@gradient(ops.add_at, "x")
def _target(grad: Array, x_form: Any, result_form: Any) -> Array:
    return onto(x_form, grad, result_form)


@gradient(ops.add_at, "value", check=keeps_cells(ops.add_at, "value"))
def _addend(grad: Array, index: Any, value_form: Any, result_form: Any) -> Array:
    cells = selected(grad, result_form, index)
    cells = reshaped(cells, padded(cells.shape, value_form.ndim))
    return onto(value_form, stored(cells), cells)
