"""Dropout: replace cells at random while training."""

import math
from typing import Annotated, Any, Literal

import numpy as np

from sparsekit.dispatch.op import neural_op, op
from sparsekit.dispatch.operands import Operand, Passed, data_of
from sparsekit.dispatch.results import Same
from sparsekit.dispatch.tape import Variable, stored
from sparsekit.ops.arguments import as_axes, as_floats
from sparsekit.ops.create import seeding
from sparsekit.ops.elementwise.arithmetic import multiply
from sparsekit.storage.annotations import Axes
from sparsekit.storage.arrays import Array, allocate, computed_in
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.neural.dropout import drop

_SELU_FLOOR = -1.7580993408473766  # the limit of SELU at minus infinity


@neural_op(composite=True)
def dropout(
    x: Passed,
    p: float = 0.5,
    axis: Axes | None = None,
    training: bool = True,
    mode: Literal["upscale_in_train", "downscale_in_infer"] = "upscale_in_train",
    name: str | None = None,
) -> Annotated[Any, Same]:
    """Set each cell to zero with probability ``p``. A sparse tensor keeps its pattern.

    Parameters
    ----------
    x : tensor or array
    p : float, from 0 to 1
    axis : int or sequence of int, optional
        Draw once for each position on these axes, and so drop whole slices.
    training : bool
        If False, nothing is dropped.
    mode : {"upscale_in_train", "downscale_in_infer"}
        Divide by ``1 - p`` when training, or multiply by it when not.

    Examples
    --------
    >>> np.unique(sk.nn.functional.dropout(np.ones(1000), 0.75))
    array([0., 4.])
    """
    p = as_rate(p)
    if isinstance(axis, bool):  # PyTorch's third argument is `training`
        raise TypeError(f"axis must be integers, not {axis}; pass training= by name")
    upscales = mode == "upscale_in_train"
    if not training or not p:
        is_unchanged = upscales and isinstance(x, Variable)
        return x if is_unchanged else multiply(x, 1.0 if upscales else 1 - p)
    scale = 1 / (1 - p) if upscales and p < 1 else 1.0
    if axis is None:
        return dropout_by_key(x, _new_key(), p, scale)
    data = data_of(x)
    axes = as_axes("dropout", axis, data.shape)
    shape = tuple(length if at in axes else 1 for at, length in enumerate(data.shape))
    ones = allocate(shape, np.result_type(data.dtype, 1.0).type(1))
    return multiply(x, dropout_by_key(ones, _new_key(), p, scale))


@neural_op(composite=True)
def alpha_dropout(
    x: Passed, p: float = 0.5, training: bool = True, name: str | None = None
) -> Annotated[Any, Same]:
    """Apply dropout for SELU networks, which keeps a mean of 0 and a variance of 1.

    Of a sparse tensor only the stored cells take part.

    Examples
    --------
    >>> np.unique(sk.nn.functional.alpha_dropout(np.zeros(1000))).round(3)
    array([-0.779,  0.779])
    """
    p = as_rate(p)
    if not training or p in (0, 1):
        return dropout(x, p, training=training)
    scale = 1 / math.sqrt((1 - p) * (1 + p * _SELU_FLOOR**2))
    shift = -scale * _SELU_FLOOR * p
    return dropout_by_key(x, _new_key(), p, scale, shift, scale * _SELU_FLOOR + shift)


def as_rate(p: float) -> float:
    """Check the probability of dropout, and return it as a float."""
    if not 0 <= p <= 1:
        raise ValueError(f"p must be from 0 to 1, not {p}")
    return float(p)


def _new_key() -> int:
    """Draw a non-negative int64 seed from the global generator."""
    return int(seeding.generator().bit_generator.random_raw()) >> 1


@op(export=None)
def dropout_by_key(
    x: Operand, key: int, p: float, scale: float, shift: float = 0.0, dropped: float = 0.0
) -> Same:
    """Return ``scale * x + shift``, with ``dropped`` at the stored cells that ``key`` picks."""
    if isinstance(x, Sparse):
        x.require_zero_fill()
    values = dropped_from(as_floats(stored(x)), key, p, scale, shift, dropped)
    return x.with_values(values, values.dtype.type(0)) if isinstance(x, Sparse) else values


def dropped_from(array: Array, key: int, p: float, *numbers: float) -> Array:
    """Apply dropout to an array. ``numbers`` are the scale, the shift and the dropped value."""
    return converted(
        drop(converted(array, computed_in(array.dtype)), key, p, *numbers), array.dtype
    )
