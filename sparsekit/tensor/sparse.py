"""The sparse tensors."""

import builtins
import math
from collections.abc import Callable
from types import MappingProxyType, ModuleType
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Literal,
    NoReturn,
    Self,
    SupportsIndex,
    TypeAlias,
    cast,
    overload,
)

import numpy as np
import scipy.sparse

from sparsekit.dispatch.callers import is_in_scipy_operator
from sparsekit.dispatch.op import public
from sparsekit.dispatch.tape import refuse_tracked, wrap
from sparsekit.ops.create import conversion
from sparsekit.ops.products import matrices
from sparsekit.storage.annotations import ArrayLike, DTypeLike, IndexLike, Layout, ShapeLike
from sparsekit.storage.arrays import Array, Scalar, read_only
from sparsekit.storage.cache import ACCESSOR
from sparsekit.storage.pattern import coordinate_dtype
from sparsekit.storage.places import CPU, moved, require_cpu
from sparsekit.storage.scipy_exchange import is_scipy, sparse_to_scipy
from sparsekit.storage.sparse import COO, CSR, Sparse, SparseBase, Triplets
from sparsekit.storage.validation import restarting_pointers
from sparsekit.support.scipy_spellings import no_attribute
from sparsekit.tensor.base import ABOVE_PANDAS, Tensor
from sparsekit.tensor.counts import counted
from sparsekit.tensor.dense import DenseTensor
from sparsekit.tensor.methods import SparseMethods
from sparsekit.tensor.notebook import sparse_html
from sparsekit_kernels.cpu.structure.compress import runs_of_members
from sparsekit_kernels.runtime import index_dtype

_SHOWN_AT_EACH_END = 4

_ManyIndices: TypeAlias = "slice | list[Any] | Array | SparseTensor"
_KeepsAxis: TypeAlias = "_ManyIndices | tuple[_ManyIndices, object] | tuple[object, _ManyIndices]"


