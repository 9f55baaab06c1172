"""Products of a sparse and a dense factor, each reduced to one 2-D kernel call."""

import math
from typing import TypeAlias

import numpy as np

from sparsekit.storage.arrays import (
    Array,
    DType,
    Shape,
    broadcast_shapes,
    computed_in,
    padded,
    require_memory,
)
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import backend_of, converted, is_on_cpu
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels import backend as backends
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.outputs import can_write

Update: TypeAlias = backends.Update[Array]

KEEPING_SITES = "to keep the sites, use Linear(keep_sparse=True) or x.with_values(x.values() @ y)"

_ROWS_PER_ENTRY = 8  # of a dense factor. Picking a row takes that much longer than copying it


def plain_product(a: Data, b: Data) -> Array | None:
    """Return ``a @ b`` for a sparse matrix and a dense factor that need no preparation, else None.

    The general path takes longer than the arithmetic of a small product.
    """
    if type(b) is not np.ndarray or not isinstance(a, Sparse) or not a.sparse_dim == a.ndim == 2:
        return None
    (height, width), dtype = a.shape, a.dtype
    if b.dtype is not dtype or dtype.type is np.float16 or a.fill or not b.flags.c_contiguous:
        return None
    if not (0 < b.ndim < 3 and len(b) == width and b.size and height):
        return None
    out = empty(height if b.ndim == 1 else (height, b.shape[1]), dtype)
    a.product_plan().multiply(b, out, None)
    return out


def sparse_by_dense(
    a: Sparse, b: Array, shape: Shape, update: Update | None, out: Array | None
) -> Array:
    """Return ``a @ b``, which has ``shape``. It is written to ``out`` if a kernel can do so."""
    if a.sparse_dim != a.ndim:
        require_memory(
            math.prod(shape) * np.promote_types(a.dtype, b.dtype).itemsize,
            f"a dense result of shape {shape}",
            KEEPING_SITES,
        )
        a = a.flat
    return _by_batch(a, b, update) if b.ndim > 2 else _multiply(a, (), b, shape, update, out)


def dense_by_sparse(
    a: Array, b: Sparse, shape: Shape, update: Update | None, out: Array | None
) -> Array:
    """Return ``a @ b``, computed as ``(b.T @ a.T).T``."""
    if a.ndim == 1:
        return sparse_by_dense(b if b.ndim == 1 else b.mT, a, shape, update, out)
    if b.ndim == 1:
        return sparse_by_dense(b, a.swapaxes(-1, -2), shape, update, out)
    update = update and update._replace(addend=update.addend.swapaxes(-1, -2))
    swapped = (*shape[:-2], shape[-1], shape[-2])
    return sparse_by_dense(b.mT, a.swapaxes(-1, -2), swapped, update, None).swapaxes(-1, -2)


def _multiply(
    a: Sparse, batches: Shape, b: Array, shape: Shape, update: Update | None, out: Array | None
) -> Array:
    """Promote the dtypes, allocate the result, and run the plan of ``a``.

    ``b`` is a vector or a matrix. With ``batches``, it holds the batch's dense factors, stacked
    vertically.
    """
    backend = a.backend
    dtype = working = a.dtype
    if dtype is not b.dtype or dtype.type is np.float16:
        dtype = np.promote_types(dtype, b.dtype)
        working = computed_in(dtype)
    if not (b.flags.c_contiguous and b.dtype is working):
        a, b = _prepare_dense_rows(a, batches, b, working)
    if update:
        update = update._replace(addend=backend.contiguous(update.addend, working))
    if out is None or not can_write(
        out, shape, working, (a.unordered_values, b, update and update.addend)
    ):
        out = backend.empty(shape, working)
    if out.size:
        rows = out if out.ndim == b.ndim else out.reshape(-1, *b.shape[1:])
        a.product_plan(batches).multiply(b, rows, update)
    return out if working is dtype else converted(out, dtype)


def _prepare_dense_rows(a: Sparse, batches: Shape, b: Array, dtype: DType) -> tuple[Sparse, Array]:
    """Return equivalent factors in which ``b`` is contiguous and of ``dtype``.

    If ``a`` reads few rows of ``b``, only those are copied, and ``a`` is renumbered to match.
    """
    if a.source or batches or not is_on_cpu(b) or _ROWS_PER_ENTRY * a.pattern.nnz >= len(b):
        return a, a.backend.contiguous(b, dtype)
    pattern, count = a.pattern, a.pattern.nnz
    own_rows = Pattern.from_rows((*a.shape[:-1], count), pattern.indptr, np.arange(count))
    return a.like(own_rows, a.values), converted(b[pattern.cols], dtype)


def _by_batch(a: Sparse, b: Array, update: Update | None) -> Array:
    """Return ``a @ b`` for a batched ``b``, as one 2-D product.

    Batch axes that only ``b`` has become more columns. The others make ``a`` block-diagonal.
    """
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rank = len(batch)
    a_batch, b_batch = padded(a.shape[:-2], rank), padded(b.shape[:-2], rank)
    wide = [axis for axis in range(rank) if a_batch[axis] == 1]
    tall = [axis for axis in range(rank) if a_batch[axis] != 1]
    axes = (*tall, rank, *wide, rank + 1)
    shape = (*batch, a.shape[-2] if a.ndim > 1 else 1, b.shape[-1])

    stacked = b.reshape(b_batch + b.shape[-2:]).transpose(axes)
    height = math.prod(stacked.shape[: len(tall) + 1])
    stacked = stacked.reshape(height, math.prod(stacked.shape[len(tall) + 1 :]))
    batches = tuple(b_batch[axis] if axis in tall else 1 for axis in range(rank))
    batches = batches[rank - max(a.ndim - 2, 0) :]
    if update:
        update = update._replace(addend=update.addend.reshape(shape).transpose(axes))
    arranged = tuple(shape[axis] for axis in axes)
    product = _multiply(a, batches, stacked, arranged, update, None)
    product = product.transpose(tuple(map(axes.index, range(rank + 2))))
    return product if a.ndim > 1 else product.reshape(*batch, b.shape[-1])


def sampled_product(x: Array, y: Array, mask: Sparse) -> Sparse:
    """Return ``x @ y`` at the entries of ``mask`` (SDDMM). The product broadcasts to the mask."""
    dtype = np.promote_types(x.dtype, y.dtype)
    working, backend = computed_in(dtype), backend_of(x)
    pattern, (*x_batch, height, rank) = mask.flat.pattern, padded(x.shape, mask.ndim)
    *y_batch, _, width = padded(y.shape, mask.ndim)
    values = backend.empty(pattern.nnz, working)
    if pattern.nnz:
        rows = pattern.offsets_on(backend, (*x_batch, height, 1))
        cols = pattern.offsets_on(backend, (*y_batch, 1, width))
        x = backend.contiguous(x, working).reshape(math.prod(x_batch) * height, rank)
        y = backend.contiguous(y.swapaxes(-1, -2), working)
        backend.sddmm(rows, cols, x, y.reshape(math.prod(y_batch) * width, rank), values)
    return mask.with_values(converted(values, dtype).reshape(mask.values.shape), dtype.type(0))
