"""Launch range kernels from Python as *tasks*, which any thread can run on any range.

Numba's Python wrapper of a function takes longer to compile than most kernels do. So all kernels
share one routine, `_pack`, that copies their arguments into 64-bit words on the stack, following a
description called the *layout*. A task reads those words, and calls ``kernel(start, stop, *args,
*scratch)`` with its thread's equal share of each scratch array, less the last `SCRATCH_GAP` items.

The arguments come from Python as ``(layout, threads, args, scratch)``, whose type is `PACKED`.
"""

import array
from collections.abc import Callable, Iterator, Sequence

from llvmlite import ir
from numba import extending, types
from numba.core import callconv, cgutils, funcdesc

from sparsekit_kernels.runtime.compile.ir import (
    ADDRESS,
    I32,
    I64,
    Builder,
    Context,
    Type,
    Value,
    call,
)
from sparsekit_kernels.runtime.compile.span import Span, data_and_size

# (address of the words, start, stop, thread) -> address of an exception, or 0
TASK = ir.FunctionType(I64, [I64] * 4)
SCRATCH_GAP = 128  # items, which keep threads off each other's cache lines

# A layout starts with the number of leaves, each of which gets two words. For each, it then has
# the positions that lead there through the nested tuples, and one of these.
_END, _SPAN, _SIGNED, _UNSIGNED, _BOOL, _FLOAT, _COMPLEX = range(-7, 0)


class _Packed(types.Type):  # type: ignore[misc]
    """Numba's type of the packed arguments. In compiled code it is the address of the words."""

    def can_convert_to(self, context: Context, other: Type) -> object:
        return context.can_convert(types.int64, other)


class _PackedModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, models: object, packed: _Packed) -> None:
        super().__init__(models, packed, I64)


PACKED = _Packed("packed")


def layout_of(args: Type, scratch: Type) -> bytes:
    """Return the layout that tells `_pack` where each number and array is, and of what kind."""
    leaves = [*_leaves(types.int64, (1,)), *_leaves(args, (2,)), *_leaves(scratch, (3,))]
    return array.array("i", [len(leaves), *(n for leaf in leaves for n in leaf), _END]).tobytes()


