"""Reordering axes."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand
from sparsekit.dispatch.results import Same
from sparsekit.ops.arguments import as_axes
from sparsekit.storage.annotations import Axes
from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.sparse import Data, Sparse

AnyData = TypeVar("AnyData", Sparse, Array, Data)


@op(np.transpose, gpu=True)
def transpose(x: Operand, perm: Sequence[int] | None = None, name: str | None = None) -> Same:
    """Reorder the axes: axis ``i`` of the result is axis ``perm[i]``. By default, reverse them.

    The transpose of a sparse matrix is materialised only when an op needs its rows, and then kept.

    Examples
    --------
    >>> sk.transpose(sk.from_dense([[1, 0, 2]]), [1, 0]).to_numpy()
    array([[1],
           [0],
           [2]])
    """
    axes = as_permutation(perm, x.shape)
    return x.permuted(axes) if isinstance(x, Sparse) else x.transpose(axes)


def as_permutation(perm: Axes | None, shape: Shape) -> Shape:
    """Return ``perm`` as a checked tuple of all axes; None reverses them."""
    if perm is None:
        return tuple(range(len(shape) - 1, -1, -1))
    axes = as_axes("transpose", perm, shape)
    if len(axes) != len(shape):
        raise ValueError(f"perm {perm} must name every axis of shape {shape} once")
    return axes


def swapped(x: AnyData, first: int, second: int) -> AnyData:
    """Return sparse or dense data with two axes swapped."""
    if not isinstance(x, Sparse):
        return x.swapaxes(first, second)
    axes = list(range(x.ndim))
    axes[first], axes[second] = axes[second], axes[first]
    return x.permuted(tuple(axes))
