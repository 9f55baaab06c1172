"""Vector arithmetic for the iterative methods: axpby, dot products and matrix-vector products.

The arrays of a call are C-contiguous and share one float or complex dtype. A *basis* holds one
vector in each row. Sums run over blocks of a fixed length, so they are bit-identical for any number
of threads, and are returned in double precision. Callers silence NumPy's floating-point warnings.
"""

import math
from collections.abc import Callable

import numpy as np

from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, by_type, kernel, launch, run
from sparsekit_kernels.runtime.compile.ir import Type
from sparsekit_kernels.runtime.simd.floats import load_before, store_before
from sparsekit_kernels.runtime.simd.intrinsics import multiply_add, total, zeros

_BLOCK = 1024
_FEW_BLOCKS = 32
_LANES = 16
_ROWS_AT_ONCE = 4  # basis vectors read together: as many streams as the prefetcher follows well

_DOUBLE = {np.dtype(code): np.dtype(wide) for code, wide in zip("fdFD", "ddDD", strict=True)}
# For each dtype: what converts a coefficient, an absent vector, and absent sums.
_TYPES = {
    dtype: (
        {"d": float, "D": complex}.get(dtype.char, dtype.type),
        np.empty(0, dtype),
        np.empty(0, wide),
    )
    for dtype, wide in _DOUBLE.items()
}
# A sum of squares above this has lost nothing to underflow.
_SAFE_SQUARE = {dtype: float(np.finfo(dtype).tiny / np.finfo(dtype).eps ** 2) for dtype in _DOUBLE}


def axpby(
    out: Array,
    a: Numeric,
    x: Array,
    b: Numeric = 0,
    y: Array | None = None,
    c: Numeric = 0,
    z: Array | None = None,
    *,
    weights: Array | None = None,
    against: Array | None = None,
) -> Numeric:
    """Set ``out = weights * (a * x + b * y) + c * z``, and return ``dot(against, out)`` if asked.

    ``out`` may be any of the other vectors.
    """
    dtype, blocks = out.dtype, -(-out.size // _BLOCK)
    number, absent, wide = _TYPES[dtype]
    sums = wide if against is None else np.empty(blocks, wide.dtype)
    args = (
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
    launch(_axpby, blocks, out.size, args)
    return None if against is None else _sum_of_blocks(sums)


def _sum_of_blocks(sums: Array) -> Numeric:
    """Add up the blocks' sums. Python adds a few sooner than NumPy does."""
    if len(sums) == 1:
        return sums[0]
    return sums.dtype.type(sum(sums.tolist())) if len(sums) <= _FEW_BLOCKS else np.add.reduce(sums)


def axpby_norm(out: Array, *terms: Numeric) -> np.float64:
    """Call `axpby`, and return the 2-norm of ``out``, computed in the same pass."""
    return _norm_from_square(axpby(out, *terms, against=out), out)


def advance(x: Array, r: Array, step: Numeric, p: Array, q: Array) -> np.float64:
    """Add ``step * p`` to ``x`` and subtract ``step * q`` from ``r``; return the norm of ``r``."""
    blocks = -(-len(x) // _BLOCK)
    number, _, wide = _TYPES[x.dtype]
    sums = np.empty(blocks, wide.dtype)
    launch(_advance, blocks, 2 * len(x), (x, r, number(step), p, q, sums))
    return _norm_from_square(_sum_of_blocks(sums), r)


def dot(x: Array, y: Array) -> Numeric:
    """Return ``sum(conj(x) * y)``."""
    blocks = -(-x.size // _BLOCK)
    sums = np.empty(blocks, _DOUBLE[x.dtype])
    launch(_gemv_h, blocks, x.size, (x, y, 1, sums))
    return _sum_of_blocks(sums)


def norm(x: Array) -> np.float64:
    """Return the 2-norm of ``x``, without overflow or underflow in the squares."""
    return _norm_from_square(dot(x, x), x) if x.size else np.float64(0)


def _norm_from_square(square: complex, x: Array) -> np.float64:
    """Return the norm of ``x`` from its sum of squares; rescale if that sum is out of range."""
    if _SAFE_SQUARE[x.dtype] < square.real < np.inf:
        return np.float64(math.sqrt(square.real))
    sizes = np.abs(x).astype(np.float64)
    largest: np.float64 = sizes.max(initial=0)
    return largest * np.sqrt(np.square(sizes / largest).sum()) if 0 < largest < np.inf else largest


def gemv_h(basis: Array, x: Array) -> Array:
    """Return ``conj(basis) @ x``. The vectors must not be empty."""
    count, blocks = basis.size // x.size, -(-x.size // _BLOCK)
    sums = np.empty((count, blocks), _DOUBLE[x.dtype])
    run(_gemv_h, blocks, basis.size, basis, x, count, sums)
    products: Array = np.add.reduce(sums, axis=1)
    return products


def gemv(out: Array, coefficients: Array, basis: Array, *, adds: bool = False) -> None:
    """Set ``out``, a vector or another basis, to ``coefficients @ basis``, or add that to it."""
    count, length = basis.shape
    factors = np.ascontiguousarray(coefficients, out.dtype)
    work = factors.size * length // (1 if factors.ndim == 1 else 4)
    run(_gemv, -(-length // _BLOCK), work, out, factors, basis, count, length, adds)


def _real_dot(x: Array, x_at: int, y: Array, y_at: int, length: int) -> Numeric:
    sums = zeros(x, _LANES)
    for at in range(0, length, _LANES):
        left = load_before(x, x_at + at, x_at + length, _LANES)
        sums = multiply_add(left, load_before(y, y_at + at, y_at + length, _LANES), sums)
    return total(sums)


def _complex_dot(x: Array, x_at: int, y: Array, y_at: int, length: int) -> Numeric:
    result = 0j
    for at in range(length):
        result += x[x_at + at].conjugate() * y[y_at + at]
    return result


@by_type
def _dot(x: Type, x_at: Type, y: Type, y_at: Type, length: Type) -> Callable[..., Numeric]:
    return _complex_dot if x.kind == "c" else _real_dot


@kernel
def _axpby(
    start: int,
    stop: int,
    out: Array,
    a: Numeric,
    x: Array,
    b: Numeric,
    y: Array,
    c: Numeric,
    z: Array,
    weights: Array,
    against: Array,
    sums: Array,
) -> None:
    """Compute `axpby` on a range of blocks. An empty array stands for an absent argument."""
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
def _advance(
    start: int, stop: int, x: Array, r: Array, step: Numeric, p: Array, q: Array, sums: Array
) -> None:
    """Compute `advance` on a range of blocks."""
    for block in range(start, stop):
        first, end = block * _BLOCK, min((block + 1) * _BLOCK, len(x))
        for at in range(first, end):
            x[at] = multiply_add(step, p[at], x[at])
        for at in range(first, end):
            r[at] = multiply_add(-step, q[at], r[at])
        sums[block] = _dot(r, first, r, first, end - first)


@kernel
def _gemv_h(start: int, stop: int, basis: Array, x: Array, count: int, sums: Array) -> None:
    """Store the dot product of ``x`` with each basis vector, block by block, in ``sums``."""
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
    """Compute `gemv` on a range of blocks of columns."""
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
