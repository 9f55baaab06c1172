"""Eliminating a block of pivots that are chosen for stability, for LDL and LU.

A pivot must not be much smaller than the rest of its column. If the diagonal is too small, LU takes
another of the front's pivot rows, and LDL tries a 2 x 2 pivot (Duff and Reid, 1983). A column that
has neither goes to the end, and is delayed unless it passes later. The rest of the front is updated
only after the block, so each candidate is first brought up to date in a scratch vector.
"""

from typing import NamedTuple

from sparsekit_kernels.cpu.factors.panels import (
    TILE,
    Factors,
    Panel,
    Range,
    Value,
    cell,
    mirrored,
    padded,
    side_start,
    tile_start,
)
from sparsekit_kernels.cpu.factors.update import PACKED_SIZE, weighted_columns
from sparsekit_kernels.cpu.factors.workspace import (
    Lane,
)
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


class _Pivot(NamedTuple):
    """The block ``[[a, b'], [b, c]]`` of D, or for size 1 just ``a``. Size 0 is no pivot."""

    size: int
    a: Value
    b: Value
    c: Value
    determinant: Value


class _Search(NamedTuple):
    """What the search for one pivot works with."""

    block: Range  # the pivots that the rest of the front has yet to see. The next is at its end
    x: int  # where the candidate's column is in the lane
    y: int  # likewise its row for LU, or the second column of a 2 x 2 pivot
    threshold: float


def scratch_size(rows: int) -> int:
    """Return the scratch space, beyond `PACKED_SIZE`, that fronts of up to ``rows`` rows need."""
    return 2 * padded(rows + 2 * TILE)


@inline
def eliminate_stably(factors: Factors, panel: Panel, first: int, lane: Lane) -> int:
    """Eliminate up to a block of pivots from ``first`` on, and return the number now eliminated."""
    x, done, untried, threshold = lane.scratch + PACKED_SIZE, first, panel.width, _THRESHOLD
    while done < min(untried, first + _BLOCK):
        search = _Search(Range(first, done), x, x + TILE * panel.tiles, threshold)
        pivot = _find_pivot(factors, panel, search, lane)
        if pivot.size:
            _store_pivot(factors, panel, search, pivot, lane.items)
            done += pivot.size
            continue
        untried -= 1
        _swap(factors, panel, 2, done, untried)
        if not panel.boundary and untried == first and threshold > _LEAST_THRESHOLD:
            untried, threshold = panel.width, threshold / 30
    return done


@inline
def _find_pivot(factors: Factors, panel: Panel, search: _Search, lane: Lane) -> _Pivot:
    """Return a stable pivot in the next column, if it has one, and swap it into place."""
    work, x, k, nothing = lane.items, search.x, search.block.end, zero(lane.items)
    _fetch(factors, panel, 0, k, search.block, lane, x)
    least = search.threshold * _norm(work, x, k, panel.tiles)
    a = _take_diagonal(work, x + k, factors.is_hermitian)
    partner, b = k, nothing
    if magnitude(a) < least:
        for row in range(k + 1, panel.width):
            if magnitude(work[x + row]) > magnitude(b):
                partner, b = row, work[x + row]
            keep_rolled()
    if factors.sides == 2:
        size = int(magnitude(b if partner > k else a) >= least > 0)
        if size:
            if partner > k:
                _swap(factors, panel, 1, k, partner)
                work[x + partner], a = a, b
            _fetch(factors, panel, 1, k, search.block, lane, search.y)
            work[search.y + k] = 0
    elif partner > k:
        return _try_pair(factors, panel, search, a, partner, lane)
    else:
        size = int(not magnitude(a) < least)
    return _Pivot(size, a, nothing, nothing, nothing)


@inline
def _try_pair(
    factors: Factors, panel: Panel, search: _Search, a: Value, partner: int, lane: Lane
) -> _Pivot:
    """Move ``partner`` behind the next pivot ``a``, and return their 2 x 2 pivot if stable."""
    work, x, y, k = lane.items, search.x, search.y, search.block.end
    _swap(factors, panel, 2, k + 1, partner)
    _exchange(work, x + k + 1, x + partner)
    b, work[x + k + 1] = work[x + k + 1], 0
    _fetch(factors, panel, 0, k + 1, search.block, lane, y)
    work[y + k] = 0
    c = _take_diagonal(work, y + k + 1, factors.is_hermitian)
    determinant = a * c - b * mirrored(b, factors.is_hermitian)
    of_x, of_y, of_b = _norm(work, x, k, panel.tiles), _norm(work, y, k, panel.tiles), magnitude(b)
    growth = max(magnitude(c) * of_x + of_b * of_y, of_b * of_x + magnitude(a) * of_y)
    is_stable = magnitude(determinant) > search.threshold * max(growth, of_b * of_b)
    return _Pivot(2 * is_stable, a, b, c, determinant)


@inline
def _store_pivot(
    factors: Factors, panel: Panel, search: _Search, pivot: _Pivot, work: Array
) -> None:
    """Write a pivot into D, and its scratch vectors, divided by it, into the factors."""
    (size, a, b, c, determinant), x, y, k = pivot, search.x, search.y, search.block.end
    is_lu, nothing = factors.sides == 2, zero(work)
    factors.diagonal[panel.slot + k], inverse = a, 1 / a if a != 0 else nothing
    terms = (x, inverse, y, nothing), (y, inverse, x, nothing)
    if size == 2:
        factors.diagonal[panel.slot + k + 1], factors.subdiagonal[panel.slot + k] = c, b
        second = y, a / determinant, x, -mirrored(b, factors.is_hermitian) / determinant
        terms = (x, c / determinant, y, -b / determinant), second
    for at in range(size + is_lu):
        _store_column(factors.values, panel, at * is_lu, k + at * (size - 1), work, terms[at])


