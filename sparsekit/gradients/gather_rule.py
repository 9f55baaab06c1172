"""The shared gradient rule of the ops that only move, copy or drop values.

The op is run again with one operand's values numbered from 1, and zeros for the other operands. The
result then says where each of its values came from, and the gradient is one scatter-add.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsekit.dispatch.recording import gradient
from sparsekit.dispatch.registry import OPS
from sparsekit.dispatch.tape import stored
from sparsekit.gradients.local_rule import fill_depends_on, on_pattern_of
from sparsekit.ops.index import indexing
from sparsekit.storage.align import values_at
from sparsekit.storage.arrays import Array, differs
from sparsekit.storage.sparse import Data, Sparse

Op = Callable[..., Any]


def gather_gradient(op: Op, *operands: str) -> None:
    """Register the rule for these operands of ``op``."""
    forms = [
        f"{name}_form" if name in OPS[op].operands else name
        for name in inspect.signature(op).parameters
    ]
    needs = *forms, "result_form", "position"
    for name in operands:
        register = gradient(op, name, needs, stored_cells_check(op, name))
        register(functools.partial(_pull, op, name))


def stored_cells_check(op: Op, name: str) -> Callable[..., None]:
    """Return a check that a sparse result stores every cell that came from operand ``name``."""
    return functools.partial(_check_stored, op, name)


def _pull(
    op: Op, name: str, grad: Array, /, result_form: Data, position: int, **kept: Any
) -> Array:
    """Return the gradient of operand ``name``, by adding each cell's gradient to its origin."""
    call = {key.removesuffix("_form"): value for key, value in kept.items()}
    origins = _origins(op, name, position, call)
    if isinstance(origins, Sparse):
        grad = values_at(on_pattern_of(grad, result_form), origins)
    values = stored(_item(call[name], position))
    targets, grad = np.ravel(stored(origins)), grad.ravel()
    sums = np.empty(values.size, grad.dtype)
    sums.real = np.bincount(targets, grad.real, values.size + 1)[1:]
    if grad.dtype.kind == "c":
        sums.imag = np.bincount(targets, grad.imag, values.size + 1)[1:]
    return sums.reshape(values.shape)


def _item(operand: Any, position: int) -> Any:
    """Return one item of a list of operands, or a single operand itself."""
    return operand[position] if isinstance(operand, list) else operand


def _origins(op: Op, name: str, position: int, call: dict[str, Any]) -> Any:
    """Rerun the op so that each cell holds the number of the value it came from, or 0."""
    arguments = {key: None if key == "dtype" else call[key] for key in _parameters(op)}
    for key in OPS[op].operands:
        is_sequence = isinstance(call[key], list)
        items = [
            _numbered(item) if (key, at) == (name, position) else _zeroed(item)
            for at, item in enumerate(call[key] if is_sequence else [call[key]])
        ]
        arguments[key] = items if is_sequence else items[0]
    return inspect.unwrap(op)(**arguments)


@functools.cache
def _parameters(op: Op) -> tuple[str, ...]:
    return tuple(inspect.signature(op).parameters)


def _numbered(operand: Any) -> Any:
    """Return the operand with its values replaced by 1, 2, 3 and so on."""
    values = stored(operand)
    return on_pattern_of(np.arange(1, values.size + 1).reshape(values.shape), operand)


def _zeroed(operand: Any) -> Any:
    """Return the operand with its values replaced by integer zeros."""
    return on_pattern_of(np.zeros(np.shape(stored(operand)), np.intp), operand)


def _check_stored(op: Op, name: str, /, result: Data, position: int = 0, **call: Any) -> None:
    """Raise ValueError if the sparse result drops cells of an operand that needs a gradient.

    An op may leave out cells that happen to equal zero or the result's fill.
    """
    operand = _item(call[name], position)
    if not isinstance(result, Sparse):
        return
    if isinstance(operand, Sparse) and not (operand.fill or result.fill):
        return
    values = stored(operand)
    if values.ndim and values.all() and differs(values, result.fill).all():
        return
    origins = _origins(op, name, position, call)
    if origins.fill:
        raise fill_depends_on(name)
    is_stored = values_at(on_pattern_of(np.ones(result.values.shape, bool), result), origins)
    if origins.values[~is_stored].any():
        raise ValueError(
            f"{name} needs a gradient, but has cells that the sparse result would leave unstored, "
            "such as zeros; pass it as a sparse tensor that stores them, or call to_dense() on "
            "the sparse operand"
        )


def selected(grad: Array, result: Data, index: object) -> Any:
    """Return the gradient of the cells ``result[index]``, sparse if ``result`` is."""
    cells = inspect.unwrap(indexing.getitem)(on_pattern_of(grad, result), index)
    return np.asarray(cells) if isinstance(cells, np.generic) else cells
