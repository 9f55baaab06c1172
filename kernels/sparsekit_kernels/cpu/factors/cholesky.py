"""Eliminating a block of pivots in their given order, which is stable for a definite matrix.

This is Cholesky's method without square roots, left-looking within the block. Rows below the block
need only its triangle, so threads can share them.
"""

from sparsekit_kernels.cpu.factors.panels import TILE, FactorArrays, Panel, tile_start
from sparsekit_kernels.cpu.factors.update import Range, Target, subtract_products, weighted_columns
from sparsekit_kernels.runtime import inline
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, load, store
from sparsekit_kernels.runtime.simd.outer import conjugate

_TILES_IN_CACHE = 16


@inline
def eliminate_in_order(
    factors: FactorArrays, panel: Panel, slot: int, pivots: Range, tiles: Range, scratch: Target
) -> int:
    """Turn some tiles of a block of columns into those of L, and return a bad pivot or -1.

    The block's own tiles must come first, and set D. A pivot is bad unless it is positive.
    """
    (values, diagonal), (offset, _, width, _), bad = factors[:2], panel, -1
    weights, at, target = scratch[0], scratch[1], (factors[0], panel[0], panel[2], 0)
    for top in range(tiles[0], tiles[1], _TILES_IN_CACHE):
        bottom = min(top + _TILES_IN_CACHE, tiles[1])
        for first in range(pivots[0], min(pivots[1], TILE * bottom), TILE):
            columns, own = (first, min(first + TILE, pivots[1])), first >> 3
            rows = max(top, own), bottom
            subtract_products(
                factors, panel, slot, 0, (pivots[0], first), rows, columns, target, scratch
            )
            corner = offset + tile_start(own, width) + TILE * first
            for j in range(columns[1] - first):
                pivot = values[corner + TILE * j + j]
                for k in range(j):
                    factor = values[corner + TILE * k + j]
                    weights[at + k] = conjugate(factor) * diagonal[slot + first + k]
                    pivot -= factor * weights[at + k]
                    keep_rolled()
                if own >= top:
                    diagonal[slot + first + j] = pivot.real
                    bad = bad if pivot.real > 0 or bad >= 0 else first + j
                inverse = 1 / diagonal[slot + first + j].real
                for tile in range(rows[0], bottom):
                    start = offset + tile_start(tile, width) + TILE * first
                    column = load(values, start + TILE * j, TILE)
                    column -= weighted_columns(values, start, j, weights, at)
                    store(values, start + TILE * j, column * inverse)
                    keep_rolled()
                for row in range(j + 1 if own >= top else 0):
                    values[corner + TILE * j + row] = 0
                    keep_rolled()
    return bad
