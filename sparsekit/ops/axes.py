"""Comparing shapes and reordering axes."""

from collections.abc import Sequence
from typing import Any

from sparsekit.autograd.operands import Operand, to_record
from sparsekit.autograd.primitive import errors_named, portable_primitive
from sparsekit.ops.engine.arguments import as_axes
from sparsekit.storage.arrays import Shape
from sparsekit.storage.records import Sparse


def is_same_shape(x: Any, y: Any) -> bool:
    """Whether two tensors, of any layout and place, have the same shape.

    Examples
    --------
    >>> sk.is_same_shape(sk.from_dense([[1, 0]]), np.ones((1, 2)))
    True
    """
    with errors_named("is_same_shape"):
        first, second = (one if hasattr(one, "shape") else to_record(one) for one in (x, y))
        return tuple(first.shape) == tuple(second.shape)


@portable_primitive
def transpose(x: Operand, perm: Sequence[int] | None = None, name: str | None = None) -> Any:
    """Reorder the axes: axis ``i`` of the result is axis ``perm[i]``. By default, reverse them.

    A sparse tensor keeps the transpose of its last two axes, so ``A.T`` in a loop is free.

    Examples
    --------
    >>> sk.transpose(sk.from_dense([[1, 0, 2]]), [1, 0]).to_numpy()
    array([[1],
           [0],
           [2]])
    """
    axes = as_permutation(perm, x.shape)
    return x.permuted(axes) if isinstance(x, Sparse) else x.transpose(axes)


def as_permutation(perm: Any, shape: Shape) -> Shape:
    if perm is None:
        return tuple(range(len(shape) - 1, -1, -1))
    axes = as_axes("transpose", perm, shape)
    if len(axes) != len(shape):
        raise ValueError(f"perm {perm} must name every axis of shape {shape} once")
    return axes