class SparseTensor(SparseMethods, Tensor):
    """An immutable tensor that stores some cells; the others hold `fill_value`.

    It refuses ``np.asarray`` and has no ``len``, so that no library densifies it silently.
    """

    __slots__ = ()
    _storage: SparseBase
    layout: ClassVar[Layout]
    __pandas_priority__ = ABOVE_PANDAS

    if TYPE_CHECKING:  # the methods of `Tensor`, whose results are sparse if they keep an axis

        @overload
        def __getitem__(self, index: builtins.slice) -> Self: ...
        @overload
        def __getitem__(self, index: _KeepsAxis) -> "SparseTensor": ...
        @overload
        def __getitem__(self, index: IndexLike) -> Tensor: ...
        def __getitem__(self, index: IndexLike) -> Tensor: ...

        @overload  # type: ignore[override]  # the base's second overload is split in two
        def reshape(self, length: SupportsIndex, /, *lengths: SupportsIndex) -> "SparseTensor": ...
        @overload
        def reshape(self, shape: tuple[int, *tuple[int, ...]]) -> "SparseTensor": ...
        @overload
        def reshape(self, shape: ShapeLike, name: str | None = None) -> Tensor: ...
        def reshape(self, *lengths: object, **named: object) -> Tensor: ...

        def ravel(self) -> "SparseTensor": ...
        def flatten(self) -> "SparseTensor": ...

    else:  # a type checker would take any name for an attribute

        def __getattr__(self, name):
            raise no_attribute(self, name)

    @property
    def T(self) -> Self:
        """The tensor with its axes reversed. A matrix is not copied until an op needs its rows."""
        data = self._storage
        if self._node is None and data.ndim == 2 and isinstance(data, Sparse):
            return wrap(data.mT)  # type: ignore[return-value]  # a cast() would cost a call
        return self.transpose()

    @property
    def fill_value(self) -> Scalar:
        """What every unstored cell holds, as a NumPy scalar."""
        return self._storage.fill

    @property
    def density(self) -> float:
        """The share of cells that are stored; 0 if there are no cells."""
        return self._storage.unordered_values.size / self.size if self.size else 0.0

    @property
    def nbytes(self) -> int:
        """The size in bytes of the values and the layout's index arrays, without cached data."""
        return self._storage.unordered_values.nbytes + self._index_bytes()

    def _index_bytes(self) -> int:
        raise NotImplementedError

    def _host_data(self, action: str) -> SparseBase:
        """Return the data, or raise an error that names ``action`` if it is on the GPU."""
        if self._place != CPU:
            require_cpu(self, action)
        return self._storage

    @counted
    def nnz(self) -> int:
        """Return the number of stored entries. Both ``x.nnz`` and ``x.nnz()`` work.

        Stored zeros and duplicates count, and a dense block is one.
        """
        return len(self._storage.unordered_values)

    @property
    def data(self) -> Array:
        """`values` as a read-only ndarray, which carries no gradient."""
        return read_only(self._host_data("data").values)

    @data.setter
    def data(self, values: object) -> NoReturn:
        raise AttributeError("a sparse tensor is immutable; x.with_values(v) returns a new one")

    def is_coalesced(self) -> bool:
        """Return whether the entries are in row-major order, without duplicates."""
        return isinstance(self._storage, Sparse)

    def dense_dim(self) -> int:
        return self._storage.ndim - self._storage.sparse_dim

    @public
    def to_sparse_coo(self, sparse_dim: int | None = None) -> "COOTensor":
        """Return the tensor as COO, sharing its values. As in Paddle, ``sparse_dim`` is ignored."""
        return conversion.relayout(self, "coo")

    @public
    def to_sparse_csr(self) -> "CSRTensor":
        """Return the matrix, or batch of matrices, as CSR, sharing the coalesced values."""
        return conversion.relayout(self, "csr")

    @public
    def to_numpy(self) -> Array:
        return self._host_data("to_numpy").coalesced.to_array()

    @overload
    def to_scipy(
        self, copy: bool = True, *, matrix: Literal[False] = False
    ) -> scipy.sparse.csr_array | scipy.sparse.coo_array: ...
    @overload
    def to_scipy(
        self, copy: bool = True, *, matrix: Literal[True]
    ) -> scipy.sparse.csr_matrix | scipy.sparse.coo_matrix: ...
    @overload
    def to_scipy(self, copy: bool = True, *, matrix: bool) -> Any: ...
    @public
    def to_scipy(self, copy: bool = True, *, matrix: bool = False) -> Any:
        """Return a canonical ``csr_array`` for 2-D CSR, and otherwise a ``coo_array``.

        ``copy=False`` hands out read-only views of our own arrays. ``matrix=True`` gives a
        ``csr_matrix`` or a ``coo_matrix``, for libraries that take only those. Stored zeros
        stay, but a stored False is dropped, since ``csgraph`` would take it for an edge.

        Examples
        --------
        >>> type(sk.eye(2, layout="csr").to_scipy(matrix=True)).__name__
        'csr_matrix'
        """
        if matrix and self.ndim != 2:
            raise ValueError(
                f"SciPy's matrix classes have two axes, not shape {self.shape}; reshape the "
                "tensor, or leave out matrix=True"
            )
        exported = sparse_to_scipy(self._host_data("to_scipy").coalesced, copy)
        if matrix:
            exported = getattr(scipy.sparse, f"{exported.format}_matrix")(exported)
            exported.has_canonical_format = True
        return exported

    @public
    def toarray(self, order: Literal["C", "F", "c", "f"] | None = None) -> Array:
        """Return every cell as an ndarray, laid out in "C" or "F" order."""
        return self.T.to_numpy().T if order in ("F", "f") else self.to_numpy()

    @public
    def tocsr(self, copy: bool = False) -> scipy.sparse.csr_array:
        """Return a SciPy ``csr_array``. It is a copy that may be edited, whatever ``copy`` is."""
        if self.ndim == 1:
            return self.to_scipy().tocsr()
        return self._as_matrix().to_sparse_csr().to_scipy()

    @public
    def tocsc(self, copy: bool = False) -> scipy.sparse.csc_array:
        """Return a SciPy ``csc_array``; see `tocsr`."""
        return self._as_matrix().T.tocsr().T

    @public
    def tocoo(self, copy: bool = False) -> scipy.sparse.coo_array:
        """Return a SciPy ``coo_array``; see `tocsr`."""
        return self.to_sparse_coo().to_scipy()

    def _as_matrix(self) -> Self:
        """Return the tensor itself, or raise if it is not 2-D."""
        if self.ndim != 2:
            raise ValueError(f"this format holds a matrix, not shape {self.shape}; use tocoo()")
        return self

    def matmat(self, x: ArrayLike) -> Array:
        """Return ``self @ x`` as an ndarray. This is part of SciPy's protocol for operators."""
        if isinstance(x, SparseTensor) or is_scipy(x):
            raise TypeError(f"matvec: x must be dense, not a {type(x).__name__}; use @ instead")
        for factor in (self, x):
            refuse_tracked(factor, "the ndarray that matvec() and SciPy's solvers return")
        return np.asarray(matrices.matmul(self, x))

    def matvec(self, x: ArrayLike) -> Array:
        """Return ``self @ x`` as an ndarray. This is `matmat` under SciPy's name for a vector."""
        return self.matmat(x)

    def rmatmat(self, x: ArrayLike) -> Array:
        """Return the conjugate transpose times ``x``, as an ndarray."""
        if self.dtype.kind != "c":
            return self.T.matmat(x)
        return np.conj(self.T.matmat(np.conj(cast(Array, x))))

    def rmatvec(self, x: ArrayLike) -> Array:
        """Return the conjugate transpose times the vector ``x``, as an ndarray."""
        return self.rmatmat(x)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if is_in_scipy_operator():
            return np.empty((), object)
        return np.asarray(self._storage)  # raises TypeError

    def __len__(self) -> NoReturn:
        raise TypeError(
            "len() of a sparse tensor is ambiguous; use shape[0] or nnz, or "
            "pass other libraries to_scipy() or to_numpy()"
        )

    def _indices(self, name: str, read: Callable[[], Array]) -> DenseTensor:
        """Return the index array from ``read`` as a read-only tensor, cached under ``name``."""
        dtype, place = self._storage.accessor_dtype, self._place

        def convert() -> Array:
            return moved(read().astype(dtype, copy=False), place)

        array = self._storage.index_cache.fetch(ACCESSOR, convert, (name, dtype, place))
        return wrap(read_only(array))

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        """Return NumPy, whose functions call ours. xarray needs this to keep a result sparse."""
        if api_version is not None:
            raise ValueError(
                f"sparse tensors do not follow the array API standard {api_version}; "
                "call to_numpy() first"
            )
        return np

    def __setitem__(self, index: IndexLike, value: object) -> NoReturn:
        raise TypeError(
            "a sparse tensor is immutable; x.at[index].set(v) and x.at[index].add(v) return a "
            "new one"
        )

    def __copy__(self) -> Self:
        copied = self.detach()
        copied.stop_gradient = self.stop_gradient
        return copied

    def __deepcopy__(self, memo: object) -> Self:
        data = self._storage
        copied = cast(Self, wrap(data.with_values(data.values.copy(), data.fill)))
        copied.stop_gradient = self.stop_gradient
        return copied

    def __repr__(self) -> str:
        fill = f", fill_value={self.fill_value}" if self.fill_value else ""
        summary = f"shape={self.shape}, dtype={self.dtype}, nnz={self.nnz()}{fill}"
        lines = [f"{type(self).__name__}({summary}{self._repr_suffix()})"]
        if self._place == CPU:
            count, ends = self.nnz(), _SHOWN_AT_EACH_END
            entries = [*range(ends), None, *range(count - ends, count)]
            lines += map(self._describe, entries if count > len(entries) else range(count))
        return "\n  ".join(lines)

    def _repr_html_(self) -> str:
        return sparse_html(self)

    def _describe(self, entry: int | None) -> str:
        """Return the repr's line for one entry, or "..." for None."""
        if entry is None:
            return "..."
        value = np.array2string(self._storage.values[entry], threshold=8, max_line_width=10**6)
        cell = self._storage.coords_of(np.array([entry]))[:, 0]
        return f"{tuple(cell.tolist())}  {' '.join(value.split())}"


