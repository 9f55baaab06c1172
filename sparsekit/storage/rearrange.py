"""Transposing a pattern, broadcasting it, and expanding its dense blocks into entries."""

import math
from typing import NamedTuple

import numpy as np

from sparsekit.storage.arrays import Array, Shape, allocate, padded, require_memory
from sparsekit.storage.cache import TRANSPOSED_PATTERN, UPLOADED
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.places import backend_of, is_on_cpu
from sparsekit.storage.positions import can_count
from sparsekit_kernels.cpu.structure.checks import is_sorted
from sparsekit_kernels.cpu.structure.sort import group
from sparsekit_kernels.cpu.structure.transpose import transpose
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import index_dtype


class Rearrangement(NamedTuple):
    """A new pattern, whose entry ``i`` was entry ``order[i]`` of the old one."""

    pattern: Pattern
    order: Array

    @classmethod
    def sorting(cls, shape: Shape, coords: Array, sources: Array | None = None) -> "Rearrangement":
        """Sort distinct coordinates. ``sources``, if given, is the old entry behind each."""
        if is_sorted(coords):
            order = np.arange(coords.shape[1], dtype=index_dtype(coords.shape[1]))
        else:
            coords, order, _ = group(coords, shape)
        return cls(Pattern.from_coords(shape, coords), order if sources is None else sources[order])

    def move(self, values: Array) -> tuple[Pattern, Array]:
        """Return the new pattern, and the old entries' ``values`` in its order."""
        backend = backend_of(values)
        return self.pattern, backend.gather(values, backend.upload(self.order))


def permute(pattern: Pattern, axes: Shape, values: Array) -> tuple[Pattern, Array]:
    """Return the pattern and values with the axes in a new order.

    The first transpose of a matrix moves its values during the counting sort. Only if the pattern
    is transposed again, with other values, is the permutation of the entries computed and cached.
    """
    if axes == tuple(range(len(axes))):
        return pattern, values
    if axes[:-2] != tuple(range(len(axes) - 2)):
        return _permutation(pattern, axes).move(values)
    can_move_values = is_on_cpu(values) and values.ndim == 1 and _suits_counting_sort(pattern)
    if can_move_values and TRANSPOSED_PATTERN not in pattern.cache:
        transposed, values = _transpose_by_counting(pattern, values)
        return pattern.derive(TRANSPOSED_PATTERN, lambda: (transposed, None))[0], values
    backend = backend_of(values)
    transposed, order = pattern.derive(TRANSPOSED_PATTERN, lambda: _permutation(pattern, axes))

    def upload() -> Array:
        return backend.upload(_permutation(pattern, axes).order if order is None else order)

    uploaded = pattern.cache.fetch(UPLOADED, upload, ("transpose", backend))
    return transposed, backend.gather(values, uploaded)


def _permutation(pattern: Pattern, axes: Shape) -> Rearrangement:
    """Return the pattern with permuted axes, and the permutation of its entries."""
    if _suits_counting_sort(pattern):
        entries = np.arange(pattern.nnz, dtype=index_dtype(pattern.nnz))
        return Rearrangement(*_transpose_by_counting(pattern, entries))
    shape = tuple(pattern.shape[axis] for axis in axes)
    return Rearrangement.sorting(shape, pattern.coords[list(axes)])


def _suits_counting_sort(pattern: Pattern) -> bool:
    """Return whether the pattern is a matrix with O(nnz) rows and columns."""
    is_narrow = can_count(pattern.shape[-1], pattern.nnz)
    return len(pattern.shape) == 2 and is_narrow and pattern.has_cheap_rows


def _transpose_by_counting(pattern: Pattern, values: Array) -> tuple[Pattern, Array]:
    """Transpose a matrix and its values by a counting sort on the columns."""
    matrix = transpose(CsrMatrix(pattern.indptr, pattern.cols, pattern.shape[1], values))
    return Pattern.from_rows(pattern.shape[::-1], matrix.indptr, matrix.indices), matrix.values


def broadcast(pattern: Pattern, shape: Shape) -> Rearrangement:
    """Repeat the entries along the axes that ``shape`` adds or stretches."""
    own = padded(pattern.shape, len(shape))
    stretched = [axis for axis, length in enumerate(shape) if length != own[axis]]
    copies = [shape[axis] for axis in stretched]
    count = math.prod(copies) * pattern.nnz
    if 0 < math.prod(shape[:-1]) <= count:
        return _repeated_rows(pattern, own, shape, count)
    coords = allocate((len(shape), count), coordinate_dtype(shape).type(0))
    sources = np.arange(count) % max(pattern.nnz, 1)
    if count:
        blocks = coords.reshape(len(shape), -1, pattern.nnz)
        blocks[len(shape) - len(pattern.shape) :] = pattern.coords[:, None]
        blocks[stretched] = np.indices(copies).reshape(len(copies), blocks.shape[1], 1)
    return Rearrangement.sorting(shape, coords, sources)


def _repeated_rows(pattern: Pattern, own: Shape, shape: Shape, count: int) -> Rearrangement:
    """Broadcast by copying whole rows, which needs no sort but a pointer for each row."""
    dtype = index_dtype(count)
    require_memory(count * 4 * dtype.itemsize, f"a result with {count:,} entries")
    starts, lengths = (
        np.broadcast_to(one.astype(dtype).reshape(own[:-1]), shape[:-1]).flatten()
        for one in (pattern.indptr[:-1], np.diff(pattern.indptr))
    )
    indptr = np.zeros(len(starts) + 1, dtype)
    np.cumsum(lengths, dtype=dtype, out=indptr[1:])
    sources = np.repeat(starts - indptr[:-1], lengths)
    sources += np.arange(len(sources), dtype=dtype)
    if pattern.shape[-1] == shape[-1]:
        cols = pattern.cols[sources]
    else:  # each entry becomes a whole row
        cols = np.tile(np.arange(shape[-1], dtype=dtype), len(sources))
        indptr, sources = indptr * shape[-1], sources.repeat(shape[-1])
    return Rearrangement(Pattern.from_rows(shape, indptr, cols), sources)


def expanded(pattern: Pattern, added: Shape) -> Pattern:
    """Return the pattern with each entry replaced by every cell of a block of shape ``added``."""
    size = math.prod(added) if pattern.nnz else 0
    block = np.indices(added).reshape(len(added), size) if size else np.empty((len(added), 0), int)
    parts = [np.repeat(pattern.coords, size, axis=1), np.tile(block, pattern.nnz)]
    return Pattern.from_coords(pattern.shape + added, np.concatenate(parts))
