"""The SIMD vector type and its operators, as portable LLVM IR.

A vector has any number of lanes of one dtype; LLVM maps it onto the registers that the machine has.
Arithmetic keeps the dtype, as NumPy's does. A number beside a vector is converted to the vector's
dtype and repeated. Comparisons give vectors of bool.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import Signature

from sparsekit_kernels.runtime.compile.ir import (
    I1,
    I8,
    I32,
    I64,
    Builder,
    Context,
    Type,
    Value,
    call,
)

Operation = Callable[..., Value]  # (builder, dtype, *vectors)


class Vector(types.Type):  # type: ignore[misc]
    """Numba's type of a SIMD vector with ``lanes`` numbers of one dtype."""

    def __init__(self, dtype: Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"vector({dtype}, {lanes})")

    @property
    def llvm_type(self) -> ir.VectorType:
        """Return the LLVM type in registers. Complex lanes are pairs of floats, as in memory."""
        if isinstance(self.dtype, types.Complex):
            return Vector(self.dtype.underlying_float, 2 * self.lanes).llvm_type
        if isinstance(self.dtype, types.Float):
            item = ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType()
        else:
            item = I1 if isinstance(self.dtype, types.Boolean) else ir.IntType(self.dtype.bitwidth)
        return ir.VectorType(item, self.lanes)

    @property
    def stored_type(self) -> ir.VectorType:
        """Return the LLVM type in memory, where a bool takes a byte."""
        return ir.VectorType(I8, self.lanes) if self.dtype == types.boolean else self.llvm_type


class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, models: object, vector: Vector) -> None:
        super().__init__(models, vector, vector.llvm_type)


extending.register_model(Vector)(_VectorModel)


def suffix(vector: ir.VectorType) -> str:
    """Return an LLVM vector type as it is spelled in the name of an intrinsic, such as v4f64."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def shuffle(builder: Builder, first: Value, second: Value, picks: Sequence[int]) -> Value:
    """Emit the vector of the lanes ``picks`` of ``first`` and ``second`` laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(picks))(list(picks)))


def spread(context: Context, builder: Builder, value: Value, given: Type, vector: Vector) -> Value:
    """Emit a broadcast of a number to every lane. A vector is returned as it is."""
    if isinstance(given, Vector):
        return value
    one = of(builder, Vector(vector.dtype, 1), [context.cast(builder, value, given, vector.dtype)])
    return shuffle(builder, one, one, list(range(one.type.count)) * vector.lanes)


def of(builder: Builder, vector: Vector, numbers: Sequence[Value]) -> Value:
    """Emit the vector that has one of ``numbers`` in each lane."""
    if isinstance(vector.dtype, types.Complex):
        numbers = [part for number in numbers for part in cgutils.unpack_tuple(builder, number, 2)]
    result = vector.llvm_type(None)
    for index, part in enumerate(numbers):
        result = builder.insert_element(result, part, I32(index))
    return result


def lane(builder: Builder, dtype: Type, vector: Value, index: Value) -> Value:
    """Emit the extraction of one lane as a number."""
    if isinstance(dtype, types.Complex):
        real = builder.add(index, index)
        parts = [builder.extract_element(vector, at) for at in (real, builder.add(real, I64(1)))]
        return cgutils.make_anonymous_struct(builder, parts)
    return builder.extract_element(vector, index)


def read(builder: Builder, vector: Vector, address: Value) -> Value:
    """Emit an unaligned load of a vector."""
    value = builder.load(builder.bitcast(address, vector.stored_type.as_pointer()), align=1)
    if vector.dtype == types.boolean:
        return builder.icmp_unsigned("!=", value, value.type(None))
    return value


def write(builder: Builder, vector: Vector, address: Value, value: Value) -> None:
    """Emit an unaligned store of a vector."""
    value = builder.zext(value, vector.stored_type)
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def is_inexact(dtype: Type) -> bool:
    return isinstance(dtype, types.Float | types.Complex)


def add(builder: Builder, dtype: Type, a: Value, b: Value) -> Value:
    """Emit ``a + b``, which for bools is a logical or."""
    if isinstance(dtype, types.Boolean):
        return builder.or_(a, b)
    return builder.fadd(a, b) if is_inexact(dtype) else builder.add(a, b)


