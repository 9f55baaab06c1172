"""The inner step of a dense matrix product, on sums that stay in vector registers."""

from collections.abc import Sequence
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from sparsekit_kernels.runtime.compile.ir import (
    I64,
    Builder,
    Context,
    Definition,
    Type,
    Value,
    intrinsic,
)
from sparsekit_kernels.runtime.simd import vector as vectors
from sparsekit_kernels.runtime.simd.intrinsics import emit_load, lanewise
from sparsekit_kernels.runtime.simd.vector import Vector, shuffle


def register_file_bytes() -> int:
    """Return the total size of the vector registers of the machine that kernels are built for."""
    features = cpu_target.target_context.codegen().magic_tuple()[2]
    return 2048 if "+avx512f" in features else 512


def _with_signs(builder: Builder, parts: Value, signs: list[float]) -> Value:
    """Emit the product of each complex number's two parts with two signs."""
    return builder.fmul(parts, parts.type(signs * (parts.type.count // 2)))


def _conjugate(builder: Builder, dtype: Type, x: Value) -> Value:
    """Emit the conjugate of a vector, which for a real one is itself."""
    return _with_signs(builder, x, [1.0, -1.0]) if isinstance(dtype, types.Complex) else x


@intrinsic
def conjugate(_: Any, x: Type) -> Definition:
    """Return the complex conjugate of a vector or a number."""
    return lanewise(_conjugate, x)


@intrinsic
def add_outer(_: Any, vector: Type, span: Type, at: Type, stride: Type, sums: Type) -> Definition:
    """Return the tuple of ``sums[j] + vector * span[at + j * stride]``."""

    def generate(context: Context, builder: Builder, _: Any, args: Sequence[Value]) -> Value:
        terms, count = [args[0]], args[0].type.count
        if isinstance(vector.dtype, types.Complex):  # which times i, for each imaginary part
            swapped = shuffle(builder, args[0], args[0], [part ^ 1 for part in range(count)])
            terms.append(_with_signs(builder, swapped, [-1.0, 1.0]))
        results = cgutils.unpack_tuple(builder, args[4])
        for register in range(sums.count):
            position = builder.add(args[2], builder.mul(args[3], I64(register)))
            parts = emit_load(context, builder, Vector(vector.dtype, 1), args[1], position)
            for part, term in enumerate(terms):
                factor = shuffle(builder, parts, parts, [part] * count)
                operands = term, factor, results[register]
                results[register] = vectors.multiply_add(builder, types.float64, *operands)
        return context.make_tuple(builder, sums, results)

    return sums(vector, span, types.intp, types.intp, sums), generate
