"""Gradients of reductions. Cells that tie for an extreme, stored or not, share it evenly."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from sparsekit.dispatch.recording import gradient, non_differentiable, refused
from sparsekit.dispatch.tape import stored
from sparsekit.gradients.local_rule import on_pattern_of, onto
from sparsekit.ops.reduce import lanes, norms, reductions, sorting, statistics
from sparsekit.ops.reduce.engine import FLOAT64, WIDE, Reduction, reduced_axes, reduction
from sparsekit.ops.shape.reshaping import reshaped
from sparsekit.ops.shape.transposes import swapped
from sparsekit.storage.align import values_at
from sparsekit.storage.annotations import ArrayLike, Axes
from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.sparse import Data, Sparse


def broadcast_back(reduced: Data, x: Data, axis: Axes | None) -> Array:
    """Return for each stored value of ``x`` the cell of ``reduced`` that it was reduced into."""
    axes = reduced_axes("backward", axis, x.shape)
    reduced = reshaped(reduced, tuple(1 if at in axes else n for at, n in enumerate(x.shape)))
    if isinstance(x, Sparse):
        return values_at(reduced, x)
    return np.broadcast_to(stored(reduced), x.shape)


def extreme_weights(x: Data, axis: Axes | None, ufunc: np.ufunc) -> Array:
    """Return for each stored value ``1 / ties`` if it is its group's extreme, and otherwise 0."""
    cells, values = reduction("backward", x, axis, keepdims=True), stored(x)
    best = _per_stored_value(cells, cells.extreme(ufunc))
    wins = np.asarray((values == best) | (values != values))  # any NaN is the extreme
    ties = _count_in_group(wins, x, axis)
    if isinstance(x, Sparse):
        unstored = float(cells.group_size) - _count_in_group(np.ones(values.shape, bool), x, axis)
        ties = ties + np.where((best == x.fill) | (x.fill != x.fill), unstored, 0)
    return np.where(wins, 1 / ties, 0)


def _per_stored_value(cells: Reduction, items: Array) -> Array:
    """Repeat each group's item for each of the group's stored values."""
    return broadcast_back(cells.intermediate(np.asarray(items)), cells.x, tuple(cells.axes))


def _count_in_group(flags: Array, x: Data, axis: Axes | None) -> Array:
    """Return for each stored value of ``x`` how many flags in its group are True."""
    cells = reduction("backward", on_pattern_of(flags, x), axis, keepdims=True)
    return _per_stored_value(cells, cells.total(FLOAT64))


def _group_size(x: Data, axis: Axes | None) -> Any:
    """Return the number of cells in each group, as a float64: it could overflow float16."""
    return np.prod([x.shape[at] for at in reduced_axes("backward", axis, x.shape)], dtype=FLOAT64)


@gradient(reductions.sum, "x")
def _sum(grad: Array, x_form: Data, axis: Axes | None, result_form: Data) -> Array:
    return broadcast_back(on_pattern_of(grad, result_form), x_form, axis)


@gradient(reductions.mean, "x")
def _mean(grad: Array, x_form: Data, axis: Axes | None, result_form: Data) -> Array:
    return _sum(grad / _group_size(x_form, axis), x_form, axis, result_form)


@gradient(reductions.var, "x")
def _var(grad: Array, x: Data, axis: Axes | None, ddof: float, result_form: Data) -> Array:
    cells, group_size = reduction("backward", x, axis, keepdims=True), _group_size(x, axis)
    deviations = stored(x) - _per_stored_value(cells, cells.total(WIDE[x.dtype.kind]) / group_size)
    scales = _sum(grad.real / np.maximum(group_size - ddof, 0) * 2, x, axis, result_form)
    return cast(Array, scales * deviations)


@gradient(reductions.std, "x")
def _std(grad: Array, x: Data, axis: Axes | None, ddof: float, result: Data) -> Array:
    roots = stored(result).real.astype(FLOAT64)
    return _var(np.where(roots == 0, 0, grad / (2 * roots)), x, axis, ddof, result)


@gradient(reductions.amax, "x")
def _amax(grad: Array, x: Data, axis: Axes | None, result_form: Data) -> Array:
    return _aminmax(grad, x, axis, result_form, output=1)


@gradient(reductions.amin, "x")
def _amin(grad: Array, x: Data, axis: Axes | None, result_form: Data) -> Array:
    return _aminmax(grad, x, axis, result_form, output=0)


@gradient(reductions.aminmax, "x")
def _aminmax(grad: Array, x: Data, axis: Axes | None, result_form: Data, output: int) -> Array:
    parts = extreme_weights(x, axis, np.maximum if output else np.minimum)
    return np.where(parts == 0, 0, parts * _sum(grad, x, axis, result_form))


_op: Callable[..., object]
for _op in (reductions.argmax, reductions.argmin, reductions.any, reductions.all):
    non_differentiable(_op, "x")
non_differentiable(reductions.count_nonzero, "x")


