"""Eliminating a block of pivots that are chosen for stability, for LDL and LU.

A pivot must not be much smaller than the rest of its column. If the diagonal is too small, LU takes
another of the front's pivot rows, and LDL tries a 2 x 2 pivot (Duff and Reid, 1983). A column that
has neither goes to the end, and is delayed unless it passes later. The rest of the front is updated
only after the block, so each candidate is first brought up to date in a scratch vector.
"""

from typing import Any

from sparsekit_kernels.cpu.factors.panels import (
    TILE,
    FactorArrays,
    Panel,
    cell,
    mirrored,
    tile_start,
)
from sparsekit_kernels.cpu.factors.update import PACKED_SIZE, Range, Target, weighted_columns
from sparsekit_kernels.cpu.solvers.residual import magnitude
from sparsekit_kernels.runtime import Array, inline
from sparsekit_kernels.runtime.simd.intrinsics import (
    keep_rolled,
    load,
    multiply_add,
    store,
    total,
    zero,
    zeros,
)
from sparsekit_kernels.runtime.simd.outer import conjugate

_BLOCK = 32
_THRESHOLD = 0.01  # of a column's norm
_LEAST_THRESHOLD = 1e-8  # for a root, which can delay nothing


@inline
def _address(factors: FactorArrays, panel: Panel, side: int, row: int, column: int) -> int:
    """Return where any cell of a front is. On side 1, rows and columns change roles."""
    offset, size, width, _ = panel
    holder = 0 if row == column else side if row > column else factors[8] - 1 - side
    return offset + holder * size + cell(max(row, column), min(row, column), width)


@inline
def _exchange(values: Array, first: int, second: int) -> None:
    values[first], values[second] = values[second], values[first]


@inline
def _swap(factors: FactorArrays, panel: Panel, slot: int, sides: int, i: int, j: int) -> None:
    """Exchange the pivots ``i <= j``: their rows, and with two ``sides`` their columns too."""
    values, is_symmetric = factors[0], factors[8] == 1
    for side in range(0 if i == j else sides):
        _exchange(factors[3], 2 * (slot + i) + side, 2 * (slot + j) + side)
        for t in range(0 if is_symmetric and side else TILE * panel[3]):
            first, second = (
                _address(factors, panel, side, i, t),
                _address(factors, panel, side, j, t),
            )
            if is_symmetric and t == i:
                values[second] = mirrored(values[second], factors[9])
                second = _address(factors, panel, 0, j, j)
            if not (is_symmetric and t == j):
                is_across = factors[9] and i < t < j
                values[first], values[second] = (
                    mirrored(values[second], is_across),
                    mirrored(values[first], is_across),
                )
            keep_rolled()


@inline
def _fetch(
    factors: FactorArrays, panel: Panel, slot: int, side: int, k: int, pivots: Range, out: Target
) -> None:
    """Write column ``k``, or on side 1 that row, as it is after the block's ``pivots`` so far."""
    (values, diagonal, subdiagonal), (offset, size, width, tiles) = factors[:3], panel
    (scratch, weights, vector, _), (first, done), is_hermitian = out, pivots, factors[9]
    across = offset + (factors[8] - 1 - side) * size + cell(k, 0, width)
    for t in range(first, done):
        weight = diagonal[slot + t] * mirrored(values[across + TILE * t], is_hermitian)
        if subdiagonal[slot + t] != 0:
            weight += mirrored(
                subdiagonal[slot + t] * values[across + TILE * t + TILE], is_hermitian
            )
        elif t and subdiagonal[slot + t - 1] != 0:
            weight += subdiagonal[slot + t - 1] * mirrored(
                values[across + TILE * t - TILE], is_hermitian
            )
        scratch[weights + t - first] = weight
        keep_rolled()
    corner = offset + side * size + tile_start(k >> 3, width) + TILE * k
    store(scratch, vector + (done & -TILE), zeros(values, TILE))
    store(scratch, vector + (k & -TILE), load(values, corner, TILE))
    for t in range(done, k):
        scratch[vector + t] = mirrored(values[across + TILE * t], is_hermitian)
        keep_rolled()
    scratch[vector + k] = values[offset + cell(k, k, width)]
    for tile in range(done >> 3, tiles):
        start, at = offset + side * size + tile_start(tile, width), vector + TILE * tile
        stale = load(values, start + TILE * k, TILE) if tile > k >> 3 else load(scratch, at, TILE)
        products = weighted_columns(values, start + TILE * first, done - first, scratch, weights)
        store(scratch, at, stale - products)
    for t in range(done & -TILE, done):
        scratch[vector + t] = 0
        keep_rolled()


