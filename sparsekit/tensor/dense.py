"""The dense tensor."""

from typing import Any, Self

import numpy as np

from sparsekit.autograd.operands import to_record
from sparsekit.autograd.tape import wrap
from sparsekit.ops import conversion, creation
from sparsekit.storage.arrays import Array, read_only
from sparsekit.storage.places import CPU, place_of
from sparsekit.storage.records import Record
from sparsekit.tensor.base import Tensor


class DenseTensor(Tensor, wraps=[np.ndarray]):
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
    layout = "dense"

    def __init__(self, array: Any) -> None:
        record = to_record(array)
        if isinstance(record, Record):
            raise TypeError("DenseTensor: the data is sparse; convert it with to_dense()")
        self._record, self._place = record, place_of(record)
        self._node = array._node if isinstance(array, Tensor) else None

    @property
    def nbytes(self) -> int:
        return int(self._record.nbytes)

    def sparse_dim(self) -> int:
        return 0

    def dense_dim(self) -> int:
        return self.ndim

    def numpy(self) -> Array:
        """The array itself, shared. It is read-only if the tensor needs a gradient."""
        array = self._host_record("numpy")
        return array if self.stop_gradient else read_only(array)

    to_numpy = numpy

    def item(self) -> Any:
        """The only cell, as a Python number."""
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    to_sparse_coo = conversion.to_sparse_coo

    def to_sparse_csr(self) -> Any:
        """Store the nonzeros of a matrix, or of a batch of them."""
        return creation.from_dense(self, "csr")

    def __len__(self) -> int:
        return len(self._record)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    @property
    def __cuda_array_interface__(self) -> Any:
        """Present only on the GPU, and read-only if the tensor needs a gradient."""
        array = self._record if self.stop_gradient else read_only(self._record)
        return array.__cuda_array_interface__

    def __copy__(self) -> Self:
        copied: Self = wrap(self._record.copy())
        copied.stop_gradient = self.stop_gradient
        return copied

    def __deepcopy__(self, memo: Any) -> Self:
        return self.__copy__()

    def __repr__(self) -> str:
        if self._place != CPU:
            return f"DenseTensor(shape={self.shape}, dtype={self.dtype}{self._remarks()})"
        cells = repr(self._record).removeprefix("array").removesuffix(")")
        return "DenseTensor" + cells.replace("\n ", "\n       ") + f"{self._remarks()})"
