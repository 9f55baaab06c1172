"""Gradients of reductions. Cells that tie for an extreme, stored or not, share it evenly."""

from typing import Any

import numpy as np

from sparsekit.autograd.recording import gradient, non_differentiable
from sparsekit.autograd.rules.cellwise import as_record
from sparsekit.autograd.tape import stored
from sparsekit.ops import reductions as ops
from sparsekit.ops.engine.reduction import FLOAT64, WIDE, Reduction, reduced_axes, reduction
from sparsekit.ops.engine.reshape import reshaped
from sparsekit.storage.align import values_at
from sparsekit.storage.arrays import Array
from sparsekit.storage.records import Sparse


def spread(reduced: Any, x: Any, axis: Any) -> Array:
    """For each stored value of ``x``, the cell of ``reduced`` that it went into."""
    axes = reduced_axes("backward", axis, x.shape)
    reduced = reshaped(reduced, tuple(1 if at in axes else n for at, n in enumerate(x.shape)))
    return values_at(reduced, x) if isinstance(x, Sparse) else np.broadcast_to(reduced, x.shape)


def shares(x: Any, axis: Any, ufunc: np.ufunc) -> Array:
    """For each stored value of ``x``, its part in the ``np.maximum`` or ``np.minimum``."""
    cells, values = reduction("backward", x, axis, keepdims=True), stored(x)
    best = _beside_values(cells, cells.extreme(ufunc))
    wins = np.asarray((values == best) | (values != values))  # a NaN wins wherever there is one
    ties = _counted(wins, x, axis)
    if isinstance(x, Sparse):
        unstored = float(cells.reach) - _counted(np.ones(values.shape, bool), x, axis)
        ties = ties + np.where((best == x.fill) | (x.fill != x.fill), unstored, 0)
    return np.where(wins, 1 / ties, 0)


def _beside_values(cells: Reduction, items: Array) -> Array:
    return spread(cells.intermediate(np.asarray(items)), cells.x, tuple(cells.axes))


def _counted(flags: Array, x: Any, axis: Any) -> Array:
    cells = reduction("backward", as_record(flags, x), axis, keepdims=True)
    return _beside_values(cells, cells.total(FLOAT64))


def _reach(x: Any, axis: Any) -> Any:
    """The cells in each group, as a float64: it would overflow float16."""
    return np.prod([x.shape[at] for at in reduced_axes("backward", axis, x.shape)], dtype=FLOAT64)


@gradient(ops.sum, "x")
def _sum(grad: Array, x_form: Any, axis: Any, result_form: Any) -> Array:
    return spread(as_record(grad, result_form), x_form, axis)


@gradient(ops.mean, "x")
def _mean(grad: Array, x_form: Any, axis: Any, result_form: Any) -> Array:
    return _sum(grad / _reach(x_form, axis), x_form, axis, result_form)


@gradient(ops.var, "x")
def _var(grad: Array, x: Any, axis: Any, ddof: float, result_form: Any) -> Array:
    cells, reach = reduction("backward", x, axis, keepdims=True), _reach(x, axis)
    deviations = stored(x) - _beside_values(cells, cells.total(WIDE[x.dtype.kind]) / reach)
    return _sum(grad.real / np.maximum(reach - ddof, 0) * 2, x, axis, result_form) * deviations


@gradient(ops.std, "x")
def _std(grad: Array, x: Any, axis: Any, ddof: float, result: Any) -> Array:
    roots = stored(result).real.astype(FLOAT64)
    return _var(np.where(roots == 0, 0, grad / (2 * roots)), x, axis, ddof, result)


@gradient(ops.amax, "x")
def _amax(grad: Array, x: Any, axis: Any, result_form: Any) -> Array:
    return _aminmax(grad, x, axis, result_form, output=1)


@gradient(ops.amin, "x")
def _amin(grad: Array, x: Any, axis: Any, result_form: Any) -> Array:
    return _aminmax(grad, x, axis, result_form, output=0)


@gradient(ops.aminmax, "x")
def _aminmax(grad: Array, x: Any, axis: Any, result_form: Any, output: int) -> Array:
    parts = shares(x, axis, np.maximum if output else np.minimum)
    return np.where(parts == 0, 0, parts * _sum(grad, x, axis, result_form))


for _op in (ops.argmax, ops.argmin, ops.any, ops.all, ops.count_nonzero):
    non_differentiable(_op, "x")
