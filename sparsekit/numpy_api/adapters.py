"""The NumPy functions that take more than a call of one op.

A parameter that is missing here is not supported, nor is a call that returns NotImplemented.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.operands import PYTHON_NUMBERS, data_of
from sparsekit.dispatch.tape import Variable
from sparsekit.numpy_api.table import TABLE, implements
from sparsekit.ops.arguments import as_axes, as_axis, as_integers
from sparsekit.ops.create import constructors, conversion, generators
from sparsekit.ops.create.conversion import copy_into
from sparsekit.ops.elementwise import (
    arithmetic,
    complex_parts,
    logic,
    trigonometry,
    where_clip,
)
from sparsekit.ops.index import diagonals, indexing, masks
from sparsekit.ops.products import contractions, matrices
from sparsekit.ops.products.einsum import function as contraction
from sparsekit.ops.products.einsum.formula import from_sublists
from sparsekit.ops.reduce import reductions
from sparsekit.ops.shape import joining, shapes, transposes
from sparsekit.storage.sparse import SparseBase

MAX_SPELLED_OUT_CELLS = 2**24  # in all the slices that np.concatenate stores for their fills' sake


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    if _rank(a) > 1 and _rank(b) > 2:
        return copy_into(contractions.tensordot(a, b, (-1, -2)), out=out)
    if _rank(a) and _rank(b):
        return matrices.matmul(a, b, out=out)
    # Unlike a ufunc, ``dot`` gives a Python number its full width.
    a, b = (np.asarray(one) if type(one) in PYTHON_NUMBERS else one for one in (a, b))
    return arithmetic.multiply(a, b, out=out)


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    first, second = (as_axis("trace", axis, a.shape) for axis in (axis1, axis2))
    return reductions.sum(diagonals.diagonal(a, offset, first, second), -1, dtype)


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(a.ndim))
    (first,), (second,) = (as_axes("swapaxes", axis, a.shape) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transposes.transpose(a, order)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    moved, targets = (as_axes("moveaxis", given, a.shape) for given in (source, destination))
    if len(moved) != len(targets):
        raise ValueError(f"moveaxis: axes {moved} need as many destinations, not {targets}")
    order = [axis for axis in range(a.ndim) if axis not in moved]
    for target, axis in sorted(zip(targets, moved, strict=True)):
        order.insert(target, axis)
    return transposes.transpose(a, order)


@implements(np.size)
def size(a: Any, axis: Any = None) -> int:
    counted = range(a.ndim) if axis is None else as_axes("size", axis, a.shape)
    return math.prod(int(a.shape[one]) for one in counted)


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    if not shapes.is_same_shape(a1, a2):
        return False
    same = logic.equal(a1, a2)
    if equal_nan:
        same = logic.logical_or(same, logic.logical_and(logic.isnan(a1), logic.isnan(a2)))
    return bool(reductions.all(same))


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    return joining.stack(masks.nonzero(a), 1) if a.ndim else NotImplemented


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    if order != "C":
        return NotImplemented
    lengths = as_integers(shape, "reshape: shape")
    if 0 in lengths and (a.size or -1 in lengths):  # which Paddle's convention would accept
        raise ValueError(f"reshape: shape {a.shape} cannot become shape {lengths}")
    return shapes.reshape(a, lengths)


@implements(np.take)
def take(
    a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Any:
    if mode != "raise":
        return NotImplemented
    source = shapes.reshape(a, -1) if axis is None else a
    return copy_into(indexing.index_select(source, indices, axis or 0), out=out)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: Any = 0, out: Any = None) -> Any:
    pieces = list(arrays)
    sparse: list[Any] = [
        one for one in pieces if isinstance(getattr(one, "_storage", None), SparseBase)
    ]
    odd = set(map(id, _odd_fills(sparse, axis)))
    joined = joining.concatenate([x.to_dense() if id(x) in odd else x for x in pieces], axis)
    if odd and axis is not None:  # the piece that sets the layout may have been made dense
        joined = conversion.relayout(joined, sparse[0].layout)
    return copy_into(joined, out=out)


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: Any = 0, out: Any = None) -> Any:
    return copy_into(joining.stack(list(arrays), axis), out=out)


@implements(np.hstack)
def hstack(tup: Sequence[Any]) -> Any:
    items = [with_rank(one, 1) for one in tup]
    return joining.concatenate(items, 0 if _rank(items[0]) == 1 else 1)


@implements(np.vstack)
def vstack(tup: Sequence[Any]) -> Any:
    return joining.concatenate([with_rank(one, 2) for one in tup])


@implements(np.zeros_like)
def zeros_like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    lengths = a.shape if shape is None else as_integers(shape, "zeros_like: shape")
    dtype = a.dtype if dtype is None else dtype
    if a.is_dense() or not lengths:
        return constructors.to_tensor(np.zeros(lengths, dtype), place=a.place)
    layout = a.layout if len(lengths) in (2, 3) else "coo"
    return generators.zeros(lengths, dtype, layout=layout).to(a.place)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> Any:
    if _rank(fill_value):
        return NotImplemented
    zeros = zeros_like(a, dtype, shape=shape)
    fill = conversion.cast(fill_value, value_dtype=zeros.dtype)
    return zeros.with_fill(fill) if zeros.is_sparse() else zeros + fill


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, shape=shape)


@implements(np.empty_like)
def empty_like(prototype: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Any:
    return zeros_like(prototype, dtype, shape=shape)


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    if v.ndim == 2:
        return diagonals.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag: expected a vector or a matrix, not shape {v.shape}")
    if v.is_dense():
        return NotImplemented
    with errors_named("diag"):
        v._storage.coalesced.require_zero_fill()
    v, side = v.coalesce(), v.shape[0] + abs(k)
    coords = v._storage.coords + np.array([[max(-k, 0)], [max(k, 0)]], np.int64)
    return constructors.sparse_coo_tensor(coords, v.values(), (side, side))


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    return where_clip.where(condition, *choices) if choices else masks.nonzero(condition)


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    return where_clip.clip(
        a, min if a_min is None else a_min, max if a_max is None else a_max, out=out
    )


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    return where_clip.nan_to_num(x, nan, posinf, neginf, out=None if copy else x)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    return trigonometry.rad2deg(complex_parts.angle(z)) if deg else complex_parts.angle(z)


@implements(np.positive)
def positive(x: Any, out: Any = None) -> Any:
    np.positive.resolve_dtypes((x.dtype, None))  # which refuses bools
    return copy_into(x.clone(), out=out)


@implements(np.einsum)
def einsum(
    subscripts: Any, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False
) -> Any:
    if not isinstance(subscripts, str):
        subscripts, operands = from_sublists((subscripts, *operands))
    result = contraction.einsum(subscripts, *operands, dtype=dtype)
    return result if out is None else copy_into(result, out=out)


@implements(np.result_type)
def result_type(*operands: Any) -> Any:
    return np.result_type(
        *(one._storage.dtype if isinstance(one, Variable) else one for one in operands)
    )


TABLE.update(
    {
        np.ravel: lambda a, order="C": reshape(a, -1, order),
        np.atleast_1d: lambda a: with_rank(a, 1),
        np.atleast_2d: lambda a: with_rank(a, 2),
        np.flatnonzero: lambda a: masks.nonzero(shapes.reshape(a, -1))[0],
        np.astype: lambda x, dtype, copy=True: x.astype(dtype, copy=copy),
        np.can_cast: lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting),
        np.copy: lambda a: a.clone(),
        np.iscomplexobj: lambda x: x.dtype.kind == "c",
        np.isrealobj: lambda x: x.dtype.kind != "c",
        np.ndim: lambda a: a.ndim,
        np.shape: lambda a: a.shape,
    }
)


def _odd_fills(pieces: list[Any], axis: Any) -> list[Any]:
    """The pieces whose fill is not the prevailing one, if storing all their cells is cheap.

    Dask joins the partial reductions of its chunks, whose fills depend on the chunks' lengths.
    """
    pieces = [one for one in pieces if one.size]
    fills, kinds = np.unique([one.fill_value for one in pieces], return_inverse=True)
    if len(fills) < 2:
        return []
    costly: list[list[Any]] = [[] for _ in fills]
    for one, kind in zip(pieces, kinds, strict=True):
        if one.coalesce().density < 0.5:
            costly[kind].append(one)
    cells = [sum(one.size for one in group) for group in costly]
    kept = max(kinds, key=cells.__getitem__)  # in a tie, the earliest piece's
    del costly[kept], cells[kept]
    are_slices = all(_is_slice(one, axis) for group in costly for one in group)
    if not are_slices or sum(cells) > MAX_SPELLED_OUT_CELLS:
        return []
    return [one for one, kind in zip(pieces, kinds, strict=True) if kind != kept]


def _is_slice(x: Any, axis: Any) -> bool:
    return bool(axis in range(-x.ndim, x.ndim) and x.shape[axis] == 1)


def _rank(operand: Any) -> int:
    return int((operand if hasattr(operand, "ndim") else data_of(operand)).ndim)


def with_rank(operand: Any, rank: int) -> Any:
    missing = rank - _rank(operand)
    return shapes.unsqueeze(operand, range(missing)) if missing > 0 else operand
