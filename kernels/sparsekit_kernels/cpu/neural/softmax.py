"""Softmax over runs of values, ``exp(x - max(x)) / sum(exp(x - max(x)))``, and its gradient.

The exponentials of many runs are taken together, so that short runs fill whole vectors too.
"""

from sparsekit_kernels.cpu.elementwise.exponential import exp
from sparsekit_kernels.runtime import Array, inline, kernel, run_rows, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.floats import load_before, store_before
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, load, select, store, times

_BLOCK_ENTRIES = 1024  # they stay in the first-level cache between passes
_LANES = 8
_EXP_LANES = 16


def softmax_runs(starts: Array, x: Array) -> Array:
    """Return the softmax of each ``x[starts[i]:starts[i + 1]]``, in float32 or float64."""
    out = empty(x.shape, x.dtype)
    run_rows(_softmax, starts, 3, x, out)
    return out


def softmax_gradient_runs(starts: Array, y: Array, grad: Array) -> Array:
    """Return ``y * (grad - sum(y * grad))`` in each run, where ``y`` is the softmax."""
    out = empty(y.shape, y.dtype)
    run_rows(_softmax_gradient, starts, 2, y, grad, out)
    return out


@inline
def _subtract_largest(x: Array, out: Array, first: int, end: int) -> None:
    """Set ``out[first:end]`` to ``x[first:end]`` minus its maximum.

    The maximum may miss a NaN, which still reaches the whole run through the sum.
    """
    largest = x[first]
    if end - first >= 2 * _LANES:
        maxima = load(x, end - _LANES, _LANES)
        for at in range(first, end - _LANES, _LANES):
            items = load(x, at, _LANES)
            maxima = select(items > maxima, items, maxima)
            keep_rolled()
        store(out, first, maxima)
        for lane in range(_LANES):
            largest = select(out[first + lane] > largest, out[first + lane], largest)
    else:
        for at in range(first + 1, end):
            largest = select(x[at] > largest, x[at], largest)
            keep_rolled()
    while first + _LANES <= end:
        store(out, first, load(x, first, _LANES) - largest)
        first += _LANES
        keep_rolled()
    for at in range(first, end):
        out[at] = x[at] - largest
        keep_rolled()


@inline
def _normalise(out: Array, first: int, end: int) -> None:
    """Divide ``out[first:end]`` by its sum, in place."""
    a = b = c = d = 0.0
    at = first
    while at + 4 <= end:
        a, b, c, d = a + out[at], b + out[at + 1], c + out[at + 2], d + out[at + 3]
        at += 4
        keep_rolled()
    for rest in range(at, end):
        a += out[rest]
        keep_rolled()
    scale = 1 / ((a + b) + (c + d))
    while first + _LANES <= end:
        store(out, first, load(out, first, _LANES) * scale)
        first += _LANES
        keep_rolled()
    for at in range(first, end):
        out[at] = times(scale, out[at])
        keep_rolled()


@kernel
def _softmax(start: int, stop: int, starts: Array, x: Array, out: Array) -> None:
    """Compute the softmax of runs ``start:stop``, in blocks that fit the cache."""
    while start < stop:
        row, position = start, widened(starts[start])
        while row < stop and starts[row] - position < _BLOCK_ENTRIES:
            if starts[row] < starts[row + 1]:
                _subtract_largest(x, out, widened(starts[row]), widened(starts[row + 1]))
            row += 1
        end = starts[row]
        while position < end:
            store_before(out, position, end, exp(load_before(out, position, end, _EXP_LANES)))
            position += _EXP_LANES
        for done in range(start, row):
            _normalise(out, widened(starts[done]), widened(starts[done + 1]))
        start = row


@kernel
def _softmax_gradient(
    start: int, stop: int, starts: Array, y: Array, grad: Array, out: Array
) -> None:
    """Compute `softmax_gradient_runs` for runs ``start:stop``."""
    for row in range(start, stop):
        mean = 0.0
        for at in range(starts[row], starts[row + 1]):
            mean += y[at] * grad[at]
        for at in range(starts[row], starts[row + 1]):
            out[at] = y[at] * (grad[at] - mean)
