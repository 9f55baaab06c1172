"""The shared gradient rule of all element-wise ops.

An op supplies a *local* rule, which sees plain arrays aligned cell by cell: ``grad``, and whichever
of the op's operands and its ``result`` it names. This module aligns them, and sums the outcome back
onto the operand.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

import numpy as np

from sparsekit.dispatch.recording import DenseResultNeeded, gradient, summed_to
from sparsekit.dispatch.registry import OPS
from sparsekit.ops.elementwise.engine import (
    may_be_dense,
    warn_if_large_dense,
    zero_preserving_operands,
)
from sparsekit.ops.elementwise.routes import evaluate
from sparsekit.storage.align import is_scalar, summed_onto, values_at, values_on
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Data, Sparse

Local = Callable[..., Array]


def conj(value: Any) -> Any:
    """Return the complex conjugate of a number, an array or sparse data; itself if it is real."""
    if np.result_type(getattr(value, "dtype", value)).kind != "c":
        return value
    if isinstance(value, Sparse):
        return value.mapped(np.conj, np.conj(value.fill))
    return value.conjugate()


def zero_gradient(grad: Array) -> Array:
    """Return zeros like ``grad``: the local rule of a piecewise constant function."""
    return np.where(False, grad, 0)


@overload
def on_pattern_of(grad: Array, result: Sparse) -> Sparse: ...
@overload
def on_pattern_of(grad: Array, result: Data) -> Data: ...
def on_pattern_of(grad: Array, result: Data) -> Data:
    """Return a gradient as an operand: sparse data on the pattern of ``result``, if it has one."""
    if isinstance(result, Sparse):
        return result.with_values(converted(grad), grad.dtype.type(0))
    return grad


def onto(operand: Data, grad: Array, result: Data) -> Array:
    """Map a gradient for the cells of ``result`` back to an operand that broadcast to them."""
    if isinstance(result, Sparse):
        return grad if is_scalar(operand) else summed_onto(operand, on_pattern_of(grad, result))
    if isinstance(operand, Sparse):
        return values_at(summed_to(grad, operand.shape), operand)
    return grad


def same_cells(grad: Array, x_form: Data, result_form: Data) -> Array:
    """Return the gradient of an op that keeps, drops or repeats the cells of ``x`` in place."""
    return onto(x_form, grad, result_form)


def elementwise_gradient(op: Callable[..., Any], **rules: Local) -> None:
    """Register a local rule for each operand."""
    for operand, local in rules.items():
        reads = tuple(inspect.signature(local).parameters)[1:]
        check = functools.partial(_check_fill, op, local, reads, operand)
        register = gradient(op, operand, (f"{operand}_form", "result_form", *reads), check)
        register(functools.partial(_pull, local, operand))


def holomorphic(op: Callable[..., Any], derivative: Callable[..., Array | float]) -> None:
    """Register the derivative of a function of ``x``, in terms of either ``x`` or ``result``."""
    if "result" in inspect.signature(derivative).parameters:
        elementwise_gradient(op, x=lambda grad, result: grad * conj(derivative(result)))
    else:
        elementwise_gradient(op, x=lambda grad, x: grad * conj(derivative(x)))


def _pull(local: Local, name: str, grad: Array, result_form: Data, **kept: Any) -> Array:
    """Align the saved operands with the result, apply a local rule, and map its outcome back."""
    operand = kept.pop(f"{name}_form")
    arrays = {key: aligned_with(value, result_form) for key, value in kept.items()}
    return onto(operand, local(grad, **arrays), result_form)


def aligned_with(value: Any, result: Data) -> Any:
    """Return an operand's values at the entries of a sparse result, or else as an array."""
    if isinstance(result, Sparse):
        return values_on(value, result.pattern, result.ndim)
    return value.to_array() if isinstance(value, Sparse) else value


def _check_fill(
    op: Callable[..., Any], local: Local, reads: tuple[str, ...], name: str, /, **call: Any
) -> None:
    """Refuse a sparse result whose fill depends on a dense operand that needs a gradient.

    The fill is a constant, so that gradient would be lost. If other values of the operand would
    have given a dense result, the result is made dense instead.
    """
    result = call["result"]
    if not isinstance(result, Sparse) or isinstance(call[name], Sparse):
        return
    function, operands = next(iter(OPS[op].numpy), op), [call[key] for key in OPS[op].operands]
    if zero_preserving_operands(function, operands, result.shape):
        return
    fills = [call[key].fill if isinstance(call[key], Sparse) else call[key] for key in reads]
    if not evaluate(local, result.dtype.type(1), *fills).any():
        return
    if is_scalar(call[name]) or not may_be_dense(function, operands, result.shape):
        raise fill_depends_on(name)
    warn_if_large_dense(result.shape, result.dtype, operands)
    raise DenseResultNeeded(result.to_array())


def fill_depends_on(name: str) -> ValueError:
    """Return the error for a fill that depends on an operand that needs a gradient."""
    return ValueError(
        f"the result's fill_value would depend on {name}, which needs a gradient; "
        "call to_dense() on the sparse operand first"
    )