@inline
def _take(scratch: Array, at: int) -> Any:
    """Return an item, and leave zero in its place."""
    item, scratch[at] = scratch[at], 0
    return item


@inline
def _norm(scratch: Array, vector: int, done: int, tiles: int) -> float:
    squares = zeros(scratch, TILE)
    for at in range(vector + (done & -TILE), vector + TILE * tiles, TILE):
        squares = multiply_add(load(scratch, at, TILE), conjugate(load(scratch, at, TILE)), squares)
        keep_rolled()
    return float(total(squares).real ** 0.5)


@inline
def _store_column(
    values: Array, panel: Panel, side: int, k: int, scratch: Array, terms: tuple[int, Any, int, Any]
) -> None:
    """Set a column of a factor to a sum of two scratch vectors, each times a number."""
    (offset, size, width, tiles), (x, a, y, b) = panel, terms
    for tile in range(k >> 3, tiles):
        column = load(scratch, x + TILE * tile, TILE) * a
        if b != 0:
            column = multiply_add(b, load(scratch, y + TILE * tile, TILE), column)
        store(values, offset + side * size + tile_start(tile, width) + TILE * k, column)
        keep_rolled()


@inline
def eliminate_stably(
    factors: FactorArrays, panel: Panel, slot: int, first: int, is_root: bool, scratch: Target
) -> int:
    """Eliminate up to a block of pivots from ``first`` on, and return the number now eliminated."""
    (values, diagonal, subdiagonal), (_, _, width, tiles) = factors[:3], panel
    work, is_lu, is_hermitian, nothing = scratch[0], factors[8] == 2, factors[9], zero(values)
    x = scratch[1] + PACKED_SIZE
    y, done, untried, threshold = x + TILE * tiles, first, width, _THRESHOLD
    while done < min(untried, first + _BLOCK):
        _fetch(factors, panel, slot, 0, done, (first, done), (work, scratch[1], x, 0))
        norm, a = _norm(work, x, done, tiles), _take(work, x + done)
        a = (a + mirrored(a, is_hermitian)) / 2
        partner, b = done, nothing
        if magnitude(a) < threshold * norm:
            for row in range(done + 1, width):
                if magnitude(work[x + row]) > magnitude(b):
                    partner, b = row, work[x + row]
                keep_rolled()
        if is_lu:
            size = int(magnitude(b if partner > done else a) >= threshold * norm > 0)
        else:
            size = 2 if partner > done else int(not magnitude(a) < threshold * norm)
        if partner > done and size:
            place = done + size - 1
            _swap(factors, panel, slot, size, place, partner)
            work[x + partner] = a if is_lu else work[x + place]
            work[x + place], a = 0, b if is_lu else a
        if size + is_lu == 2:  # the pivot's row for LU, or the second column of a 2 x 2 pivot
            _fetch(
                factors,
                panel,
                slot,
                int(is_lu),
                done + size - 1,
                (first, done),
                (work, scratch[1], y, 0),
            )
            work[y + done] = 0
        c = determinant = nothing
        if size == 2:
            c = _take(work, y + done + 1)
            c = (c + mirrored(c, is_hermitian)) / 2
            determinant = a * c - b * mirrored(b, is_hermitian)
            of_x, of_y = _norm(work, x, done, tiles), _norm(work, y, done, tiles)
            growth = max(
                magnitude(c) * of_x + magnitude(b) * of_y, magnitude(b) * of_x + magnitude(a) * of_y
            )
            is_stable = magnitude(determinant) > threshold * max(
                growth, magnitude(b) * magnitude(b)
            )
            size = 2 if is_stable else 0
        if not size:
            untried -= 1
            _swap(factors, panel, slot, 2, done, untried)
            if is_root and untried == first and threshold > _LEAST_THRESHOLD:
                untried, threshold = width, threshold / 30
            continue

        diagonal[slot + done], inverse = a, 1 / a if a != 0 else nothing
        terms = (x, inverse, y, nothing), (y, inverse, x, nothing)
        if size == 2:
            diagonal[slot + done + 1], subdiagonal[slot + done] = c, b
            second = y, a / determinant, x, -mirrored(b, is_hermitian) / determinant
            terms = (x, c / determinant, y, -b / determinant), second
        for at in range(size + is_lu):
            _store_column(values, panel, at * is_lu, done + at * (size - 1), work, terms[at])
        done += size
    return done
