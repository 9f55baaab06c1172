"""The residual ``b - A @ x`` in extra precision, the size of its terms, and the backward error.

Near a solution the terms of a row cancel, so a plain sum would hold only rounding errors. Here each
product is split into a part that is exact and a small rest (Dekker, 1971), and the rounding error
of each addition is kept (Knuth's two-sum). That gives about 79 bits, for O(nnz) work.
"""

from typing import Any

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, by_type, inline, kernel, run, run_rows
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, zero

_SPLITTER = 2.0**27 + 1
_EPSILON = 2.0**-52
_UNDERFLOW = float(np.finfo(np.float64).tiny) / _EPSILON


def residual_and_sizes(
    a: CsrMatrix, x: Array, b: Array, is_plain: bool = False
) -> tuple[Array, Array]:
    """Return ``b - a @ x`` and ``abs(b) + abs(a) @ abs(x)``, for each row of ``x`` and ``b``.

    The matrix is square, and all values are of one dtype, float64 or complex128. The magnitude of
    a complex number is taken as the sum of those of its parts. A plain residual is in double
    precision alone: enough to show a small backward error, but not the error of ``x``.
    """
    residual, sizes = empty(b.shape, b.dtype), empty(b.shape, np.dtype(float))
    count = b.size // max(a.height, 1)
    arguments = a.indices, a.values, x, b, count, is_plain, residual, sizes
    run_rows(_residual, a.indptr, count if is_plain else 3 * count, *arguments)
    return residual, sizes


def backward_errors(residual: Array, sizes: Array, b: Array) -> Array:
    """Return the least relative change of each entry of the system that makes each solution exact.

    This is the measure of Oettli and Prager, which does not depend on units. Where the solution is
    zero by cancellation, a row without a load holds only rounding errors of the others. So such a
    row counts as no smaller than those errors. The error is infinite in the place of NaN.
    """
    errors = np.empty(b.shape[:-1])
    run(_backward_errors, errors.size, 2 * b.size, residual, sizes, b, b.shape[-1], errors)
    return errors


@inline
def _leading_half(x: float) -> float:
    """Round to 26 bits, so that the product of two such numbers is exact."""
    scaled = x * _SPLITTER
    return scaled - (scaled - x)


@inline
def _minus_real_product(high: float, low: float, a: float, x: float) -> tuple[float, float]:
    a_half, x_half = _leading_half(a), _leading_half(x)
    exact, rest = a_half * x_half, a_half * (x - x_half) + (a - a_half) * x
    total = high - exact
    change = total - high
    return total, low + ((high - (total - change)) - (exact + change) - rest)


def _minus_complex_product(high: complex, low: complex, a: complex, x: complex) -> Any:
    real, real_low = _minus_real_product(high.real, low.real, a.real, x.real)
    real, real_low = _minus_real_product(real, real_low, -a.imag, x.imag)
    imag, imag_low = _minus_real_product(high.imag, low.imag, a.real, x.imag)
    imag, imag_low = _minus_real_product(imag, imag_low, a.imag, x.real)
    return complex(real, imag), complex(real_low, imag_low)


@by_type
def _minus_product(high: Any, low: Any, a: Any, x: Any) -> Any:
    """Subtract ``a * x`` from the unevaluated sum ``high + low``, and return such a sum."""
    if a.kind == "c":
        return _minus_complex_product
    return lambda high, low, a, x: _minus_real_product(high, low, a, x)


@by_type
def magnitude(x: Any) -> Any:
    """Return ``abs(x)``, or for a complex number the cheaper sum of its parts' magnitudes."""
    return (lambda x: abs(x.real) + abs(x.imag)) if x.kind == "c" else lambda x: abs(x)


@kernel
def _residual(
    start: int,
    stop: int,
    indptr: Array,
    indices: Array,
    values: Array,
    x: Array,
    b: Array,
    count: int,
    is_plain: bool,
    residual: Array,
    sizes: Array,
) -> None:
    for vector in range(count):
        base = vector * (len(indptr) - 1)
        for row in range(start, stop):
            high, low, size = b[base + row], zero(b), magnitude(b[base + row])
            for entry in range(indptr[row], indptr[row + 1]):
                factor = x[base + indices[entry]]
                if is_plain:
                    high -= values[entry] * factor
                else:
                    high, low = _minus_product(high, low, values[entry], factor)
                size += magnitude(values[entry]) * magnitude(factor)
                keep_rolled()
            residual[base + row], sizes[base + row] = high + low, size


@kernel
def _backward_errors(
    start: int, stop: int, residual: Array, sizes: Array, b: Array, length: int, errors: Array
) -> None:
    """Compute `backward_errors` for a range of vectors."""
    for vector in range(start, stop):
        first, largest, worst = vector * length, 0.0, 0.0
        for at in range(first, first + length):
            largest = max(largest, sizes[at])
        for at in range(first, first + length):
            floor = _UNDERFLOW if b[at] != 0 else _EPSILON * largest
            error = abs(residual[at]) / (sizes[at] + floor)
            worst = max(worst, error if error == error else np.inf)
        errors[vector] = worst
