"""The entries of a Hermitian matrix's inverse Z on its pattern (Takahashi, Fagan and Chen, 1973).

``Z @ L`` is upper triangular, with the inverse of D on its diagonal. So a column of Z, within a
front, follows from the later columns there. Fronts go from the root down, and each hands its
children their boundary's block of Z. That takes twice the arithmetic of the factorisation.
"""

import numpy as np

from sparsekit_kernels.cpu.factors.assembly import MatrixArrays
from sparsekit_kernels.cpu.factors.fronts import FrontTree, TreeArrays, front_cost
from sparsekit_kernels.cpu.factors.panels import (
    TILE,
    FactorArrays,
    Factors,
    Panel,
    cell,
    padded,
    padded_row,
    panel_of,
    tile_start,
)
from sparsekit_kernels.cpu.factors.schedule import claim_lane, in_waves, located, release_lane
from sparsekit_kernels.cpu.factors.substitution import pivot_inverse
from sparsekit_kernels.cpu.factors.update import DEPTH, weighted_columns, zero_sums
from sparsekit_kernels.runtime import Array, inline, kernel, run, widened
from sparsekit_kernels.runtime.simd.intrinsics import (
    keep_rolled,
    load,
    multiply_add,
    store,
    total,
    zeros,
)
from sparsekit_kernels.runtime.simd.outer import add_outer, conjugate


