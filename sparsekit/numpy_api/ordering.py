"""NumPy's functions that order the cells, such as sorting, quantiles and distinct values."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.tape import is_tracked, wrap
from sparsekit.numpy_api.adapters import moveaxis
from sparsekit.numpy_api.table import Out, Tensor, sparse_only
from sparsekit.ops.arguments import require_real
from sparsekit.ops.create.conversion import copy_into
from sparsekit.ops.reduce import lanes
from sparsekit.ops.shape import joining, shapes
from sparsekit.storage.annotations import Axes
from sparsekit.storage.arrays import MAX_LENGTH, Array
from sparsekit.storage.places import require_cpu
from sparsekit.storage.positions import raveled


@sparse_only(np.sort)
def sort(
    a: Tensor, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Tensor:
    if axis is None:
        return lanes.sort_rows(a.ravel())
    return moveaxis(lanes.sort_rows(moveaxis(a, axis, -1)), -1, axis)


@sparse_only(np.median)
def median(
    a: Tensor,
    axis: Axes | None = None,
    out: Out = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    return copy_into(lanes.quantiles(a, [0.5], axis, None, keepdims)[0], out=out)


def _quantile(
    whole: int,
    a: Tensor,
    q: Any,
    axis: Axes | None = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """Compute ``np.quantile`` if ``whole`` is 1, and ``np.percentile`` if it is 100."""
    if method not in lanes.RANKS or is_tracked(q) or not np.size(q):
        return NotImplemented
    require_real(data_of(a), "a")
    given = np.asarray(data_of(q))
    if not ((given >= 0) & (given <= whole)).all():
        raise ValueError(f"q must be from 0 to {whole}, but is {q}")
    # NumPy's dtype follows that of q, unless q is a Python number.
    shares = [q] if type(q) in (int, float) else [*given.ravel()]
    found = lanes.quantiles(
        a, [x if whole == 1 else x / whole for x in shares], axis, method, keepdims
    )
    if not given.ndim:
        return copy_into(found[0], out=out)
    stacked = joining.stack(found)
    if given.ndim > 1:
        stacked = shapes.reshape(stacked, given.shape + found[0].shape)
    return copy_into(stacked, out=out)


sparse_only(np.quantile)(functools.partial(_quantile, 1))
sparse_only(np.percentile)(functools.partial(_quantile, 100))


@sparse_only(np.cumsum)
def cumsum(
    a: Tensor, axis: int | None = None, dtype: Any | None = None, out: Any | None = None
) -> object:
    return np.cumsum(a.to_dense(), axis, dtype, out)


@sparse_only(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axes | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """Compute ``np.unique``, with a sparse inverse. One cell represents all the unstored ones."""
    if axis is not None:
        return NotImplemented
    require_cpu(ar)
    if is_tracked(ar):
        raise ValueError("there is no gradient for ar; detach() it, or use no_grad()")
    x, wanted = ar._storage.coalesced.flat, (return_index, return_inverse, return_counts)
    unstored = ar.size - x.pattern.nnz
    if x.fill != x.fill and not equal_nan:  # each unstored cell is then distinct
        return np.unique(ar.to_numpy(), *wanted, equal_nan=False)  # type: ignore[call-overload]
    values = np.append(x.values, np.full(min(unstored, 1), x.fill))
    if not any(wanted):
        return np.unique(values, equal_nan=equal_nan)
    if ar.size > MAX_LENGTH and (return_index or return_counts):
        raise ValueError(f"shape {x.shape} has more cells than int64 can count")
    distinct, inverse, counts = np.unique(values, False, True, True, equal_nan=equal_nan)
    results: list[Any] = [distinct]
    if return_index:
        positions, first = raveled(x.coords, x.shape), np.full(len(distinct), MAX_LENGTH)
        gap = np.count_nonzero(positions == np.arange(len(positions)))
        np.minimum.at(first, inverse, np.append(positions, gap)[: len(values)])
        results.append(first)
    if return_inverse:
        fill = inverse[-1] if unstored else np.intp(0)
        results.append(wrap(x.with_values(inverse[: x.pattern.nnz], fill)))
    if return_counts:
        counts[inverse[x.pattern.nnz :]] += unstored - 1
        results.append(counts)
    return tuple(results)


def _add_variant(function: Callable[[Array], object], *wanted: bool) -> None:
    """Register ``np.unique_counts`` or the like, as `unique` with the flags in ``wanted``."""

    def variant(x: Tensor) -> object:
        found = unique(x, *wanted, equal_nan=False)
        return type(function(np.empty(0)))(*found) if wanted else found

    sparse_only(function)(variant)


_add_variant(np.unique_values)
_add_variant(np.unique_counts, False, False, True)
_add_variant(np.unique_inverse, False, True, False)
_add_variant(np.unique_all, True, True, True)
