"""Sums, moments, extremes and counts over any axes. `sum` describes what they share."""

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand
from sparsekit.dispatch.results import Reduced
from sparsekit.ops.reduce.engine import (
    WIDE,
    Reduction,
    inexact,
    is_nonzero,
    magnitude_dtype,
    quietly,
    reduction,
)
from sparsekit.storage.annotations import Axes, DTypeLike
from sparsekit.storage.arrays import Array, DType, as_dtype
from sparsekit.storage.sparse import INT64, Data

_BOOL = np.dtype(bool)


@op(np.sum, method=True)
def sum(
    x: Operand,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> Reduced:
    """Add up the cells along some axes, unstored ones included.

    Like every reduction of a sparse tensor, the result is dense if at most one axis is not reduced.
    Otherwise it is sparse, and stores the cells that some entry falls in.

    Parameters
    ----------
    x : tensor or array
    axis : int or sequence of int, optional
        None and ``[]`` mean every axis; ``()`` means none.
    dtype : dtype, optional
        The values are cast to it first. By default that of ``x``, but 64 bits wide for integers
        and bools. Floats always accumulate in double precision.
    keepdim, keepdims : bool
        Either one keeps the reduced axes, with length 1.

    Examples
    --------
    >>> sk.sum(sk.from_dense([[1, 0, 2], [0, 0, 3]]), axis=0)
    DenseTensor([1, 0, 5])
    """
    cells = reduction("sum", x, axis, keepdim or keepdims)
    if dtype is None:
        dtype = x.dtype if x.dtype.kind in "fc" else WIDE.get(x.dtype.kind, INT64)
    dtype = as_dtype(dtype)
    if dtype != x.dtype and not np.can_cast(x.dtype, dtype):
        cells = cells.mapped(lambda values: values.astype(dtype))
    totals = cells.extreme(np.maximum) if dtype == _BOOL else cells.total(WIDE[dtype.kind])
    return cells.result(totals, dtype)


@op(np.mean, method=True)
def mean(
    x: Operand,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> Reduced:
    """Return the mean along some axes, unstored cells included. The mean of no cells is NaN.

    ``dtype`` is that of the result: by default that of ``x``, or float64 for integers and bools.

    Examples
    --------
    >>> sk.mean(sk.from_dense([[1, 0, 2], [0, 0, 6]]), axis=1)
    DenseTensor([1., 2.])
    """
    cells = reduction("mean", x, axis, keepdim or keepdims)
    dtype = _result_dtype(dtype, inexact(x.dtype))
    return cells.result(_means(cells), dtype)


@op(np.var, method=True)
def var(
    x: Operand,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdim: bool = False,
    keepdims: bool = False,
    name: str | None = None,
) -> Reduced:
    """Return the variance: the sum of ``abs(x - mean) ** 2`` over ``n`` cells, over ``n - ddof``.

    It takes two passes in double precision, so a large mean does not swamp it.

    Examples
    --------
    >>> sk.var(sk.from_dense([[1e9 + 1, 1e9 - 1], [0, 4]]), axis=1)
    DenseTensor([1., 4.])
    """
    cells = reduction("var", x, axis, keepdim or keepdims)
    dtype = _result_dtype(dtype, magnitude_dtype(x.dtype))
    return cells.result(_variances(cells, ddof), dtype)


@op(np.std, method=True)
def std(
    x: Operand,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdim: bool = False,
    keepdims: bool = False,
    name: str | None = None,
) -> Reduced:
    """Return the standard deviation: the square root of `var`.

    Examples
    --------
    >>> sk.std(sk.from_dense([0, 4]))
    DenseTensor(2.)
    """
    cells = reduction("std", x, axis, keepdim or keepdims)
    dtype = _result_dtype(dtype, magnitude_dtype(x.dtype))
    return cells.result(np.sqrt(_variances(cells, ddof)), dtype)


@op(np.amax, np.max, aliases=["max"], method=True)
def amax(
    x: Operand,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> Reduced:
    """Return the maximum along some axes, unstored cells included. NaN propagates.

    Examples
    --------
    >>> sk.amax(sk.from_dense([[-1, 0, -2], [4, 3, 4]]), axis=1)
    DenseTensor([0, 4])
    """
    return _extreme(reduction("amax", x, axis, keepdim or keepdims), np.maximum)


@op(np.amin, np.min, aliases=["min"], method=True)
def amin(
    x: Operand,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> Reduced:
    """Return the minimum along some axes, unstored cells included. NaN propagates.

    Examples
    --------
    >>> sk.amin(sk.from_dense([[-1, 0, -2], [4, 3, 4]]), axis=1)
    DenseTensor([-2,  3])
    """
    return _extreme(reduction("amin", x, axis, keepdim or keepdims), np.minimum)


@op(method=True)
def aminmax(
    x: Operand,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> tuple[Reduced, Reduced]:
    """Return the pair of `amin` and `amax`.

    Examples
    --------
    >>> sk.aminmax(sk.from_dense([[-1, 0, -2], [4, 3, 4]]), axis=1)
    (DenseTensor([-2,  3]), DenseTensor([0, 4]))
    """
    cells = reduction("aminmax", x, axis, keepdim or keepdims)
    return _extreme(cells, np.minimum), _extreme(cells, np.maximum)


@op(np.argmax, method=True)
def argmax(
    x: Operand,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> Reduced:
    """Return the position of the first maximum, whether that cell is stored or not.

    Over several axes, positions count through those axes in row-major order.

    Examples
    --------
    >>> sk.argmax(sk.from_dense([[-1, 0, -2], [4, 3, 4]]), axis=1)
    DenseTensor([1, 0])
    """
    return _position(reduction("argmax", x, axis, keepdim or keepdims), np.maximum)


@op(np.argmin, method=True)
def argmin(
    x: Operand,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> Reduced:
    """Return the position of the first minimum, counted as in `argmax`.

    Examples
    --------
    >>> sk.argmin(sk.from_dense([[-1, 0, -2], [4, 3, 4]]), axis=1)
    DenseTensor([2, 1])
    """
    return _position(reduction("argmin", x, axis, keepdim or keepdims), np.minimum)


@op(np.any, method=True)
def any(
    x: Operand,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> Reduced:
    """Return whether any cell along some axes is nonzero.

    Examples
    --------
    >>> sk.any(sk.from_dense([[0, 0], [0, 2]]), axis=1)
    DenseTensor([False,  True])
    """
    cells = reduction("any", x, axis, keepdim or keepdims).mapped(is_nonzero)
    return cells.result(cells.extreme(np.maximum), _BOOL)


@op(np.all, method=True)
def all(
    x: Operand,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> Reduced:
    """Return whether every cell along some axes is nonzero, unstored ones included.

    Examples
    --------
    >>> sk.all(sk.from_dense([[1, 0], [3, 2]]), axis=1)
    DenseTensor([False,  True])
    """
    cells = reduction("all", x, axis, keepdim or keepdims).mapped(is_nonzero)
    return cells.result(cells.extreme(np.minimum), _BOOL)


@op(np.count_nonzero, method=True)
def count_nonzero(
    x: Operand,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    keepdims: bool = False,
) -> Reduced:
    """Count the nonzero cells along some axes. Unlike ``nnz()``, this ignores stored zeros.

    Examples
    --------
    >>> sk.count_nonzero(sk.from_dense([[-1, 0, -2], [4, 3, 4]]), axis=1)
    DenseTensor([2, 3])
    """
    cells = reduction("count_nonzero", x, axis, keepdim or keepdims)
    return cells.result(cells.count(), INT64)


def _result_dtype(given: DTypeLike | None, default: DType) -> DType:
    """Return the requested dtype or the default; raise if the request is of a lower kind."""
    if given is None:
        return as_dtype(default)
    dtype = as_dtype(given)
    if not np.can_cast(default, dtype, "same_kind"):
        raise TypeError(f"dtype {dtype} cannot hold the {default} result; cast that afterwards")
    return dtype


@quietly
def _means(cells: Reduction) -> Array:
    return cells.total(WIDE[inexact(cells.x.dtype).kind]) / float(cells.group_size)


@quietly
def _variances(cells: Reduction, ddof: float) -> Array:
    return cells.squares(_means(cells)) / max(float(cells.group_size) - float(ddof), 0.0)


def _extreme(cells: Reduction, ufunc: np.ufunc) -> Data:
    """Return the maximum or minimum of each group, as a result."""
    cells.require_cells()
    return cells.result(cells.extreme(ufunc), as_dtype(cells.x.dtype))


def _position(cells: Reduction, ufunc: np.ufunc) -> Data:
    """Return the position of the first maximum or minimum of each group, as a result."""
    cells.require_cells()
    return cells.result(cells.first_extreme(ufunc), INT64)
