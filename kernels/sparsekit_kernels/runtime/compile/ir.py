"""Type aliases and helpers for writing Numba intrinsics, which emit LLVM IR."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending
from numba.core import cgutils

Type: TypeAlias = Any  # a Numba type
Value: TypeAlias = Any  # an LLVM value
Builder: TypeAlias = Any  # llvmlite's IRBuilder
Context: TypeAlias = Any  # one of Numba's contexts, for typing, code generation or unboxing
Emitter: TypeAlias = Callable[[Context, Builder, Any, Sequence[Value]], Value]
Definition: TypeAlias = tuple[Any, Emitter] | None  # a signature and its code; None if none fits

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
ADDRESS = I8.as_pointer()
VOID = ir.VoidType()


def intrinsic(define: Callable[..., Definition]) -> Callable[..., Any]:
    """Make a function for kernels out of ``define(typing_context, *argument_types)``."""
    function: Callable[..., Any] = extending.intrinsic(prefer_literal=True)(define)
    return function


def call(builder: Builder, name: str, returns: ir.Type, *args: Value) -> Value:
    """Call an LLVM intrinsic, or a C function of this process, by name."""
    prototype = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)
