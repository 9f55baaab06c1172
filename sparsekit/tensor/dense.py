"""The dense tensor."""

import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol, Self, SupportsIndex, cast, overload

import numpy as np

from sparsekit.dispatch.callers import is_in_scipy_operator
from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.memory import note_shared
from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import data_of, is_plain
from sparsekit.dispatch.tape import is_tracked, refuse_tracked, wrap
from sparsekit.ops.create import constructors
from sparsekit.ops.index import indexing
from sparsekit.storage.annotations import ArrayLike, DTypeLike, IndexLike, OperandLike, ShapeLike
from sparsekit.storage.arrays import Array, as_dtype, as_shape, read_only
from sparsekit.storage.places import CPU, place_of, require_cpu
from sparsekit.storage.sparse import SparseBase
from sparsekit.tensor.base import ABOVE_PANDAS, Tensor
from sparsekit.tensor.methods import DenseMethods
from sparsekit.tensor.notebook import dense_html
from sparsekit.tensor.replacing import replace, replacement

if TYPE_CHECKING:
    from typing_extensions import Buffer

    from sparsekit.tensor.sparse import CSRTensor
else:
    Buffer = object  # `collections.abc` has it only from Python 3.12


class SupportsCudaArray(Protocol):
    """An array on an NVIDIA GPU, from any library."""

    @property
    def __cuda_array_interface__(self) -> object: ...


class SupportsDLPack(Protocol):
    """A dense array from any library that can share its memory."""

    def __dlpack__(self, /, *, stream: None = None) -> Any: ...


class _PandasArrayTag(str):
    """The ``_typ`` by which pandas recognises an array that it can index with and convert.

    pandas 3 has one tag for that. pandas 2 looks for "extension" in the first case, and compares
    with "npy_extension" in the second.
    """

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return other in ("extension", "npy_extension")


