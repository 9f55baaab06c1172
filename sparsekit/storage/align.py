"""Gathering an operand's values at the entries of a sparse result, and the adjoint scatter-add."""

import math
from typing import cast

import numpy as np

from sparsekit.storage.annotations import Number
from sparsekit.storage.arrays import Array, padded
from sparsekit.storage.merging import merged, shared_keys
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import backend_of, converted, is_on_cpu
from sparsekit.storage.positions import pointers
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.structure.sort import group
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import index_dtype


def is_scalar(operand: object) -> bool:
    """Return whether ``operand`` is a number or a 0-d array."""
    return not getattr(operand, "ndim", 0)


def values_on(operand: Data | complex | np.generic | None, pattern: Pattern, rank: int) -> Array:
    """Return the value of ``operand`` at each entry of ``pattern``.

    ``pattern`` covers the sparse axes of a result with ``rank`` axes. The operand must broadcast to
    that result and, if sparse, have no more sparse axes. The values have one axis for the entries,
    followed by the operand's own lengths on the dense axes. A scalar is returned as it is.
    """
    if is_scalar(operand):
        return cast(Array, operand)
    operand = cast(Data, operand)
    sparse_dim = len(pattern.shape)
    if isinstance(operand, Sparse):
        operand = operand.with_rank(rank).with_sparse_dim(sparse_dim)
        if operand.pattern.same_as(pattern):
            return operand.values
        return values_or_fill(operand, locate(operand.pattern, pattern))
    shape = padded(operand.shape, rank)
    if is_on_cpu(operand) and not _is_kernel_ready(operand):
        # Index with NumPy, since a contiguous copy for the kernel could be huge.
        index = tuple(row * (n != 1) for row, n in zip(pattern.coords, shape, strict=False))
        return cast(Array, operand.reshape(shape)[index])
    backend = backend_of(operand)
    cells = operand.reshape(math.prod(shape[:sparse_dim]), *shape[sparse_dim:])
    return backend.gather(cells, backend.upload(pattern.offsets(shape[:sparse_dim])))


def values_at(operand: Data | Number, like: Sparse) -> Array:
    """Return ``operand``, broadcast to ``like``, as an array shaped like ``like.values``.

    The array may share memory with the operand.
    """
    rank = like.ndim
    own = operand.sparse_dim + rank - operand.ndim if isinstance(operand, Sparse) else 0
    target = like.with_sparse_dim(max(like.sparse_dim, own))
    values = np.broadcast_to(values_on(operand, target.pattern, rank), target.values.shape)
    return converted(values, values.dtype.newbyteorder("=")).reshape(like.values.shape)


def summed_onto(operand: Data, source: Sparse) -> Array:
    """Sum the values of ``source`` onto the cells of ``operand`` that broadcast to them.

    This is the adjoint of `values_on`.

    The sums are shaped like a dense operand, or like the values of a sparse one, apart from any
    broadcasting inside dense blocks.
    """
    rank, values = source.ndim, source.values
    if isinstance(operand, Sparse):
        sparse_dim = max(source.sparse_dim, operand.sparse_dim + rank - operand.ndim)
        source = source.with_sparse_dim(sparse_dim)
        aligned = operand.with_rank(rank).with_sparse_dim(sparse_dim).pattern
        sums = source.values
        if not aligned.same_as(source.pattern):
            sums = _sum_by(locate(aligned, source.pattern), aligned.nnz, sums)
        blocks = operand.shape[operand.sparse_dim : sparse_dim - rank + operand.ndim]
        return sums.reshape(len(operand.values), *blocks, *sums.shape[1:])
    leading = padded(operand.shape, rank)[: source.sparse_dim]
    sums = _sum_by(source.pattern.offsets(leading), math.prod(leading), values)
    return sums.reshape(leading + values.shape[1:])


def _is_kernel_ready(array: Array) -> bool:
    """Return whether a kernel can read ``array`` without a copy."""
    return bool(array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative)


def locate(source: Pattern, target: Pattern) -> Array:
    """Return the index of the entry of ``source`` that broadcasts to each of ``target``, or -1."""
    dtype = index_dtype(source.nnz)
    if source.shape == target.shape:
        _, in_source, in_target = merged(source, target, is_union=False)
        positions = np.full(target.nnz, -1, dtype)
        positions[in_target] = in_source
        return positions
    source_keys, target_keys, count = shared_keys(source, target)
    by_key = np.full(count, -1, dtype)
    by_key[source_keys] = np.arange(source.nnz)
    return by_key[target_keys]


def values_or_fill(operand: Sparse, positions: Array) -> Array:
    """Return the stored values at ``positions``, with the fill where a position is -1."""
    values, backend = operand.values, backend_of(operand.values)
    if not len(values):
        return backend.full((len(positions), *values.shape[1:]), operand.fill, values.dtype)
    if positions.min(initial=0) >= 0:
        return backend.gather(values, backend.upload(positions))
    is_stored = backend.upload((positions >= 0).reshape(-1, *[1] * (values.ndim - 1)))
    stored = backend.gather(values, backend.upload(np.maximum(positions, 0)))
    return np.where(is_stored, stored, operand.fill)


def _sum_by(targets: Array, count: int, values: Array) -> Array:
    """Return ``count`` sums, the i-th of the values whose target is i. Target -1 is skipped."""
    entries = np.flatnonzero(targets >= 0).astype(index_dtype(len(targets)))
    order = entries[group(targets[entries][None].astype(index_dtype(count)), (count,)).order]
    starts = pointers(targets[order], count).astype(order.dtype, copy=False)
    return backend_of(values).plan_sums(CsrMatrix(starts, order, len(values))).sum(values)
