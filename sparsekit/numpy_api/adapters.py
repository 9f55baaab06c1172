"""NumPy's functions that need more than one call of an op. Each is named after NumPy's.

A parameter that is missing here is not supported, nor is a call that returns NotImplemented.
"""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.operands import PYTHON_NUMBERS, data_of
from sparsekit.dispatch.tape import Variable
from sparsekit.numpy_api.table import TABLE, Out, Tensor, implements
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
from sparsekit.storage.annotations import ArrayLike, Axes, DTypeLike, Layout, OperandLike, ShapeLike
from sparsekit.storage.arrays import Array, DType
from sparsekit.storage.sparse import SparseBase

MAX_SPELLED_OUT_CELLS = 2**24  # the most cells that np.concatenate densifies to reconcile fills


@implements(np.dot)
def dot(a: OperandLike, b: OperandLike, out: Out = None) -> Tensor | Array:
    if _rank(a) > 1 and _rank(b) > 2:
        return copy_into(contractions.tensordot(a, b, (-1, -2)), out=out)
    if _rank(a) and _rank(b):
        return matrices.matmul(a, b, out=out)
    # Unlike a ufunc, ``dot`` gives a Python number its full width.
    a, b = (np.asarray(one) if type(one) in PYTHON_NUMBERS else one for one in (a, b))
    return arithmetic.multiply(a, b, out=out)


@implements(np.trace)
def trace(
    a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Tensor:
    first, second = (as_axis("trace", axis, a.shape) for axis in (axis1, axis2))
    return reductions.sum(diagonals.diagonal(a, offset, first, second), -1, dtype)


@implements(np.swapaxes)
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(a.ndim))
    (first,), (second,) = (as_axes("swapaxes", axis, a.shape) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transposes.transpose(a, order)


@implements(np.moveaxis)
def moveaxis(a: Tensor, source: Axes, destination: Axes) -> Tensor:
    moved, targets = (as_axes("moveaxis", given, a.shape) for given in (source, destination))
    if len(moved) != len(targets):
        raise ValueError(f"moveaxis: axes {moved} need as many destinations, not {targets}")
    order = [axis for axis in range(a.ndim) if axis not in moved]
    for target, axis in sorted(zip(targets, moved, strict=True)):
        order.insert(target, axis)
    return transposes.transpose(a, order)


@implements(np.size)
def size(a: Tensor, axis: Axes | None = None) -> int:
    counted = range(a.ndim) if axis is None else as_axes("size", axis, a.shape)
    return math.prod(int(a.shape[one]) for one in counted)


@implements(np.array_equal)
def array_equal(a1: OperandLike, a2: OperandLike, equal_nan: bool = False) -> bool:
    if not shapes.is_same_shape(a1, a2):
        return False
    same = logic.equal(a1, a2)
    if equal_nan:
        same = logic.logical_or(same, logic.logical_and(logic.isnan(a1), logic.isnan(a2)))
    return bool(reductions.all(same))


@implements(np.argwhere)
def argwhere(a: Tensor) -> Tensor:
    return joining.stack(masks.nonzero(a), 1) if a.ndim else NotImplemented


@implements(np.reshape)
def reshape(a: Tensor, shape: ShapeLike, order: str = "C") -> Tensor:
    if order != "C":
        return NotImplemented
    lengths = as_integers(shape, "reshape: shape")
    if 0 in lengths and (a.size or -1 in lengths):  # which Paddle's convention would accept
        raise ValueError(f"reshape: shape {a.shape} cannot become shape {lengths}")
    return shapes.reshape(a, lengths)


@implements(np.take)
def take(
    a: Tensor, indices: ArrayLike, axis: int | None = None, out: Out = None, mode: str = "raise"
) -> Tensor:
    if mode != "raise":
        return NotImplemented
    source = shapes.reshape(a, -1) if axis is None else a
    return copy_into(indexing.index_select(source, indices, axis or 0), out=out)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0, out: Out = None) -> Tensor:
    pieces = list(arrays)
    sparse: list[Any] = [
        one for one in pieces if isinstance(getattr(one, "_storage", None), SparseBase)
    ]
    densified = set(map(id, _pieces_to_densify(sparse, axis)))
    joined = joining.concatenate([x.to_dense() if id(x) in densified else x for x in pieces], axis)
    if densified and axis is not None:  # the piece that sets the layout may have been made dense
        joined = conversion.relayout(joined, sparse[0].layout)
    return copy_into(joined, out=out)


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, out: Out = None) -> Tensor:
    return copy_into(joining.stack(list(arrays), axis), out=out)


@implements(np.hstack)
def hstack(tup: Sequence[Any]) -> Tensor:
    items = [with_rank(one, 1) for one in tup]
    return joining.concatenate(items, 0 if _rank(items[0]) == 1 else 1)


