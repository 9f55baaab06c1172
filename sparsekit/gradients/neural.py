"""Gradients of the neural network ops."""

import inspect
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from sparsekit.dispatch.recording import gradient, non_differentiable, unchanged
from sparsekit.dispatch.tape import stored
from sparsekit.ops.neural import (
    activations,
    convolution,
    dropout,
    embedding,
    grids,
    losses,
    normalization,
    pooling,
)
from sparsekit.ops.neural.along_axis import along
from sparsekit.ops.neural.rulebook import Rulebook, by_tap, regular_rulebook, submanifold_rulebook
from sparsekit.ops.neural.transposed import conv_transpose, transposed_rulebook
from sparsekit.ops.neural.windows import (
    adaptive_maxima,
    adaptive_windows,
    as_sites,
    sliding_windows,
    volumes,
)
from sparsekit.storage.annotations import Integers, OutputSize, Padding
from sparsekit.storage.arrays import Array, computed_in
from sparsekit.storage.places import backend_of, converted
from sparsekit.storage.sparse import INT64, Data, Sparse, SparseBase, coo_of
from sparsekit_kernels.cpu.neural.convolve import convolve, correlate
from sparsekit_kernels.cpu.neural.softmax import softmax_gradient_runs


@gradient(activations.relu, "x")
def _relu(grad: Array, result: Data) -> Array:
    return backend_of(grad).zero_unless(stored(result) > 0, grad)


@gradient(activations.relu6, "x")
def _relu6(grad: Array, result: Data) -> Array:
    return backend_of(grad).zero_unless((stored(result) > 0) & (stored(result) < 6), grad)


@gradient(activations.leaky_relu, "x")
def _leaky_relu(grad: Array, x: Data, negative_slope: float) -> Array:
    return np.where(stored(x) > 0, grad, grad * float(negative_slope))


@gradient(activations.sigmoid, "x")
def _sigmoid(grad: Array, x: Data) -> Array:
    return cast(Array, grad * activations.logistic(stored(x)) * activations.logistic(-stored(x)))


@gradient(activations.log_sigmoid, "x")
def _log_sigmoid(grad: Array, x: Data) -> Array:
    return grad * activations.logistic(-stored(x))


@gradient(activations.elu, "x")
def _elu(grad: Array, x: Data, alpha: float) -> Array:
    return np.where(stored(x) > 0, grad, grad * float(alpha) * np.exp(stored(x)))


@gradient(activations.softmax, "x")
def _softmax(grad: Array, result: Data, axis: int) -> Array:
    return along(softmax_gradient_runs, result, int(axis) % result.ndim, stored(result), grad)


@gradient(dropout.dropout_by_key, "x")
def _dropout_by_key(grad: Array, key: int, p: float, scale: float) -> Array:
    return dropout.dropped_from(grad, key, p, scale, 0.0, 0.0)


@gradient(embedding.embedding, "weight")
def _embedding_weight(
    grad: Array,
    ids: Array,
    weight_form: Array,
    padding_idx: int | None,
    sparse: bool,
    scale_grad_by_freq: bool,
) -> Array | SparseBase:
    """Sum the gradient into the rows that were read; with ``sparse``, return only those rows."""
    rows, blocks = ids.ravel(), converted(grad).reshape(ids.size, weight_form.shape[1])
    if padding_idx is not None:
        blocks, rows = blocks[rows != padding_idx], rows[rows != padding_idx]
    if scale_grad_by_freq:
        _, places, counts = np.unique(rows, return_inverse=True, return_counts=True)
        blocks = converted(blocks / counts[places, None], grad.dtype)
    touched = coo_of(weight_form.shape[:1], rows[None], blocks, grad.dtype.type(0), INT64)
    return touched if sparse else touched.coalesced.to_array()


_ARGUMENTS = tuple(inspect.signature(losses.CrossEntropy).parameters)


def _cross_entropy_terms(grad: Array, call: dict[str, Any]) -> tuple[losses.CrossEntropy, Array]:
    """Recompute the forward pass's terms, and shape the gradient to broadcast to its samples."""
    terms = losses.CrossEntropy(**call)
    return terms, grad.reshape(terms.shares.shape) if grad.ndim else grad


def _sample_weight_gradient(terms: losses.CrossEntropy, grad: Array, reduction: str) -> Array:
    """Return the gradient of the loss for each sample's weight."""
    losses = terms.unweighted()
    mean = (terms.shares * losses).sum() if reduction == "mean" else 0
    return cast(Array, grad * (losses - mean) / terms.divisor)


@gradient(losses.cross_entropy, "input", _ARGUMENTS)
def _cross_entropy_input(grad: Array, **call: Any) -> Array:
    terms, grad = _cross_entropy_terms(grad, call)
    targets, mass = terms.targets, terms.summed(terms.targets)
    if call["use_softmax"]:
        slopes = np.where(mass != 0, np.exp(terms.logs) * mass - targets, 0)
    else:
        slopes = np.where(targets != 0, -targets / call["input"], 0)
    return cast(Array, slopes * (grad * terms.shares))


@gradient(losses.cross_entropy, "label", _ARGUMENTS)
def _cross_entropy_label(grad: Array, **call: Any) -> Array:
    terms, grad = _cross_entropy_terms(grad, call)
    total = -terms.logs * (grad * terms.shares)
    if call["weight"] is not None:
        by_sample = _sample_weight_gradient(terms, grad, call["reduction"])
        total = total + by_sample * terms.class_weights
    return cast(Array, total * (1 - float(call["label_smoothing"])))


