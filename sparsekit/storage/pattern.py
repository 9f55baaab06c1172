"""The sparsity pattern: which cells of a tensor are stored."""

import math
from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np

from sparsekit.storage.arrays import MAX_LENGTH, Array, DType, Shape, allocate, frozen
from sparsekit.storage.cache import OTHER_FORM, UPLOADED, Cache, Derived
from sparsekit.storage.places import Backend
from sparsekit.storage.positions import can_count
from sparsekit_kernels.cpu.structure.checks import are_identical
from sparsekit_kernels.cpu.structure.compress import compress_rows, expand_rows
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import index_dtype
from sparsekit_kernels.runtime.buffers import empty

T = TypeVar("T")


def coordinate_dtype(shape: Shape) -> DType:
    """Return int32 if it can index every axis of ``shape``, and otherwise int64."""
    return index_dtype(max(shape))


class Pattern:
    """Distinct cells in row-major order. It is immutable, and shared by all tensors on it.

    It serves both layouts. COO reads `coords`; CSR reads `indptr` and `cols`, for which all axes
    but the last count as one long run of rows. It is made from one form, and derives the other.
    """

    _is_cached = False  # whether another pattern's cache holds this one

    def __init__(
        self, shape: Shape, cols: Array, coords: Array | None, indptr: Array | None
    ) -> None:
        self.shape, self.cols, self.nnz = shape, cols, len(cols)
        self._coords, self._indptr, self.cache = coords, indptr, Cache()

    @classmethod
    def from_coords(cls, shape: Shape, coords: Array | tuple[Array, ...]) -> Self:
        """Return the pattern of sorted coordinates, of shape (axes, entries), unchecked.

        The pattern takes ownership of the array, and makes it read-only.
        """
        coords = frozen(np.asarray(coords, coordinate_dtype(shape), "C"))
        return cls(shape, coords[-1], coords, None)

    @classmethod
    def from_rows(cls, shape: Shape, indptr: Array, cols: Array) -> Self:
        """Return the pattern of row pointers and columns, unchecked. It takes ownership of them."""
        cols = frozen(np.asarray(cols, index_dtype(max(shape)), "C"))
        return cls(shape, cols, None, frozen(np.asarray(indptr, index_dtype(len(cols)), "C")))

    @classmethod
    def without_entries(cls, shape: Shape) -> Self:
        return cls.from_coords(shape, np.empty((len(shape), 0), np.int32))

    @property
    def height(self) -> int:
        """The number of rows, where all axes but the last count as rows."""
        return math.prod(self.shape[:-1])

    @property
    def has_cheap_rows(self) -> bool:
        """Whether the row pointers exist already, or would take only O(nnz) memory."""
        has_them = self._indptr is not None or OTHER_FORM in self.cache
        return has_them or can_count(self.height, self.nnz)

    @property
    def coords(self) -> Array:
        """The coordinates of the entries, of shape (axes, entries)."""
        coords = self._coords
        return self.cache.fetch(OTHER_FORM, self._expand) if coords is None else coords

    @property
    def indptr(self) -> Array:
        """The CSR row pointers."""
        indptr = self._indptr
        return self.cache.fetch(OTHER_FORM, self._compress) if indptr is None else indptr

    @property
    def rows(self) -> CsrMatrix:
        """The pattern as a matrix without values, for the kernels."""
        return CsrMatrix(self.indptr, self.cols, self.shape[-1])

    def _expand(self) -> Array:
        """Compute the coordinates from the row pointers."""
        if len(self.shape) == 1:
            return self.cols[None]
        coords = empty((len(self.shape), self.nnz), self.cols.dtype)
        coords[-1] = self.cols
        if len(self.shape) == 2:
            expand_rows(self.indptr, coords[0])
        elif self.nnz:
            rows = empty(self.nnz, np.int64)
            expand_rows(self.indptr, rows)
            coords[:-1] = np.unravel_index(rows, self.shape[:-1])
        return frozen(coords)

    def _compress(self) -> Array:
        """Compute the row pointers from the coordinates."""
        indptr = allocate((self.height + 1,), index_dtype(self.nnz).type(0))
        is_matrix = len(self.shape) == 2
        compress_rows(self.coords[0] if is_matrix else self.offsets((*self.shape[:-1], 1)), indptr)
        return frozen(indptr)

    def coords_of(self, entries: Array) -> Array:
        """Return the coordinates of some entries, without computing those of the others."""
        if self._coords is not None or OTHER_FORM in self.cache or len(self.shape) == 1:
            return self.coords.take(entries, axis=1)
        # Keys of another dtype would have NumPy convert all the pointers.
        rows = self.indptr.searchsorted(entries.astype(self.indptr.dtype), "right") - 1
        return np.stack([*np.unravel_index(rows, self.shape[:-1]), self.cols[entries]])

    def offsets(self, shape: Shape) -> Array:
        """Return each entry's flat index in an array of ``shape``, which broadcasts to ours."""
        axes = [axis for axis, length in enumerate(shape) if length != 1]
        if axes == [len(shape) - 1]:
            return self.cols
        if len(axes) == 1:
            return self.coords[axes[0], :]
        if math.prod(shape) > MAX_LENGTH:
            raise MemoryError(f"shape {shape} has more cells than an array can hold")
        offsets = np.zeros(self.nnz, index_dtype(math.prod(shape)))
        for axis in axes if self.nnz else ():
            offsets *= shape[axis]
            offsets += self.coords[axis]
        return offsets

    def offsets_on(self, backend: Backend, shape: Shape) -> Array:
        """Return `offsets` in the memory of ``backend``, uploaded once and then cached."""
        key = "offsets", backend, shape
        return self.cache.fetch(UPLOADED, lambda: backend.upload(self.offsets(shape)), key)

    def rows_on(self, backend: Backend, batches: Shape = ()) -> object:
        """Return the pattern as one CSR matrix on ``backend``, to multiply a stack of matrices.

        ``batches``, the stack's shape, broadcasts to our batch axes. Each row's columns point into
        its own matrix of the stack, so a batched product is one block-diagonal product.
        """

        def build() -> object:
            stack = (*batches, 1, self.shape[-1])
            cols = self.offsets(stack) if batches else self.cols
            return backend.upload_pattern(CsrMatrix(self.indptr, cols, math.prod(stack)))

        return self.cache.fetch(UPLOADED, build, ("rows", backend, batches))

    def derive(
        self, kind: Derived, build: "Callable[[], tuple[Pattern, T]]", key: object = None
    ) -> "tuple[Pattern, T]":
        """Fetch a derived pattern from the cache, with data that relates its entries to ours.

        An op applied to its own result must not leave a chain of patterns, each in the cache of the
        one before. So a pattern that is itself cached hands out copies, which share the arrays of
        its entry but have caches of their own.
        """
        pattern, relation = self.cache.fetch(kind, build, key)
        if self._is_cached:
            return Pattern(pattern.shape, pattern.cols, pattern._coords, pattern._indptr), relation
        pattern._is_cached = True
        return pattern, relation

    def same_as(self, other: "Pattern") -> bool:
        """Return whether both patterns have the same shape and the same entries."""
        if self is other:
            return True
        if self.shape != other.shape or self.nnz != other.nnz:
            return False
        if not are_identical(self.cols, other.cols):
            return False
        if self.has_cheap_rows and other.has_cheap_rows:
            return are_identical(self.indptr, other.indptr)
        return are_identical(self.coords, other.coords)
