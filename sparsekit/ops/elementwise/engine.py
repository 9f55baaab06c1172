"""The evaluation of any element-wise function of sparse, dense and scalar operands.

The fill of the result is the function of the operands' fills. If the operands share a pattern, so
does the result; otherwise `routes` finds its stored cells. `masking` then drops the cells that a
bool mask removes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit.dispatch.callers import warn
from sparsekit.dispatch.operands import PYTHON_NUMBERS
from sparsekit.ops.elementwise.common_fill import common_fill
from sparsekit.ops.elementwise.masking import aligned_condition, without_masked
from sparsekit.ops.elementwise.routes import Function, Job, Value, evaluate, loop_dtypes, route_for
from sparsekit.storage.align import is_scalar
from sparsekit.storage.arrays import Array, DType, Shape, allocate, broadcast_shapes, padded
from sparsekit.storage.places import require_cpu
from sparsekit.storage.rearrange import broadcast
from sparsekit.storage.sparse import Data, Sparse, Traced

MAX_QUIET_DENSE_BYTES = 64 << 20


def elementwise(function: Function, *operands: Value, out: Array | None = None) -> Data:
    """Return ``function(*operands)``, with NumPy's broadcasting.

    The result is sparse if any operand is, unless its unstored cells would differ from each other.
    It may or may not be written to ``out``: if another array is returned, the caller copies it
    there.
    """
    first = None
    for one in reversed(operands):
        if isinstance(one, Sparse):
            if isinstance(one, Traced):
                return one.apply(function, operands)
            first = one
    if first is None:
        return evaluate(function, *operands, out=out)
    if first.source and (swapped := _transposed_operands(function, operands, first.shape)):
        return elementwise(function, *swapped).mT
    if function is np.where and operands[0] is first:
        first = aligned_condition(first, operands[1:])
        operands = first, *operands[1:]
    if (arrays := _values_on_one_pattern(first, operands)) is not None:
        values = evaluate(function, *arrays)
        if zero_preserving_operands(function, operands, first.shape):
            fill = values.dtype.type(0)
        else:
            fill = evaluate(function, *map(fill_or_self, operands))[()]
        return without_masked(first.with_values(values, fill), function, operands)

    result, unstored = stored_and_unstored(function, operands)
    if unstored is None:
        return without_masked(result, function, operands)
    if not may_be_dense(function, operands, result.shape):
        raise ValueError(
            f"the unstored cells of the result, of shape {result.shape}, would differ from each "
            "other; call to_dense() on the sparse operand if a dense result is what you want"
        )
    warn_if_large_dense(result.shape, result.dtype, operands)
    return _densified(result, unstored)


def _transposed_operands(
    function: Function, operands: Sequence[Value], shape: Shape
) -> list[Value] | None:
    """Return the transposes of the operands, so that no lazy transpose is materialised.

    Return None unless all sparse operands are lazy transposes and the result is sure to be sparse.
    """
    swapped: list[Value] = []
    for one in operands:
        if isinstance(one, Sparse):
            if one.source is None or one.shape != shape:
                return None
            swapped.append(one.source)
        elif is_scalar(one):
            swapped.append(one)
        else:
            own = padded(_shape_of(one), 2)
            fits = own in (shape, (1, shape[1]), (shape[0], 1))
            if not (
                fits
                and isinstance(one, np.ndarray)
                and zero_preserving_operands(function, operands, shape)
            ):
                return None
            swapped.append(one.reshape(own).T)
    return swapped


def may_be_dense(function: Function, operands: Sequence[Value], shape: Shape) -> bool:
    """Return whether a dense result is allowed: of a sum, or with a full-size dense operand."""
    dense = [one for one in operands if not isinstance(one, Sparse)]
    return function in (np.add, np.subtract) or any(_shape_of(one) == shape for one in dense)


def warn_if_large_dense(shape: Shape, dtype: DType, operands: Sequence[Value]) -> None:
    """Warn if a result that stores every cell is far larger than its operands together."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes > MAX_QUIET_DENSE_BYTES and nbytes > 10 * sum(map(_nbytes, operands)):
        warn(
            "this element-wise op on a sparse tensor gives a dense result of over 64 MiB, since "
            "its unstored cells differ; read the other operand at the stored cells with "
            "mask_as(other, sparse), or call to_dense() first if you mean every cell"
        )


def _is_mostly_stored(operand: Sparse) -> bool:
    return 2 * operand.values.size >= math.prod(operand.shape)


