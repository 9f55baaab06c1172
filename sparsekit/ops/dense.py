"""Ops that only make sense for dense tensors: they make, sort, view or write to memory."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from sparsekit.autograd.operands import DenseOperand, Operand, OperandOrNumber, Out
from sparsekit.autograd.primitive import portable_primitive, primitive
from sparsekit.ops.engine.arguments import as_axis, as_integers
from sparsekit.ops.indexing import Assigned, write
from sparsekit.storage.arrays import as_dtype, as_shape, require_memory
from sparsekit.storage.places import GPU, place_of


@primitive
def arange(
    start: OperandOrNumber = 0,
    end: OperandOrNumber = None,
    step: OperandOrNumber = 1,
    dtype: Any = None,
    name: str | None = None,
) -> Any:
    """Evenly spaced numbers from ``start`` up to, but without, ``end``. One argument is ``end``.

    Examples
    --------
    >>> sk.arange(3), sk.arange(1, 2, 0.5)
    (DenseTensor([0, 1, 2]), DenseTensor([1. , 1.5]))
    """
    if end is None:
        start, end = 0, start
    for label, number in (("start", start), ("end", end), ("step", step)):
        if getattr(number, "ndim", 0):
            raise ValueError(f"{label} must be one number, but has shape {number.shape}")
        if np.iscomplexobj(number) or not np.isfinite(float(number)):
            raise ValueError(f"{label} must be real and finite, but is {number}")
    if step == 0:
        raise ValueError("step must not be zero")
    dtype = None if dtype is None else as_dtype(dtype)
    count = (float(end) - float(start)) / float(step)
    require_memory(int(count) * (dtype.itemsize if dtype else 8), f"a range of {count:g} numbers")
    numbers = np.arange(start, end, step, dtype=dtype)
    return numbers.astype(as_dtype(numbers.dtype), copy=False)


@primitive
def argsort(
    x: DenseOperand,
    axis: int | None = -1,
    descending: bool = False,
    stable: bool = True,
    name: str | None = None,
) -> Any:
    """The positions that sort each lane of a dense tensor; None as ``axis`` sorts all its cells.

    NaN is the largest value. Ties keep their order in either direction, whatever ``stable`` is.

    Examples
    --------
    >>> sk.argsort(sk.to_tensor([3, 1, 3]), descending=True)
    DenseTensor([0, 2, 1])
    """
    if axis is None or x.ndim == 0:
        x, axis = x.ravel(), axis or 0
    axis = as_axis("argsort", axis, x.shape)
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


@primitive
def as_strided(
    x: DenseOperand,
    shape: Sequence[int],
    stride: Sequence[int],
    offset: int = 0,
    name: str | None = None,
) -> Any:
    """A view of a contiguous tensor, whose cell ``i`` is element ``offset + dot(i, stride)``.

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


@portable_primitive
def setitem(x: Out, index: Any, value: Assigned) -> Any:
    """``x[index] = value``, as NumPy's."""
    if place_of(x) == GPU and index is not Ellipsis:
        raise TypeError("only x[...] = value has a GPU kernel; move the tensor with cpu() first")
    return write(x, index, value)


@portable_primitive
def copy_into(x: Operand, *, out: Out = None) -> Any:
    """Write ``x`` to ``out``, for an op that has no such parameter of its own."""
    return x
