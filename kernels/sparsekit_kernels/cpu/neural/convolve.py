"""Sparse convolution: ``out[target, :] += x[source, :] @ weight[tap]`` for each pair of each tap.

Four pairs of one tap share every load of its weights, and their sums stay in vector registers.
A group that runs short repeats its last member, which stores the same sums twice. Columns are
padded to whole tiles, so one kernel serves all channel counts.
"""

import functools
from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.structure.locate import first_at_least
from sparsekit_kernels.csr import starts_of
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import (
    REGISTER_BYTES,
    keep_rolled,
    load,
    multiply_add,
    store,
    zeros,
)

BLOCK_ROWS = 256  # of the output, or pairs of a tap: what stays in the cache between passes

_TILE_BYTES = 2 * REGISTER_BYTES
_CHANNELS_PER_SLICE = 16  # input channels in one thread's share of a tap's gradient
_PRODUCTS_PER_WORK = 32


class Pairs(NamedTuple):
    """The (input site, output site) pairs that each tap of a convolution's weights connects.

    Tap ``t`` joins ``sources[p]`` to ``targets[p]``, for ``p`` in ``starts[t]:starts[t + 1]``.
    Within a tap both are strictly ascending, so the pairs serve in either direction.
    """

    starts: Array
    sources: Array
    targets: Array

    def reversed(self) -> "Pairs":
        """Return the pairs of the transposed convolution."""
        return Pairs(self.starts, self.targets, self.sources)


