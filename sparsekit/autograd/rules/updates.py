"""The scaled updates have the gradients of the element-wise ops that they stand for."""

from typing import Any

from sparsekit.autograd.recording import composite
from sparsekit.ops import updates as ops
from sparsekit.ops.arithmetic import add, divide, multiply
from sparsekit.ops.shapes import unsqueeze


@composite(ops.addcmul)
def _addcmul(input: Any, tensor1: Any, tensor2: Any, value: Any) -> Any:
    return add(input, multiply(multiply(value, tensor1), tensor2))


@composite(ops.addcdiv)
def _addcdiv(input: Any, tensor1: Any, tensor2: Any, value: Any) -> Any:
    return add(input, divide(multiply(value, tensor1), tensor2))


@composite(ops.addr)
def _addr(input: Any, vec1: Any, vec2: Any, beta: Any, alpha: Any) -> Any:
    return add(multiply(beta, input), multiply(alpha, multiply(unsqueeze(vec1, 1), vec2)))
