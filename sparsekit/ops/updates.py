"""A tensor plus a scaled product or quotient, by the rules of the element-wise ops."""

from typing import Any

import numpy as np

from sparsekit.autograd.operands import Operand, OperandOrNumber, Out
from sparsekit.autograd.primitive import portable_primitive
from sparsekit.ops.engine.elementwise import elementwise
from sparsekit.storage.records import Sparse


@portable_primitive
def addcmul(
    input: Operand,
    tensor1: Operand,
    tensor2: OperandOrNumber,
    value: OperandOrNumber = 1,
    name: str | None = None,
    *,
    out: Out = None,
) -> Any:
    """``input + value * tensor1 * tensor2``.

    Examples
    --------
    >>> sk.addcmul(sk.to_tensor([1, 2, 3]), sk.from_dense([0, 2, 0]), [3, 4, 5], value=10)
    DenseTensor([ 1, 82,  3])
    """
    term = elementwise(np.multiply, elementwise(np.multiply, value, tensor1), tensor2)
    return elementwise(np.add, input, term, out=out)


@portable_primitive
def addcdiv(
    input: Operand,
    tensor1: Operand,
    tensor2: OperandOrNumber,
    value: OperandOrNumber = 1,
    name: str | None = None,
    *,
    out: Out = None,
) -> Any:
    """``input + value * tensor1 / tensor2``.

    Examples
    --------
    >>> sk.addcdiv(sk.to_tensor([1, 2, 3]), sk.from_dense([0, 2, 0]), [3, 4, 5], value=10)
    DenseTensor([1., 7., 3.])
    """
    term = elementwise(np.divide, elementwise(np.multiply, value, tensor1), tensor2)
    return elementwise(np.add, input, term, out=out)


@portable_primitive
def addr(
    input: Operand,
    vec1: Operand,
    vec2: Operand,
    beta: OperandOrNumber = 1,
    alpha: OperandOrNumber = 1,
    name: str | None = None,
    *,
    out: Out = None,
) -> Any:
    """``beta * input + alpha * outer(vec1, vec2)``. The outer product of a sparse vector is sparse.

    Examples
    --------
    >>> sk.addr(sk.from_dense([[1, 0], [0, 1]]), sk.from_dense([0, 2]), [3, 4]).to_numpy()
    array([[1, 0],
           [6, 9]])
    """
    if vec1.ndim != 1 or vec2.ndim != 1:
        raise ValueError(f"expected two vectors, not shapes {vec1.shape} and {vec2.shape}")
    column = vec1.with_axis(1) if isinstance(vec1, Sparse) else vec1.reshape(len(vec1), 1)
    term = elementwise(np.multiply, alpha, elementwise(np.multiply, column, vec2))
    return elementwise(np.add, elementwise(np.multiply, beta, input), term, out=out)