def _leaves(given: Type, path: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield, for each number or array in nested tuples, its path of positions and its kind."""
    if isinstance(given, types.BaseTuple):
        for at, item in enumerate(given):
            yield from _leaves(item, (*path, at))
    elif isinstance(given, types.Integer):
        yield *path, _SIGNED if given.signed else _UNSIGNED
    else:
        kinds = {Span: _SPAN, types.Boolean: _BOOL, types.Float: _FLOAT, types.Complex: _COMPLEX}
        yield *path, kinds[type(given)]


def _pack(_: _Packed, root: Value, unboxing: Context) -> extending.NativeValue:
    """Emit the loop that follows a layout, and copies each Python argument into two words."""
    builder, api = unboxing.builder, unboxing.pyapi
    layout = call(builder, "PyBytes_AsString", ADDRESS, api.tuple_getitem(root, 0))
    layout = builder.bitcast(layout, I32.as_pointer())
    words = builder.alloca(I64, builder.shl(builder.load(layout), I32(1)))
    codes, cursor, item = (cgutils.alloca_once_value(builder, one) for one in (layout, words, root))
    loop, descent, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(loop)

    builder.position_at_end(loop)
    builder.store(address := builder.gep(builder.load(codes), [I64(1)]), codes)
    code, value, target = builder.load(address), builder.load(item), builder.load(cursor)
    switch = builder.switch(code, descent)
    switch.add_case(I32(_END), end)

    builder.position_at_end(descent)
    builder.store(
        call(builder, "PyTuple_GetItem", value.type, value, builder.sext(code, I64)), item
    )
    builder.branch(loop)

    def put(*numbers: Value) -> None:
        for at, number in enumerate(numbers):
            builder.store(builder.bitcast(number, I64), builder.gep(target, [I64(at)]))

    leaves: dict[int, Callable[[], object]] = {
        _SPAN: lambda: put(*data_and_size(unboxing, value)),
        _SIGNED: lambda: put(api.long_as_longlong(value)),
        _UNSIGNED: lambda: put(call(builder, "PyLong_AsUnsignedLongLongMask", I64, value)),
        _BOOL: lambda: put(builder.zext(api.object_istrue(value), I64)),
        _FLOAT: lambda: put(api.float_as_double(value)),
        _COMPLEX: lambda: api.complex_adaptor(value, builder.bitcast(target, ADDRESS)),
    }
    for kind, emit in leaves.items():
        switch.add_case(I32(kind), block := builder.append_basic_block())
        builder.position_at_end(block)
        emit()
        builder.store(builder.gep(target, [I64(2)]), cursor)
        builder.store(root, item)
        builder.branch(loop)

    builder.position_at_end(end)
    return extending.NativeValue(builder.ptrtoint(words, I64), is_error=api.c_api_error())


def task_module(context: Context, kernel: funcdesc.FunctionDescriptor, scratch: int) -> ir.Module:
    """Return an LLVM module with the task of a kernel whose last ``scratch`` arrays are scratch.

    The task takes the name of Numba's Python wrapper, which it replaces.
    """
    module = context.create_module("task")
    task = ir.Function(module, TASK, kernel.llvm_cpython_wrapper_name)
    builder = ir.IRBuilder(task.append_basic_block())
    address, start, stop, thread = task.args
    first = builder.inttoptr(address, I64.as_pointer())
    leaves = (builder.gep(first, [I64(at)]) for at in range(0, 1 << 30, 2))
    threads, arguments = builder.load(next(leaves)), [start, stop]
    arguments += [_unpacked(context, builder, one, leaves) for one in kernel.argtypes[2:]]
    for at in range(len(arguments) - scratch, len(arguments)):
        data, size = cgutils.unpack_tuple(builder, arguments[at])
        share = builder.udiv(size, threads)
        own = builder.gep(data, [builder.mul(share, thread)]), builder.sub(share, I64(SCRATCH_GAP))
        arguments[at] = cgutils.make_anonymous_struct(builder, own)
    prototype = context.call_conv.get_function_type(kernel.restype, kernel.argtypes)
    body = ir.Function(module, prototype, kernel.llvm_func_name)
    status, _ = context.call_conv.call_function(
        builder, body, kernel.restype, kernel.argtypes, arguments, attrs=["noinline"]
    )
    builder.ret(builder.select(status.is_error, builder.ptrtoint(status.excinfoptr, I64), I64(0)))
    return module


def _unpacked(context: Context, builder: Builder, given: Type, leaves: Iterator[Value]) -> Value:
    """Emit code that reads an argument of type ``given`` from the next packed words."""
    if isinstance(given, types.BaseTuple):
        items = [_unpacked(context, builder, one, leaves) for one in given]
        return context.make_tuple(builder, given, items)
    widest = {types.Float: types.float64, types.Complex: types.complex128, Span: given}
    stored = widest.get(type(given), types.int64)
    value = builder.load(builder.bitcast(next(leaves), context.get_value_type(stored).as_pointer()))
    return context.cast(builder, value, stored, given)


def raise_task_error(context: Context, builder: Builder, error: Value) -> None:
    """Raise the exception that a task returned, if it did."""
    with builder.if_then(cgutils.is_not_null(builder, error), likely=False):
        exception = builder.inttoptr(error, callconv.excinfo_ptr_t)
        status = context.call_conv._get_return_status(builder, callconv.RETCODE_USEREXC, exception)
        context.call_conv.return_status_propagate(builder, status)


def call_address(
    context: Context,
    builder: Builder,
    address: Value,
    parameters: Sequence[Type],
    args: Sequence[Value],
    returned: Type = types.none,
) -> Value:
    """Call the function at an address, which has these parameters and Numba's conventions."""
    prototype = context.call_conv.get_function_type(returned, parameters)
    callee = builder.inttoptr(address, prototype.as_pointer())
    status, result = context.call_conv.call_function(builder, callee, returned, parameters, args)
    with builder.if_then(status.is_error, likely=False):
        context.call_conv.return_status_propagate(builder, status)
    return result


extending.register_model(_Packed)(_PackedModel)
extending.unbox(_Packed)(_pack)
extending.lower_cast(_Packed, types.int64)(lambda context, builder, source, target, value: value)
