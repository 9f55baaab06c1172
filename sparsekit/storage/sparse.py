"""What a sparse tensor holds: values on a pattern, and a fill value for every other cell."""

import math
import mmap
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, cast

import numpy as np

from sparsekit.storage.annotations import DTypeLike, Layout
from sparsekit.storage.arrays import (
    MAX_RANK,
    Array,
    DType,
    Shape,
    allocate,
    as_dtype,
    as_fill,
    computed_in,
    differs,
    require_array,
)
from sparsekit.storage.cache import (
    COALESCED,
    EXPANDED_PATTERN,
    MATERIALISED,
    PRODUCT_PLAN,
    TRANSPOSE,
    WITHOUT_FALSE,
    Cache,
)
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import CPU, backend_of, converted, moved
from sparsekit.storage.rearrange import broadcast, expanded, permute
from sparsekit.storage.uncoalesced import UncoalescedPattern
from sparsekit_kernels.backend import ProductPlan
from sparsekit_kernels.cpu.products.plan import RowPlan
from sparsekit_kernels.cpu.products.transposed_plan import TransposedPlan
from sparsekit_kernels.cpu.structure.checks import is_sorted
from sparsekit_kernels.cpu.structure.dense import read_dense, write_dense
from sparsekit_kernels.cpu.structure.select import keep_entries
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import buffers

Fill: TypeAlias = np.generic | Array  # a scalar, but NumPy's stubs type ``array[()]`` as an array

MIN_READ_CELLS = 4096  # NumPy finds the entries among fewer as quickly, and compiles nothing
MIN_READ_WIDTH = 16  # the pointers of shorter rows could take much more memory than their entries

INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)


class SparseBase:
    """The base of sparse data: one number for each entry or, in a hybrid tensor, one block.

    ``values`` is C-contiguous, in native byte order, and never written to. ``fill`` is a NumPy
    scalar of its dtype. ``index_dtype`` is the preferred dtype for `indices()` and the like.
    """

    layout: ClassVar[Layout] = "coo"
    source: "Sparse | None" = None  # of a lazy transpose

    fill: Any  # its type follows ``dtype``

    def __init__(self, sparse_shape: Shape, values: Array, fill: Fill, index_dtype: DType) -> None:
        self.values, self.fill, self.index_dtype = values, fill, index_dtype
        self.shape: Shape = sparse_shape if values.ndim == 1 else sparse_shape + values.shape[1:]
        self.sparse_dim, self.ndim = len(sparse_shape), len(self.shape)
        self.dtype: DType = values.dtype
        self.backend = backend_of(values)
        self.place, self.cache = self.backend.PLACE, Cache()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        raise TypeError(
            "a sparse tensor is not converted to an array implicitly, which could exhaust memory; "
            "call to_scipy() for a SciPy sparse array, or to_numpy() for every cell"
        )

    @property
    def unordered_values(self) -> Array:
        """The stored values in any order. Reading them does not materialise a lazy transpose."""
        return (self.source or self).values

    @property
    def coords(self) -> Array:
        """The coordinates of ``values``, of shape (sparse axes, entries)."""
        raise NotImplementedError

    def coords_of(self, entries: Array) -> Array:
        """Return the coordinates of the entries with these indices."""
        return self.coords.take(entries, axis=1)

    @property
    def coalesced(self) -> "Sparse":
        """The same tensor with its entries sorted and duplicates summed."""
        raise NotImplementedError

    def with_values(self, values: Array, fill: Fill, index_dtype: DType | None = None) -> Self:
        """Return data with the same entries, but other values and another fill."""
        raise NotImplementedError

    def mapped(
        self, function: Callable[[Array], Array], fill: Fill, index_dtype: DType | None = None
    ) -> Self:
        """Apply an element-wise ``function`` to the values. A lazy transpose stays lazy."""
        if self.source:
            return cast(Self, self.source.mapped(function, fill, index_dtype).mT)
        return self.with_values(function(self.values), fill, index_dtype)

    @property
    def index_cache(self) -> Cache:
        """The cache of the pattern, which all tensors on that pattern share."""
        raise NotImplementedError

    def clear_cache(self) -> None:
        self.cache.clear()
        (self.source or self).index_cache.clear()

    @property
    def kept_transpose(self) -> "Sparse | None":
        """The tensor with its last two axes swapped if that is cached, and otherwise None."""
        kept = self.cache.get(TRANSPOSE)
        return kept() if isinstance(kept, weakref.ref) else kept

    @property
    def largest_index(self) -> int:
        """The largest number that an index array of this shape and layout may hold."""
        last = max(self.shape[: self.sparse_dim]) - 1
        return max(last, len(self.unordered_values)) if self.layout == "csr" else last

    @property
    def accessor_dtype(self) -> DType:
        """The dtype of the indices that users get: ``index_dtype``, or int64 if that overflows."""
        return self.index_dtype if self.largest_index <= np.iinfo(self.index_dtype).max else INT64