def convolve(pairs: Pairs, x: Array, weight: Array, bias: Array, count: int) -> Array:
    """Return the ``count`` output rows, for a ``weight`` of shape (taps, inputs, outputs)."""
    _, depth, width = weight.shape
    weight, bias = _pad_to_tiles(weight), _pad_to_tiles(bias)
    out = empty((count, len(bias)), x.dtype)
    work = (count + len(pairs.sources) * depth) * len(bias) // _PRODUCTS_PER_WORK
    rows_kernel = _convolve_kernel(_TILE_BYTES // x.itemsize)
    run(rows_kernel, count, work, *pairs, x, weight, bias, out, depth)
    return np.ascontiguousarray(out[:, :width])


def correlate(pairs: Pairs, x: Array, y: Array) -> Array:
    """Return ``x[sources].T @ y[targets]`` for each tap: the gradient of the weights."""
    taps, depth, width = len(pairs.starts) - 1, x.shape[1], y.shape[1]
    y, slices = _pad_to_tiles(y), -(-depth // _CHANNELS_PER_SLICE)
    out = np.zeros((taps, depth, y.shape[1]), x.dtype)
    shares = starts_of(np.diff(pairs.starts).repeat(slices))
    work = len(pairs.sources) * depth * y.shape[1] // _PRODUCTS_PER_WORK
    slices_kernel = _correlate_kernel(_TILE_BYTES // x.itemsize)
    run(slices_kernel, taps * slices, work, *pairs, x, y, out, depth, y.shape[1], offsets=shares)
    return np.ascontiguousarray(out[..., :width])


def _pad_to_tiles(array: Array) -> Array:
    """Pad the last axis with zeros to a whole number of register tiles."""
    missing = -array.shape[-1] % (_TILE_BYTES // array.itemsize)
    if missing:
        array = np.concatenate([array, np.zeros((*array.shape[:-1], missing), array.dtype)], -1)
    return np.ascontiguousarray(array)


@inline
def _four_clamped(first: int, stop: int) -> tuple[int, int, int, int]:
    """Return four consecutive positions, repeating ``stop - 1`` instead of passing it."""
    return first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)


@inline
def _row_starts(rows: Array, first: int, stop: int, width: int) -> tuple[int, int, int, int]:
    """Return the flat offsets of the four rows that ``rows`` lists from ``first`` on."""
    a, b, c, d = _four_clamped(first, stop)
    return rows[a] * width, rows[b] * width, rows[c] * width, rows[d] * width


@functools.cache
def _convolve_kernel(tile: int) -> Kernel:
    """Return the kernel of `convolve` for tiles of ``tile`` channels."""

    @kernel
    def convolve_rows(
        start: int,
        stop: int,
        starts: Array,
        sources: Array,
        targets: Array,
        x: Array,
        weight: Array,
        bias: Array,
        out: Array,
        depth: int,
    ) -> None:
        """Set ``out[start:stop]``, summing over taps and then over channels."""
        width = len(bias)
        for top in range(start, stop, BLOCK_ROWS):
            bottom = min(top + BLOCK_ROWS, stop)
            for row in range(top, bottom):
                for column in range(0, width, tile):
                    store(out, row * width + column, load(bias, column, tile))
            for tap in range(len(starts) - 1):
                first = first_at_least(targets, starts[tap], starts[tap + 1], top)
                end = first_at_least(targets, first, starts[tap + 1], bottom)
                for pair in range(first, end, 4):
                    x0, x1, x2, x3 = _row_starts(sources, pair, end, depth)
                    y0, y1, y2, y3 = _row_starts(targets, pair, end, width)
                    for column in range(0, width, tile):
                        sum0, sum1 = load(out, y0 + column, tile), load(out, y1 + column, tile)
                        sum2, sum3 = load(out, y2 + column, tile), load(out, y3 + column, tile)
                        for channel in range(depth):
                            shared = load(weight, (tap * depth + channel) * width + column, tile)
                            sum0 = multiply_add(x[x0 + channel], shared, sum0)
                            sum1 = multiply_add(x[x1 + channel], shared, sum1)
                            sum2 = multiply_add(x[x2 + channel], shared, sum2)
                            sum3 = multiply_add(x[x3 + channel], shared, sum3)
                            keep_rolled()
                        store(out, y0 + column, sum0)
                        store(out, y1 + column, sum1)
                        store(out, y2 + column, sum2)
                        store(out, y3 + column, sum3)

    return convolve_rows


@functools.cache
def _correlate_kernel(tile: int) -> Kernel:
    """Return the kernel of `correlate` for tiles of ``tile`` channels."""

    @kernel
    def correlate_slices(
        start: int,
        stop: int,
        starts: Array,
        sources: Array,
        targets: Array,
        x: Array,
        y: Array,
        out: Array,
        depth: int,
        width: int,
    ) -> None:
        """Accumulate into the zeroed ``out``. An item is one tap's slice of input channels."""
        slices = (depth + _CHANNELS_PER_SLICE - 1) // _CHANNELS_PER_SLICE
        for item in range(start, stop):
            tap, low = item // slices, item % slices * _CHANNELS_PER_SLICE
            high = min(low + _CHANNELS_PER_SLICE, depth)
            for first in range(starts[tap], starts[tap + 1], BLOCK_ROWS):
                end = min(first + BLOCK_ROWS, starts[tap + 1])
                for column in range(0, width, tile):
                    for channel in range(low, high, 4):
                        c0, c1, c2, c3 = _four_clamped(channel, high)
                        sum0 = sum1 = sum2 = sum3 = zeros(out, tile)
                        for pair in range(first, end):
                            shared = load(y, targets[pair] * width + column, tile)
                            row = sources[pair] * depth
                            sum0 = multiply_add(x[row + c0], shared, sum0)
                            sum1 = multiply_add(x[row + c1], shared, sum1)
                            sum2 = multiply_add(x[row + c2], shared, sum2)
                            sum3 = multiply_add(x[row + c3], shared, sum3)
                            keep_rolled()
                        corner = tap * depth * width + column
                        sum0 += load(out, corner + c0 * width, tile)
                        sum1 += load(out, corner + c1 * width, tile)
                        sum2 += load(out, corner + c2 * width, tile)
                        sum3 += load(out, corner + c3 * width, tile)
                        store(out, corner + c0 * width, sum0)
                        store(out, corner + c1 * width, sum1)
                        store(out, corner + c2 * width, sum2)
                        store(out, corner + c3 * width, sum3)

    return correlate_slices