@gradient(losses.cross_entropy, "weight", _ARGUMENTS)
def _cross_entropy_weight(grad: Array, **call: Any) -> Array:
    terms, grad = _cross_entropy_terms(grad, call)
    by_class: Array = _sample_weight_gradient(terms, grad, call["reduction"]) * terms.targets
    return by_class.swapaxes(terms.axis, -1)


@gradient(grids.affine_grid, "theta")
def _affine_grid(grad: Array, align_corners: bool) -> Array:
    points = grids.grid_points(grad.shape[1:-1], align_corners)
    return grad.reshape(len(grad), len(points), grad.shape[-1]).mT @ points


non_differentiable(normalization.site_statistics, "x")  # the rule of `batch_norm` accounts for them
non_differentiable(normalization.batch_norm, "mean", "variance")
unchanged(normalization.batch_norm, "bias")


@gradient(normalization.batch_norm, "x")
def _batch_norm_x(
    grad: Array,
    x: Sparse,
    mean: Array,
    variance: Array,
    weight: Array,
    epsilon: float,
    from_batch: bool,
) -> Array:
    if from_batch:
        scores = normalization.standardized(x, mean, variance, epsilon)
        means = normalization.channel_means
        grad = grad - means(grad) - scores * means(grad * scores)
    scale: Array = (1 if weight is None else weight) / np.sqrt(variance.astype(float) + epsilon)
    return grad * scale


@gradient(normalization.batch_norm, "weight")
def _batch_norm_weight(
    grad: Array, x: Sparse, mean: Array, variance: Array, epsilon: float
) -> Array:
    return grad * normalization.standardized(x, mean, variance, epsilon)


def _register_convolution(
    op: Callable[..., Any], rulebook_of: Callable[..., Rulebook], *geometry: str
) -> None:
    """Register the gradients of a convolution for its input, weight and bias.

    ``geometry`` names the op's arguments that ``rulebook_of`` takes after the pattern and the
    kernel size.
    """

    @gradient(op, "x", ("x_form", "weight", *geometry))
    def _sites(grad: Array, x_form: Sparse, weight: Array, **kept: Any) -> Array:
        pairs = rulebook_of(x_form.pattern, weight.shape[:-2], *kept.values()).pairs
        grad = converted(grad, computed_in(grad.dtype))
        transposed = converted(by_tap(weight).swapaxes(1, 2), grad.dtype)
        no_bias = np.zeros(x_form.shape[-1], grad.dtype)
        return convolve(pairs.reversed(), grad, transposed, no_bias, x_form.pattern.nnz)

    @gradient(op, "weight", ("x", "weight_form", *geometry))
    def _weight(grad: Array, x: Sparse, weight_form: Array, **kept: Any) -> Array:
        pairs = rulebook_of(x.pattern, weight_form.shape[:-2], *kept.values()).pairs
        grad = converted(grad, computed_in(grad.dtype))
        return correlate(pairs, converted(x.values, grad.dtype), grad).reshape(weight_form.shape)

    unchanged(op, "bias")


_WINDOW = "stride", "padding", "dilation"
_register_convolution(convolution.conv2d, regular_rulebook, *_WINDOW)
_register_convolution(convolution.conv3d, regular_rulebook, *_WINDOW)
_register_convolution(convolution.subm_conv2d, submanifold_rulebook, *_WINDOW)
_register_convolution(convolution.subm_conv3d, submanifold_rulebook, *_WINDOW)
_register_convolution(conv_transpose, transposed_rulebook, "sites_form", "geometry")
non_differentiable(conv_transpose, "sites")


non_differentiable(pooling.max_pool3d_mask, "x")


@gradient(pooling.max_pool3d, "x")
def _max_pool(
    grad: Array,
    x: Sparse,
    result: Sparse,
    kernel_size: Integers,
    stride: Integers | None,
    padding: Padding,
    ceil_mode: bool,
) -> Array:
    """Give a window's whole gradient to every site that equals its maximum."""
    windows = sliding_windows(x, kernel_size, stride, padding, ceil_mode)
    values = x.values[windows.members]
    is_maximum = (values == windows.spread(result.values)) | np.isnan(values)
    return windows.collected(np.where(is_maximum, windows.spread(grad), 0), x.pattern.nnz)


@gradient(pooling.adaptive_avg_pool1d, "x")
@gradient(pooling.adaptive_avg_pool2d, "x")
@gradient(pooling.adaptive_avg_pool3d, "x")
def _adaptive_avg_pool(grad: Array, x_form: Data, output_size: OutputSize) -> Array:
    """Divide each window's gradient evenly among its cells."""
    sites = as_sites(x_form, x_form.ndim - 2)
    windows = adaptive_windows(sites, output_size)
    shares = grad.reshape(windows.pattern.nnz, sites.shape[-1]) / volumes(sites, windows)
    by_site = windows.collected(windows.spread(shares), sites.pattern.nnz)
    return by_site.reshape(stored(x_form).shape)


@gradient(pooling.adaptive_max_pool1d, "x")
@gradient(pooling.adaptive_max_pool2d, "x")
@gradient(pooling.adaptive_max_pool3d, "x")
def _adaptive_max_pool(grad: Array, x: Data, output_size: OutputSize) -> Array:
    """Give each window's gradient to the first site that holds its maximum."""
    sites = as_sites(x, x.ndim - 2)
    windows = adaptive_windows(sites, output_size)
    winners = adaptive_maxima(sites, windows)[1]
    has_won = windows.spread(winners) == windows.members[:, None]
    shares = np.where(has_won, windows.spread(grad.reshape(winners.shape)), 0)
    return windows.collected(shares, sites.pattern.nnz).reshape(stored(x).shape)