class _Materialised:
    """A descriptor that computes the pattern or the values of a lazy transpose on first use.

    Ordinary data has instance attributes of the same names, which take precedence.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, lazy: "Sparse", owner: type | None = None) -> object:
        if lazy is None or lazy.source is None:
            raise AttributeError(self._name)
        source = lazy.source
        both = lazy.cache.fetch(
            MATERIALISED, lambda: permute(source.pattern, (1, 0), source.values)
        )
        return both[self._name == "values"]


class Sparse(SparseBase):
    """Values on a `Pattern`: the canonical form, which ops compute on.

    The transpose of a matrix on the CPU is *lazy*: it has a `source`, and is materialised when its
    pattern or values are first read. An op that can work on the source always does, materialised or
    not, so that its results are bit-identical from call to call.
    """

    if not TYPE_CHECKING:
        pattern, values = _Materialised(), _Materialised()

    def __init__(self, pattern: Pattern, values: Array, fill: Fill, index_dtype: DType) -> None:
        SparseBase.__init__(self, pattern.shape, values, fill, index_dtype)  # super() is slower
        self.pattern = pattern

    @property
    def coords(self) -> Array:
        return self.pattern.coords

    def coords_of(self, entries: Array) -> Array:
        return self.pattern.coords_of(entries)

    @property
    def index_cache(self) -> Cache:
        return self.pattern.cache

    @property
    def coalesced(self) -> Self:
        return self

    def with_values(self, values: Array, fill: Fill, index_dtype: DType | None = None) -> Self:
        return type(self)(self.pattern, values, fill, index_dtype or self.index_dtype)

    def like(self, pattern: Pattern, values: Array, fill: Fill | None = None) -> "Sparse":
        """Return new data in our layout if it fits, or else COO; by default with our fill."""
        fits_csr = len(pattern.shape) in (2, 3) and values.ndim == 1
        kind = type(self) if fits_csr else COO
        return kind(pattern, values, self.fill if fill is None else fill, self.index_dtype)

    def like_rows(self, shape: Shape, matrix: CsrMatrix, fill: Fill | None = None) -> "Sparse":
        """Return a kernel's CSR result as data of ``shape`` in our layout; see `like`."""
        pattern = Pattern.from_rows(shape, matrix.indptr, matrix.indices)
        return self.like(pattern, matrix.values, fill)

    def keeping(self, flags: Array) -> "Sparse":
        """Return the tensor with only the entries whose flag is True; itself, if all are.

        ``flags`` may also be shaped like ``values``. A dense block then stays if any flag in it is.
        """
        flags, pattern = moved(flags, CPU), self.pattern
        if flags.ndim > 1:
            flags = np.logical_or.reduce(flags, tuple(range(1, flags.ndim)))
        if np.count_nonzero(flags) == len(flags):
            return self
        is_plain_matrix = self.ndim == self.sparse_dim > 1 and self.place == CPU
        if is_plain_matrix and pattern.has_cheap_rows:
            return self.like_rows(self.shape, keep_entries(self.rows(), converted(flags)))
        entries = np.flatnonzero(flags)
        values = self.backend.gather(self.values, self.backend.upload(entries))
        return self.like(Pattern.from_coords(pattern.shape, pattern.coords_of(entries)), values)

    @property
    def without_false(self) -> "Sparse":
        """The tensor without its stored False entries, if it is bool with a fill of False.

        Tensors that are not bool keep their stored zeros, which may be edges of length zero.
        """
        if self.dtype != bool or self.fill:
            return self

        def build() -> "tuple[Sparse, ...]":  # empty for the tensor itself, to avoid a cycle
            is_clean = moved(self.unordered_values, CPU).all()
            return () if is_clean else (self.flat.keeping(self.flat.values),)

        return next(iter(self.cache.fetch(WITHOUT_FALSE, build)), self)

    def rows(self, dtype: DType | None = None) -> CsrMatrix:
        """Return the tensor, which has no dense blocks, as one CSR matrix for the kernels."""
        values = self.values if dtype is None else converted(self.values, dtype)
        return CsrMatrix(self.pattern.indptr, self.pattern.cols, self.shape[-1], values)

    def in_layout_of(self, model: "Sparse") -> "Sparse":
        """Return the same tensor in the layout and index dtype of ``model``; see `like`."""
        return model.like(self.pattern, self.values, self.fill)

    def as_layout(self, kind: "type[Sparse]") -> "Sparse":
        """Return the same tensor as COO or CSR, sharing the pattern and the values."""
        if kind is CSR and self.ndim not in (2, 3):
            raise ValueError(f"CSR holds 2 or 3 axes, not shape {self.shape}; use COO or reshape")
        source = self.flat if kind is CSR else self
        if type(source) is kind:
            return source
        if source.source:
            return source.source.as_layout(kind).mT
        return kind(source.pattern, source.values, self.fill, self.index_dtype)

    def with_sparse_dim(self, sparse_dim: int) -> "Sparse":
        """Return the same tensor with leading axes of its dense blocks turned into sparse ones."""
        if sparse_dim == self.sparse_dim:
            return self
        added = self.shape[self.sparse_dim : sparse_dim]
        own = self.pattern
        pattern, _ = own.derive(EXPANDED_PATTERN, lambda: (expanded(own, added), None), added)
        return self.like(pattern, self.values.reshape(pattern.nnz, *self.shape[sparse_dim:]))

    def with_axis(self, axis: int) -> "Sparse":
        """Return the tensor with a new sparse axis of length 1 at ``axis``."""
        shape = (*self.pattern.shape[:axis], 1, *self.pattern.shape[axis:])
        pattern = Pattern.from_coords(shape, np.insert(self.coords, axis, 0, axis=0))
        return self.like(pattern, self.values)

    def without_axis(self, axis: int) -> "Sparse":
        """Return the tensor without the sparse axis of length 1 at ``axis``."""
        shape = self.pattern.shape[:axis] + self.pattern.shape[axis + 1 :]
        return self.like(Pattern.from_coords(shape, np.delete(self.coords, axis, 0)), self.values)

    def with_rank(self, rank: int) -> "Sparse":
        """Return the tensor with leading axes of length 1 added, up to ``rank`` axes."""
        return self if self.ndim == rank else self.with_axis(0).with_rank(rank)

    def broadcast_to(self, shape: Shape) -> "Sparse":
        """Return the tensor broadcast to ``shape``, with its entries repeated."""
        if shape == self.shape:
            return self
        sparse_dim = self.sparse_dim + len(shape) - self.ndim
        pattern, values = broadcast(self.pattern, shape[:sparse_dim]).move(self.values)
        blocks = np.broadcast_to(values, (pattern.nnz, *shape[sparse_dim:]))
        return self.like(pattern, converted(blocks))

    @property
    def flat(self) -> "Sparse":
        """The same tensor with every axis sparse, and so without dense blocks."""
        return self if self.sparse_dim == self.ndim else self.with_sparse_dim(self.ndim)

    def product_plan(self, batches: Shape = ()) -> ProductPlan[Array]:
        """Return the plan for multiplying by a dense matrix, or by a stack of shape ``batches``."""
        plan: ProductPlan[Array] | None = None if batches else self.cache.get(PRODUCT_PLAN)
        if plan is not None:
            return plan
        own = self.source or self
        pattern, values = own.pattern, own.values
        if values.dtype.type is np.float16:
            values = converted(values, computed_in(values.dtype))
        if batches or self.place != CPU:
            plan = self.backend.plan_products(pattern.rows_on(self.backend, batches), values)
        else:
            matrix = CsrMatrix(pattern.indptr, pattern.cols, own.shape[-1], values)
            plan = RowPlan(matrix) if own is self else TransposedPlan(matrix)
        return plan if batches else self.cache.setdefault(PRODUCT_PLAN, plan)

    def permuted(self, axes: Shape) -> "Sparse":
        """Return the tensor with its axes permuted. A swap of the last two is cached."""
        if axes == tuple(range(self.ndim)):
            return self
        return self.mT if axes == swap_of_last_two(self.ndim) else self._permuted(axes)

    def _permuted(self, axes: Shape) -> "Sparse":
        """Permute the axes now. Dense axes that move before a sparse one become sparse."""
        if self.sparse_dim == self.ndim:
            return self.like(*permute(self.pattern, axes, self.values))
        leading = 1 + max(axes.index(axis) for axis in range(self.sparse_dim))
        sparse_dim = next(n for n in range(leading, self.ndim + 1) if max(axes[:n]) == n - 1)
        source = self.with_sparse_dim(sparse_dim)
        block_axes = [axis - sparse_dim + 1 for axis in axes[sparse_dim:]]
        values = converted(source.values.transpose(0, *block_axes))
        return self.like(*permute(source.pattern, axes[:sparse_dim], values))

    @property
    def mT(self) -> "Sparse":
        """The tensor with its last two axes swapped: cached, and lazy for a matrix on the CPU."""
        found = self.kept_transpose or self.source
        if found is None:
            is_lazy = self.ndim == self.sparse_dim == 2 and self.place == CPU
            found = (
                self._lazy_transpose() if is_lazy else self._permuted(swap_of_last_two(self.ndim))
            )
            if found.sparse_dim == self.sparse_dim:
                found.cache[TRANSPOSE] = weakref.ref(self)  # weak, to avoid a reference cycle
            self.cache[TRANSPOSE] = found
        return found

    def _lazy_transpose(self) -> Self:
        """Return a transposed view of this matrix, without moving any entry.

        The view refers to a shallow copy, to avoid a reference cycle with our cache.
        """
        source, lazy = self.with_values(self.values, self.fill), object.__new__(type(self))
        lazy.fill, lazy.index_dtype, lazy.dtype = self.fill, self.index_dtype, self.dtype
        lazy.shape, lazy.ndim, lazy.sparse_dim = self.shape[::-1], 2, 2
        lazy.place, lazy.cache, lazy.backend, lazy.source = CPU, Cache(), self.backend, source
        source.cache[TRANSPOSE] = weakref.ref(lazy)
        return lazy

    def to_array(self) -> Array:
        """Return every cell as a new ndarray."""
        own = self.source or self
        pattern, values = own.pattern, own.values
        if not (self.sparse_dim == self.ndim > 1 and pattern.has_cheap_rows):
            array = allocate(self.shape, self.fill)
            if self.source:
                array.T[tuple(own.coords)] = values
            elif values.size:
                cells = array if self.sparse_dim == 1 else array.reshape(-1, *values.shape[1:])
                cells[pattern.offsets(pattern.shape)] = values
            return array
        # Where entries reach most pages, recycled memory beats fresh zeros, which cost page faults.
        nbytes = math.prod(self.shape) * values.itemsize
        if own is self and buffers.MIN_RECYCLED_BYTES <= nbytes <= mmap.PAGESIZE * pattern.nnz:
            require_array(self.shape, self.dtype)
            array, fill = buffers.empty(self.shape, self.dtype), np.array([self.fill])
        else:
            array, fill = allocate(self.shape, self.fill), values[:0]
        write_dense(own.rows(), array, fill, is_transposed=own is not self)
        return array

    def require_zero_fill(self) -> None:
        """Raise ValueError unless the unstored cells are zero."""
        if self.fill:
            raise ValueError(
                f"unstored cells must be zero, but fill_value is {self.fill}; "
                "call with_fill(0) if that is what you mean, or to_dense()"
            )


