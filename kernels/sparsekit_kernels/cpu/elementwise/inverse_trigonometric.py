"""arctan, arcsin and arccos, each as the angle of a point in the first quadrant."""

import math

from sparsekit_kernels.cpu.elementwise.precision import precision_of
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import inline
from sparsekit_kernels.runtime.simd.floats import copysign, fabs, polynomial, sqrt
from sparsekit_kernels.runtime.simd.intrinsics import multiply_add, select

_TAN_EIGHTH_PI = math.sqrt(2) - 1


@inline
def _angle(y: Numeric, x: Numeric) -> Numeric:
    """Return ``arctan(y / x)`` for ``x, y >= 0``, as an offset from 0, pi / 4 or pi / 2."""
    precision = precision_of(y)
    is_flat, is_steep = y < x * _TAN_EIGHTH_PI, x < y * _TAN_EIGHTH_PI
    rise = select(is_flat, y, select(is_steep, -x, y - x))
    run = select(is_flat, x, select(is_steep, y, y + x))
    t = rise / run
    square = t * t
    offset = multiply_add(t * square, polynomial(square, precision.atan), t)
    lost = precision.half_pi[2]  # the rounding error of pi / 2
    angle = select(is_steep, offset + lost + math.pi / 2, offset + lost / 2 + math.pi / 4)
    return select(is_flat, offset, angle)


@inline
def _cosine_from_sine(size: Numeric) -> Numeric:
    """Return ``sqrt(1 - size**2)``, in the form that rounds least on each side of 0.5."""
    gap = 1 - size
    return sqrt(select(size < 0.5, multiply_add(-size, size, 1), multiply_add(size, gap, gap)))


@inline
def arctan(x: Numeric) -> Numeric:
    return copysign(_angle(fabs(x), 1.0), x)


@inline
def arcsin(x: Numeric) -> Numeric:
    return copysign(_angle(fabs(x), _cosine_from_sine(fabs(x))), x)


@inline
def arccos(x: Numeric) -> Numeric:
    angle = _angle(_cosine_from_sine(fabs(x)), fabs(x))
    return select(x < 0, math.pi - angle, angle)
