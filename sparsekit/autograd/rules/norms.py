"""Gradients of norms. At a kink, such as a norm of zero, the gradient is zero."""

from typing import Any

import numpy as np

from sparsekit.autograd.recording import gradient
from sparsekit.autograd.rules.cellwise import as_record
from sparsekit.autograd.rules.reductions import shares, spread
from sparsekit.autograd.tape import stored
from sparsekit.ops import norms as ops
from sparsekit.ops.engine.reduction import FLOAT64, WIDE, reduced_axes, reduction
from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.records import Sparse


@gradient(ops.norm, "x")
def _norm(grad: Array, x: Any, ord: Any, axis: Any, result: Any) -> Array:
    axes = reduced_axes("norm", axis, x.shape)
    return spread(as_record(grad, result), x, axes) * _slopes(x, ord, axes, result)


def _slopes(x: Any, order: Any, axes: Shape, result: Any) -> Array:
    values = stored(x).astype(WIDE[x.dtype.kind], copy=False)
    if len(axes) == 2 and order in (2, -2, "nuc"):
        return _of_singular_values(values, order, axes)
    if order == 0:
        return np.zeros(values.shape)
    sizes = np.asarray(np.abs(values))
    is_of_lines = len(axes) == 2 and order in (1, -1, np.inf, -np.inf)
    if not is_of_lines and order not in (np.inf, -np.inf):
        power, norms = 2 if order in (None, "fro") else float(order), spread(result, x, axes)
        return np.where(norms == 0, 0, np.sign(values) * _lowered(sizes / norms, power))
    magnitudes = x.with_values(sizes, FLOAT64.type(abs(x.fill))) if isinstance(x, Sparse) else sizes
    extreme = np.maximum if order > 0 else np.minimum
    if not is_of_lines:
        return np.sign(values) * shares(magnitudes, axes, extreme)
    along = axes[0] if order in (1, -1) else axes[1]
    cells = reduction("norm", magnitudes, along, keepdims=True)
    lines = cells.intermediate(cells.total(FLOAT64))
    return np.sign(values) * spread(as_record(shares(lines, axes, extreme), lines), x, along)


def _lowered(ratios: Array, power: float) -> Array:
    return np.where(ratios == 0, 0, ratios ** (power - 1))


def _of_singular_values(x: Array, order: Any, axes: Shape) -> Array:
    left, values, right = np.linalg.svd(np.moveaxis(x, axes, (-2, -1)), full_matrices=False)
    if order != "nuc":
        left = left * shares(values, -1, np.maximum if order > 0 else np.minimum)[..., None, :]
    return np.moveaxis((left * (values != 0)[..., None, :]) @ right, (-2, -1), axes)
