"""Gradients of pooling: each window's goes back to the sites that it came from."""

from typing import Any

import numpy as np

from sparsekit.autograd.recording import gradient, non_differentiable
from sparsekit.autograd.tape import stored
from sparsekit.ops import pooling as ops
from sparsekit.ops.engine.pooling import (
    adaptive_maxima,
    adaptive_windows,
    as_sites,
    sliding_windows,
    volumes,
)
from sparsekit.storage.arrays import Array
from sparsekit.storage.records import Sparse

non_differentiable(ops.max_pool3d_mask, "x")


@gradient(ops.max_pool3d, "x")
def _every_maximum(
    grad: Array,
    x: Sparse,
    result: Sparse,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
) -> Array:
    windows = sliding_windows(x, kernel_size, stride, padding, ceil_mode)
    values = x.values[windows.members]
    is_maximum = (values == windows.spread(result.values)) | np.isnan(values)
    return windows.collected(np.where(is_maximum, windows.spread(grad), 0), x.pattern.nnz)


@gradient(ops.adaptive_avg_pool1d, "x")
@gradient(ops.adaptive_avg_pool2d, "x")
@gradient(ops.adaptive_avg_pool3d, "x")
def _equal_shares(grad: Array, x_form: Any, output_size: Any) -> Array:
    sites = as_sites(x_form, x_form.ndim - 2)
    windows = adaptive_windows(sites, output_size)
    shares = grad.reshape(windows.pattern.nnz, sites.shape[-1]) / volumes(sites, windows)
    by_site = windows.collected(windows.spread(shares), sites.pattern.nnz)
    return by_site.reshape(stored(x_form).shape)


@gradient(ops.adaptive_max_pool1d, "x")
@gradient(ops.adaptive_max_pool2d, "x")
@gradient(ops.adaptive_max_pool3d, "x")
def _first_maximum(grad: Array, x: Any, output_size: Any) -> Array:
    sites = as_sites(x, x.ndim - 2)
    windows = adaptive_windows(sites, output_size)
    winners = adaptive_maxima(sites, windows)[1]
    has_won = windows.spread(winners) == windows.members[:, None]
    shares = np.where(has_won, windows.spread(grad.reshape(winners.shape)), 0)
    return windows.collected(shares, sites.pattern.nnz).reshape(stored(x).shape)
