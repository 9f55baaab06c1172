"""The annotations that mark an op's parameters as operands, and what each one accepts.

Callers pass tensors, arrays, nested lists, SciPy matrices or numbers. The op receives their data.
"""

import functools
from collections import UserList, deque
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, Union, cast, get_args, get_origin

import numpy as np

from sparsekit.dispatch.errors import ERRORS, put_label
from sparsekit.dispatch.tape import Variable, is_tracked
from sparsekit.storage.arrays import SUPPORTED, Array, as_array
from sparsekit.storage.places import gpu
from sparsekit.storage.scipy_exchange import is_scipy, sparse_from_scipy
from sparsekit.storage.sparse import Data, Sparse, SparseBase, Storage

PYTHON_NUMBERS = (bool, int, float, complex)
_NESTING = (list, tuple, deque, UserList)
_KNOWN = (np.ndarray, Variable, np.generic, range, *_NESTING, *PYTHON_NUMBERS)


@dataclass(frozen=True)
class Kind:
    """What an operand parameter accepts, and in what form the op receives it."""

    sparse: bool = True
    dense: bool = True
    keeps_numbers: bool = False  # Python numbers are not converted, so they promote weakly
    keeps_scalars: bool = False  # a 0-d array becomes a NumPy scalar, unlike a 0-d tensor
    keeps_literals: bool = False  # numbers, lists and tuples stay, for the op to give them a dtype
    as_given: bool = False  # COO entries are not coalesced first
    is_sequence: bool = False
    is_written: bool = False
    is_mask: bool = False  # a list of integers is refused, since it may be meant as indices

    @functools.cached_property
    def of_items(self) -> "Kind":
        """The kind of each item of a sequence."""
        return Kind(keeps_numbers=self.keeps_numbers, keeps_literals=self.keeps_literals)


Number: TypeAlias = bool | int | float | complex
Literals: TypeAlias = Number | list[Any] | tuple[Any, ...]

Operand: TypeAlias = Annotated[Data, Kind()]
OperandOrNumber: TypeAlias = Annotated[Data | Number, Kind(keeps_numbers=True)]
OperandOrLiteral: TypeAlias = Annotated[Data | Literals, Kind(keeps_literals=True)]
OperandAsGiven: TypeAlias = Annotated[Storage, Kind(as_given=True)]
Operands: TypeAlias = Annotated[list[Data], Kind(is_sequence=True)]
OperandsOrNumbers: TypeAlias = Annotated[
    list[Data | Number], Kind(keeps_numbers=True, is_sequence=True)
]
Choice: TypeAlias = Annotated[Data | Number, Kind(keeps_numbers=True, keeps_scalars=True)]
MaskOperand: TypeAlias = Annotated[Data, Kind(is_mask=True)]
DenseOperand: TypeAlias = Annotated[Array, Kind(sparse=False)]
DenseOrLiteral: TypeAlias = Annotated[Array | Literals, Kind(sparse=False, keeps_literals=True)]
SparseOperand: TypeAlias = Annotated[Sparse, Kind(dense=False)]
SparseAsGiven: TypeAlias = Annotated[SparseBase, Kind(dense=False, as_given=True)]
Written: TypeAlias = Annotated[Array, Kind(sparse=False, is_written=True)]
Out: TypeAlias = Written | None
Passed: TypeAlias = Annotated[Any, Kind()]  # in a composite op; it is not unwrapped
SparsePassed: TypeAlias = Annotated[Any, Kind(dense=False)]


def kind_of(annotation: object) -> Kind | None:
    """Return the `Kind` in an annotation, which may be optional; None if it marks no operand."""
    if get_origin(annotation) is Union:
        annotation = get_args(annotation)[0]
    marks = getattr(annotation, "__metadata__", ())
    return next((mark for mark in marks if isinstance(mark, Kind)), None)


def data_of(value: object) -> Storage:
    """Return the sparse data or dense array of any operand, without copying where possible."""
    if isinstance(value, Variable):
        return value._storage
    if type(value) is np.ndarray and value.dtype in SUPPORTED:
        return value
    if is_scipy(value):
        return sparse_from_scipy(value)
    if hasattr(value, "__cuda_array_interface__"):
        return gpu().borrow(value)
    return as_array(value)


def named_data_of(name: str, value: object) -> Storage:
    """Return `data_of` of ``value``, and prefix its errors with the parameter's ``name``."""
    try:
        return data_of(value)
    except ERRORS as error:
        put_label(error, name)
        raise


def not_a_mask(name: str) -> TypeError:
    """Return the error for integers that were passed as a mask, and may be meant as indices."""
    return TypeError(
        f"{name} is a mask with a flag for each cell, but holds integers that look like indices; "
        "pass bools, such as np.isin(np.arange(n), indices), or a sparse tensor"
    )


def has_own_ufuncs(value: object) -> bool:
    """Return whether ``value`` is an ndarray that overrides ufuncs, as one with units does."""
    if not isinstance(value, np.ndarray):
        return False
    return type(value).__array_ufunc__ is not np.ndarray.__array_ufunc__


def refuse_own_ufuncs(name: str, given: object) -> None:
    """Raise TypeError for an array that overrides ufuncs, since an op would ignore that."""
    if has_own_ufuncs(given):
        raise TypeError(
            f"{name} is a {type(given).__name__}, whose own arithmetic, such as on units, would be "
            "lost; pass np.asarray() of it"
        )


def is_operand(value: object, beside: Variable) -> bool:
    """Return whether an operator of the tensor ``beside`` handles ``value``, or defers to it."""
    if type(value) is np.ndarray or value is beside:
        return True
    if isinstance(value, _KNOWN):
        return not has_own_ufuncs(value)
    if hasattr(value, "__pandas_priority__"):  # pandas can work on a tensor that is just an array
        return not is_plain(beside)
    return is_scipy(value) or hasattr(value, "__cuda_array_interface__")


def is_plain(tensor: Variable) -> bool:
    """Return whether a tensor is dense, on the CPU and untracked, so an ndarray can replace it."""
    return isinstance(tensor._storage, np.ndarray) and not is_tracked(tensor)


def as_kind(name: str, kind: Kind, data: Storage) -> Storage:
    """Return ``data``, coalesced if ``kind`` wants that; raise if ``kind`` does not take it."""
    if isinstance(data, SparseBase):
        if not kind.sparse:
            raise TypeError(f"{name} must be dense, but is sparse; convert it with to_dense()")
        return data if kind.as_given else data.coalesced
    if not kind.dense:
        raise TypeError(f"{name} must be sparse, but is dense; convert it with from_dense()")
    return data


def sparse_operand(name: str, given: object) -> Sparse:
    """Return an argument as coalesced sparse data, for a function that is not an op."""
    return cast(Sparse, as_kind(name, Kind(dense=False), named_data_of(name, given)))


def dense_operand(name: str, given: object) -> Array:
    """Return an argument as a dense array, for a function that is not an op."""
    return cast(Array, as_kind(name, Kind(sparse=False), named_data_of(name, given)))


def check_out(out: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Raise unless ``out`` can hold a result of this shape and dtype, by NumPy's casting rule."""
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"out is {out.dtype}, which cannot hold the {dtype} result")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
