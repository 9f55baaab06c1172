"""NumPy's functions that move or repeat cells, built from slicing, joining and broadcasting."""

import itertools
from typing import Any, cast

import numpy as np

from sparsekit.dispatch.operands import data_of
from sparsekit.dispatch.tape import is_tracked
from sparsekit.numpy_api.adapters import full_like, with_rank
from sparsekit.numpy_api.table import Out, SparseTensor, Tensor, sparse_only
from sparsekit.ops.arguments import as_axes, as_axis, as_count, as_integers, on_host
from sparsekit.ops.create import conversion
from sparsekit.ops.elementwise import arithmetic, logic
from sparsekit.ops.index import indexing
from sparsekit.ops.shape import joining, shapes
from sparsekit.storage.annotations import ArrayLike, Axes, Integers, OperandLike
from sparsekit.storage.arrays import (
    Array,
    Scalar,
    Shape,
    allocate,
    differs,
    padded,
    require_entries,
)
from sparsekit.storage.sparse import SparseBase


def _sliced(x: Tensor, axis: int, *bounds: int | None) -> Tensor:
    """Return ``x`` sliced by ``slice(*bounds)`` along one axis."""
    return indexing.getitem(x, (*[slice(None)] * axis, slice(*bounds)))


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    """Return ``shape`` with the length of one axis replaced."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def _reshaped_like(model: SparseTensor, x: Tensor, shape: Shape) -> Tensor:
    """Reshape ``x``, and restore the layout of ``model``, which other ranks may have lost."""
    if 0 in shape:  # which `reshape` would take for "the same length"
        return full_like(model, model.fill_value, shape=shape)
    layout = model.layout if len(shape) in (2, 3) else "coo"
    return conversion.relayout(shapes.reshape(x, shape), layout)


@sparse_only(np.flip)
def flip(m: Tensor, axis: Axes | None = None) -> Tensor:
    axes = range(m.ndim) if axis is None else as_axes("flip", axis, m.shape)
    return m[tuple(slice(None, None, -1 if at in axes else 1) for at in range(m.ndim))]


@sparse_only(np.roll)
def roll(a: SparseTensor, shift: Integers, axis: Axes | None = None) -> Tensor:
    if axis is None:
        return _reshaped_like(a, roll(a.ravel(), shift, 0), a.shape)
    a = a.coalesce()
    for steps, given in np.broadcast(as_integers(shift, "shift"), as_integers(axis, "axis")):
        at = as_axis("roll", given, a.shape)
        if a.shape[at] and (cut := -int(steps) % a.shape[at]):
            a = joining.concatenate([_sliced(a, at, cut, None), _sliced(a, at, cut)], at)
    return a


@sparse_only(np.pad)
def pad(
    array: Any, pad_width: Any, mode: object = "constant", *, constant_values: ArrayLike = 0
) -> Tensor:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        return NotImplemented
    if isinstance(pad_width, dict):
        named = {as_axis("pad", key, array.shape): pad_width[key] for key in pad_width}
        pad_width = [np.broadcast_to(named.get(axis, 0), 2) for axis in range(array.ndim)]
    widths = np.broadcast_to(on_host(pad_width), (array.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        error = ValueError if widths.dtype.kind in "iu" else TypeError
        raise error(f"pad_width must hold integers that are not negative, not {pad_width}")
    constants = np.broadcast_to(on_host(constant_values), widths.shape).astype(array.dtype)
    x = array.coalesce()
    for axis, pair in enumerate(widths.tolist()):
        if mode == "constant":
            before, after = map(_border, (x, x), (axis, axis), pair, constants[axis])
        else:
            before, after = (
                indexing.index_select(x, y, axis)
                for y in _border_sources(x.shape[axis], pair, mode)
            )
        x = joining.concatenate([before, x, after], axis) if any(pair) else x
    return x


def _border(x: SparseTensor, axis: int, width: int, constant: Scalar) -> Tensor | Array:
    """Return a block of ``constant``, ``width`` long on ``axis``; sparse if that is the fill."""
    shape = _with_length(x.shape, axis, width)
    if width and differs(constant, x.fill_value):
        return allocate(shape, constant)
    return np.full_like(x, x.fill_value, shape=shape)


def _border_sources(length: int, widths: list[int], mode: Any) -> tuple[Any, Any]:
    """Return the positions that the two borders of an axis copy, in a padding ``mode``.

    Only positions near an end can be among them, so the whole axis is never listed.
    """
    require_entries(near := max(widths) + 1)
    ends = np.union1d(np.arange(min(near, length)), np.arange(max(length - near, 0), length))
    positions = np.pad(ends, widths, mode)
    return positions[: widths[0]], positions[widths[0] + len(ends) :]


def _tile_and_repeat(x: SparseTensor, shape: Shape, outer: Shape, inner: Shape) -> Tensor:
    """Tile each axis ``outer`` times as a whole, and repeat each of its cells ``inner`` times."""
    triples = [*zip(outer, shape, inner, strict=True)]
    result = tuple(a * n * b for a, n, b in triples)
    if min(result) < 0 or min(*outer, *inner) < 0:
        raise ValueError(f"a number of repeats must not be negative, but is {min(*outer, *inner)}")
    if 0 in result:
        return _reshaped_like(x, x, result)
    spread = shapes.reshape(x, [*itertools.chain(*((1, n, 1) for n in shape))])
    return _reshaped_like(x, shapes.broadcast_to(spread, [*itertools.chain(*triples)]), result)


@sparse_only(np.tile)
def tile(A: SparseTensor, reps: Integers) -> Tensor:
    counts = as_integers(reps, "reps")
    rank = max(A.ndim, len(counts))
    return _tile_and_repeat(A, padded(A.shape, rank), padded(counts, rank), (1,) * rank)


@sparse_only(np.repeat)
def repeat(a: SparseTensor, repeats: ArrayLike, axis: int | None = None) -> Tensor:
    a, axis = (a.ravel(), 0) if axis is None else (a, as_axis("repeat", axis, a.shape))
    counts, once = on_host(repeats), (1,) * a.ndim
    if counts.size == 1:
        (count,) = as_integers(counts.ravel(), "repeats")
        return _tile_and_repeat(a, a.shape, once, _with_length(once, axis, count))
    if counts.shape != (a.shape[axis],):
        raise ValueError(f"repeats must be one number or {a.shape[axis]}, not shape {counts.shape}")
    require_entries(int(counts.sum()))
    return indexing.index_select(a, np.arange(len(counts)).repeat(counts), axis)


@sparse_only(np.diff)
def diff(a: Tensor, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    if not as_count("n", n):
        return a
    axis = as_axis("diff", axis, data_of(a).shape)

    def piece(given: Any) -> Tensor | Array:
        """Return a piece to join, with a scalar broadcast to one slice."""
        if data_of(given).ndim:
            return given
        shape = _with_length(data_of(a).shape, axis, 1)
        if not isinstance(data_of(a), SparseBase) or is_tracked(given):
            return shapes.broadcast_to(given, shape)
        wide = cast(SparseTensor, a).astype(np.result_type(a.dtype, constant := on_host(given)))
        return _border(wide, axis, 1, constant.astype(wide.dtype).flat[0])

    pieces = [piece(one) for one in (prepend, a, append) if one is not None]
    x = joining.concatenate(pieces, axis) if len(pieces) > 1 else a
    for _ in range(min(n, x.shape[axis])):
        subtract = logic.not_equal if x.dtype == bool else arithmetic.subtract
        x = subtract(_sliced(x, axis, 1, None), _sliced(x, axis, -1))
    return x


@sparse_only(np.outer)
def outer(a: Tensor, b: OperandLike, out: Out = None) -> Tensor:
    column = shapes.unsqueeze(shapes.reshape(a, -1), 1)
    return arithmetic.multiply(column, shapes.reshape(b, -1), out=out)


@sparse_only(np.block)
def block(arrays: list[object]) -> Tensor:
    def leaves(item: object, depth: int) -> list[tuple[int, int]]:
        """Return the nesting depth and the rank of each block."""
        if isinstance(item, tuple) or (isinstance(item, list) and not item):
            raise (ValueError if item == [] else TypeError)("blocks must be in non-empty lists")
        if isinstance(item, list):
            return [leaf for one in item for leaf in leaves(one, depth + 1)]
        return [(depth, data_of(item).ndim)]

    def joined(item: Any, levels: int) -> Tensor:
        if not levels:
            return with_rank(item, rank)
        return joining.concatenate([joined(one, levels - 1) for one in item], -levels)

    depths, ranks = zip(*leaves(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise ValueError(f"the blocks lie at different depths of the lists, {sorted(set(depths))}")
    rank = max(depths[0], *ranks)
    return joined(arrays, depths[0])
