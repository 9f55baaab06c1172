"""Turn ops into methods, in-place methods and Python's operators, as they were declared."""

import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import spmatrix

from sparsekit.dispatch.operands import is_operand
from sparsekit.dispatch.registry import OPS, Function
from sparsekit.dispatch.tape import Variable, is_tracked
from sparsekit.numpy_api import dask_chunks

Operator = Callable[[Any, Any], Any]

_COMMON_TYPES = frozenset({np.ndarray, float, int})
_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})  # which Python reflects by itself


def with_methods(cls: type) -> type:
    """Give a class of `sparsekit.tensor.methods` the methods that the ops declare for it."""
    for op in OPS:
        for owner, names, adapt in methods_of(op):
            if owner == cls.__name__:
                method = adapt(op) if adapt else op
                for name in names:
                    setattr(cls, name, method)
    return cls


def methods_of(op: Function) -> Iterator[tuple[str, list[str], Function | None]]:
    """Yield each method of an op: its class, its names, and the adapter that makes it, if any."""
    declared = OPS[op]
    names = [op.__name__, *declared.aliases]
    if declared.method:
        kind = declared.kinds[declared.operands[0]]
        owner = "Tensor" if kind.dense and kind.sparse else "Dense" if kind.dense else "Sparse"
        yield f"{owner}Methods", names, None
    if declared.in_place:
        yield "DenseMethods", [f"{name}_" for name in names], in_place
    if symbol := declared.operator:
        is_binary = len(declared.operands) == 2
        yield "TensorMethods", [f"__{symbol}__"], forward if is_binary else None
        if is_binary and symbol not in _COMPARISONS:
            yield "TensorMethods", [f"__r{symbol}__"], reflected
            yield "DenseMethods", [f"__i{symbol}__"], augmented


def in_place(op: Function) -> Function:
    """Return the method ``x.op_(...)``, which calls ``op(x, ..., out=x)``."""

    def method(self: Variable, /, *args: object, **kwargs: object) -> object:
        return op(self, *args, **kwargs, out=self)

    signature = inspect.signature(op)
    parameters = [one for one in signature.parameters.values() if one.name != "out"]
    method.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    method.__name__ = method.__qualname__ = f"{op.__name__}_"
    method.__doc__ = f"Write the result of `{op.__name__}` into this tensor, and return it."
    return method


def forward(op: Operator) -> Operator:
    """Return the operator for ``tensor + other``, which defers to a class that it does not know."""
    return lambda self, other: (
        op(self, other)
        if type(other) in _COMMON_TYPES or _handles(op, self, other)
        else _deferred(op, self, other)
    )


def reflected(op: Operator) -> Operator:
    """Return the reflected operator, for ``other + tensor``."""
    return lambda self, other: (
        op(other, self)
        if type(other) in _COMMON_TYPES or _handles(op, self, other)
        else _deferred(op, other, self)
    )


def augmented(op: Function) -> Operator:
    """Return the in-place operator, for ``tensor += other``."""

    def method(self: Variable, other: object) -> object:
        if not _handles(op, self, other):
            return NotImplemented
        return op(self, other) if _is_running_total(self, other) else op(self, other, out=self)

    return method


def _is_running_total(tensor: Variable, other: object) -> bool:
    """Return whether ``tensor += other`` is like ``loss += term``, on a scalar with a gradient.

    A write cannot be recorded, so that case makes a new tensor, as ``+=`` on a float does.
    """
    is_leaf = tensor._node is not None and not tensor._node.edges
    return not (tensor._storage.ndim or is_leaf) and (is_tracked(tensor) or is_tracked(other))


def _may_mean_matrix_product(op: Operator, tensor: Variable) -> bool:
    """Return whether the operator would be a matrix product for ``np.matrix`` or ``spmatrix``."""
    return OPS[op].operator == "pow" or (OPS[op].operator == "mul" and tensor._storage.ndim > 0)


def _handles(op: Operator, tensor: Variable, other: object) -> bool:
    """Return whether our operator handles ``other``. Raise if its meaning would be ambiguous."""
    if isinstance(other, np.matrix | spmatrix) and _may_mean_matrix_product(op, tensor):
        kind = "an np.matrix" if isinstance(other, np.matrix) else f"a {type(other).__name__}"
        raise TypeError(
            f"{op.__name__}: on {kind}, * and ** are matrix products, but on a tensor they are "
            f"element-wise; use @, or {op.__name__}() for the element-wise result"
        )
    return isinstance(other, Variable) or is_operand(other, tensor)


def _deferred(op: Operator, *operands: object) -> object:
    """Return NotImplemented, so that Python asks the other operand.

    A Dask array may have declined already, before it knew of tensors, so it is called directly.
    """
    torch = sys.modules.get("torch")
    if torch and any(isinstance(one, torch.Tensor) for one in operands):
        raise TypeError(
            f"{op.__name__}: one operand is PyTorch's, which needs the bridge; wrap the code in "
            "torch_function(), which carries gradients, or convert with from_torch() or to_torch()"
        )
    if dask_chunks.takes_over(operands) is None:
        return NotImplemented
    return OPS[op].numpy[0](*operands)