class DenseTensor(DenseMethods, Tensor, wraps=[np.ndarray]):
    """A tensor that wraps an array without copying it. `to_tensor` copies.

    Parameters
    ----------
    array : array_like, or any object with ``__cuda_array_interface__``

    Examples
    --------
    >>> array = np.zeros(2)
    >>> tensor = sk.DenseTensor(array)
    >>> array[0] = 7
    >>> tensor
    DenseTensor([7., 0.])
    """

    __slots__ = ()
    _storage: Array
    layout = "dense"

    @public
    def __init__(self, array: ArrayLike | SupportsCudaArray) -> None:
        data = data_of(array)
        if isinstance(data, SparseBase):
            raise TypeError("the data is sparse; convert it with to_dense()")
        self._storage, self._place = data, place_of(data)
        self._node = array._node if isinstance(array, Tensor) else None
        if not isinstance(array, Tensor | list | tuple):
            note_shared(data)

    @classmethod
    @public
    def from_buffer(cls, buffer: Buffer, shape: ShapeLike, dtype: DTypeLike) -> Self:
        """View the bytes of a contiguous buffer, which must be exactly as many as the tensor needs.

        The tensor is read-only if the buffer is.

        Examples
        --------
        >>> sk.DenseTensor.from_buffer(bytearray([1, 2, 3, 4]), (1, 4), "uint8")
        DenseTensor([[1, 2, 3, 4]], dtype=uint8)
        """
        shape = as_shape(shape)
        needed = math.prod(shape) * as_dtype(dtype).itemsize
        with errors_named("buffer"):
            view = memoryview(buffer)
        with view:
            if "O" in view.format:
                raise TypeError("the buffer holds Python objects, not numbers")
            if not view.c_contiguous:
                raise ValueError("the buffer is not contiguous; pass a copy")
            if view.nbytes != needed:
                raise ValueError(
                    f"shape {shape} of {dtype} takes {needed} bytes, but the buffer "
                    f"has {view.nbytes}"
                )
        return cls(np.frombuffer(cast(memoryview, buffer), dtype).reshape(shape))

    if TYPE_CHECKING:  # the methods of `Tensor`, whose results are dense here

        def __getitem__(self, index: IndexLike) -> "DenseTensor": ...
        def __iter__(self) -> Iterator["DenseTensor"]: ...
        @overload
        def reshape(self, length: SupportsIndex, /, *lengths: SupportsIndex) -> "DenseTensor": ...
        @overload
        def reshape(self, shape: ShapeLike, name: str | None = None) -> "DenseTensor": ...
        def reshape(self, *lengths: object, **named: object) -> "DenseTensor": ...
        def ravel(self) -> "DenseTensor": ...
        def flatten(self) -> "DenseTensor": ...

    def alias(self) -> Self:
        """Return another tensor on the same memory, whose gradient goes where this one's does."""
        return type(self)(self)

    def to_dense(self) -> Self:
        """Return the tensor itself."""
        return self

    def is_contiguous(self) -> bool:
        """Return whether the cells lie in row-major order, without gaps."""
        return self._storage.flags.c_contiguous

    def contiguous(self) -> Self:
        """Return the tensor itself if it is contiguous, and otherwise a contiguous copy."""
        return self if self.is_contiguous() else self.clone()

    @property
    def nbytes(self) -> int:
        """The size of the cells, in bytes."""
        return self._storage.nbytes

    def sparse_dim(self) -> int:
        return 0

    def dense_dim(self) -> int:
        return self.ndim

    def _host_array(self, action: str) -> Array:
        """Return the ndarray, or raise an error that names ``action`` if it is on the GPU."""
        require_cpu(self, action)
        return self._storage

    def numpy(self) -> Array:
        """Return the ndarray, without copying. It is read-only if the tensor needs a gradient."""
        array = self._host_array("numpy")
        if not self.stop_gradient:
            return read_only(array)
        if array.flags.writeable:
            note_shared(array)
        return array

    to_numpy = numpy

    def item(self) -> Any:
        """Return the only cell, as a Python number."""
        if self.size != 1:
            raise ValueError(f"item: a tensor of shape {self.shape} is not one number; index it")
        return self._host_array("item").item()

    def tolist(self) -> Any:
        """Return the cells as nested lists of Python numbers."""
        return self._host_array("tolist").tolist()

    @public
    def to_sparse_csr(self) -> "CSRTensor":
        """Return the nonzeros of a matrix, or of a batch of matrices, as a CSR tensor."""
        return constructors.from_dense(self, "csr")

    @property
    def __pandas_priority__(self) -> int:
        """Low, so pandas treats the tensor as an array, unless it is tracked or on the GPU."""
        return 0 if is_plain(self) else ABOVE_PANDAS

    @property
    def _typ(self) -> str:
        """A tag without which pandas reads a mask as rows 0 and 1, and labels as objects."""
        is_mask_or_labels = self.ndim == 1 and self.dtype.kind in "biu"
        return _PandasArrayTag("extension") if is_mask_or_labels else ""

    @public
    def set_value(self, value: OperandLike) -> None:
        """Copy ``value``, of the same shape, into this tensor, without recording a gradient.

        Examples
        --------
        >>> w = sk.to_tensor([1.0, 2.0], stop_gradient=False)
        >>> w.set_value([5, 6])
        >>> w
        DenseTensor([5., 6.], stop_gradient=False)
        """
        if self._node is not None and self._node.edges:
            raise ValueError(
                "this tensor was computed from others, so changing it would make their gradients "
                "wrong; set the value of a leaf, or detach() this one"
            )
        replace(self, replacement(self, value))

    def __len__(self) -> int:
        return len(self._storage)

    def __setitem__(self, index: IndexLike, value: OperandLike) -> None:
        indexing.setitem(self, index, value)

    def __hash__(self) -> int:
        """Hash a tensor of shape () as the number that it equals, and any other by identity.

        A trainable one is hashed by identity too, since its value changes.
        """
        is_constant = self.stop_gradient and not hasattr(self, "_was_leaf")
        if not self.shape and is_constant and (number := self.cpu().item()) == number:
            return hash(number)
        return object.__hash__(self)

    def __index__(self) -> int:
        return operator.index(self._host_array("an index"))

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec) if spec else str(self)

    def __round__(self, ndigits: int | None = None) -> float:
        return round(self.item(), ndigits)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if is_tracked(self) and is_in_scipy_operator():
            return np.empty((), object)
        refuse_tracked(self, "a NumPy array")
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> object:
        """Export the memory by DLPack; as a copy if read-only, since PyTorch ignores that flag."""
        refuse_tracked(self, "another library's array")
        array = self.numpy()
        may_share = array.flags.writeable or options.get("copy") is False
        return (array if may_share else array.copy()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._host_array("DLPack").__dlpack_device__()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Present only on the GPU, and read-only if the tensor needs a gradient."""
        array: Any = self._storage if self.stop_gradient else read_only(self._storage)
        return array.__cuda_array_interface__

    def __copy__(self) -> Self:
        copied = cast(Self, wrap(self._storage.copy()))
        copied.stop_gradient = self.stop_gradient
        return copied

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __repr__(self) -> str:
        if self._place != CPU:
            return f"DenseTensor(shape={self.shape}, dtype={self.dtype}{self._repr_suffix()})"
        cells = repr(self._storage).removeprefix("array").removesuffix(")")
        return "DenseTensor" + cells.replace("\n ", "\n       ") + f"{self._repr_suffix()})"

    def _repr_html_(self) -> str:
        return dense_html(self)


@public
def from_dlpack(x: SupportsDLPack | SupportsCudaArray) -> DenseTensor:
    """View the memory of a dense array from any library that has ``__dlpack__``.

    Examples
    --------
    >>> sk.from_dlpack(np.arange(3))
    DenseTensor([0, 1, 2])
    """
    if isinstance(x, Tensor) or hasattr(x, "__cuda_array_interface__"):
        return DenseTensor(cast(SupportsCudaArray, x))
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"{type(x).__name__} has no __dlpack__; use to_tensor")
    try:
        # An ndarray keeps its identity, by which writes to its memory are tracked.
        return DenseTensor(x if isinstance(x, np.ndarray) else np.from_dlpack(x))
    except (BufferError, RuntimeError) as error:
        raise TypeError(str(error)) from None
