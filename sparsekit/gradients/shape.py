"""Gradients of reshaping, transposing and joining."""

import math

from sparsekit.dispatch.recording import gradient
from sparsekit.dispatch.tape import stored
from sparsekit.gradients.gather_rule import gather_gradient, selected, stored_cells_check
from sparsekit.gradients.local_rule import on_pattern_of, onto, same_cells
from sparsekit.ops.shape import joining, shapes, transposes
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.storage.annotations import Axes
from sparsekit.storage.arrays import Array, padded
from sparsekit.storage.sparse import Data, Sparse


@gradient(shapes.reshape, "x")
@gradient(shapes.squeeze, "x")
@gradient(shapes.unsqueeze, "x")
def _reshape(grad: Array, x_form: Data, result_form: Data) -> Array:
    if not result_form.ndim:  # dense, even if the one cell was not stored
        return onto(x_form, grad.reshape(x_form.shape), result_form)
    return grad.reshape(stored(x_form).shape)


@gradient(shapes.reshape, "input")
def _reshape_input(grad: Array, input_form: Data, result_form: Data) -> Array:
    return _reshape(grad, input_form, result_form)


gradient(shapes.broadcast_to, "x")(same_cells)


@gradient(transposes.transpose, "x")
def _transpose(grad: Array, perm: Axes | None, x_form: Data, result_form: Data) -> Array:
    axes = transposes.as_permutation(perm, x_form.shape)
    inverse = tuple(map(axes.index, range(len(axes))))
    if isinstance(x_form, Sparse) and isinstance(result_form, Sparse):
        restored = on_pattern_of(grad, result_form).permuted(inverse)
        return restored.values.reshape(x_form.values.shape)
    return grad.transpose(inverse)


def _part(grad: Array, result: Data, index: object, operand: Data) -> Array:
    """Return the gradient of a joined operand, which lies at ``index`` in the result."""
    cells = reshaped(selected(grad, result, index), operand.shape)
    return onto(operand, stored(cells), cells)


def _window(lengths: list[int]) -> slice:
    """Return the slice that the last of these lengths covers when they are laid end to end."""
    return slice(sum(lengths[:-1]), sum(lengths))


@gradient(joining.concatenate, "x", check=stored_cells_check(joining.concatenate, "x"))
def _concatenate(
    grad: Array, x_form: list[Data], axis: int | None, position: int, result_form: Data
) -> Array:
    shapes = [one.shape for one in x_form[: position + 1]]
    window = _window([math.prod(shape) if axis is None else shape[axis] for shape in shapes])
    before = [slice(None)] * ((axis or 0) % result_form.ndim)
    return _part(grad, result_form, (*before, window), x_form[position])


@gradient(joining.stack, "x", check=stored_cells_check(joining.stack, "x"))
def _stack(grad: Array, x_form: list[Data], axis: int, position: int, result_form: Data) -> Array:
    before = [slice(None)] * (axis % result_form.ndim)
    return _part(grad, result_form, (*before, position), x_form[position])


@gradient(joining.block_diag, "inputs", check=stored_cells_check(joining.block_diag, "inputs"))
def _block_diag(grad: Array, inputs_form: list[Data], position: int, result_form: Data) -> Array:
    shapes = [padded(one.shape, 2) for one in inputs_form[: position + 1]]
    windows = tuple(_window([shape[axis] for shape in shapes]) for axis in range(2))
    return _part(grad, result_form, windows, inputs_form[position])


gather_gradient(joining.from_blocks, "blocks")
gather_gradient(shapes.as_strided, "x")
