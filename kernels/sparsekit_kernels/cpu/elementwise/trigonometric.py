"""sin, cos and tan, from polynomials for the sine and cosine of ``r = |x| - k * pi / 2``.

The range reduction is Cody and Waite's, with ``pi / 2`` split in three parts. Arguments for which
that is not accurate enough go to the C library.
"""

import math

from sparsekit_kernels.cpu.elementwise.precision import precision_of
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import inline
from sparsekit_kernels.runtime.simd.floats import fabs, from_bits, libm_where, polynomial, to_bits
from sparsekit_kernels.runtime.simd.intrinsics import multiply_add, select


@inline
def _reduce(x: Numeric) -> tuple[Numeric, Numeric, Numeric, Numeric]:
    """Return ``k`` in an integer's low bits, ``sin(r)``, ``cos(r)``, and where ``r`` is inexact.

    The first two steps of the subtraction are exact while ``k`` has at most half the bits of a
    float, and the third errs by about ``k * epsilon**2``. One comparison finds both the arguments
    that are too large for this and those so near a multiple of pi / 2 that the error matters.
    """
    precision = precision_of(x)
    shifted = multiply_add(fabs(x), 2 / math.pi, precision.rounder)
    k = shifted - precision.rounder
    r = multiply_add(k, -precision.half_pi[0], fabs(x))
    r = multiply_add(k, -precision.half_pi[1], r)
    r = multiply_add(k, -precision.half_pi[2], r)
    square = r * r
    sine = multiply_add(r * square, polynomial(square, precision.sin), r)
    cosine = multiply_add(square, polynomial(square, precision.cos), 1)
    return to_bits(shifted), sine, cosine, fabs(r) < x * x * precision.epsilon


@inline
def _times_sign(value: Numeric, x: Numeric) -> Numeric:
    """Negate ``value`` wherever the sign bit of ``x`` is set."""
    sign_bit = to_bits(x) ^ to_bits(fabs(x))
    return from_bits(to_bits(value) ^ sign_bit)


@inline
def _sine_in_quadrant(quarters: Numeric, sine: Numeric, cosine: Numeric) -> Numeric:
    """Return ``sin(r + quarters * pi / 2)``, given the sine and cosine of ``r``."""
    sign_bit = (quarters & 2) << (precision_of(sine).bits - 2)
    return from_bits(to_bits(select((quarters & 1) == 0, sine, cosine)) ^ sign_bit)


@inline
def sin(x: Numeric) -> Numeric:
    k, sine, cosine, is_unreliable = _reduce(x)
    return libm_where(is_unreliable, "sin", x, _times_sign(_sine_in_quadrant(k, sine, cosine), x))


@inline
def cos(x: Numeric) -> Numeric:
    k, sine, cosine, is_unreliable = _reduce(x)
    return libm_where(is_unreliable, "cos", x, _sine_in_quadrant(k + 1, sine, cosine))


@inline
def tan(x: Numeric) -> Numeric:
    k, sine, cosine, is_unreliable = _reduce(x)
    is_even = (k & 1) == 0
    ratio = select(is_even, sine, -cosine) / select(is_even, cosine, sine)
    return libm_where(is_unreliable, "tan", x, _times_sign(ratio, x))
