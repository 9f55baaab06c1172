"""The rules by which a mask removes cells from an element-wise result.

To a graph algorithm every stored cell is an edge, whatever it holds. So these results do not store
a cell that only holds their fill value:

- a bool result, as of a comparison, but not of the `TESTS`, which flag every entry as Paddle's do;
- a product, where a bool factor other than a scalar is False;
- `where`, where it chooses a plain number or an unstored cell.

Other zeros stay stored, since a gradient may flow through them. `fusion.lowering` writes the same
rules into fused kernels.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit.dispatch.operands import PYTHON_NUMBERS
from sparsekit.ops.elementwise.routes import Function, Value, evaluate
from sparsekit.storage.align import values_on
from sparsekit.storage.arrays import Array
from sparsekit.storage.cache import MASK_FLAGS
from sparsekit.storage.places import CPU, moved
from sparsekit.storage.sparse import Sparse

TESTS = np.isnan, np.isinf, np.isfinite


def without_masked(result: Sparse, function: Function, operands: Sequence[Value]) -> Sparse:
    """Return ``result``, which is ``function(*operands)``, without the cells that are masked."""
    if result.dtype.kind == "b" and function not in TESTS:
        values = moved(result.values, CPU)
        mask = result.keeping(~values if result.fill else values)
        if mask is not result:
            result.pattern.cache.fetch(MASK_FLAGS, lambda: result.values, weakref.ref(mask))
        return mask
    if function is np.where:
        condition, x, y = operands
        stays = _differs_from_fill(result)
        if not stays.all():
            is_true = _flags_on(result, condition)
            for choice, is_chosen in ((x, is_true), (y, ~is_true)):
                stays |= _chosen_entries(result, choice, is_chosen)
        return result.keeping(stays)
    if function is np.multiply:
        for mask in masks_among(operands):
            if not isinstance(mask, Sparse) or mask.fill or mask.without_false is not mask:
                return result.keeping(_differs_from_fill(result) | _flags_on(result, mask))
    return result


def aligned_condition(condition: Sparse, choices: Sequence[Value]) -> Sparse:
    """Return the condition of `where` on the pattern of the choice it was computed from.

    That saves ``where(a > 0, a, b)`` a merge of two patterns. Any other condition is returned
    unchanged.
    """
    for choice in choices:
        if isinstance(choice, Sparse) and not choice.source:
            flags = choice.pattern.cache.get((MASK_FLAGS, weakref.ref(condition)))
            if flags is not None:
                return condition.like(choice.pattern, flags)
    return condition


def is_plain_number(choice: object) -> bool:
    """Return whether ``choice`` is a Python or NumPy scalar, which never needs a gradient."""
    return type(choice) in PYTHON_NUMBERS or isinstance(choice, np.generic)


def masks_among(operands: Sequence[Any]) -> list[Any]:
    """Return the operands that hold bools and are not scalars."""
    return [one for one in operands if getattr(one, "ndim", 0) and one.dtype.kind == "b"]


def _differs_from_fill(x: Sparse) -> Array:
    """Return on the host whether each stored value differs from the fill. NaN equals NaN."""
    if np.isnan(x.fill):
        return moved(evaluate(np.equal, x.values, x.values), CPU)
    return moved(evaluate(np.not_equal, x.values, x.fill), CPU)


def _flags_on(result: Sparse, operand: Value) -> Array:
    """Return whether ``operand`` is nonzero at each stored cell of ``result``, on the host."""
    return moved(values_on(operand, result.pattern, result.ndim), CPU).astype(bool, copy=False)


def _chosen_entries(result: Sparse, choice: object, is_chosen: Array) -> Array:
    """Return, for each entry of ``result``, whether `where` took a stored value of ``choice``."""
    if not isinstance(choice, Sparse):
        return np.zeros_like(is_chosen) if is_plain_number(choice) else is_chosen
    is_stored = choice.with_values(np.ones(choice.values.shape, bool), np.False_)
    return is_chosen & _flags_on(result, is_stored)