def invert_on_pattern(
    tree: FrontTree, factors: Factors, matrix: MatrixArrays, threads: int
) -> None:
    """Overwrite the values of ``matrix``, in both triangles, with those of the inverse."""
    boundaries = tree.boundary_sizes.astype(np.int64)
    handed = boundaries + factors.widths - factors.eliminated
    costs = 2 * front_cost(factors.widths * 1.0, boundaries * 1.0)
    waves = in_waves(tree, costs, handed * (handed + 1) // 2, threads)
    rows = int((padded(factors.widths) + padded(boundaries)).max(initial=0))
    lane_size = waves.lane_size + rows * (rows + TILE) + TILE
    work = np.empty(waves.shared_size + threads * lane_size, factors.values.dtype)
    space = (
        work,
        waves.offsets,
        waves.shared_size,
        lane_size,
        waves.lane_size,
        np.zeros(threads, np.int64),
    )
    job = tuple(tree), tuple(factors), matrix, space
    for firsts, ends, costs in reversed(waves.tasks):
        run(
            _invert,
            len(firsts),
            int(costs[-1]),
            firsts,
            ends,
            *job,
            offsets=costs,
            scratch=[(rows, np.int64)],
        )


@inline
def _at(z: int, rows: int, row: int, column: int) -> int:
    """Return where a cell is in a whole square of tiles that starts at ``z``."""
    return z + (row & -TILE) * rows + TILE * column + (row & 7)


@inline
def _multiply_known(values: Array, panel: Panel, first: int, end: int, work: Array, z: int) -> None:
    """Set the columns ``first:end`` of Z to minus its later columns times those rows of L."""
    (offset, _, width, tiles), rows = panel, TILE * panel[3]
    packed = z + rows * rows
    for row in range(end, rows):
        source = offset + cell(row, first, width)
        store(work, packed + TILE * row, zeros(work, TILE))
        for j in range(end - first):
            work[packed + TILE * row + j] = values[source + TILE * j]
            keep_rolled()
    for tile in range(end >> 3, tiles):
        base = z + TILE * tile * rows
        for top in range(TILE * end, TILE * rows, TILE * DEPTH):
            for column in range(0, end - first, len(zero_sums(work))):
                sums = zero_sums(work)
                for k in range(top, min(top + TILE * DEPTH, TILE * rows), TILE):
                    sums = add_outer(load(work, base + k, TILE), work, packed + k + column, 1, sums)
                for j in range(len(sums)):
                    at = base + TILE * (first + column + j)
                    if column + j < end - first:
                        store(work, at, load(work, at, TILE) - sums[j])


@inline
def _finish_column(
    factors: FactorArrays, panel: Panel, slot: int, k: int, end: int, work: Array, z: int
) -> None:
    """Complete column ``k`` of Z, and row ``k``, from the columns of its block up to ``end``."""
    values, (offset, _, width, tiles), rows = factors[0], panel, TILE * panel[3]
    weights = z + rows * (rows + TILE)
    for row in range(k + 1, end):
        work[weights + row - k - 1] = values[offset + cell(row, k, width)]
        keep_rolled()
    for tile in range(end >> 3, tiles):
        at = _at(z, rows, TILE * tile, k)
        store(
            work,
            at,
            load(work, at, TILE) - weighted_columns(work, at + TILE, end - k - 1, work, weights),
        )
    inverse, below, _ = pivot_inverse(factors, slot + k)
    if k and factors[2][slot + k - 1] != 0:
        inverse = pivot_inverse(factors, slot + k - 1)[2]
    for row in range(max(end, k + 2) - 1, k - 1, -1):
        if row < end:
            sums = zeros(work, TILE)
            for tile in range(k >> 3, tiles):
                known = conjugate(load(work, _at(z, rows, TILE * tile, row), TILE))
                column = load(values, offset + tile_start(tile, width) + TILE * k, TILE)
                sums = multiply_add(known, column, sums)
                keep_rolled()
            work[_at(z, rows, row, k)] = -total(sums)
        if row == k or (row == k + 1 and below != 0):
            work[_at(z, rows, row, k)] += below if row > k else inverse
    work[_at(z, rows, k, k)] = work[_at(z, rows, k, k)].real
    for row in range(k + 1, rows):
        work[_at(z, rows, k, row)] = conjugate(work[_at(z, rows, row, k)])
        keep_rolled()


@inline
def _row_in_panel(row: int, own: int, width: int, places: Array) -> int:
    """Return where a row of the symbolic front has ended up, after pivoting."""
    return widened(places[row]) if row < own else padded_row(row, own, width)


@kernel
def _invert(
    start: int,
    stop: int,
    firsts: Array,
    ends: Array,
    tree: TreeArrays,
    factors: FactorArrays,
    matrix: MatrixArrays,
    space: tuple[Array, Array, int, int, int, Array],
    places: Array,
) -> None:
    """A child's block is a packed lower triangle over its delayed pivots and its boundary."""
    work, offsets, shared_size, lane_size, stacks_size, locks = space
    (entry_starts, entry_rows, entry_columns, (lower, upper), out), lane = matrix, claim_lane(locks)
    lane_start, (swaps, _, slots, widths, eliminated) = shared_size + lane * lane_size, factors[3:8]
    for task in range(start, stop):
        for front in range(ends[task] - 1, firsts[task] - 1, -1):
            own, boundary = tree[0][front + 1] - tree[0][front], widened(tree[2][front])
            panel, z = panel_of(factors, front, boundary), lane_start + stacks_size
            width, done, rows = widths[front], eliminated[front], TILE * panel[3]
            for at in range(z, z + rows * rows, TILE):
                store(work, at, zeros(work, TILE))
                keep_rolled()
            at, gap = located(offsets, front, lane_start), padded(width) - width
            for i in range(done, width + boundary):
                for j in range(done, i + 1):
                    row, column = i + gap * (i >= width), j + gap * (j >= width)
                    work[_at(z, rows, column, row)] = conjugate(work[at])
                    work[_at(z, rows, row, column)], at = work[at], at + 1
                    keep_rolled()

            for first in range((done - 1) & -TILE, -1, -TILE):
                end = min(first + TILE, done)
                _multiply_known(factors[0], panel, first, end, work, z)
                for k in range(end - 1, first - 1, -1):
                    _finish_column(factors, panel, slots[front], k, end, work, z)

            for k in range(width):
                places[swaps[2 * (slots[front] + k)] if len(swaps) else k] = k
                keep_rolled()
            for entry in range(entry_starts[front], entry_starts[front + 1]):
                row = _row_in_panel(widened(entry_rows[entry]), own, width, places)
                value = work[_at(z, rows, row, widened(places[entry_columns[entry]]))]
                if upper[entry] >= 0:
                    out[upper[entry]] = conjugate(value)
                if lower[entry] >= 0:
                    out[lower[entry]] = value
            child, after = widened(tree[5][front]), own
            while child >= 0:
                delayed, at = widths[child] - eliminated[child], located(offsets, child, lane_start)
                after += delayed
                for i in range(-delayed, tree[2][child]):
                    row = _row_of_child(tree, child, i, after, own, width, places)
                    for j in range(-delayed, i + 1):
                        column = _row_of_child(tree, child, j, after, own, width, places)
                        work[at], at = work[_at(z, rows, row, column)], at + 1
                        keep_rolled()
                child = widened(tree[6][child])
    release_lane(locks, lane)


@inline
def _row_of_child(
    tree: TreeArrays, child: int, item: int, after: int, own: int, width: int, places: Array
) -> int:
    """Return the parent's row for a child's boundary item or, if negative, a delayed pivot."""
    if item < 0:
        return widened(places[after + item])
    return _row_in_panel(widened(tree[3][tree[1][child] + item]), own, width, places)