class COO(Sparse):
    """Data that users see as coordinates and values."""


class CSR(Sparse):
    """Data that users see as row pointers, columns and values."""

    layout = "csr"


class Traced(Sparse):
    """A symbolic result inside `fuse`. Element-wise ops on it are recorded, not computed."""

    def apply(self, function: Callable[..., Any], operands: Sequence[Any]) -> "Traced":
        """Return the symbolic result of ``function(*operands)``; this is one of the operands."""
        raise NotImplementedError

    def astype(self, fill: Fill, index_dtype: DType | None) -> "Traced":
        """Return the symbolic result of a cast to the dtype of ``fill``."""
        raise NotImplementedError


class Triplets(SparseBase):
    """Values on an `UncoalescedPattern`: a COO tensor that is unsorted or has duplicates."""

    def __init__(
        self, uncoalesced: UncoalescedPattern, values: Array, fill: Fill, index_dtype: DType
    ) -> None:
        super().__init__(uncoalesced.shape, values, fill, index_dtype)
        self.uncoalesced = uncoalesced

    @property
    def coords(self) -> Array:
        return self.uncoalesced.coords

    @property
    def coalesced(self) -> Sparse:
        return self.cache.fetch(COALESCED, self._coalesce)

    @property
    def index_cache(self) -> Cache:
        return self.uncoalesced.cache

    def _coalesce(self) -> Sparse:
        values = self.uncoalesced.summed(self.values)
        return COO(self.uncoalesced.pattern, values, self.fill, self.index_dtype)

    def with_values(self, values: Array, fill: Fill, index_dtype: DType | None = None) -> Self:
        return type(self)(self.uncoalesced, values, fill, index_dtype or self.index_dtype)


