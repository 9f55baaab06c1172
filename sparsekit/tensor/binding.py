"""The forms that an op takes on a tensor, besides a plain method."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import spmatrix

from sparsekit.dispatch.operands import is_operand
from sparsekit.dispatch.registry import OPS, Function
from sparsekit.dispatch.tape import Variable, is_tracked
from sparsekit.numpy_api import dask_chunks

Operator = Callable[[Any, Any], Any]

_USUAL = frozenset({np.ndarray, float, int})


def in_place(op: Function) -> Function:
    """``x.op_(...)``, which is ``op(x, ..., out=x)``."""

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return op(self, *args, **kwargs, out=self)

    signature = inspect.signature(op)
    parameters = [one for one in signature.parameters.values() if one.name != "out"]
    method.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    method.__name__ = method.__qualname__ = f"{op.__name__}_"
    method.__doc__ = f"`{op.__name__}`, written into this tensor, which is returned."
    return method


def forward(op: Operator) -> Operator:
    """``op`` as an operator, which leaves an operand of an unknown class to that class."""
    return lambda self, other: (
        op(self, other)
        if type(other) in _USUAL or _takes(op, self, other)
        else _deferred(op, self, other)
    )


def reflected(op: Operator) -> Operator:
    return lambda self, other: (
        op(other, self)
        if type(other) in _USUAL or _takes(op, self, other)
        else _deferred(op, other, self)
    )


def augmented(op: Function) -> Operator:
    def method(self: Any, other: Any) -> Any:
        if not _takes(op, self, other):
            return NotImplemented
        return op(self, other) if _is_running_total(self, other) else op(self, other, out=self)

    return method


def _is_running_total(tensor: Variable, other: object) -> bool:
    """``loss += term`` cannot be recorded as a write, so it makes a new number, as on a float."""
    is_leaf = tensor._node is not None and not tensor._node.edges
    return not (tensor._storage.ndim or is_leaf) and (is_tracked(tensor) or is_tracked(other))


def _may_mean_matrix_product(op: Operator, tensor: Variable) -> bool:
    """Return whether a matrix class reads the operator in another way. A scalar only scales."""
    return OPS[op].operator == "pow" or (OPS[op].operator == "mul" and tensor._storage.ndim > 0)


def _takes(op: Operator, tensor: Variable, other: object) -> bool:
    if isinstance(other, np.matrix | spmatrix) and _may_mean_matrix_product(op, tensor):
        kind = "an np.matrix" if isinstance(other, np.matrix) else f"a {type(other).__name__}"
        raise TypeError(
            f"{op.__name__}: on {kind}, * and ** are matrix products, but on a tensor they are "
            f"element-wise; use @, or {op.__name__}() for the element-wise result"
        )
    return isinstance(other, Variable) or is_operand(other, tensor)


def _deferred(op: Operator, *operands: Any) -> Any:
    """NotImplemented, except that Dask, which may have had its turn already, gets another."""
    torch = sys.modules.get("torch")
    if torch and any(isinstance(one, torch.Tensor) for one in operands):
        raise TypeError(
            f"{op.__name__}: one operand is PyTorch's, which needs the bridge; wrap the code in "
            "torch_function(), which carries gradients, or convert with from_torch() or to_torch()"
        )
    if dask_chunks.takes_over(operands) is None:
        return NotImplemented
    return OPS[op].numpy[0](*operands)
