"""Ops that change a tensor's shape. A dense result is a view wherever NumPy's is."""

import math
import operator
from collections.abc import Sequence

import numpy as np
from numpy.lib import stride_tricks

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import DenseOperand, Operand, Passed, data_of
from sparsekit.dispatch.results import Dense, SparseIfAxes, StaysSparse
from sparsekit.ops.arguments import as_axes, as_integers
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.storage.annotations import Integers, ShapeLike
from sparsekit.storage.arrays import Shape, as_shape, broadcast_shapes
from sparsekit.storage.sparse import Sparse


@op()
def reshape(
    x: Operand | None = None,
    shape: ShapeLike | None = None,
    name: str | None = None,
    *,
    input: Operand | None = None,
) -> SparseIfAxes:
    """Give the cells, in row-major order, another shape.

    Parameters
    ----------
    x, input : tensor
        Two names for one argument.
    shape : sequence of int
        One length may be -1, and is inferred. Where 0 cannot mean an empty axis, it copies the
        length of that axis of ``x``, as in Paddle.

    Examples
    --------
    >>> sk.reshape(sk.from_dense([1, 0, 0, 2]), [2, -1]).to_numpy()
    array([[1, 0],
           [0, 2]])
    """
    given = [one for one in (x, input) if one is not None]
    if len(given) != 1:
        raise TypeError("pass the tensor once, as x or as input")
    (x,) = given
    return reshaped(x, _inferred_shape(as_integers(shape, "shape"), x.shape))


@op(np.squeeze, method=True)
def squeeze(x: Operand, axis: Integers | None = None, name: str | None = None) -> SparseIfAxes:
    """Remove the given axes, which must have length 1; by default, all of that length.

    Examples
    --------
    >>> sk.squeeze(sk.from_dense([[[1], [0]]]), 0).shape
    (2, 1)
    """
    if axis is None:
        return reshaped(x, tuple(length for length in x.shape if length != 1))
    axes = as_axes("squeeze", as_integers(axis, "axis"), x.shape)
    if any(x.shape[one] != 1 for one in axes):
        raise ValueError(f"only axes of length 1 can be removed, not {axis} of shape {x.shape}")
    return reshaped(x, tuple(length for at, length in enumerate(x.shape) if at not in axes))


@op(np.expand_dims, aliases=["expand_dims"], method=True)
def unsqueeze(x: Operand, axis: Integers, name: str | None = None) -> StaysSparse:
    """Insert axes of length 1, at the given places in the result, as NumPy's ``expand_dims``.

    Examples
    --------
    >>> sk.unsqueeze(sk.from_dense([1, 0]), (0, -1)).shape
    (1, 2, 1)
    """
    given = as_integers(axis, "axis")
    rank, lengths = x.ndim + len(given), iter(x.shape)
    axes = as_axes("unsqueeze", given, x.shape, added=len(given))
    return reshaped(x, as_shape([1 if at in axes else next(lengths) for at in range(rank)]))


@op(np.broadcast_to, method=True)
def broadcast_to(x: Operand, shape: ShapeLike, name: str | None = None) -> StaysSparse:
    """Repeat ``x`` along new leading axes and axes of length 1. A sparse result stores each copy.

    Examples
    --------
    >>> sk.broadcast_to(sk.from_dense([0, 3]), (2, 2)).to_numpy()
    array([[0, 3],
           [0, 3]])
    """
    shape = as_shape(as_integers(shape, "shape"))
    if broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"shape {x.shape} does not broadcast to {shape}")
    return x.broadcast_to(shape) if isinstance(x, Sparse) else np.broadcast_to(x, shape)


def _inferred_shape(given: tuple[int, ...], old: Shape) -> Shape:
    """Return the new shape with -1 inferred, and each 0 replaced by the old length."""
    cells, lengths = math.prod(old), list(given)
    if cells or -1 in given:
        lengths = [old[at] if n == 0 and at < len(old) else n for at, n in enumerate(given)]
    known = math.prod(length for length in lengths if length != -1)
    if lengths.count(-1) == 1 and known > 0:
        lengths[lengths.index(-1)] = cells // known
    if min(lengths, default=0) < 0 or math.prod(lengths) != cells:
        raise ValueError(f"shape {old} has {cells} cells, and cannot become shape {given}")
    return as_shape(lengths)


@op(method=True)
def as_strided(
    x: DenseOperand,
    shape: Sequence[int],
    stride: Sequence[int],
    offset: int = 0,
    name: str | None = None,
) -> Dense:
    """Return a view of a contiguous tensor whose cell ``i`` is item ``offset + dot(i, stride)``.

    ``stride`` and ``offset`` count elements. Strides may be zero or negative, but the view must
    stay inside ``x``.

    Examples
    --------
    >>> sk.as_strided(sk.arange(5), [2, 3], [1, 1], offset=1)
    DenseTensor([[1, 2, 3],
                 [2, 3, 4]])
    """
    # Python's integers cannot overflow, so neither can the check.
    shape, offset = as_shape(shape), operator.index(offset)
    steps = as_integers(stride, "stride")
    if len(steps) != len(shape):
        raise ValueError(f"stride {steps} must have one item for each axis of shape {shape}")
    if not x.flags.c_contiguous:
        raise ValueError("the tensor is not contiguous; call contiguous() first")
    is_empty = 0 in shape
    spans = [0 if is_empty else (n - 1) * step for n, step in zip(shape, steps, strict=True)]
    first = offset + sum(span for span in spans if span < 0)
    last = offset + sum(span for span in spans if span > 0)
    if first < 0 or last >= x.size + is_empty:
        raise ValueError(
            f"shape {shape}, stride {steps} and offset {offset} reach elements {first} to {last}, "
            f"but the tensor has {x.size}"
        )
    strides = [step * x.itemsize if span else 0 for step, span in zip(steps, spans, strict=True)]
    return stride_tricks.as_strided(x.reshape(-1)[offset:], shape, strides)


@op(method=True, composite=True)
def is_same_shape(x: Passed, y: Passed) -> bool:
    """Return whether two tensors, of any layout and place, have the same shape.

    Examples
    --------
    >>> sk.is_same_shape(sk.from_dense([[1, 0]]), np.ones((1, 2)))
    True
    """
    first, second = (one if hasattr(one, "shape") else data_of(one) for one in (x, y))
    return tuple(first.shape) == tuple(second.shape)
