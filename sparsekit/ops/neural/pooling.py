"""Pooling of channels-last tensors."""

from typing import Literal

import numpy as np

from sparsekit.dispatch.op import neural_op, op
from sparsekit.dispatch.operands import Operand, SparseOperand
from sparsekit.dispatch.results import NewCoo, Same
from sparsekit.ops.neural.sites import check_sites
from sparsekit.ops.neural.windows import (
    NO_CELL,
    adaptive_maxima,
    adaptive_windows,
    as_sites,
    averages,
    cell_numbers,
    pooled,
    sliding_windows,
    stored_maxima,
)
from sparsekit.storage.annotations import Integers, OutputSize, Padding
from sparsekit.storage.sparse import Data


@neural_op()
def max_pool3d(
    x: SparseOperand,
    kernel_size: Integers,
    stride: Integers | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: Literal["NDHWC"] = "NDHWC",
    name: str | None = None,
) -> NewCoo:
    """Return each channel's maximum over the sites in each window. An empty one stores nothing.

    ``stride`` defaults to ``kernel_size``, and ``padding`` is as in `conv3d`. ``ceil_mode`` keeps
    a last window that overhangs. Each of several equal maxima gets the whole gradient.

    Examples
    --------
    >>> x = sk.sparse_coo_tensor([[0, 0], [0, 1], [0, 1], [0, 1]], [[-3], [-2]], (1, 2, 2, 4, 1))
    >>> max_pool3d(x, 2).to_numpy().ravel()
    array([-2,  0])
    """
    check_sites(x, 3)
    windows = sliding_windows(x, kernel_size, stride, padding, ceil_mode)
    return x.like(windows.pattern, stored_maxima(x, windows)[0], x.dtype.type(0))


@op(export=None)
def max_pool3d_mask(
    x: SparseOperand,
    kernel_size: Integers,
    stride: Integers | None,
    padding: Padding,
    ceil_mode: bool,
) -> NewCoo:
    """Return where `max_pool3d` finds each maximum, numbered as in `adaptive_max_pool3d`."""
    check_sites(x, 3)
    windows = sliding_windows(x, kernel_size, stride, padding, ceil_mode)
    winners = stored_maxima(x, windows)[1]
    return x.like(windows.pattern, cell_numbers(x, x.coords[1:])[winners], NO_CELL)


def _adaptive_average(x: Data, rank: int, output_size: OutputSize) -> Data:
    """Perform adaptive average pooling over ``rank`` spatial axes."""
    sites = as_sites(x, rank)
    windows = adaptive_windows(sites, output_size)
    return pooled(x, windows, averages(sites, windows))


def _adaptive_maximum(
    x: Data, rank: int, output_size: OutputSize, return_mask: bool
) -> Data | tuple[Data, Data]:
    """Perform adaptive max pooling over ``rank`` spatial axes."""
    sites = as_sites(x, rank)
    windows = adaptive_windows(sites, output_size)
    values, winners, gaps = adaptive_maxima(sites, windows)
    if not return_mask:
        return pooled(x, windows, values)
    stored, unstored = cell_numbers(sites, sites.coords[1:]), cell_numbers(sites, gaps)
    mask = np.where(winners == NO_CELL, unstored[:, None], stored[winners])
    return pooled(x, windows, values), pooled(x, windows, mask, NO_CELL)


@neural_op()
def adaptive_avg_pool1d(x: Operand, output_size: OutputSize, name: str | None = None) -> Same:
    """Apply `adaptive_avg_pool3d` to ``x`` of shape (N, L, C).

    Examples
    --------
    >>> adaptive_avg_pool1d(np.array([[[1.0], [3.0], [7.0]]]), 2).ravel()
    array([2., 5.])
    """
    return _adaptive_average(x, 1, output_size)


@neural_op()
def adaptive_avg_pool2d(x: Operand, output_size: OutputSize, name: str | None = None) -> Same:
    """Apply `adaptive_avg_pool3d` to ``x`` of shape (N, H, W, C).

    Examples
    --------
    >>> adaptive_avg_pool2d(np.ones((1, 5, 7, 3)), (2, None)).shape
    (1, 2, 7, 3)
    """
    return _adaptive_average(x, 2, output_size)


@neural_op()
def adaptive_avg_pool3d(x: Operand, output_size: OutputSize, name: str | None = None) -> Same:
    """Average over windows that cut each spatial axis into ``output_size`` nearly equal parts.

    Parameters
    ----------
    x : dense, or COOTensor with dense channels, shape (N, D, H, W, C)
        Unstored cells count as zeros. A sparse ``x`` gives a sparse result.
    output_size : int, or one for each axis, where None keeps the length

    Examples
    --------
    >>> x = sk.sparse_coo_tensor([[0], [1], [1], [1]], [[4.0]], (1, 2, 2, 2, 1))
    >>> adaptive_avg_pool3d(x, 1).to_numpy().ravel()
    array([0.5])
    """
    return _adaptive_average(x, 3, output_size)


@neural_op()
def adaptive_max_pool1d(
    x: Operand, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Same | tuple[Same, Same]:
    """Apply `adaptive_max_pool3d` to ``x`` of shape (N, L, C).

    Examples
    --------
    >>> adaptive_max_pool1d(np.array([[[1.0], [3.0], [7.0]]]), 2).ravel()
    array([3., 7.])
    """
    return _adaptive_maximum(x, 1, output_size, return_mask)


@neural_op()
def adaptive_max_pool2d(
    x: Operand, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Same | tuple[Same, Same]:
    """Apply `adaptive_max_pool3d` to ``x`` of shape (N, H, W, C).

    Examples
    --------
    >>> adaptive_max_pool2d(np.arange(6).reshape(1, 2, 3, 1), (2, 1)).ravel()
    array([2, 5])
    """
    return _adaptive_maximum(x, 2, output_size, return_mask)


@neural_op()
def adaptive_max_pool3d(
    x: Operand, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Same | tuple[Same, Same]:
    """Return the maximum over each window of `adaptive_avg_pool3d`. Unstored cells are zeros.

    ``return_mask`` adds a second result: the row-major position in (D, H, W) of each first
    maximum, which is the cell that gets the gradient. A window without sites has -1.

    Examples
    --------
    >>> x = sk.sparse_coo_tensor([[0], [1], [1], [1]], [[4.0, -4.0]], (1, 2, 2, 2, 2))
    >>> [one.to_numpy().ravel() for one in adaptive_max_pool3d(x, 1, return_mask=True)]
    [array([4., 0.]), array([7, 0])]
    """
    return _adaptive_maximum(x, 3, output_size, return_mask)
