"""Calls of ufuncs on sparse tensors for which there is no single op."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.registry import Function
from sparsekit.numpy_api.table import Out, Tensor, sparse_only
from sparsekit.ops.arguments import as_axis
from sparsekit.ops.create.conversion import copy_into
from sparsekit.ops.elementwise import arithmetic, complex_parts, logic, ufuncs, where_clip
from sparsekit.ops.reduce import lanes, reductions
from sparsekit.ops.shape import transposes
from sparsekit.storage.annotations import Axes, DTypeLike

_REDUCTIONS: dict[np.ufunc, Function] = {
    np.maximum: reductions.amax,
    np.minimum: reductions.amin,
    np.logical_and: reductions.all,
    np.logical_or: reductions.any,
}


def call(ufunc: np.ufunc, inputs: Sequence[Any], outs: Sequence[Any]) -> object:
    """Apply any element-wise ufunc. ``outs`` has an array or None for each of its results."""
    with errors_named(ufunc.__name__):
        results = [ufuncs.apply_ufunc(list(inputs), ufunc, at) for at in range(ufunc.nout)]
        pairs = zip(results, outs, strict=True)
        delivered = tuple(one if out is None else copy_into(one, out=out) for one, out in pairs)
    return delivered if ufunc.nout > 1 else delivered[0]


def reduce(
    ufunc: np.ufunc,
    x: Tensor,
    axis: Axes | None = 0,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Compute ``ufunc.reduce``, by a dedicated reduction if there is one."""
    with errors_named(f"{ufunc.__name__}.reduce"):
        if ufunc is np.add:
            return reductions.sum(x, axis, dtype, keepdims)
        if ufunc in _REDUCTIONS and dtype is None:
            return _REDUCTIONS[ufunc](x, axis, keepdims)
        return lanes.reduce_by(x, ufunc, axis, dtype, keepdims)


def vecdot(x1: Tensor, x2: Tensor, axis: int = -1) -> Tensor:
    """Compute ``np.vecdot``: the sum of ``conj(x1) * x2`` along ``axis``."""

    def axis_last(x: Tensor) -> Tensor:
        shape = data_of(x).shape
        moved = as_axis("vecdot", axis, shape)
        return transposes.transpose(x, sorted(range(len(shape)), key=lambda at: at == moved))

    x1, x2 = axis_last(x1), axis_last(x2)
    if x1.shape[-1] != x2.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {x1.shape[-1]} and {x2.shape[-1]}")
    terms = arithmetic.multiply(complex_parts.conj(x1) if x1.dtype.kind == "c" else x1, x2)
    return reductions.sum(terms, -1, terms.dtype)


@sparse_only(np.prod)
def prod(
    a: Tensor,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
) -> Tensor:
    return copy_into(lanes.reduce_by(a, np.multiply, axis, dtype, keepdims), out=out)


@sparse_only(np.nanprod)
def nanprod(
    a: Tensor,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
) -> Tensor:
    return prod(where_clip.where(logic.isnan(a), True, a), axis, dtype, out, keepdims)
