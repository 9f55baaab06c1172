"""The dense tensor."""

import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from sparsekit.dispatch.callers import is_in_scipy_operator
from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.memory import note_shared
from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import data_of, is_plain
from sparsekit.dispatch.tape import is_tracked, refuse_tracked, wrap
from sparsekit.ops.create import constructors
from sparsekit.ops.index import indexing
from sparsekit.storage.arrays import Array, as_dtype, as_shape, read_only
from sparsekit.storage.places import CPU, place_of
from sparsekit.storage.sparse import SparseBase
from sparsekit.tensor.base import ABOVE_PANDAS, Tensor
from sparsekit.tensor.methods import DenseMethods
from sparsekit.tensor.notebook import dense_html
from sparsekit.tensor.replacing import replace, replacement

if TYPE_CHECKING:
    from sparsekit.tensor.sparse import CSRTensor


class _PandasArrayTag(str):
    """The tag by which pandas knows an array that it may index with and convert by ``to_numpy``.

    pandas 3 has one tag for that. pandas 2 looks for "extension" in the first case, and compares
    with "npy_extension" in the second.
    """

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return other in ("extension", "npy_extension")


class DenseTensor(DenseMethods, Tensor, wraps=[np.ndarray]):
    """An array as a tensor, without copying. `to_tensor` copies.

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
    def __init__(self, array: Any) -> None:
        data = data_of(array)
        if isinstance(data, SparseBase):
            raise TypeError("the data is sparse; convert it with to_dense()")
        self._storage, self._place = data, place_of(data)
        self._node = array._node if isinstance(array, Tensor) else None
        if not isinstance(array, Tensor | list | tuple):
            note_shared(data)

    @classmethod
    @public
    def from_buffer(cls, buffer: Any, shape: Any, dtype: Any) -> Self:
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
        return cls(np.frombuffer(buffer, dtype).reshape(shape))

    if TYPE_CHECKING:  # the methods of `Tensor`, whose results are dense here

        def __getitem__(self, index: Any) -> "DenseTensor": ...
        def __iter__(self) -> Iterator["DenseTensor"]: ...
        def reshape(self, *lengths: Any, **named: Any) -> "DenseTensor": ...
        def ravel(self) -> "DenseTensor": ...
        def flatten(self) -> "DenseTensor": ...

    def alias(self) -> Self:
        """Another tensor on the same memory, whose gradient goes where this one's does."""
        return type(self)(self)

    def to_dense(self) -> Self:
        """The tensor itself."""
        return self

    def is_contiguous(self) -> bool:
        """Whether the cells lie in row-major order, without gaps."""
        return bool(self._storage.flags.c_contiguous)

    def contiguous(self) -> Self:
        """The tensor itself if it is contiguous, or else a copy that is."""
        return self if self.is_contiguous() else self.clone()

    @property
    def nbytes(self) -> int:
        """The size of the cells."""
        return int(self._storage.nbytes)

    def sparse_dim(self) -> int:
        return 0

    def dense_dim(self) -> int:
        return self.ndim

    def numpy(self) -> Array:
        """The array itself, shared. It is read-only if the tensor needs a gradient."""
        array: Array = self._host_data("numpy")
        if not self.stop_gradient:
            return read_only(array)
        if array.flags.writeable:
            note_shared(array)
        return array

    to_numpy = numpy

    def item(self) -> Any:
        """The only cell, as a Python number."""
        if self.size != 1:
            raise ValueError(f"item: a tensor of shape {self.shape} is not one number; index it")
        return self._host_data("item").item()

    def tolist(self) -> Any:
        """The cells as nested lists of Python numbers."""
        return self._host_data("tolist").tolist()

    @public
    def to_sparse_csr(self) -> "CSRTensor":
        """Store the nonzeros of a matrix, or of a batch of them."""
        stored: CSRTensor = constructors.from_dense(self, "csr")
        return stored

    @property
    def __pandas_priority__(self) -> int:
        """pandas takes a tensor for an array, unless that would lose a gradient or a place."""
        return 0 if is_plain(self) else ABOVE_PANDAS

    @property
    def _typ(self) -> str:
        """Without this, pandas reads a mask as the rows 0 and 1, and labels as Python objects."""
        is_mask_or_labels = self.ndim == 1 and self.dtype.kind in "biu"
        return _PandasArrayTag("extension") if is_mask_or_labels else ""

    @public
    def set_value(self, value: Any) -> None:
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
                "this tensor was computed from others, whose gradients would not follow the "
                "change; set the value of a leaf, or detach() this one"
            )
        replace(self, replacement(self, value))

    def __len__(self) -> int:
        return len(self._storage)

    def __setitem__(self, index: Any, value: Any) -> None:
        indexing.setitem(self, index, value)

    def __hash__(self) -> int:
        """Hash a tensor of shape () as the number that it equals, and any other by identity.

        One that is trained keeps its identity too, since its value changes.
        """
        is_constant = self.stop_gradient and not hasattr(self, "_was_leaf")
        if not self.shape and is_constant and (number := self.cpu().item()) == number:
            return hash(number)
        return object.__hash__(self)

    def __index__(self) -> int:
        return operator.index(self._host_data("an index"))

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec) if spec else str(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item(), ndigits)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if is_tracked(self) and is_in_scipy_operator():
            return np.empty((), object)
        refuse_tracked(self, "a NumPy array")
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        """PyTorch ignores the mark on read-only memory, so that is exported as a copy."""
        refuse_tracked(self, "another library's array")
        array = self.numpy()
        may_share = array.flags.writeable or options.get("copy") is False
        return (array if may_share else array.copy()).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._host_data("DLPack").__dlpack_device__()

    @property
    def __cuda_array_interface__(self) -> Any:
        """Present only on the GPU, and read-only if the tensor needs a gradient."""
        array: Any = self._storage if self.stop_gradient else read_only(self._storage)
        return array.__cuda_array_interface__

    def __copy__(self) -> Self:
        copied = cast(Self, wrap(self._storage.copy()))
        copied.stop_gradient = self.stop_gradient
        return copied

    def __deepcopy__(self, memo: Any) -> Self:
        return self.__copy__()

    def __repr__(self) -> str:
        if self._place != CPU:
            return f"DenseTensor(shape={self.shape}, dtype={self.dtype}{self._remarks()})"
        cells = repr(self._storage).removeprefix("array").removesuffix(")")
        return "DenseTensor" + cells.replace("\n ", "\n       ") + f"{self._remarks()})"

    def _repr_html_(self) -> str:
        return dense_html(self)


@public
def from_dlpack(x: Any) -> DenseTensor:
    """View the memory of a dense array from any library that has ``__dlpack__``.

    Examples
    --------
    >>> sk.from_dlpack(np.arange(3))
    DenseTensor([0, 1, 2])
    """
    if isinstance(x, Tensor) or hasattr(x, "__cuda_array_interface__"):
        return DenseTensor(x)
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"{type(x).__name__} has no __dlpack__; use to_tensor")
    try:
        # An ndarray keeps its identity, by which writes to its memory are tracked.
        return DenseTensor(x if isinstance(x, np.ndarray) else np.from_dlpack(x))
    except (BufferError, RuntimeError) as error:
        raise TypeError(str(error)) from None