def multiply(builder: Builder, dtype: Type, a: Value, b: Value) -> Value:
    """Emit ``a * b``, for real or complex lanes."""
    if not isinstance(dtype, types.Complex):
        return builder.fmul(a, b) if is_inexact(dtype) else builder.mul(a, b)
    parts = range(a.type.count)
    straight = builder.fmul(shuffle(builder, a, a, [part & ~1 for part in parts]), b)
    imaginary = shuffle(builder, a, a, [part | 1 for part in parts])
    crossed = builder.fmul(imaginary, shuffle(builder, b, b, [part ^ 1 for part in parts]))
    picks = [part + len(parts) * (part & 1) for part in parts]
    return shuffle(builder, builder.fsub(straight, crossed), builder.fadd(straight, crossed), picks)


def multiply_add(builder: Builder, dtype: Type, a: Value, b: Value, c: Value) -> Value:
    """Emit ``a * b + c``, which for real floats may be fused."""
    if isinstance(dtype, types.Float):
        return call(builder, f"llvm.fmuladd.{suffix(a.type)}", a.type, a, b, c)
    return add(builder, dtype, multiply(builder, dtype, a, b), c)


def _instruction(inexact: str | None, signed: str | None, unsigned: str | None = None) -> Operation:
    """Return an operation that emits the LLVM instruction named for its kind of dtype."""

    def emit(builder: Builder, dtype: Type, *vectors: Value) -> Value:
        exact = signed if getattr(dtype, "signed", False) else unsigned or signed
        return getattr(builder, str(inexact if is_inexact(dtype) else exact))(*vectors)

    return emit


def _comparison(symbol: str) -> Operation:
    """Return an operation that compares lanes as NumPy does: NaN is unequal to everything."""

    def emit(builder: Builder, dtype: Type, a: Value, b: Value) -> Value:
        if is_inexact(dtype):
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if dtype in types.signed_domain else builder.icmp_unsigned
        return compare(symbol, a, b)

    return emit


def vector_among(operands: Sequence[Type]) -> Vector | None:
    """Return the operands' vector type if there is exactly one and the rest are numbers."""
    vectors = {one for one in operands if not isinstance(one, types.Number | types.Boolean)}
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, Vector) else None


def _define(
    function: Callable[..., object], operation: Operation, *, arity: int = 2, compares: bool = False
) -> None:
    """Register a Python operator with Numba, for vectors and for vectors with numbers."""

    def result(*operands: Type) -> Type:
        vector = vector_among(operands)
        return Vector(types.boolean, vector.lanes) if vector and compares else vector

    def generate(
        context: Context, builder: Builder, signature: Signature, args: Sequence[Value]
    ) -> Value:
        vector: Any = vector_among(signature.args)
        pairs = zip(args, signature.args, strict=True)
        vectors = [spread(context, builder, value, given, vector) for value, given in pairs]
        return operation(builder, vector.dtype, *vectors)

    typer = (lambda a: result(a)) if arity == 1 else (lambda a, b: result(a, b))
    extending.type_callable(function)(lambda _: typer)
    mixes = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    mixes += [(Vector, types.Boolean), (types.Boolean, Vector)]
    for operands in [(Vector,)] if arity == 1 else mixes:
        extending.lower_builtin(function, *operands)(generate)


for _name, _operation in {
    "add": add,
    "mul": multiply,
    "sub": _instruction("fsub", "sub"),
    "truediv": _instruction("fdiv", None),
    "and": _instruction(None, "and_"),
    "or": _instruction(None, "or_"),
    "xor": _instruction(None, "xor"),
    "lshift": _instruction(None, "shl"),
    "rshift": _instruction(None, "ashr", "lshr"),
}.items():
    _define(getattr(operator, f"__{_name}__"), _operation)
    _define(getattr(operator, f"__i{_name}__"), _operation)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)
_define(operator.neg, _instruction("fneg", "neg"), arity=1)
_define(operator.invert, _instruction(None, "not_"), arity=1)
