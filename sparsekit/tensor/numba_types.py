"""Tensors as read-only arguments of a user's own Numba functions. Importing this registers them.

A dense tensor arrives as an array. A sparse one arrives as a struct with SciPy's attribute names.
Only Numba's public extension API is used, and nothing is copied.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import extending, types

from sparsekit.dispatch.tape import is_tracked, stored
from sparsekit.storage.arrays import Array, read_only
from sparsekit.storage.places import CPU
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.dense import DenseTensor
from sparsekit_kernels.runtime.compile.compiler import fingerprint
from sparsekit_kernels.runtime.compile.ir import Context, Type, Value

_ATTRIBUTES = ("data", "indices", "indptr", "coords", "row", "col", "shape", "ndim", "nnz")
_TYPES: dict[bytes, Type] = {}  # Numba asks on every call, and is slow to work one out


class DenseType(types.Array):  # type: ignore[misc]
    """Numba's type of a dense tensor: an array type with its own conversion from Python."""


class SparseType(types.Type):  # type: ignore[misc]
    """Numba's type of a sparse tensor, which lists the name and type of each attribute."""

    def __init__(self, class_name: str, members: tuple[tuple[str, Type], ...]) -> None:
        self.members = members
        listed = ", ".join(f"{name}: {member}" for name, member in members)
        super().__init__(f"{class_name}({listed})")


class SparseModel(extending.models.StructModel):  # type: ignore[misc]
    """The native layout of a sparse tensor: a struct of its attributes."""

    def __init__(self, manager: object, sparse_type: SparseType) -> None:
        super().__init__(manager, sparse_type, sparse_type.members)

    def get_member_fe_type(self, name: str) -> Type:
        """Return an attribute's Numba type, or say which layout has that attribute."""
        if name not in dict(self.fe_type.members):
            raise AttributeError(
                f"{self.fe_type} has no attribute {name!r}; pass to_sparse_csr() of the tensor for "
                "indptr and indices, or to_sparse_coo() for row, col and coords"
            )
        return super().get_member_fe_type(name)


def _type_of(tensor: Tensor, context: Context) -> Type:
    """Return Numba's type of a tensor, after checking that it can be an argument."""
    if tensor.is_dense() and tensor.place != CPU:
        # After this class of error, numba.cuda goes on to look for `__cuda_array_interface__`.
        raise ValueError("the tensor is on the gpu; call cpu() first")
    _check_argument(tensor, context.purpose.name)
    is_dense = isinstance(tensor, DenseTensor)
    key = fingerprint(_array_of(tensor) if is_dense else _values_of(tensor))
    if key not in _TYPES:
        _TYPES[key] = _dense_type(tensor) if is_dense else _sparse_type(tensor)
    return _TYPES[key]


def _dense_type(tensor: Tensor) -> DenseType:
    array = numba.typeof(_array_of(tensor))
    name = f"DenseTensor({array})"
    return DenseType(array.dtype, array.ndim, array.layout, True, name, array.aligned)


def _sparse_type(tensor: Tensor) -> SparseType:
    members = tuple((name, numba.typeof(value)) for name, value in _members_of(tensor).items())
    return SparseType(type(tensor).__name__, members)


def _check_argument(tensor: Any, purpose: str) -> None:
    """Raise TypeError if a Numba function cannot take the tensor.

    Numba passes a TypeError on, whereas it would bury a ValueError in a typing error.
    """
    if purpose == "constant":
        reason = "is a global or a closure's variable; pass it as an argument"
    elif is_tracked(tensor):
        reason = "needs a gradient, which would be lost; detach() it, or use no_grad()"
    elif tensor.place != CPU:
        reason = "is on the gpu; call cpu() first"
    elif tensor.dtype.type is np.float16 or not tensor.dtype.isnative:
        reason = f"is of dtype {tensor.dtype}, which Numba lacks; convert it with astype()"
    elif tensor.is_sparse() and tensor.fill_value:
        reason = (
            f"has fill_value {tensor.fill_value}, and its arrays would pass for those of one with "
            "zeros; call with_fill(0) if only the stored entries matter"
        )
    else:
        return
    raise TypeError(f"a tensor in a Numba function {reason}")


def _array_of(tensor: Tensor) -> Array:
    return read_only(stored(tensor._storage))


def _members_of(tensor: Any) -> dict[str, Any]:
    """Return the attributes that a sparse tensor has inside a Numba function, by name."""
    members = {name: getattr(tensor, name) for name in ("data", "shape", "ndim")}
    if tensor.is_sparse_csr():
        members |= {"indices": tensor.indices, "indptr": tensor.indptr}
    else:
        members["coords"] = tuple(tensor.coords)
        if hasattr(tensor, "row"):
            members |= {"row": tensor.row, "col": tensor.col}
    return members | {"nnz": tensor.nnz()}


def _values_of(tensor: Tensor) -> tuple[Any, ...]:
    return tuple(_members_of(tensor).values())


def _unbox_converted(
    convert: Callable[[Tensor], object], result_type: Type, tensor: Value, c: Context
) -> extending.NativeValue:
    """Emit code that calls ``convert(tensor)`` in Python and makes the result native."""
    function = c.pyapi.unserialize(c.pyapi.serialize_object(convert))
    converted = c.pyapi.call_function_objargs(function, [tensor])
    native = c.unbox(result_type, converted)
    c.pyapi.decref(converted)
    c.pyapi.decref(function)
    return native


def _unbox_dense(dense_type: DenseType, tensor: Value, c: Context) -> extending.NativeValue:
    """Emit code that converts a dense tensor to a native read-only array."""
    return _unbox_converted(_array_of, dense_type.copy(), tensor, c)


def _unbox_sparse(sparse_type: SparseType, tensor: Value, c: Context) -> extending.NativeValue:
    """Emit code that converts a sparse tensor to a native struct."""
    names, members = zip(*sparse_type.members, strict=True)
    native = _unbox_converted(_values_of, types.Tuple(members), tensor, c)
    struct = c.context.make_helper(c.builder, sparse_type)
    for at, name in enumerate(names):
        setattr(struct, name, c.builder.extract_value(native.value, at))
    return extending.NativeValue(struct._getvalue(), native.is_error, native.cleanup)


extending.typeof_impl.register(Tensor)(_type_of)
extending.register_model(DenseType)(extending.models.ArrayModel)
extending.register_model(SparseType)(SparseModel)
extending.unbox(DenseType)(_unbox_dense)
extending.unbox(SparseType)(_unbox_sparse)
for _name in _ATTRIBUTES:
    extending.make_attribute_wrapper(SparseType, _name, _name)