@implements(np.vstack)
def vstack(tup: Sequence[Any]) -> Tensor:
    return joining.concatenate([with_rank(one, 2) for one in tup])


@implements(np.zeros_like)
def zeros_like(
    a: Tensor, dtype: DTypeLike | None = None, order: str = "K", *, shape: ShapeLike | None = None
) -> Tensor:
    lengths = a.shape if shape is None else as_integers(shape, "zeros_like: shape")
    dtype = a.dtype if dtype is None else dtype
    if a.is_dense() or not lengths:
        return constructors.to_tensor(np.zeros(lengths, dtype), place=a.place)
    layout: Layout = "csr" if a.layout == "csr" and len(lengths) in (2, 3) else "coo"
    return generators.zeros(lengths, dtype, layout=layout).to(a.place)


@implements(np.full_like)
def full_like(
    a: Tensor,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
) -> Tensor:
    if _rank(fill_value):
        return NotImplemented
    zeros = zeros_like(a, dtype, shape=shape)
    fill = conversion.cast(fill_value, value_dtype=zeros.dtype)
    return conversion.with_fill(zeros, fill) if zeros.is_sparse() else zeros + fill


@implements(np.ones_like)
def ones_like(
    a: Tensor, dtype: DTypeLike | None = None, order: str = "K", *, shape: ShapeLike | None = None
) -> Tensor:
    return full_like(a, 1, dtype, shape=shape)


@implements(np.empty_like)
def empty_like(
    prototype: Tensor,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
) -> Tensor:
    return zeros_like(prototype, dtype, shape=shape)


@implements(np.diag)
def diag(v: Tensor, k: int = 0) -> Tensor:
    if v.ndim == 2:
        return diagonals.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag: expected a vector or a matrix, not shape {v.shape}")
    if not isinstance(v._storage, SparseBase):
        return NotImplemented
    with errors_named("diag"):
        v._storage.coalesced.require_zero_fill()
    entries, side = conversion.coalesce(v), v.shape[0] + abs(k)
    coords = entries._storage.coords + np.array([[max(-k, 0)], [max(k, 0)]], np.int64)
    return constructors.sparse_coo_tensor(coords, entries.values(), (side, side))


@implements(np.where)
def where(condition: OperandLike, *choices: Any) -> Tensor | tuple[Tensor, ...]:
    return where_clip.where(condition, *choices) if choices else masks.nonzero(condition)


@implements(np.clip)
def clip(
    a: Tensor,
    a_min: OperandLike | None = None,
    a_max: OperandLike | None = None,
    out: Out = None,
    *,
    min: OperandLike | None = None,
    max: OperandLike | None = None,
) -> Tensor:
    return where_clip.clip(
        a, min if a_min is None else a_min, max if a_max is None else a_max, out=out
    )


@implements(np.nan_to_num)
def nan_to_num(
    x: Tensor,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    return where_clip.nan_to_num(x, nan, posinf, neginf, out=None if copy else x)


@implements(np.angle)
def angle(z: OperandLike, deg: bool = False) -> Tensor:
    return trigonometry.rad2deg(complex_parts.angle(z)) if deg else complex_parts.angle(z)


@implements(np.positive)
def positive(x: Tensor, out: Out = None) -> Tensor:
    np.positive.resolve_dtypes((x.dtype, None))  # which refuses bools
    return copy_into(x.clone(), out=out)


@implements(np.einsum)
def einsum(
    subscripts: object,
    *operands: Any,
    out: Out = None,
    dtype: DTypeLike | None = None,
    optimize: object = False,
) -> Tensor:
    if not isinstance(subscripts, str):
        subscripts, operands = from_sublists((subscripts, *operands))
    result = contraction.einsum(subscripts, *operands, dtype=dtype)
    return result if out is None else copy_into(result, out=out)


@implements(np.result_type)
def result_type(*operands: Any) -> DType:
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


def _pieces_to_densify(pieces: list[Any], axis: int | None) -> list[Any]:
    """Return the pieces to make dense so that the others share one fill; none if that is costly.

    Dask concatenates the partial reductions of its chunks, whose fills depend on the chunks'
    lengths.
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


def _is_slice(x: Tensor, axis: int | None) -> bool:
    """Return whether ``x`` has length 1 along ``axis``."""
    return bool(axis is not None and axis in range(-x.ndim, x.ndim) and x.shape[axis] == 1)


def _rank(operand: OperandLike) -> int:
    """Return the number of axes of any operand."""
    return int((operand if hasattr(operand, "ndim") else data_of(operand)).ndim)


def with_rank(operand: OperandLike, rank: int) -> Tensor:
    """Return ``operand`` with leading axes of length 1 added, up to ``rank`` axes."""
    missing = rank - _rank(operand)
    return shapes.unsqueeze(operand, range(missing)) if missing > 0 else cast(Tensor, operand)
