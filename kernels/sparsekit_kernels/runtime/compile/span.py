"""How a kernel sees an array: as a span, which is a pointer and a length.

Any C-contiguous array arrives flat, whatever its rank and whether or not it is writable, so neither
multiplies a kernel's specialisations. A span has ``len`` and integer indexing only. Negative
indices do not wrap around, which spares the test that Numba makes on every signed index.
``NUMBA_BOUNDSCHECK=1`` checks each access.
"""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import Signature
from numpy.typing import NDArray

from sparsekit_kernels.runtime.compile.ir import ADDRESS, I64, Builder, Context, Type, Value

Array: TypeAlias = NDArray[Any]

_MAX_RANK = 64  # NumPy's
_SIZE_WORD, _DATA_WORD = 2, 4  # in Numba's header for an array
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def index_dtype(largest: int) -> np.dtype[Any]:
    """Return int32 if it can hold ``largest``, and otherwise int64."""
    return _INT32 if largest < 2**31 else _INT64


def as_bits(values: Array) -> Array:
    """View values as unsigned integers of the same size, for kernels that only move items.

    One specialisation then serves every dtype of that size, float16 included.
    """
    return values if values.itemsize > 8 else values.view(_UNSIGNED[values.itemsize])


def widened(index: int) -> int:
    """Convert an index of any dtype to int64, inside a kernel.

    A variable that starts as an int32 from an array and is then incremented would have two types.
    """
    return int(index)


class Span(types.Type):  # type: ignore[misc]
    """Numba's type of a flat array inside a kernel: a pointer and a length."""

    def __init__(self, dtype: Type) -> None:
        self.dtype = dtype
        super().__init__(f"span({dtype})")


class _SpanModel(extending.models.StructModel):  # type: ignore[misc]
    def __init__(self, models: object, span: Span) -> None:
        super().__init__(models, span, [("data", types.CPointer(span.dtype)), ("size", types.intp)])


def pointer_to(
    context: Context, builder: Builder, span: Value, position: Value, count: Value
) -> Value:
    """Emit the address of ``span[position]``, and any bounds check of ``count`` items from it."""
    data, size = cgutils.unpack_tuple(builder, span, 2)
    if context.enable_boundscheck:
        # Compared as unsigned, a negative position or count is too large.
        starts_outside = builder.icmp_unsigned(">", position, size)
        ends_outside = builder.icmp_unsigned(">", count, builder.sub(size, position))
        with builder.if_then(builder.or_(starts_outside, ends_outside), likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("kernel index out of bounds",))
    return builder.gep(data, [position], inbounds=True)


def data_and_size(unboxing: Context, array: Value) -> tuple[Value, Value]:
    """Emit code that reads the address and size of a NumPy array.

    Numba's array header is read as bare words, since a struct is slow to compile.
    """
    builder = unboxing.builder
    with builder.goto_entry_block():
        header = builder.alloca(I64, _DATA_WORD + 1 + 2 * _MAX_RANK)  # then lengths and strides
    unboxing.pyapi.numba_array_adaptor(array, builder.bitcast(header, ADDRESS))
    data, size = (builder.load(builder.gep(header, [I64(at)])) for at in (_DATA_WORD, _SIZE_WORD))
    return data, size


def _unbox(span: Span, array: Value, unboxing: Context) -> extending.NativeValue:
    """Emit code that converts a NumPy array to a span."""
    builder, (data, size) = unboxing.builder, data_and_size(unboxing, array)
    data = builder.inttoptr(data, unboxing.context.get_value_type(types.CPointer(span.dtype)))
    return extending.NativeValue(cgutils.make_anonymous_struct(builder, [data, size]))


def _item(context: Context, builder: Builder, signature: Signature, args: Sequence[Value]) -> Value:
    """Emit the address of the item that an indexing expression names."""
    position = context.cast(builder, args[1], signature.args[1], types.intp)
    return pointer_to(context, builder, args[0], position, I64(1))


def _get(context: Context, builder: Builder, signature: Signature, args: Sequence[Value]) -> Value:
    item = _item(context, builder, signature, args)
    return context.unpack_value(builder, signature.return_type, item, align=1)


def _set(context: Context, builder: Builder, signature: Signature, args: Sequence[Value]) -> None:
    dtype = signature.args[0].dtype
    value = context.cast(builder, args[2], signature.args[2], dtype)
    context.pack_value(builder, dtype, value, _item(context, builder, signature, args), align=1)


def _length(
    context: Context, builder: Builder, signature: Signature, args: Sequence[Value]
) -> Value:
    return builder.extract_value(args[0], 1)


def _widen(
    context: Context, builder: Builder, signature: Signature, args: Sequence[Value]
) -> Value:
    return context.cast(builder, args[0], signature.args[0], types.int64)


def _is_access(span: Type, position: Type) -> bool:
    return isinstance(span, Span) and isinstance(position, types.Integer)


extending.register_model(Span)(_SpanModel)
extending.unbox(Span)(_unbox)
extending.type_callable(len)(lambda _: lambda span: types.intp if isinstance(span, Span) else None)
extending.type_callable(operator.getitem)(
    lambda _: lambda span, position: span.dtype if _is_access(span, position) else None
)
extending.type_callable(operator.setitem)(
    lambda _: lambda span, position, value: types.none if _is_access(span, position) else None
)
extending.lower_builtin(len, Span)(_length)
extending.lower_builtin(operator.getitem, Span, types.Integer)(_get)
extending.lower_builtin(operator.setitem, Span, types.Integer, types.Any)(_set)
extending.type_callable(widened)(lambda _: lambda index: types.int64)
extending.lower_builtin(widened, types.Integer)(_widen)
