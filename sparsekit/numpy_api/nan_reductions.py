"""NumPy's reductions that skip NaN, whether it is stored or is the fill value."""

import numpy as np

from sparsekit.dispatch.registry import Function
from sparsekit.numpy_api.table import TABLE, Tensor, with_signature_of
from sparsekit.ops.create import conversion
from sparsekit.ops.elementwise import arithmetic, logic, powers, where_clip
from sparsekit.ops.index import masks
from sparsekit.ops.reduce import reductions
from sparsekit.ops.reduce.engine import magnitude_dtype
from sparsekit.storage.annotations import Axes, DTypeLike
from sparsekit.storage.sparse import SparseBase


def nansum(
    x: Tensor, axis: Axes | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    return reductions.sum(_replace_nan(x, False), axis, dtype, keepdims)


def nanmean(
    x: Tensor, axis: Axes | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    if x.dtype.kind not in "fc":
        return reductions.mean(x, axis, dtype, keepdims)
    return _means(x, axis, keepdims).astype(dtype or x.dtype)


def nanvar(
    x: Tensor,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    if x.dtype.kind not in "fc":
        return reductions.var(x, axis, dtype, ddof=ddof, keepdims=keepdims)
    return _variances(x, axis, ddof, keepdims).astype(dtype or magnitude_dtype(x.dtype))


def nanstd(
    x: Tensor,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    return powers.sqrt(nanvar(x, axis, dtype, ddof, keepdims))


def _nan_extreme(op: Function, nan_value: float) -> Function:
    """Return ``nanmax`` or ``nanmin``, built from ``op`` by replacing NaN with ``nan_value``."""

    def call(x: Tensor, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
        if x.dtype.kind not in "fc":
            return op(x, axis, keepdims)
        is_all_nan = reductions.all(logic.isnan(x), axis, keepdims)
        return where_clip.where(is_all_nan, np.nan, op(_replace_nan(x, nan_value), axis, keepdims))

    return call


def _nan_position(op: Function, nan_value: float) -> Function:
    """Return ``nanargmax`` or ``nanargmin``, built from ``op`` as in `_nan_extreme`."""

    def call(x: Tensor, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
        if x.dtype.kind not in "fc":
            return op(x, axis, keepdims)
        positions = op(_replace_nan(x, nan_value), axis, keepdims)
        if reductions.any(reductions.all(logic.isnan(x), axis)):
            # Dask recognises the first words, which are NumPy's.
            raise ValueError(f"All-NaN slice encountered in nan{op.__name__}; use nan_to_num()")
        return positions

    return call


_BY_NUMPY_FUNCTION: dict[Function, Function] = {
    np.nansum: nansum,
    np.nanmean: nanmean,
    np.nanvar: nanvar,
    np.nanstd: nanstd,
    np.nanmax: _nan_extreme(reductions.amax, -np.inf),
    np.nanmin: _nan_extreme(reductions.amin, np.inf),
    np.nanargmax: _nan_position(reductions.argmax, -np.inf),
    np.nanargmin: _nan_position(reductions.argmin, np.inf),
}
TABLE.update({one: with_signature_of(one, ours) for one, ours in _BY_NUMPY_FUNCTION.items()})


def _replace_nan(x: Tensor, number: float) -> Tensor:
    return where_clip.where(logic.isnan(x), number, x)


def _counts(x: Tensor, axis: Axes | None, keepdims: bool) -> Tensor:
    """Return the number of cells along ``axis`` that are not NaN."""
    return reductions.count_nonzero(~logic.isnan(x), axis, keepdims)


def _means(x: Tensor, axis: Axes | None, keepdims: bool) -> Tensor:
    """Return the means along ``axis`` without NaN, in double precision."""
    totals = nansum(x, axis, np.promote_types(x.dtype, np.float64), keepdims)
    return totals / _counts(x, axis, keepdims)


def _variances(x: Tensor, axis: Axes | None, ddof: float, keepdims: bool) -> Tensor:
    """Return the variances along ``axis`` without NaN, in two passes.

    The unstored cells of a slice all deviate equally from its mean, so they make a single term.
    """
    means, counts = _means(x, axis, keepdims=True), _counts(x, axis, keepdims=True)
    if not isinstance(x._storage, SparseBase):
        squares = _sum_squared_deviations(x, means, axis)
    else:
        stored = conversion.with_fill(x, np.nan)
        unstored = counts - _counts(stored, axis, keepdims=True)
        squares = _sum_squared_deviations(stored, masks.mask_as(means, stored), axis)
        squares = squares + where_clip.where(
            unstored, unstored * _abs_squared(means - x._storage.fill), 0
        )
    variances = where_clip.where(counts > ddof, squares / (counts - ddof), np.nan)
    return reductions.sum(variances, axis, keepdims=keepdims)  # only drops the kept axes


def _sum_squared_deviations(x: Tensor, means: Tensor, axis: Axes | None) -> Tensor:
    return reductions.sum(
        where_clip.where(logic.isnan(x), 0, _abs_squared(x - means)), axis, keepdims=True
    )


def _abs_squared(x: Tensor) -> Tensor:
    return powers.square(arithmetic.abs(x))