Data: TypeAlias = Sparse | Array  # what an op computes on
Storage: TypeAlias = SparseBase | Array  # what a tensor holds, which may be uncoalesced


def layout_named(layout: Layout) -> type[Sparse]:
    """Return the class of data for the layout "coo" or "csr"."""
    return CSR if layout == "csr" else COO


def coo_of(
    shape: Shape, coords: Array, values: Array, fill: Fill, index_dtype: DType
) -> SparseBase:
    """Return COO data for unchecked entries in any order. ``shape`` covers the sparse axes."""
    if is_sorted(coords):
        return COO(Pattern.from_coords(shape, coords), values, fill, index_dtype)
    return Triplets(UncoalescedPattern(shape, coords), values, fill, index_dtype)


def swap_of_last_two(rank: int) -> Shape:
    """Return the permutation of ``rank`` axes that swaps the last two."""
    return (*range(rank - 2), rank - 1, rank - 2)


def sparsified(array: Array, sparse_dim: int, fill_value: object = 0) -> Sparse:
    """Return a dense array as COO, storing each cell or block that differs from the fill.

    The blocks span the axes after the first ``sparse_dim``.
    """
    if not 1 <= sparse_dim <= array.ndim:
        raise ValueError(
            f"a sparse tensor needs from 1 to all of its axes sparse, "
            f"not {sparse_dim} of shape {array.shape}"
        )
    dtype = as_dtype(array.dtype)
    fill = as_fill(fill_value, dtype)
    is_wide = sparse_dim == array.ndim > 1 and array.shape[-1] >= MIN_READ_WIDTH
    fits_kernel = array.dtype is dtype and dtype.type is not np.float16 and array.flags.c_contiguous
    if is_wide and fits_kernel and array.size >= MIN_READ_CELLS:
        indptr, cols, _, values = read_dense(array, array.shape[-1], fill)
        return COO(Pattern.from_rows(array.shape, indptr, cols), values, fill, INT64)
    is_stored = differs(array, fill)
    if sparse_dim < array.ndim:
        is_stored = np.logical_or.reduce(is_stored, tuple(range(sparse_dim, array.ndim)))
    coords = np.nonzero(is_stored)
    values = array[coords if sparse_dim < MAX_RANK else is_stored]  # NumPy takes 63 index arrays
    pattern = Pattern.from_coords(array.shape[:sparse_dim], coords)
    return COO(pattern, converted(values, dtype), fill, INT64)
