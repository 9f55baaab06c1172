"""The gradient of a join is a slice: unlike a replay, it does not visit all the other operands."""

import math
from typing import Any

from sparsekit.autograd.operands import to_record
from sparsekit.autograd.recording import composite, gradient
from sparsekit.autograd.rules.cellwise import onto
from sparsekit.autograd.rules.indexing import selected
from sparsekit.autograd.rules.moves import keeps_cells
from sparsekit.autograd.tape import stored
from sparsekit.ops import joining as ops
from sparsekit.ops.arithmetic import multiply
from sparsekit.ops.engine.reshape import reshaped
from sparsekit.ops.shapes import reshape
from sparsekit.storage.arrays import Array, padded


def _part(grad: Array, result: Any, index: Any, operand: Any) -> Array:
    cells = reshaped(selected(grad, result, index), operand.shape)
    return onto(operand, stored(cells), cells)


def _window(lengths: list[int]) -> slice:
    """Where the last of these lengths lies, when they are laid end to end."""
    return slice(sum(lengths[:-1]), sum(lengths))


@gradient(ops.concatenate, "x", check=keeps_cells(ops.concatenate, "x"))
def _concatenate(grad: Array, x_form: Any, axis: Any, position: int, result_form: Any) -> Array:
    shapes = [one.shape for one in x_form[: position + 1]]
    window = _window([math.prod(shape) if axis is None else shape[axis] for shape in shapes])
    before = [slice(None)] * ((axis or 0) % result_form.ndim)
    return _part(grad, result_form, (*before, window), x_form[position])


@gradient(ops.stack, "x", check=keeps_cells(ops.stack, "x"))
def _stack(grad: Array, x_form: Any, axis: int, position: int, result_form: Any) -> Array:
    before = [slice(None)] * (axis % result_form.ndim)
    return _part(grad, result_form, (*before, position), x_form[position])


@gradient(ops.block_diag, "inputs", check=keeps_cells(ops.block_diag, "inputs"))
def _block_diag(grad: Array, inputs_form: Any, position: int, result_form: Any) -> Array:
    shapes = [padded(one.shape, 2) for one in inputs_form[: position + 1]]
    windows = tuple(_window([shape[axis] for shape in shapes]) for axis in range(2))
    return _part(grad, result_form, windows, inputs_form[position])


@composite(ops.kron)
def _kron(x: Any, y: Any) -> Any:
    shapes = to_record(x).shape, to_record(y).shape
    outer, inner = (padded(shape, max(map(len, shapes))) for shape in shapes)
    x = reshape(x, [length for m in outer for length in (m, 1)])
    y = reshape(y, [length for n in inner for length in (1, n)])
    return reshape(multiply(x, y), [m * n for m, n in zip(outer, inner, strict=True)])
