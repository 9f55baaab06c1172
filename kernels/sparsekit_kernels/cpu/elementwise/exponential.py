"""exp, expm1 and the hyperbolic functions, from ``exp(x) = 2**k * (1 + expm1(r))``.

The range reduction ``r = x - k * ln 2`` is Cody and Waite's, with ``ln 2`` split in two parts. A
polynomial then gives ``expm1(r)``.
"""

import math

from sparsekit_kernels.cpu.elementwise.precision import precision_of
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import inline
from sparsekit_kernels.runtime.simd.floats import copysign, fabs, from_bits, polynomial, to_bits
from sparsekit_kernels.runtime.simd.intrinsics import multiply_add, select

_LN2 = math.log(2)
_SATURATION = 40.0  # exp(-40) vanishes beside 1, even in float64


@inline
def _reduce(x: Numeric) -> tuple[Numeric, Numeric]:
    """Return ``k = round(x / ln 2)`` in the low bits of an integer, and ``expm1(x - k * ln 2)``."""
    precision = precision_of(x)
    shifted = multiply_add(x, 1 / _LN2, precision.rounder)
    k = shifted - precision.rounder
    r = multiply_add(k, -precision.ln2[1], multiply_add(k, -precision.ln2[0], x))
    return to_bits(shifted), multiply_add(r * r, polynomial(r, precision.expm1), r)


@inline
def _power_of_two(k: Numeric) -> Numeric:
    """Return ``2**k`` by writing the exponent field."""
    precision = precision_of(from_bits(k))
    return from_bits((k + precision.bias) << precision.fraction_bits)


@inline
def _clamp(x: Numeric, low: float) -> Numeric:
    """Limit ``x`` to between ``low`` and just past where ``exp(x) / 2`` overflows. NaN stays."""
    high = (precision_of(x).bias + 2.25) * _LN2
    x = select(x > high, high, x)
    return select(x < low, low, x)


@inline
def _quarter_expm1(x: Numeric) -> Numeric:
    """Return ``expm1(x) / 4``, which overflows later than expm1. It is inexact if subnormal."""
    k, excess = _reduce(_clamp(x, -_SATURATION))
    scale = _power_of_two(k - 2)
    return multiply_add(scale, excess, scale - 0.25)


@inline
def exp(x: Numeric) -> Numeric:
    precision = precision_of(x)
    k, excess = _reduce(_clamp(x, -(precision.bias + precision.fraction_bits + 1) * _LN2))
    # Two factors reach the subnormals and infinity, which one exponent field cannot.
    scale = _power_of_two(k >> 1)
    return multiply_add(scale, excess, scale) * _power_of_two(k - (k >> 1))


@inline
def expm1(x: Numeric) -> Numeric:
    return select(fabs(x) < precision_of(x).epsilon / 2, x, 4 * _quarter_expm1(x))


@inline
def sinh(x: Numeric) -> Numeric:
    """Return ``(t + t / (t + 1)) / 2`` for ``t = expm1(|x|)``, signed; nothing cancels in it."""
    quarter = _quarter_expm1(fabs(x))
    half = quarter + quarter
    return select(fabs(x) < precision_of(x).epsilon, x, copysign(half + quarter / (half + 0.5), x))


@inline
def cosh(x: Numeric) -> Numeric:
    half_exp = multiply_add(_quarter_expm1(fabs(x)), 2, 0.5)
    return half_exp + 0.25 / half_exp


@inline
def tanh(x: Numeric) -> Numeric:
    """Return ``t / (t + 2)`` for ``t = expm1(2|x|)``, with the sign of ``x``."""
    twice = 2 * fabs(x)
    k, excess = _reduce(select(twice > _SATURATION, _SATURATION, twice))
    scale = _power_of_two(k)
    t = multiply_add(scale, excess, scale - 1)
    return copysign(t / (t + 2), x)
