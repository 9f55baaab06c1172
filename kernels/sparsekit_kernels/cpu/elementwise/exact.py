"""The ufuncs whose results are specified to the last bit, as branch-free formulas.

The binary ones take vectors or plain numbers.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsekit_kernels.cpu.elementwise.loops import Formula
from sparsekit_kernels.runtime import by_type, inline
from sparsekit_kernels.runtime.simd import floats
from sparsekit_kernels.runtime.simd.intrinsics import plus, select, times


@inline
def _subtract(a: Any, b: Any) -> Any:
    return a - b


@inline
def _divide(a: Any, b: Any) -> Any:
    return a / b


@inline
def _maximum(a: Any, b: Any) -> Any:
    return select((a > b) | (a != a), a, b)


@inline
def _minimum(a: Any, b: Any) -> Any:
    return select((a < b) | (a != a), a, b)


@inline
def _equal(a: Any, b: Any) -> Any:
    return a == b


@inline
def _not_equal(a: Any, b: Any) -> Any:
    return a != b


@inline
def _less(a: Any, b: Any) -> Any:
    return a < b


@inline
def _less_equal(a: Any, b: Any) -> Any:
    return a <= b


@inline
def _greater(a: Any, b: Any) -> Any:
    return a > b


@inline
def _greater_equal(a: Any, b: Any) -> Any:
    return a >= b


@inline
def _logical_and(a: Any, b: Any) -> Any:
    return (a != 0) & (b != 0)


@inline
def _logical_or(a: Any, b: Any) -> Any:
    return (a != 0) | (b != 0)


@inline
def _logical_xor(a: Any, b: Any) -> Any:
    return (a != 0) ^ (b != 0)


@inline
def _logical_not(x: Any) -> Any:
    return x == 0


@inline
def _negative(x: Any) -> Any:
    return -x


@inline
def _square(x: Any) -> Any:
    return x * x


@by_type
def _absolute(x: np.dtype[Any]) -> Formula:
    return (lambda x: floats.fabs(x)) if x.kind == "f" else (lambda x: select(x < 0, -x, x))


@inline
def _sign(x: Any) -> Any:
    return select(x > 0, 1, select(x < 0, -1, x + 0))  # the sum turns -0.0 into 0.0


@inline
def _isnan(x: Any) -> Any:
    return x != x


@inline
def _isinf(x: Any) -> Any:
    return floats.fabs(x) == np.inf


@inline
def _isfinite(x: Any) -> Any:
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
    np.subtract: (_subtract, _NUMBERS),
    np.multiply: (times, _REALS),
    np.divide: (_divide, _REALS),
    np.maximum: (_maximum, _REALS),
    np.minimum: (_minimum, _REALS),
    np.equal: (_equal, _REALS),
    np.not_equal: (_not_equal, _REALS),
    np.less: (_less, _REALS),
    np.less_equal: (_less_equal, _REALS),
    np.greater: (_greater, _REALS),
    np.greater_equal: (_greater_equal, _REALS),
    np.logical_and: (_logical_and, _REALS),
    np.logical_or: (_logical_or, _REALS),
    np.logical_xor: (_logical_xor, _REALS),
    np.logical_not: (_logical_not, _REALS),
    np.negative: (_negative, _NUMBERS),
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
