"""The dense product that does nearly all the work of a factorisation: ``F -= L @ D @ R.T``.

A group of columns of ``D @ R.T`` is packed to stay in the second cache, and each tile of ``L`` then
passes over it with its sums in registers (Goto and van de Geijn, 2008). Each sum runs over the
pivots in fixed blocks, so its bits do not depend on how rows are shared among threads.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from sparsekit_kernels.cpu.factors.panels import TILE, FactorArrays, Panel, mirrored, tile_start
from sparsekit_kernels.runtime import Array, by_type, inline
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, load, multiply_add, store, zeros
from sparsekit_kernels.runtime.simd.outer import add_outer, register_file_bytes
from sparsekit_kernels.runtime.simd.tiles import zero_tile

DEPTH = 128  # pivots in one pass

_GROUP = 128  # columns that are packed at once
PACKED_SIZE = DEPTH * _GROUP

Range: TypeAlias = tuple[int, int]
# An array, where a trapezoid starts in it, its width, and the front's row at which it begins.
Target: TypeAlias = tuple[Array, int, int, int]


@by_type
def zero_sums(values: np.dtype[Any]) -> Callable[[Array], Any]:
    """Return a tuple of zero vectors, as many as half of the registers hold and at most a tile."""
    count = min(register_file_bytes() // 2 // (TILE * values.itemsize), TILE)
    return lambda values: zero_tile(values, TILE, count)


@inline
def _pack(
    factors: FactorArrays,
    right: int,
    width: int,
    slot: int,
    columns: Range,
    pivots: Range,
    out: Target,
) -> None:
    """Write ``D @ R.T`` for some pivots and columns, a tile of columns after the last."""
    values, diagonal, subdiagonal, is_hermitian = factors[0], factors[1], factors[2], factors[9]
    packed, at = out[0], out[1]
    for tile in range(columns[0] >> 3, (columns[1] + 7) >> 3):
        source = right + tile_start(tile, width)
        for k in range(pivots[0], pivots[1]):
            vector = load(values, source + TILE * k, TILE)
            product = mirrored(vector, is_hermitian) * diagonal[slot + k]
            if subdiagonal[slot + k] != 0:
                after = load(values, source + TILE * k + TILE, TILE) * subdiagonal[slot + k]
                product += mirrored(after, is_hermitian)
            elif k and subdiagonal[slot + k - 1] != 0:
                before = mirrored(load(values, source + TILE * k - TILE, TILE), is_hermitian)
                product += before * subdiagonal[slot + k - 1]
            store(packed, at, product)
            at += TILE
            keep_rolled()


@inline
def subtract_products(
    factors: FactorArrays,
    panel: Panel,
    slot: int,
    side: int,
    pivots: Range,
    tiles: Range,
    columns: Range,
    target: Target,
    scratch: Target,
) -> None:
    """Subtract the products of some pivots from some rows and columns of one side of a front.

    An update, which begins at a later row than 0, is overwritten instead.
    """
    values, (offset, size, width, _), (out, start, out_width, shift) = factors[0], panel, target
    left, right = offset + side * size, offset + (factors[8] - 1 - side) * size
    for first in range(pivots[0], max(pivots[1], pivots[0] + (shift > 0)), DEPTH):
        depth, is_new = min(pivots[1] - first, DEPTH), shift > 0 and first == pivots[0]
        for group in range(columns[0] & -TILE, min(columns[1], TILE * tiles[1]), _GROUP):
            end = min(min(group + _GROUP, columns[1]), TILE * tiles[1])
            _pack(factors, right, width, slot, (group, end), (first, first + depth), scratch)
            for tile in range(max(tiles[0], group >> 3), tiles[1]):
                source = left + tile_start(tile, width) + TILE * first
                row = start + tile_start(tile - (shift >> 3), out_width) - TILE * shift
                for column in range(group, min(end, TILE * tile + TILE), len(zero_sums(values))):
                    sums = zero_sums(values)
                    packed = scratch[1] + ((column & -TILE) - group) * depth + (column & 7)
                    for k in range(0, TILE * depth, TILE):
                        sums = add_outer(
                            load(values, source + k, TILE), scratch[0], packed + k, 1, sums
                        )
                    for j in range(len(sums)):
                        if columns[0] <= column + j < end:
                            at = row + TILE * (column + j)
                            store(
                                out,
                                at,
                                (zeros(out, TILE) if is_new else load(out, at, TILE)) - sums[j],
                            )


@inline
def weighted_columns(values: Array, first: int, count: int, weights: Array, at: int) -> Any:
    """Return the sum of ``count`` columns of a tile from ``first`` on, times ``weights[at:]``."""
    even, odd = zeros(values, TILE), zeros(values, TILE)  # two sums halve the latency
    for k in range(0, count - 1, 2):
        even = multiply_add(weights[at + k], load(values, first + TILE * k, TILE), even)
        odd = multiply_add(weights[at + k + 1], load(values, first + TILE * k + TILE, TILE), odd)
        keep_rolled()
    if count & 1:
        even = multiply_add(
            weights[at + count - 1], load(values, first + TILE * (count - 1), TILE), even
        )
    return even + odd
