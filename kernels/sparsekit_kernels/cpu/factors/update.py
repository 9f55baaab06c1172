"""The dense product that does nearly all the work of a factorisation: ``F -= L @ D @ R.T``.

A group of columns of ``D @ R.T`` is packed to stay in the second cache, and each tile of ``L`` then
passes over it with its sums in registers (Goto and van de Geijn, 2008). Each sum runs over the
pivots in fixed blocks, so its bits do not depend on how rows are shared among threads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsekit_kernels.cpu.factors.panels import (
    TILE,
    Factors,
    Panel,
    Range,
    Trapezoid,
    Value,
    mirrored,
    side_start,
    tile_start,
)
from sparsekit_kernels.cpu.factors.workspace import (
    Lane,
)
from sparsekit_kernels.runtime import Array, by_type, inline
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, load, multiply_add, store, zeros
from sparsekit_kernels.runtime.simd.outer import add_outer, register_file_bytes
from sparsekit_kernels.runtime.simd.tiles import zero_tile

DEPTH = 128  # pivots in one pass

_GROUP = 128  # columns that are packed at once
PACKED_SIZE = DEPTH * _GROUP


@by_type
def zero_sums(values: np.dtype[Any]) -> Callable[[Array], Value]:
    """Return a tuple of zero vectors, as many as half of the registers hold and at most a tile."""
    count = min(register_file_bytes() // 2 // (TILE * values.itemsize), TILE)
    return lambda values: zero_tile(values, TILE, count)


@inline
def _pack(
    factors: Factors, panel: Panel, side: int, columns: Range, pivots: Range, lane: Lane
) -> None:
    """Write ``D @ R.T`` for some pivots and columns to scratch, a tile of columns at a time."""
    values, subdiagonal, is_hermitian = factors.values, factors.subdiagonal, factors.is_hermitian
    at = lane.scratch
    for tile in range(columns.first >> 3, (columns.end + 7) >> 3):
        start = side_start(panel, side) + tile_start(tile, panel.width)
        for k in range(pivots.first, pivots.end):
            source, slot = start + TILE * k, panel.slot + k
            product = mirrored(load(values, source, TILE), is_hermitian) * factors.diagonal[slot]
            if subdiagonal[slot] != 0:
                after = load(values, source + TILE, TILE) * subdiagonal[slot]
                product += mirrored(after, is_hermitian)
            elif k and subdiagonal[slot - 1] != 0:
                before = mirrored(load(values, source - TILE, TILE), is_hermitian)
                product += before * subdiagonal[slot - 1]
            store(lane.items, at, product)
            at += TILE
            keep_rolled()


@inline
def subtract_products(
    factors: Factors,
    panel: Panel,
    side: int,
    pivots: Range,
    tiles: Range,
    columns: Range,
    target: Trapezoid,
    lane: Lane,
) -> None:
    """Subtract the products of some pivots from some rows and columns of one side of a front.

    An update starts from zero, so it is overwritten instead, even if there are no pivots.
    """
    values, (out, out_start, out_width, shift) = factors.values, target
    is_update, last_column = shift > 0, min(columns.end, TILE * tiles.end)
    for first in range(pivots.first, max(pivots.end, pivots.first + is_update), DEPTH):
        depth, is_new = min(pivots.end - first, DEPTH), is_update and first == pivots.first
        for group in range(columns.first & -TILE, last_column, _GROUP):
            end, opposite = min(group + _GROUP, last_column), factors.sides - 1 - side
            _pack(factors, panel, opposite, Range(group, end), Range(first, first + depth), lane)
            for tile in range(max(tiles.first, group >> 3), tiles.end):
                source = side_start(panel, side) + tile_start(tile, panel.width) + TILE * first
                row = out_start + tile_start(tile - (shift >> 3), out_width) - TILE * shift
                for column in range(group, min(end, TILE * tile + TILE), len(zero_sums(values))):
                    sums = zero_sums(values)
                    packed = lane.scratch + ((column & -TILE) - group) * depth + (column & 7)
                    for k in range(0, TILE * depth, TILE):
                        left = load(values, source + k, TILE)
                        sums = add_outer(left, lane.items, packed + k, 1, sums)
                    for j in range(len(sums)):
                        if columns.first <= column + j < end:
                            at = row + TILE * (column + j)
                            former = zeros(out, TILE) if is_new else load(out, at, TILE)
                            store(out, at, former - sums[j])


@inline
def weighted_columns(values: Array, first: int, count: int, weights: Array, at: int) -> Value:
    """Return the sum of ``count`` columns of a tile from ``first`` on, times ``weights[at:]``."""
    even, odd = zeros(values, TILE), zeros(values, TILE)  # two sums halve the latency
    for k in range(0, count - 1, 2):
        even = multiply_add(weights[at + k], load(values, first + TILE * k, TILE), even)
        odd = multiply_add(weights[at + k + 1], load(values, first + TILE * k + TILE, TILE), odd)
        keep_rolled()
    if count & 1:
        last = count - 1
        even = multiply_add(weights[at + last], load(values, first + TILE * last, TILE), even)
    return even + odd
