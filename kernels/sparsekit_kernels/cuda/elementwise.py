"""``out[i] = formula(a[i], b[i], c[i])`` over strided, broadcast operands and scalars."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import cuda

from .intrinsics import read
from .launch import Kernel, Number, Pointer, ceil_div, device_function
from .strided import Shape, Strided
from .target import BLOCK

Formula = Callable[..., Number]

_MAX_OPERANDS = 3
_UNUSED = np.False_
# One load a thread leaves too few bytes in flight to fill the memory bus.
_PER_THREAD = 4


def evaluate(
    formula: Formula, dtypes: Sequence[np.dtype[Any]], operands: Sequence[Any], out: Strided
) -> None:
    """Set `out` to `formula` of the arrays and scalars in `operands`.

    As in a ufunc's loop, `dtypes` holds the dtype that each operand is cast to, then the result's.
    """
    if not out.writeable:
        raise ValueError("the destination is a read-only GPU array; copy() it first")
    nowhere = (0,) * out.ndim
    sources: list[Any] = [_UNUSED] * _MAX_OPERANDS
    steps = [out.steps] + [nowhere] * _MAX_OPERANDS
    for index, operand in enumerate(operands):
        if isinstance(operand, Strided):
            sources[index] = source = _safe_to_read(operand, out)
            steps[index + 1] = source.broadcast_steps(out.shape)
        else:
            sources[index] = dtypes[index].type(operand)
    shape, steps = _merge_axes(out.shape, steps)
    kernel = _kernel(formula, *dtypes)
    kernel(ceil_div(out.size, BLOCK * _PER_THREAD), out.size, shape, out, *sources, *steps)


def assign(out: Strided, source: object) -> None:
    """Copy an array or a scalar into `out`, broadcasting and casting it."""
    evaluate(identity, (out.dtype, out.dtype), (source,), out)


def identity(x: Number) -> Number:
    return x


def _safe_to_read(operand: Strided, out: Strided) -> Strided:
    """Copy `operand` if one thread could overwrite an element that another has yet to read."""
    if operand is out or not operand.may_overlap(out):
        return operand
    copy = Strided.empty(operand.shape, operand.dtype)
    assign(copy, operand)
    return copy


def _merge_axes(shape: Shape, steps: list[Shape]) -> tuple[Shape, list[Shape]]:
    """Join the axes that every array walks as one, since each axis costs a division."""
    if len(shape) == 1:
        return shape, steps
    lengths: list[int] = []
    axes: list[Shape] = []
    for length, axis in zip(shape, zip(*steps, strict=True), strict=True):
        if length == 1:
            continue
        if axes and axes[-1] == tuple(step * length for step in axis):
            lengths[-1] *= length
            axes[-1] = axis
        else:
            lengths.append(length)
            axes.append(axis)
    if not axes:
        return (1,), [(0,)] * len(steps)
    return tuple(lengths), list(zip(*axes, strict=True))


@device_function
def _offset(index: int, shape: Shape, steps: Shape) -> int:
    """Convert a flat C-order index into an offset in an array with these strides."""
    offset = 0
    for axis in range(len(shape) - 1, 0, -1):
        # Unsigned division skips the fix-ups that round a negative quotient down.
        outer = int(np.int64(np.uint64(index) // np.uint64(shape[axis])))
        offset += (index - outer * shape[axis]) * steps[axis]
        index = outer
    return offset + index * steps[0]


def _with_three_operands(formula: Formula, arity: int) -> Formula:
    """Wrap a formula so that it takes three operands, and ignores the extra ones."""
    if arity == 1:
        return device_function(lambda x, y, z: formula(x))
    if arity == 2:
        return device_function(lambda x, y, z: formula(x, y))
    return formula


@functools.cache
def _kernel(formula: Formula, *dtypes: np.dtype[Any]) -> Kernel:
    """Build the element-wise kernel for one formula and its dtypes."""
    *casts, cast_result = (dtype.type for dtype in dtypes)
    compute = _with_three_operands(device_function(formula), len(casts))
    cast_a, cast_b, cast_c = casts + [np.bool_] * (_MAX_OPERANDS - len(casts))

    def elementwise(
        size: int,
        shape: Shape,
        out: Pointer,
        a: Pointer | Number,
        b: Pointer | Number,
        c: Pointer | Number,
        out_steps: Shape,
        a_steps: Shape,
        b_steps: Shape,
        c_steps: Shape,
    ) -> None:
        first = cuda.blockIdx.x * BLOCK * _PER_THREAD + cuda.threadIdx.x
        if first >= size:
            return
        xs = cuda.local.array(_PER_THREAD, cast_a)
        ys = cuda.local.array(_PER_THREAD, cast_b)
        zs = cuda.local.array(_PER_THREAD, cast_c)
        for turn in range(_PER_THREAD):
            # Clamping, unlike a branch, lets all the loads be issued before the first is awaited.
            index = min(first + turn * BLOCK, size - 1)
            xs[turn] = cast_a(read(a, _offset(index, shape, a_steps)))
            ys[turn] = cast_b(read(b, _offset(index, shape, b_steps)))
            zs[turn] = cast_c(read(c, _offset(index, shape, c_steps)))
        for turn in range(_PER_THREAD):
            index = first + turn * BLOCK
            if index < size:
                result = compute(xs[turn], ys[turn], zs[turn])
                out[_offset(index, shape, out_steps)] = cast_result(result)

    return Kernel(elementwise)
