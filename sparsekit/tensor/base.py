"""What dense and sparse tensors have in common."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, SupportsIndex, cast, overload

import numpy as np

import sparsekit.gradients  # noqa: F401  (importing registers them)
from sparsekit.dispatch import tape
from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import is_operand
from sparsekit.numpy_api import adapters, protocols, table
from sparsekit.ops.create import conversion
from sparsekit.ops.elementwise import logic
from sparsekit.ops.index import indexing
from sparsekit.ops.shape import shapes, transposes
from sparsekit.storage.annotations import (
    Axis,
    DTypeLike,
    IndexLike,
    Integers,
    OperandLike,
    Place,
    ShapeLike,
)
from sparsekit.storage.arrays import Array, DType, Shape
from sparsekit.storage.places import CPU, GPU
from sparsekit.storage.sparse import SparseBase
from sparsekit.tensor import pickling
from sparsekit.tensor.at import At
from sparsekit.tensor.methods import TensorMethods

if TYPE_CHECKING:
    from sparsekit.tensor.dense import DenseTensor
    from sparsekit.tensor.likes import ArrayLike, Number, SciPySparse

table.add_declared()

ABOVE_PANDAS = 5000  # above a DataFrame's priority, so that pandas leaves operators to us


class Tensor(TensorMethods, tape.Variable):
    """The base class of `DenseTensor` and `SparseTensor`. Ops that take a tensor first are methods.

    Examples
    --------
    >>> isinstance(sk.eye(2), sk.Tensor), isinstance(sk.arange(2), sk.Tensor)
    (True, True)
    """

    __slots__ = ()
    layout: ClassVar[Literal["dense", "coo", "csr"]]

    __array_ufunc__ = protocols.call_ufunc
    __array_function__ = protocols.call_function
    __array_priority__ = 1.0  # above ndarray's, which Dask compares it with
    __dask_tokenize__ = pickling.tokenize
    __reduce__ = pickling.reduce

    __hash__ = object.__hash__

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(
            f"{type(self).__name__} is not called directly; use sparse_coo_tensor, "
            "sparse_csr_tensor, from_dense, from_scipy or to_tensor"
        )

    def __getitem__(self, index: IndexLike) -> "Tensor":
        return indexing.getitem(self, index)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        raise NotImplementedError

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes

    def __pos__(self) -> Self:
        return self.clone()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of a tensor of shape {self.shape} is ambiguous; only a tensor "
                "with one cell has one"
            )
        return bool(self.to_numpy())

    def __iter__(self) -> Iterator["Tensor"]:
        """Yield ``x[0]``, ``x[1]`` and so on, as in NumPy. These are not the stored entries."""
        if not self.shape:
            raise TypeError("a tensor of shape () has nothing to iterate over; call item()")
        return map(self.__getitem__, range(self.shape[0]))

    def __contains__(self, value: object) -> bool:
        return is_operand(value, self) and bool(logic.equal(self, value).any())

    @property
    def at(self) -> At[Self]:
        """``x.at[index].set(value)`` and ``x.at[index].add(value)`` return an updated tensor.

        Examples
        --------
        >>> sk.zeros((2, 2)).at[0, 1].set(5).to_numpy()
        array([[0., 5.],
               [0., 0.]])
        """
        return At(self)

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._storage.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of cells, stored or not."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the tensor's arrays, in bytes."""
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of the cells."""
        return self._storage.dtype

    @property
    def place(self) -> Place:
        """Where the values are: "cpu" or "gpu"."""
        return self._place

    @property
    def T(self) -> Self:
        """The tensor with its axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Self:
        """The tensor with its last two axes swapped."""
        if self.ndim < 2:
            raise ValueError(f"mT: a matrix transpose needs two axes, not shape {self.shape}")
        return self.swapaxes(-2, -1)

    @public
    def swapaxes(self, axis1: int, axis2: int) -> Self:
        """Return the tensor with two axes swapped."""
        return cast(Self, adapters.swapaxes(self, axis1, axis2))

    @overload
    def reshape(self, length: SupportsIndex, /, *lengths: SupportsIndex) -> "Tensor": ...
    @overload
    def reshape(self, shape: ShapeLike, name: str | None = None) -> "Tensor": ...
    def reshape(self, *lengths: Any, **named: Any) -> "Tensor":
        """Return `sparsekit.reshape` of the tensor. ``x.reshape(2, 3)`` works too."""
        return shapes.reshape(self, *_packed(lengths), **named)

    @overload
    def transpose(self, *order: Axis) -> Self: ...
    @overload
    def transpose(self, perm: Integers | None = None, name: str | None = None) -> Self: ...
    def transpose(self, *order: Any, **named: Any) -> Self:
        """Return `sparsekit.transpose` of the tensor. ``x.transpose(1, 0)`` works too."""
        return transposes.transpose(self, *_packed(order), **named)

    def ravel(self) -> "Tensor":
        """Return the cells as a vector, in row-major order: ``reshape(-1)``."""
        return self.reshape(-1)

    def flatten(self) -> "Tensor":
        """Return the cells as a vector. Unlike `ravel`, it never shares writeable memory."""
        return self.ravel() if self.is_sparse() else self.clone().ravel()

    @public
    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
    ) -> "Tensor":
        """Return the sum of `diagonal`."""
        return adapters.trace(self, offset, axis1, axis2, dtype)

    @overload
    def dot(self, b: "DenseTensor") -> "DenseTensor": ...
    @overload
    def dot(self, b: "Tensor | SciPySparse | Number") -> "Tensor": ...
    @overload
    def dot(self, b: "ArrayLike") -> "DenseTensor | Array": ...
    @public
    def dot(self, b: OperandLike) -> "Tensor | Array":
        """Return NumPy's ``dot``, which for vectors and matrices is ``self @ b``."""
        return adapters.dot(self, b)

    def clear_cache(self) -> None:
        """Free what this tensor keeps for speed, such as its transpose and its plan for products.

        Tensors on the same pattern lose what they share with it. Whatever is needed is built again.

        Examples
        --------
        >>> x = sk.eye(3)
        >>> x.T @ np.ones(3)
        array([1., 1., 1.])
        >>> x.clear_cache()
        """
        if isinstance(self._storage, SparseBase):
            self._storage.clear_cache()

    def numel(self) -> int:
        """Return the number of cells, as `size` does."""
        return self.size

    def clone(self) -> Self:
        """Return a copy that later writes to this tensor do not affect. Gradients flow through."""
        return conversion.cast(self)

    def copy(self) -> Self:
        """Return a copy, as `clone` does."""
        return self.clone()

    @public
    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Self:
        """Return the tensor cast to ``dtype``; with ``copy=False``, itself if no cast is needed."""
        if not copy and self.dtype == dtype:
            return self
        return conversion.cast(self, value_dtype=dtype)

    @public
    def to(self, place: Place) -> Self:
        """Return the tensor on "cpu" or "gpu". Its values are copied only if they are elsewhere."""
        return conversion.to_place(self, place)

    def cpu(self) -> Self:
        """Return the tensor on the CPU: ``to("cpu")``."""
        return self.to(CPU)

    def cuda(self) -> Self:
        """Return the tensor on the GPU: ``to("gpu")``."""
        return self.to(GPU)

    def to_numpy(self) -> Array:
        """Return every cell, as an ndarray."""
        raise NotImplementedError

    def is_dense(self) -> bool:
        """Return whether `layout` is "dense"."""
        return self.layout == "dense"

    def is_sparse(self) -> bool:
        """Return whether `layout` is "coo" or "csr"."""
        return self.layout != "dense"

    def is_sparse_coo(self) -> bool:
        """Return whether `layout` is "coo"."""
        return self.layout == "coo"

    def is_sparse_csr(self) -> bool:
        """Return whether `layout` is "csr"."""
        return self.layout == "csr"

    def sparse_dim(self) -> int:
        """Return the number of sparse axes; 2 for CSR, batched or not."""
        raise NotImplementedError

    def dense_dim(self) -> int:
        """Return the number of dense axes, which follow the sparse ones."""
        raise NotImplementedError

    def _repr_suffix(self) -> str:
        """Return the end of the repr: the place and ``stop_gradient``, unless they are defaults."""
        place = "" if self._place == CPU else f", place={self._place!r}"
        return place + ("" if self.stop_gradient else ", stop_gradient=False")


def _packed(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Turn the arguments of ``f(2, 3)`` into those of ``f((2, 3))``; leave others unchanged."""
    return (args,) if len(args) > 1 and not np.iterable(args[0]) else args