def _nbytes(operand: Value) -> int:
    """Return the approximate memory of an operand."""
    if isinstance(operand, Sparse):
        return operand.values.nbytes + operand.pattern.cols.nbytes
    return getattr(operand, "nbytes", 0)


def stored_and_unstored(
    function: Function, operands: Sequence[Value]
) -> tuple[Sparse, Array | None]:
    """Compute ``function(*operands)`` for operands whose patterns or shapes differ.

    Return the sparse result and None. If no single fill describes the unstored cells, return the
    stored cells and an array that broadcasts to the values of the others.
    """
    shape = broadcast_shapes(*map(_shape_of, operands))
    sparse = [one for one in operands if isinstance(one, Sparse)]
    sparse_dim = max([one.sparse_dim + len(shape) - one.ndim for one in sparse])
    aligned: list[Any] = [
        one.with_rank(len(shape)).with_sparse_dim(sparse_dim) if isinstance(one, Sparse) else one
        for one in operands
    ]
    zero_preserving = [
        aligned[at].pattern for at in zero_preserving_operands(function, operands, shape)
    ]
    if zero_preserving:  # of a ufunc, whose result has a dtype without any data being read
        unstored = np.zeros((), loop_dtypes(function, *aligned)[-1])
    else:
        unstored = evaluate(function, *map(fill_or_self, operands))
        for one in sparse:
            if one.shape != shape and _is_mostly_stored(one):
                warn_if_large_dense(shape, unstored.dtype, operands)  # most cells will be stored
                break
        aligned = [_broadcast_sparse_axes(one, shape[:sparse_dim]) for one in aligned]

    job = Job(function, aligned, shape, unstored.dtype, zero_preserving)
    pattern, values = route_for(job)(job)
    fill = common_fill(unstored, pattern, shape)
    result = sparse[0].like(pattern, values, values.dtype.type(0) if fill is None else fill)
    return result, unstored if fill is None else None


def zero_preserving_operands(
    function: Function, operands: Sequence[Value], shape: Shape
) -> list[int]:
    """Return the positions of the operands whose unstored zeros stay zero in the result.

    These are the sparse factors of a product and the sparse numerator of a broadcast division, if
    their fill is zero. The rule holds even against inf and NaN.
    """
    if function is not np.multiply and function is not np.divide:
        return []
    x, y = operands
    positions = [0] if isinstance(x, Sparse) and not x.fill else []
    if not isinstance(y, Sparse):
        return positions
    if function is np.divide:
        return [] if y.shape == shape else positions
    return positions if y.fill else [*positions, 1]


def fill_or_self(operand: Value) -> Any:
    """Return the fill of a sparse operand, or any other operand itself."""
    if isinstance(operand, Sparse):
        return operand.fill
    if type(operand) not in PYTHON_NUMBERS:
        require_cpu(operand, "this op of a sparse and a dense operand")
    return operand


def _shape_of(operand: Value) -> Shape:
    return getattr(operand, "shape", ())


def _values_on_one_pattern(first: Sparse, operands: Sequence[Value]) -> list[Value] | None:
    """Return the operands' values if each is a scalar or on the pattern of ``first``, or None."""
    values: list[Value] = []
    for one in operands:
        if one is first:
            values.append(first.values)
        elif isinstance(one, Sparse):
            if one.shape != first.shape or not one.pattern.same_as(first.pattern):
                return None
            values.append(one.values)
        elif is_scalar(one):
            values.append(one)
        else:
            return None
    return values


def _broadcast_sparse_axes(operand: Value, leading: Shape) -> Value:
    """Broadcast the sparse axes of a sparse operand to ``leading``; leave others unchanged."""
    if not isinstance(operand, Sparse) or operand.pattern.shape == leading:
        return operand
    return operand.like(*broadcast(operand.pattern, leading).move(operand.values))


def _densified(stored: Sparse, unstored: Array) -> Array:
    """Return an array with the entries of ``stored``, and ``unstored`` in the other cells."""
    dense = unstored
    if dense.shape != stored.shape:
        dense = allocate(stored.shape, stored.dtype.type(0))
        dense[...] = unstored
    # NumPy takes at most 63 index arrays, and so many axes always include some of length 1.
    units = tuple(axis for axis in range(1, stored.sparse_dim) if stored.shape[axis] == 1)
    cells = tuple(row for axis, row in enumerate(stored.coords) if axis not in units)
    if stored.values.size:
        dense.squeeze(units)[cells] = stored.values
    return dense
