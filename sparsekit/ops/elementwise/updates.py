"""A tensor plus a scaled product or quotient, by the rules of the element-wise ops."""

from typing import Any, cast

import numpy as np

from sparsekit.dispatch.op import elementwise_op
from sparsekit.dispatch.operands import Operand, OperandOrNumber, Out
from sparsekit.dispatch.results import Broadcast
from sparsekit.ops.elementwise.engine import elementwise
from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.elementwise.axpy import axpy
from sparsekit_kernels.runtime.outputs import can_write

MIN_AXPY_CELLS = 8192  # below this, NumPy's passes are as quick and compile nothing


@elementwise_op()
def addcmul(
    input: Operand,
    tensor1: Operand,
    tensor2: OperandOrNumber,
    value: OperandOrNumber = 1,
    name: str | None = None,
    *,
    out: Out = None,
) -> Broadcast:
    """Return ``input + value * tensor1 * tensor2``.

    On dense floats, ``addcmul(x, y, number)`` takes one pass and no temporary array.

    Examples
    --------
    >>> sk.addcmul(sk.to_tensor([1, 2, 3]), sk.from_dense([0, 2, 0]), [3, 4, 5], value=10)
    DenseTensor([ 1, 82,  3])
    """
    if _is_axpy(input, tensor1, tensor2, value):
        return _axpy(cast(Array, input), cast(Array, tensor1), tensor2, out)
    term = elementwise(np.multiply, elementwise(np.multiply, value, tensor1), tensor2)
    return elementwise(np.add, input, term, out=out)


@elementwise_op()
def addcdiv(
    input: Operand,
    tensor1: Operand,
    tensor2: OperandOrNumber,
    value: OperandOrNumber = 1,
    name: str | None = None,
    *,
    out: Out = None,
) -> Broadcast:
    """Return ``input + value * tensor1 / tensor2``.

    Examples
    --------
    >>> sk.addcdiv(sk.to_tensor([1, 2, 3]), sk.from_dense([0, 2, 0]), [3, 4, 5], value=10)
    DenseTensor([1., 7., 3.])
    """
    term = elementwise(np.divide, elementwise(np.multiply, value, tensor1), tensor2)
    return elementwise(np.add, input, term, out=out)


@elementwise_op()
def addr(
    input: Operand,
    vec1: Operand,
    vec2: Operand,
    beta: OperandOrNumber = 1,
    alpha: OperandOrNumber = 1,
    name: str | None = None,
    *,
    out: Out = None,
) -> Broadcast:
    """Return ``beta * input + alpha * outer(vec1, vec2)``.

    The outer product of a sparse vector is sparse.

    Examples
    --------
    >>> sk.addr(sk.from_dense([[1, 0], [0, 1]]), sk.from_dense([0, 2]), [3, 4]).to_numpy()
    array([[1, 0],
           [6, 9]])
    """
    check_vectors(vec1.shape, vec2.shape)
    column = vec1.with_axis(1) if isinstance(vec1, Sparse) else vec1.reshape(len(vec1), 1)
    term = elementwise(np.multiply, alpha, elementwise(np.multiply, column, vec2))
    return elementwise(np.add, elementwise(np.multiply, beta, input), term, out=out)


def check_vectors(first: Shape, second: Shape) -> None:
    """Raise ValueError unless both shapes have exactly one axis."""
    if len(first) != 1 or len(second) != 1:
        raise ValueError(f"expected two vectors, not shapes {first} and {second}")


def _is_axpy(x: Any, y: Any, scale: Any, value: Any) -> bool:
    """Return whether the `axpy` kernel can compute ``x + value * y * scale``, and should."""
    if not (type(value) is int and value == 1 and _is_like(x, x) and _is_like(y, x)):
        return False
    is_number = type(scale) in (int, float) or (isinstance(scale, np.ndarray) and not scale.ndim)
    is_float = x.dtype in (np.float32, np.float64)
    return (
        is_number and is_float and x.size >= MIN_AXPY_CELLS and np.result_type(x, scale) == x.dtype
    )


def _axpy(x: Array, y: Array, scale: Any, out: Array | None) -> Array:
    """Return ``x + y * scale``, in ``out`` if the kernel can write there."""
    if out is None or not can_write(out, x.shape, x.dtype, (x, y), in_place=True):
        out = np.empty_like(x)
    axpy(x, y, scale, out)
    return out


def _is_like(array: Any, model: Any) -> bool:
    """Return whether ``array`` is a contiguous ndarray with the shape and dtype of ``model``."""
    if type(array) is not np.ndarray or not (array.flags.c_contiguous and array.flags.aligned):
        return False
    return bool(array.shape == model.shape and array.dtype == model.dtype)
