"""The vector arithmetic of every iterative method, in three kernels.

The arrays of a call are C-contiguous and of one float or complex dtype. A *basis* holds a vector in
each row. Sums run over blocks of a fixed length, so their bits do not depend on the threads, and
come back as NumPy's doubles. Callers silence NumPy's floating-point warnings.
"""

from typing import Any

import numpy as np

from sparsekit_kernels.runtime import Array, by_type, kernel, run
from sparsekit_kernels.runtime.simd.floats import load_before, store_before
from sparsekit_kernels.runtime.simd.intrinsics import multiply_add, total, zeros

_BLOCK = 1024
_LANES = 16
_ROWS_AT_ONCE = 4  # of a basis: as many streams as the prefetcher follows well

_WIDE = {np.dtype(code): np.dtype(wide) for code, wide in zip("fdFD", "ddDD", strict=True)}
# A sum of squares above this has lost nothing to underflow.
_SAFE_SQUARE = {dtype: float(np.finfo(dtype).tiny / np.finfo(dtype).eps ** 2) for dtype in _WIDE}


def axpby(
    out: Array,
    a: Any,
    x: Array,
    b: Any = 0,
    y: Array | None = None,
    c: Any = 0,
    z: Array | None = None,
    *,
    weights: Array | None = None,
    against: Array | None = None,
) -> Any:
    """Set ``out = weights * (a * x + b * y) + c * z``, and return ``dot(against, out)`` if asked.

    ``out`` may be any of the other vectors.
    """
    number, absent, blocks = out.dtype.type, out[:0], -(-out.size // _BLOCK)
    sums = np.empty(0 if against is None else blocks, _WIDE[out.dtype])
    run(
        _axpby,
        blocks,
        out.size,
        out,
        number(a),
        x,
        number(b),
        absent if y is None else y,
        number(c),
        absent if z is None else z,
        absent if weights is None else weights,
        absent if against is None else against,
        sums,
    )
    return None if against is None else np.add.reduce(sums)


def axpby_norm(out: Array, *terms: Any) -> Any:
    """`axpby`, which returns the norm of ``out``."""
    return _root(axpby(out, *terms, against=out), out)


def dot(x: Array, y: Array) -> Any:
    """``sum(conj(x) * y)``."""
    return gemv_h(x, y)[0]


def norm(x: Array) -> Any:
    return _root(dot(x, x), x) if x.size else np.float64(0)


def _root(square: Any, x: Array) -> Any:
    """The norm of ``x``, from a sum of its squares that may have overflowed or underflowed."""
    if _SAFE_SQUARE[x.dtype] < square.real < np.inf:
        return np.sqrt(square.real)
    sizes = np.abs(x).astype(np.float64)
    largest = sizes.max(initial=0)
    return largest * np.sqrt(np.square(sizes / largest).sum()) if 0 < largest < np.inf else largest


def gemv_h(basis: Array, x: Array) -> Array:
    """``conj(basis) @ x``, for vectors that are not empty."""
    count, blocks = basis.size // x.size, -(-x.size // _BLOCK)
    sums = np.empty((count, blocks), _WIDE[x.dtype])
    run(_gemv_h, blocks, basis.size, basis, x, count, sums)
    products: Array = np.add.reduce(sums, axis=1)
    return products


def gemv(out: Array, coefficients: Array, basis: Array, *, adds: bool = False) -> None:
    """Set ``out``, a vector or another basis, to ``coefficients @ basis``, or add that to it."""
    count, length = basis.shape
    factors = np.ascontiguousarray(coefficients, out.dtype)
    work = factors.size * length // (1 if factors.ndim == 1 else 4)
    run(_gemv, -(-length // _BLOCK), work, out, factors, basis, count, length, adds)


def _real_dot(x: Array, x_at: int, y: Array, y_at: int, length: int) -> Any:
    sums = zeros(x, _LANES)
    for at in range(0, length, _LANES):
        left = load_before(x, x_at + at, x_at + length, _LANES)
        sums = multiply_add(left, load_before(y, y_at + at, y_at + length, _LANES), sums)
    return total(sums)


def _complex_dot(x: Array, x_at: int, y: Array, y_at: int, length: int) -> Any:
    result = 0j
    for at in range(length):
        result += x[x_at + at].conjugate() * y[y_at + at]
    return result


@by_type
def _dot(x: Any, x_at: Any, y: Any, y_at: Any, length: Any) -> Any:
    return _complex_dot if x.kind == "c" else _real_dot


@kernel
def _axpby(
    start: int,
    stop: int,
    out: Array,
    a: Any,
    x: Array,
    b: Any,
    y: Array,
    c: Any,
    z: Array,
    weights: Array,
    against: Array,
    sums: Array,
) -> None:
    for block in range(start, stop):
        first, end = block * _BLOCK, min((block + 1) * _BLOCK, len(out))
        for at in range(first, end, _LANES):
            value = load_before(x, at, end, _LANES) * a
            if len(y):
                value = multiply_add(b, load_before(y, at, end, _LANES), value)
            if len(weights):
                value = value * load_before(weights, at, end, _LANES)
            if len(z):
                value = multiply_add(c, load_before(z, at, end, _LANES), value)
            store_before(out, at, end, value)
        if len(sums):
            sums[block] = _dot(against, first, out, first, end - first)


@kernel
def _gemv_h(start: int, stop: int, basis: Array, x: Array, count: int, sums: Array) -> None:
    blocks = (len(x) + _BLOCK - 1) // _BLOCK
    for row in range(count):
        for block in range(start, stop):
            first = block * _BLOCK
            length = min(_BLOCK, len(x) - first)
            sums[row * blocks + block] = _dot(basis, row * len(x) + first, x, first, length)


@kernel
def _gemv(
    start: int,
    stop: int,
    out: Array,
    factors: Array,
    basis: Array,
    count: int,
    length: int,
    adds: bool,
) -> None:
    for block in range(start, stop):
        first, end = block * _BLOCK, min((block + 1) * _BLOCK, length)
        for result in range(len(out) // length):
            target = result * length
            for top in range(0, count, _ROWS_AT_ONCE):
                for at in range(first, end, _LANES):
                    sums = zeros(out, _LANES)
                    if top or adds:
                        sums = load_before(out, target + at, target + end, _LANES)
                    for row in range(top, min(top + _ROWS_AT_ONCE, count)):
                        term = load_before(basis, row * length + at, row * length + end, _LANES)
                        sums = multiply_add(factors[result * count + row], term, sums)
                    store_before(out, target + at, target + end, sums)
