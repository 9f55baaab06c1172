"""Batch normalisation over the stored sites of a channels-last tensor."""

from typing import cast

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import DenseOperand, SparseOperand
from sparsekit.dispatch.results import Dense, NewCoo
from sparsekit.ops.neural.sites import check_channels, check_sites, float_dtype
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Sparse


def channel_means(values: Array) -> Array:
    """Return the mean of each column in float64, or zero if there are no rows."""
    return cast(Array, values.sum(axis=0, dtype=np.float64) / max(len(values), 1))


def standardized(x: Sparse, mean: Array, variance: Array, epsilon: float) -> Array:
    """Return ``(values - mean) / sqrt(variance + epsilon)``, in float64 to limit cancellation."""
    values = x.values.astype(np.float64)
    values -= mean
    values /= np.sqrt(variance.astype(np.float64) + epsilon)
    return values


@op(export=None)
def site_statistics(x: SparseOperand, rank: int | None) -> tuple[Dense, Dense]:
    """Return each channel's mean and biased variance over the sites, in float64, untracked."""
    check_sites(x, rank or x.ndim - 2)
    float_dtype(x)
    with np.errstate(all="ignore"):
        mean = channel_means(x.values)
        deviations = x.values - mean
        return mean, channel_means(np.square(deviations, out=deviations))


@op(export=None)
def batch_norm(
    x: SparseOperand,
    rank: int | None,
    mean: DenseOperand,
    variance: DenseOperand,
    weight: DenseOperand | None = None,
    bias: DenseOperand | None = None,
    *,
    epsilon: float,
    from_batch: bool,
) -> NewCoo:
    """Return ``(x - mean) / sqrt(variance + epsilon) * weight + bias`` at the sites of ``x``.

    ``rank`` is the number of spatial axes, or None for whichever ``x`` has.
    ``from_batch`` says that the statistics are `site_statistics` of ``x``, so gradients pass
    through them.
    """
    check_sites(x, rank or x.ndim - 2)
    check_channels(x.shape[-1], weight=weight, bias=bias, mean=mean, variance=variance)
    dtype = float_dtype(x, weight, bias)
    with np.errstate(all="ignore"):
        values = standardized(x, mean, variance, epsilon)
        if weight is not None:
            values *= weight
        if bias is not None:
            values += bias
    return x.with_values(converted(values, dtype), dtype.type(0))
