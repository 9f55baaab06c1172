"""The ``k`` largest stored entries of each row, of a tensor or of a product."""

import math
from typing import Any

import numpy as np

from sparsekit.ops.engine.sparse_product import Factors, is_cheap_to_repeat
from sparsekit.storage.arrays import Array, DType, Shape, broadcast_shapes, computed_in
from sparsekit.storage.listing import labelled
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.places import converted
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.records import Sparse
from sparsekit.storage.rows import pattern_of_rows, rows_in_use
from sparsekit_kernels import largest, spgemm
from sparsekit_kernels.gather import gather
from sparsekit_kernels.rows import starts_of

MAX_REPEATED_ENTRIES = 1 << 18  # of a factor that a batch shares, at one time


def largest_entries(x: Sparse, k: int) -> Sparse:
    if not k or not x.pattern.nnz:
        return _empty(x, x.shape, x.dtype)
    names, indptr = rows_in_use(x.pattern)
    indptr, kept = largest.largest_of_rows(indptr, converted(x.values, computed_in(x.dtype)), k)
    pattern = pattern_of_rows(x.shape, names, indptr, gather(x.pattern.cols, kept))
    return x.like(pattern, gather(x.values, kept))


def largest_of_product(a: Sparse, b: Sparse, k: int, threshold: float | None) -> Sparse:
    """For flat factors whose shapes fit, of which ``b`` is no vector."""
    if a.ndim == 1:
        product = largest_of_product(a.with_axis(0), b, k, threshold)
        product = product.without_axis(product.ndim - 2)
        return product.in_layout_of(a)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if not (k and a.pattern.nnz and b.pattern.nnz and math.prod(batch)):
        return _empty(a, (*batch, a.shape[-2], b.shape[-1]), np.promote_types(a.dtype, b.dtype))
    if is_cheap_to_repeat(a, b, batch):
        return _of_matrices(a, b, k, threshold)
    return _in_turns(a, b.with_rank(len(batch) + 2), batch, k, threshold)


def _empty(like: Sparse, shape: Shape, dtype: DType) -> Sparse:
    return like.like(Pattern.without_entries(shape), np.empty(0, dtype), dtype.type(0))


def _of_matrices(a: Sparse, b: Sparse, k: int, threshold: float | None) -> Sparse:
    factors = Factors(
        a.broadcast_to(broadcast_shapes(a.shape[:-2], b.shape[:-2]) + a.shape[-2:]), b
    )
    k, floor = min(k, factors.width), _comparable(threshold, factors.dtype)
    effort, longest = spgemm.survey(factors.left, factors.right)
    if not len(floor):
        factors.require_room("at least ", int(np.minimum(longest, k).sum()))
    is_half, blocks, count = factors.dtype == np.float16, [], 0
    for block in largest.largest_of_product(*factors.operands, effort, k, floor, is_half):
        blocks.append(block)
        count += len(block[1])
        factors.require_room("at least ", count)
    lengths, cols, values = (
        np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in zip(*blocks, strict=True)
    )
    return factors.result(starts_of(lengths), cols, values)


def _comparable(threshold: Any, dtype: DType) -> Array:
    """``threshold`` as the kernel takes it: a value of ``dtype``, or none if all exceed it."""
    lowest, highest = -math.inf, math.inf
    if dtype.kind != "f":
        lowest, highest = (
            (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
    if threshold is None or threshold < lowest:
        return np.empty(0, computed_in(dtype))
    with np.errstate(over="ignore"):
        floor = threshold if dtype.kind == "f" else math.floor(min(threshold, highest))
        return np.array([floor], dtype).astype(computed_in(dtype))


def _in_turns(a: Sparse, b: Sparse, batch: Shape, k: int, threshold: float | None) -> Sparse:
    """Rather than repeat ``a`` for all the matrices of ``b`` that share it, take some at a time."""
    shape, own = (*batch, a.shape[-2], b.shape[-1]), a.with_rank(b.ndim).shape
    shared = [axis for axis, length in enumerate(batch) if own[axis] != length]
    names, (labels,) = labelled(tuple(batch[axis] for axis in shared), b.coords[shared])
    step = 1 + max(MAX_REPEATED_ENTRIES, b.pattern.nnz) // a.pattern.nnz
    lengths = [1 if axis in shared else length for axis, length in enumerate(b.shape)]
    cells, values = [], []
    for first in range(0, names.shape[1], step):
        entries = np.flatnonzero((labels >= first) & (labels < first + step))
        coords = b.coords[:, entries]
        coords[shared] = 0
        coords[shared[0]] = labels[entries] - first
        lengths[shared[0]] = min(step, names.shape[1] - first)
        some = b.like(*Rearrangement.sorting(tuple(lengths), coords, entries).move(b.values))
        product = _of_matrices(a, some, k, threshold)
        coords = product.coords.astype(coordinate_dtype(shape))
        coords[shared] = names[:, first + product.coords[shared[0]]]
        cells.append(coords)
        values.append(product.values)
    order = Rearrangement.sorting(shape, np.concatenate(cells, axis=1))
    return a.like(*order.move(np.concatenate(values)), product.fill)
