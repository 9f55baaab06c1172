"""Eliminating a block of pivots in their given order, which is stable for a definite matrix.

This is Cholesky's method without square roots, left-looking within the block. Rows below the block
need only its triangle, so threads can share them.
"""

from sparsekit_kernels.cpu.factors.panels import TILE, Factors, Panel, Range, Trapezoid, tile_start
from sparsekit_kernels.cpu.factors.update import subtract_products, weighted_columns
from sparsekit_kernels.cpu.factors.workspace import Lane
from sparsekit_kernels.runtime import inline
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, load, store
from sparsekit_kernels.runtime.simd.outer import conjugate

_TILES_IN_CACHE = 16


@inline
def eliminate_in_order(
    factors: Factors, panel: Panel, pivots: Range, tiles: Range, lane: Lane
) -> int:
    """Turn some tiles of a block of columns into those of L, and return a bad pivot or -1.

    The block's own tiles must come first, and set D. A pivot is bad unless it is positive.
    """
    target, bad = Trapezoid(factors.values, panel.start, panel.width, 0), -1
    for top in range(tiles.first, tiles.end, _TILES_IN_CACHE):
        bottom = min(top + _TILES_IN_CACHE, tiles.end)
        for first in range(pivots.first, min(pivots.end, TILE * bottom), TILE):
            earlier, columns = (
                Range(pivots.first, first),
                Range(first, min(first + TILE, pivots.end)),
            )
            rows = Range(max(top, first >> 3), bottom)
            subtract_products(factors, panel, 0, earlier, rows, columns, target, lane)
            found = _finish_columns(factors, panel, columns, rows, lane)
            bad = bad if bad >= 0 else found
    return bad


@inline
def _finish_columns(
    factors: Factors, panel: Panel, columns: Range, tiles: Range, lane: Lane
) -> int:
    """Eliminate within one tile of columns, and return the first bad pivot or -1."""
    values, diagonal, first, bad = factors.values, factors.diagonal, columns.first, -1
    slot, sets_pivots = panel.slot + first, tiles.first == first >> 3
    corner = panel.start + tile_start(first >> 3, panel.width) + TILE * first
    for j in range(columns.end - first):
        pivot = values[corner + TILE * j + j]
        for k in range(j):
            factor = values[corner + TILE * k + j]
            lane.items[lane.scratch + k] = weight = conjugate(factor) * diagonal[slot + k]
            pivot -= factor * weight
            keep_rolled()
        if sets_pivots:
            diagonal[slot + j] = pivot.real
            bad = bad if pivot.real > 0 or bad >= 0 else first + j
        inverse = 1 / diagonal[slot + j].real
        for tile in range(tiles.first, tiles.end):
            start = panel.start + tile_start(tile, panel.width) + TILE * first
            column = load(values, start + TILE * j, TILE)
            column -= weighted_columns(values, start, j, lane.items, lane.scratch)
            store(values, start + TILE * j, column * inverse)
            keep_rolled()
        for row in range(j + 1 if sets_pivots else 0):
            values[corner + TILE * j + row] = 0
            keep_rolled()
    return bad
