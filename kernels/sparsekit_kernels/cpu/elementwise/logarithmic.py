"""log, log1p and the inverse hyperbolic functions, from ``log(x) = k * ln 2 + log1p(f)``."""

import math

import numpy as np

from sparsekit_kernels.cpu.elementwise.precision import precision_of
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import inline
from sparsekit_kernels.runtime.simd.floats import (
    any_lane,
    copysign,
    fabs,
    from_bits,
    polynomial,
    sqrt,
    to_bits,
)
from sparsekit_kernels.runtime.simd.intrinsics import multiply_add, select

_LN2 = math.log(2)
_CARRY = 2 - math.sqrt(2)  # added to a fraction, carries into the exponent from sqrt(2) on


@inline
def _nearest_power(x: Numeric) -> tuple[Numeric, Numeric]:
    """Return ``k = round(log2(x))`` as a float, and as an integer in the exponent field."""
    precision = precision_of(x)
    unit = 1 << precision.fraction_bits
    biased = (to_bits(x) + np.int64(_CARRY * unit)) >> precision.fraction_bits
    # The floats from `unit` on are the whole numbers. AVX2 has no other way from int64 to float64.
    shifted = from_bits(biased + (precision.bias + precision.fraction_bits) * unit)
    return shifted - (unit + precision.bias), (biased - precision.bias) << precision.fraction_bits


@inline
def _combine(k: Numeric, f: Numeric) -> Numeric:
    """Return ``k * ln 2 + log1p(f)``, using ``log1p(f) = 2 * atanh(s)`` for ``s = f / (2 + f)``."""
    s = f / (2 + f)
    square = s * s
    # The leading term 2s is written f - s * f, which leaves the rounding of s to a small term.
    rest = multiply_add(square, polynomial(square, precision_of(f).log), -f)
    return multiply_add(k, _LN2, multiply_add(s, rest, f))


@inline
def log(x: Numeric) -> Numeric:
    precision = precision_of(x)
    is_subnormal = x < precision.smallest_normal
    normal = select(is_subnormal, x * (1 / precision.epsilon), x)
    k, exponent = _nearest_power(normal)
    k = select(is_subnormal, k - precision.fraction_bits, k)
    result = _combine(k, from_bits(to_bits(normal) - exponent) - 1)
    at_the_ends = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, at_the_ends)


@inline
def log1p(x: Numeric) -> Numeric:
    precision = precision_of(x)
    k, exponent = _nearest_power(1 + x)
    scale = from_bits((precision.bias << precision.fraction_bits) - exponent)  # 2**-k
    # (1 + x) * scale - 1, in an order that keeps the low bits of x
    result = copysign(_combine(k, multiply_add(x, scale, scale - 1)), x)
    is_extreme = ~((x > -1) & (x < 1 / precision.smallest_normal))
    if any_lane(is_extreme):
        result = select(is_extreme, log(1 + x), result)
    return result


@inline
def _log1p_or_log_twice(excess: Numeric, x: Numeric) -> Numeric:
    """Return ``log1p(excess)``, or ``log(2x)`` for large ``x``, where ``excess`` may overflow."""
    is_large = x > 1 / precision_of(x).epsilon
    result = log1p(select(is_large, x, excess))
    return select(is_large, result + _LN2, result)


@inline
def arcsinh(x: Numeric) -> Numeric:
    size, square = fabs(x), x * x
    return copysign(_log1p_or_log_twice(size + square / (1 + sqrt(1 + square)), size), x)


@inline
def arccosh(x: Numeric) -> Numeric:
    t = select(x < 1, math.nan, x - 1)
    return _log1p_or_log_twice(t + sqrt(multiply_add(t, t, t + t)), x)


@inline
def arctanh(x: Numeric) -> Numeric:
    size = fabs(x)
    return copysign(0.5 * log1p((size + size) / (1 - size)), x)