@gradient(norms.norm, "x")
def _norm(grad: Array, x: Data, ord: Any, axis: Axes | None, result: Data) -> Array:
    axes = reduced_axes("norm", axis, x.shape)
    incoming = broadcast_back(on_pattern_of(grad, result), x, axes)
    return incoming * _norm_derivative(x, ord, axes, result)


def _norm_derivative(x: Data, order: Any, axes: Shape, result: Data) -> Array:
    """Return the derivative of the norm for each stored value of ``x``."""
    values = stored(x).astype(WIDE[x.dtype.kind], copy=False)
    if len(axes) == 2 and order in (2, -2, "nuc"):
        return _spectral_norm_derivative(values, order, axes)
    if order == 0:
        return np.zeros(values.shape)
    sizes = np.asarray(np.abs(values))
    is_of_sums = len(axes) == 2 and order in (1, -1, np.inf, -np.inf)
    if not is_of_sums and order not in (np.inf, -np.inf):
        power = 2 if order in (None, "fro") else float(order)
        norms = broadcast_back(result, x, axes)
        return np.where(norms == 0, 0, np.sign(values) * _power_minus_one(sizes / norms, power))
    magnitudes = x.with_values(sizes, FLOAT64.type(abs(x.fill))) if isinstance(x, Sparse) else sizes
    extreme = np.maximum if order > 0 else np.minimum
    if not is_of_sums:
        return cast(Array, np.sign(values) * extreme_weights(magnitudes, axes, extreme))
    along = axes[0] if order in (1, -1) else axes[1]
    cells = reduction("norm", magnitudes, along, keepdims=True)
    sums = cells.intermediate(cells.total(FLOAT64))
    weights = on_pattern_of(extreme_weights(sums, axes, extreme), sums)
    return cast(Array, np.sign(values) * broadcast_back(weights, x, along))


def _power_minus_one(ratios: Array, power: float) -> Array:
    """Return ``ratios ** (power - 1)``, or 0 where a ratio is 0."""
    return np.where(ratios == 0, 0, ratios ** (power - 1))


def _spectral_norm_derivative(x: Array, order: Any, axes: Shape) -> Array:
    """Return ``U @ V^H`` over the singular values that the norm of this order uses."""
    left, values, right = np.linalg.svd(np.moveaxis(x, axes, (-2, -1)), full_matrices=False)
    if order != "nuc":
        weights = extreme_weights(values, -1, np.maximum if order > 0 else np.minimum)
        left = left * weights[..., None, :]
    return cast(Array, np.moveaxis((left * (values != 0)[..., None, :]) @ right, (-2, -1), axes))


def on_kept_cells(grad: Array, outputs: tuple[Any, ...], width: int) -> Sparse:
    """Return the gradient of a top-k result, sparse or ``ranked``, as sparse data."""
    if isinstance(outputs[0], Sparse):
        return on_pattern_of(grad, outputs[0])
    indices = outputs[1]
    is_kept = indices >= 0
    coords = np.array([*np.nonzero(is_kept)[:-1], indices[is_kept]])
    order = Rearrangement.sorting((*indices.shape[:-1], width), coords)
    return sorting.new_sparse(*order.move(grad[is_kept]))


@gradient(sorting.topk, "x")
def _topk(grad: Array, x_form: Data, axis: int, outputs: tuple[Any, ...]) -> Array:
    if isinstance(outputs[0], Sparse):
        kept = on_pattern_of(grad, outputs[0])
    else:
        rows = [one.swapaxes(axis, -1) for one in (grad, *outputs)]
        kept = swapped(on_kept_cells(rows[0], tuple(rows[1:]), x_form.shape[axis]), axis, -1)
    return onto(x_form, kept.values, kept)


non_differentiable(sorting.argsort, "x")
non_differentiable(statistics.rankdata, "x")


def _check_is_linear(reduce: str, **call: object) -> None:
    if reduce not in ("sum", "mean"):
        raise ValueError(f"reduce={reduce!r} has no gradient; detach() x, or use no_grad()")


@gradient(statistics.group_reduce, "x", check=_check_is_linear)
def _group_reduce(grad: Array, x_form: Data, groups: ArrayLike, reduce: str, axis: int) -> Array:
    axis %= x_form.ndim
    labels = statistics.labels_of(groups, x_form.shape, axis)
    if reduce == "mean":
        sizes = np.bincount(labels + 1, minlength=1)[1:]
        grad = grad / sizes.reshape(-1, *[1] * (x_form.ndim - 1 - axis))
    grad = np.insert(grad, grad.shape[axis], 0, axis)  # which the label -1 reads
    if not isinstance(x_form, Sparse):
        return grad.take(labels, axis)
    cells = list(x_form.flat.coords)
    cells[axis] = labels[cells[axis]]
    return cast(Array, grad[tuple(cells)].reshape(x_form.values.shape))


for _op in (lanes.reduce_by, lanes.quantiles, lanes.sort_rows):
    refused(_op, "x")
