"""The ufuncs whose results are specified to the last bit, as branch-free formulas.

The binary ones take vectors or plain numbers.
"""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsekit_kernels.cpu.elementwise.loops import Formula
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import by_type, inline
from sparsekit_kernels.runtime.simd import floats
from sparsekit_kernels.runtime.simd.intrinsics import plus, select, times


@inline
def _maximum(a: Numeric, b: Numeric) -> Numeric:
    return select((a > b) | (a != a), a, b)


@inline
def _minimum(a: Numeric, b: Numeric) -> Numeric:
    return select((a < b) | (a != a), a, b)


@inline
def _logical_and(a: Numeric, b: Numeric) -> Numeric:
    return (a != 0) & (b != 0)


@inline
def _logical_or(a: Numeric, b: Numeric) -> Numeric:
    return (a != 0) | (b != 0)


@inline
def _logical_xor(a: Numeric, b: Numeric) -> Numeric:
    return (a != 0) ^ (b != 0)


@inline
def _logical_not(x: Numeric) -> Numeric:
    return x == 0


@inline
def _square(x: Numeric) -> Numeric:
    return x * x


@by_type
def _absolute(x: np.dtype[Any]) -> Formula:
    return (lambda x: floats.fabs(x)) if x.kind == "f" else (lambda x: select(x < 0, -x, x))


@inline
def _sign(x: Numeric) -> Numeric:
    return select(x > 0, 1, select(x < 0, -1, x + 0))  # the sum turns -0.0 into 0.0


@inline
def _isnan(x: Numeric) -> Numeric:
    return x != x


@inline
def _isinf(x: Numeric) -> Numeric:
    return floats.fabs(x) == np.inf


@inline
def _isfinite(x: Numeric) -> Numeric:
    return floats.fabs(x) < np.inf


@by_type
def _deg2rad(x: np.dtype[Any]) -> Formula:
    degree = np.deg2rad(x.type(1))  # as NumPy rounds it
    return lambda x: x * degree


@by_type
def _rad2deg(x: np.dtype[Any]) -> Formula:
    radian = np.rad2deg(x.type(1))
    return lambda x: x * radian


_FLOATS, _NUMBERS, _REALS = "f", "iuf", "biuf"

# Each ufunc's formula, and the kinds of dtype for which it holds.
_FORMULAS: dict[np.ufunc, tuple[Formula, str]] = {
    np.add: (plus, _REALS),
    np.subtract: (operator.sub, _NUMBERS),
    np.multiply: (times, _REALS),
    np.divide: (operator.truediv, _REALS),
    np.maximum: (_maximum, _REALS),
    np.minimum: (_minimum, _REALS),
    np.equal: (operator.eq, _REALS),
    np.not_equal: (operator.ne, _REALS),
    np.less: (operator.lt, _REALS),
    np.less_equal: (operator.le, _REALS),
    np.greater: (operator.gt, _REALS),
    np.greater_equal: (operator.ge, _REALS),
    np.logical_and: (_logical_and, _REALS),
    np.logical_or: (_logical_or, _REALS),
    np.logical_xor: (_logical_xor, _REALS),
    np.logical_not: (_logical_not, _REALS),
    np.negative: (operator.neg, _NUMBERS),
    np.square: (_square, _NUMBERS),
    np.absolute: (_absolute, _NUMBERS),
    np.sign: (_sign, _NUMBERS),
    np.sqrt: (floats.sqrt, _FLOATS),
    np.floor: (floats.floor, _FLOATS),
    np.ceil: (floats.ceil, _FLOATS),
    np.rint: (floats.rint, _FLOATS),
    np.trunc: (floats.trunc, _FLOATS),
    np.isnan: (_isnan, _FLOATS),
    np.isinf: (_isinf, _FLOATS),
    np.isfinite: (_isfinite, _FLOATS),
    np.deg2rad: (_deg2rad, _FLOATS),
    np.rad2deg: (_rad2deg, _FLOATS),
}

# Small arrays go to NumPy, so kernels must break a tie of 0.0 and -0.0 as it does on this machine.
# On x86 it takes the second operand. On Arm it takes -0.0 for the lesser, as these formulas do.
_ORDERING_ZEROS: dict[np.ufunc, Formula] = {np.maximum: floats.maximum, np.minimum: floats.minimum}
NUMPY_ORDERS_ZEROS = not np.signbit(np.maximum([0.0, -0.0], [-0.0, 0.0])).any()


def formula_for(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Formula | None:
    """Return the formula of ``ufunc`` for ``dtype``, or None, as for float16 and long double."""
    formula, kinds = _FORMULAS.get(ufunc, (None, ""))
    if NUMPY_ORDERS_ZEROS and dtype.kind == "f":
        formula = _ORDERING_ZEROS.get(ufunc, formula)
    return formula if dtype.kind in kinds and dtype.type not in (np.half, np.longdouble) else None


def scalar_function(ufunc: np.ufunc, dtype: DTypeLike) -> Formula | None:
    """Return the function that a kernel calls for ``ufunc`` of two numbers of ``dtype``, or None.

    Its value equals NumPy's once it is stored in an array of NumPy's result dtype.
    """
    if ufunc in (np.add, np.subtract):  # which treat the parts of a complex number as reals
        dtype = np.dtype(dtype).type(0).real.dtype
    return formula_for(ufunc, np.dtype(dtype)) if ufunc.nin == 2 else None
