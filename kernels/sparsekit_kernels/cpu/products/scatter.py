"""Multiply by a transpose without forming it: ``out[indices[p]] += values[p] * dense[i]``.

``p`` runs over the entries of row ``i``. The rows are cut into *parts*, each of which adds into a
result of its own, row after row. `add_parts` then adds those up, also in order. Columns may be in
any order, and may repeat. The cost is O(entries + parts * columns) for each column of ``dense``.
"""

import functools

from sparsekit_kernels.cpu.products.spmm import MAX_NARROW_REGISTERS, scaled_tile
from sparsekit_kernels.cpu.products.spmv import scale
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, widened
from sparsekit_kernels.runtime.simd.gathering import load_as
from sparsekit_kernels.runtime.simd.intrinsics import (
    REGISTER_BYTES,
    keep_rolled,
    lane,
    plus,
    prefetch,
    times,
    zero,
    zeros,
)
from sparsekit_kernels.runtime.simd.tiles import add_scaled, load_tile, store_tile, zero_tile

_LANES = 4
_MAX_REGISTERS = 7  # a tile of the dense row and one of the result share sixteen
_PREFETCH_DISTANCE = 256


@inline
def _clear(out: Array, first: int, end: int) -> None:
    for at in range(first, end):
        out[at] = zero(out)


@functools.cache
def vector_kernel(has_long_rows: bool) -> Kernel:
    """Return the kernel for a dense vector.

    Only long rows get an unrolled loop as well, since the end of each loop is mispredicted.
    """

    @kernel
    def scatter_vector(
        start: int,
        stop: int,
        x: Array,
        out: Array,
        scales: Array,
        addend: Array,
        cuts: Array,
        indptr: Array,
        indices: Array,
        values: Array,
    ) -> None:
        """Set the partial result of each of parts ``start:stop``, for a dense vector."""
        size = len(out) // (len(cuts) - 1)
        for part in range(start, stop):
            base, at = part * size, widened(indptr[cuts[part]])
            _clear(out, base, base + size)
            for row in range(cuts[part], cuts[part + 1]):
                end, factor = indptr[row + 1], x[row]
                while has_long_rows and at + _LANES <= end:
                    prefetch(indices, at + _PREFETCH_DISTANCE)
                    prefetch(values, at + _PREFETCH_DISTANCE)
                    terms = load_as(zeros(x, _LANES), values, at) * factor
                    cells = indices[at], indices[at + 1], indices[at + 2], indices[at + 3]
                    for one in range(_LANES):
                        out[base + cells[one]] = plus(lane(terms, one), out[base + cells[one]])
                    at += _LANES
                    keep_rolled()
                while at < end:
                    cell = base + indices[at]
                    out[cell] = plus(times(values[at], factor), out[cell])
                    at += 1
                    keep_rolled()
        scale(start * size, stop * size, out, scales, addend)

    return scatter_vector


@functools.lru_cache(maxsize=1024)
def matrix_kernel(width: int, itemsize: int) -> tuple[Kernel, int]:
    """Return the kernel for dense rows of this width, and the number of tiles in a row."""
    lanes = min(REGISTER_BYTES // itemsize, 1 << width.bit_length() - 1)
    tiles = -(-width // (lanes * _MAX_REGISTERS))
    return _tiled(lanes, -(-width // (tiles * lanes))), tiles


@functools.cache
def _tiled(lanes: int, registers: int) -> Kernel:
    """Return the kernel for tiles of ``registers`` vectors of ``lanes`` items."""
    is_narrow = registers <= MAX_NARROW_REGISTERS

    @inline
    def add_to(out: Array, cell: int, length: int, value: Numeric, factors: Numeric) -> None:
        """Add ``value * factors`` to the ``length`` items of ``out`` from ``cell`` on."""
        sums = add_scaled(value, factors, load_tile(factors, out, cell, length))
        store_tile(out, cell, length, sums)

    @kernel
    def scatter_rows(
        start: int,
        stop: int,
        dense: Array,
        out: Array,
        scales: Array,
        addend: Array,
        cuts: Array,
        indptr: Array,
        indices: Array,
        values: Array,
        width: int,
        tiles: int,
    ) -> None:
        """Set the partial result of each of parts ``start:stop``, one tile of columns at a time."""
        size, like = len(out) // (len(cuts) - 1), zero_tile(out, lanes, registers)
        for part in range(start, stop):
            _clear(out, part * size, (part + 1) * size)
            for tile in range(tiles):
                column = width * tile // tiles
                length, base = width * (tile + 1) // tiles - column, part * size + column
                at = widened(indptr[cuts[part]])
                for row in range(cuts[part], cuts[part + 1]):
                    end = indptr[row + 1]
                    factors = load_tile(like, dense, row * width + column, length)
                    while is_narrow and at + _LANES <= end:  # the loads first; see `simd.scatter`
                        cells = indices[at], indices[at + 1], indices[at + 2], indices[at + 3]
                        for one in range(_LANES):
                            add_to(
                                out, base + cells[one] * width, length, values[at + one], factors
                            )
                        at += _LANES
                        keep_rolled()
                    while at < end:
                        add_to(out, base + indices[at] * width, length, values[at], factors)
                        at += 1
                        keep_rolled()
                for at in range(base, base + size if len(scales) else base, width):
                    sums = load_tile(like, out, at, length)
                    store_tile(out, at, length, scaled_tile(sums, like, scales, addend, at, length))

    return scatter_rows


@kernel
def add_parts(
    start: int, stop: int, parts: Array, out: Array, scales: Array, addend: Array
) -> None:
    """Set cells ``start:stop`` of ``out`` to the sum of the parts, scaled as by `spmv_rows`."""
    for at in range(start, stop):
        out[at] = parts[at]
    for base in range(len(out), len(parts), len(out)):
        for at in range(start, stop):
            out[at] = plus(parts[base + at], out[at])
    scale(start, stop, out, scales, addend)
