"""Gradients of batch normalisation."""

import numpy as np

from sparsekit.autograd.recording import gradient, non_differentiable, unchanged
from sparsekit.ops import normalization as ops
from sparsekit.storage.arrays import Array
from sparsekit.storage.records import Sparse

non_differentiable(ops.site_statistics, "x")  # the rule of `batch_norm` accounts for them
non_differentiable(ops.batch_norm, "mean", "variance")
unchanged(ops.batch_norm, "bias")


@gradient(ops.batch_norm, "x")
def _sites(
    grad: Array,
    x: Sparse,
    mean: Array,
    variance: Array,
    weight: Array,
    epsilon: float,
    from_batch: bool,
) -> Array:
    if from_batch:
        scores = ops.standardized(x, mean, variance, epsilon)
        grad = grad - ops.channel_means(grad) - scores * ops.channel_means(grad * scores)
    return grad * ((1 if weight is None else weight) / np.sqrt(variance.astype(float) + epsilon))


@gradient(ops.batch_norm, "weight")
def _weight(grad: Array, x: Sparse, mean: Array, variance: Array, epsilon: float) -> Array:
    return grad * ops.standardized(x, mean, variance, epsilon)