class _Coordinates(tuple[Array, ...]):
    """A tuple of index arrays that xarray, which reads ``coords`` as labels, finds empty."""

    __slots__ = ()
    variables = xindexes = MappingProxyType[str, Any]({})

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


class COOTensor(SparseTensor, wraps=[COO, Triplets]):
    """Coordinates and values, of any rank. See `sparse_coo_tensor`."""

    __slots__ = ()
    layout = "coo"

    def indices(self) -> DenseTensor:
        """Return the coordinates of `values`, of shape (sparse_dim, nnz), read-only."""
        return self._indices("indices", lambda: self._storage.coords)

    def inverse_indices(self) -> DenseTensor:
        """Return, for each entry as it was given, the index of its entry in `coalesce`.

        Examples
        --------
        >>> sk.sparse_coo_tensor([[7, 3, 7]], 1.0).inverse_indices()
        DenseTensor([1, 0, 1])
        """
        data = self._storage
        runs = data.uncoalesced.runs if isinstance(data, Triplets) else None
        inverse = np.arange(self.nnz()) if runs is None else runs_of_members(runs)
        return wrap(moved(inverse.astype(np.int64), self._place))

    @property
    def coords(self) -> tuple[Array, ...]:
        """The coordinates of `data`: a read-only ndarray for each sparse axis."""
        return _Coordinates(read_only(self._storage.coords))

    @property
    def row(self) -> Array:
        """The row of each entry: the second to last of `coords`. As in SciPy, a vector is a row."""
        coords = self._rows_and_columns()
        return coords[-2] if len(coords) > 1 else np.broadcast_to(coords.dtype.type(0), self.nnz())

    @property
    def col(self) -> Array:
        """The column of each entry: the last of `coords`."""
        return self._rows_and_columns()[-1]

    def _rows_and_columns(self) -> Array:
        """Return the coordinates for `row` and `col`, read-only."""
        if self.sparse_dim() == 1 < self.ndim:
            raise AttributeError  # the entries are whole rows, whose indices would pass for columns
        return read_only(self._storage.coords)

    def sparse_dim(self) -> int:
        return self._storage.sparse_dim

    def _index_bytes(self) -> int:
        leading = self.shape[: self.sparse_dim()]
        return len(leading) * self.nnz() * coordinate_dtype(leading).itemsize


class CSRTensor(SparseTensor, wraps=[CSR]):
    """Compressed rows: a matrix, or a batch of them. See `sparse_csr_tensor`."""

    __slots__ = ()
    _storage: Sparse
    layout = "csr"

    @public
    def crows(self) -> DenseTensor:
        """Return the row pointers, read-only. In a batch, each matrix restarts from 0."""
        return self._indices("crows", lambda: restarting_pointers(self._storage))

    def cols(self) -> DenseTensor:
        """Return the column of each of `values`, read-only."""
        return self._indices("cols", lambda: self._storage.pattern.cols)

    @property
    def indptr(self) -> Array:
        """Where each row starts in `data`, as a read-only ndarray. A batch is one tall matrix."""
        return read_only(self._storage.pattern.indptr)

    @property
    def indices(self) -> Array:
        """The column of each of `data`, as a read-only ndarray."""
        return read_only(self._storage.pattern.cols)

    def sparse_dim(self) -> int:
        return 2

    def _index_bytes(self) -> int:
        count, pointers = self.nnz(), math.prod(self.shape[:-1]) + 1
        return (
            count * coordinate_dtype(self.shape).itemsize + pointers * index_dtype(count).itemsize
        )