@inline
def _store_column(
    values: Array,
    panel: Panel,
    side: int,
    k: int,
    work: Array,
    terms: tuple[int, Value, int, Value],
) -> None:
    """Set a column of a factor to a sum of two scratch vectors, each times a number."""
    x, a, y, b = terms
    for tile in range(k >> 3, panel.tiles):
        column = load(work, x + TILE * tile, TILE) * a
        if b != 0:
            column = multiply_add(b, load(work, y + TILE * tile, TILE), column)
        store(values, side_start(panel, side) + tile_start(tile, panel.width) + TILE * k, column)
        keep_rolled()


@inline
def _fetch(
    factors: Factors, panel: Panel, side: int, k: int, block: Range, lane: Lane, vector: int
) -> None:
    """Write column ``k``, or on side 1 that row, as it is after the block's pivots so far."""
    values, work, width, (first, done) = factors.values, lane.items, panel.width, block
    base, across = side_start(panel, side), side_start(panel, factors.sides - 1 - side)
    across += cell(k, 0, width)
    _weigh_row(factors, panel.slot, across, block, lane)
    corner = base + tile_start(k >> 3, width) + TILE * k
    store(work, vector + (done & -TILE), zeros(values, TILE))
    store(work, vector + (k & -TILE), load(values, corner, TILE))
    for t in range(done, k):
        work[vector + t] = mirrored(values[across + TILE * t], factors.is_hermitian)
        keep_rolled()
    work[vector + k] = values[panel.start + cell(k, k, width)]
    for tile in range(done >> 3, panel.tiles):
        start, at = base + tile_start(tile, width), vector + TILE * tile
        stale = load(values, start + TILE * k, TILE) if tile > k >> 3 else load(work, at, TILE)
        products = weighted_columns(values, start + TILE * first, done - first, work, lane.scratch)
        store(work, at, stale - products)
    for t in range(done & -TILE, done):
        work[vector + t] = 0
        keep_rolled()


@inline
def _weigh_row(factors: Factors, slot: int, row: int, block: Range, lane: Lane) -> None:
    """Write to scratch a block's part of D times the row of R that starts at ``row``."""
    values, subdiagonal, is_hermitian = factors.values, factors.subdiagonal, factors.is_hermitian
    for t in range(block.first, block.end):
        at = row + TILE * t
        weight = factors.diagonal[slot + t] * mirrored(values[at], is_hermitian)
        if subdiagonal[slot + t] != 0:
            weight += mirrored(subdiagonal[slot + t] * values[at + TILE], is_hermitian)
        elif t and subdiagonal[slot + t - 1] != 0:
            weight += subdiagonal[slot + t - 1] * mirrored(values[at - TILE], is_hermitian)
        lane.items[lane.scratch + t - block.first] = weight
        keep_rolled()


@inline
def _swap(factors: Factors, panel: Panel, sides: int, i: int, j: int) -> None:
    """Exchange the pivots ``i <= j``: their rows, and with two ``sides`` their columns too."""
    values, is_symmetric = factors.values, factors.sides == 1
    for side in range(0 if i == j else sides):
        _exchange(factors.swaps, 2 * (panel.slot + i) + side, 2 * (panel.slot + j) + side)
        for t in range(0 if is_symmetric and side else TILE * panel.tiles):
            first = _address(panel, factors.sides, side, i, t)
            second = _address(panel, factors.sides, side, j, t)
            if is_symmetric and t == i:
                values[second] = mirrored(values[second], factors.is_hermitian)
                second = _address(panel, factors.sides, 0, j, j)
            if not (is_symmetric and t == j):
                is_across, former = factors.is_hermitian and i < t < j, values[first]
                values[first] = mirrored(values[second], is_across)
                values[second] = mirrored(former, is_across)
            keep_rolled()


@inline
def _address(panel: Panel, sides: int, side: int, row: int, column: int) -> int:
    """Return where any cell of a front is. On side 1, rows and columns change roles."""
    holder = 0 if row == column else side if row > column else sides - 1 - side
    return side_start(panel, holder) + cell(max(row, column), min(row, column), panel.width)


@inline
def _exchange(values: Array, first: int, second: int) -> None:
    """Exchange two items of an array."""
    values[first], values[second] = values[second], values[first]


@inline
def _take_diagonal(work: Array, at: int, is_hermitian: bool) -> Value:
    """Return a diagonal item, made real if it should be, and leave zero in its place."""
    item, work[at] = work[at], 0
    return (item + mirrored(item, is_hermitian)) / 2


@inline
def _norm(work: Array, vector: int, done: int, tiles: int) -> float:
    """Return the 2-norm of a scratch vector, which is zero in its first ``done`` rows."""
    squares = zeros(work, TILE)
    for at in range(vector + (done & -TILE), vector + TILE * tiles, TILE):
        squares = multiply_add(load(work, at, TILE), conjugate(load(work, at, TILE)), squares)
        keep_rolled()
    return float(total(squares).real ** 0.5)
