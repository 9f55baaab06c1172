"""The entries of a Hermitian matrix's inverse Z on its pattern (Takahashi, Fagan and Chen, 1973).

``Z @ L`` is upper triangular, with the inverse of D on its diagonal. So a column of Z, within a
front, follows from the later columns there. Fronts go from the root down, and each hands its
children their boundary's block of Z. That takes twice the arithmetic of the factorisation.
"""

from collections.abc import Callable

import numpy as np

from sparsekit_kernels.cpu.factors.assembly import PlacedMatrix
from sparsekit_kernels.cpu.factors.fronts import FrontTree, front_cost
from sparsekit_kernels.cpu.factors.panels import (
    TILE,
    Factors,
    Panel,
    cell,
    padded,
    padded_row,
    panel_of,
    row_in_child,
    row_in_parent,
    tile_start,
)
from sparsekit_kernels.cpu.factors.schedule import Tasks, Waves, in_waves
from sparsekit_kernels.cpu.factors.substitution import pivot_inverse
from sparsekit_kernels.cpu.factors.update import DEPTH, weighted_columns, zero_sums
from sparsekit_kernels.cpu.factors.workspace import (
    Lane,
    Workspace,
    claim_lane,
    located,
    release_lane,
    workspace,
)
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


def plan(tree: FrontTree, factors: Factors, threads: int) -> Waves:
    """Schedule the inversion with these factors."""
    boundaries = tree.boundary_sizes.astype(np.int64)
    handed = boundaries + factors.widths - factors.eliminated
    costs = 2 * front_cost(factors.widths * 1.0, boundaries * 1.0)
    return in_waves(tree, costs, handed * (handed + 1) // 2, threads)


def needed_items(tree: FrontTree, factors: Factors, waves: Waves) -> int:
    """Return about how many numbers the inversion takes, beside the factors."""
    _, shared_size, stacks_size, threads = waves.layout
    return shared_size + threads * stacks_size + _most_rows(tree, factors) ** 2


def _most_rows(tree: FrontTree, factors: Factors) -> int:
    """Return the number of rows of the largest front, with its padding."""
    return int((padded(factors.widths) + padded(tree.boundary_sizes)).max(initial=0))


def invert_on_pattern(
    tree: FrontTree,
    factors: Factors,
    waves: Waves,
    matrix: PlacedMatrix,
    report: Callable[[float], None],
) -> None:
    """Overwrite the values of ``matrix``, in both triangles, with those of the inverse.

    ``report`` is told now and then what share of the work is done.
    """
    rows = _most_rows(tree, factors)
    space = workspace(waves.layout, 1, rows * (rows + TILE) + TILE, factors.values.dtype)
    done, total_cost = 0, max(sum(int(tasks.costs[-1]) for tasks in waves.tasks), 1)
    for tasks in reversed(waves.tasks):
        count, cost = len(tasks.firsts), int(tasks.costs[-1])
        arguments = tasks, tree, factors, matrix, space
        run(_invert, count, cost, *arguments, offsets=tasks.costs, scratch=[(rows, np.int64)])
        report((done := done + cost) / total_cost)


@inline
def _at(z: int, rows: int, row: int, column: int) -> int:
    """Return where a cell is in a whole square of tiles that starts at ``z``."""
    return z + (row & -TILE) * rows + TILE * column + (row & 7)


@inline
def _multiply_known(values: Array, panel: Panel, first: int, end: int, work: Array, z: int) -> None:
    """Set the columns ``first:end`` of Z to minus its later columns times those rows of L."""
    offset, width, tiles, rows = panel.start, panel.width, panel.tiles, TILE * panel.tiles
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
def _finish_column(factors: Factors, panel: Panel, k: int, end: int, work: Array, z: int) -> None:
    """Complete column ``k`` of Z, and row ``k``, from the columns of its block up to ``end``."""
    values, slot = factors.values, panel.slot
    offset, width, tiles, rows = panel.start, panel.width, panel.tiles, TILE * panel.tiles
    weights = z + rows * (rows + TILE)
    for row in range(k + 1, end):
        work[weights + row - k - 1] = values[offset + cell(row, k, width)]
        keep_rolled()
    for tile in range(end >> 3, tiles):
        at = _at(z, rows, TILE * tile, k)
        products = weighted_columns(work, at + TILE, end - k - 1, work, weights)
        store(work, at, load(work, at, TILE) - products)
    inverse, below, _ = pivot_inverse(factors, slot + k)
    if k and factors.subdiagonal[slot + k - 1] != 0:
        _, _, inverse = pivot_inverse(factors, slot + k - 1)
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
def _pivoted(row: int, width: int, places: Array) -> int:
    """Return where a row of a panel has ended up, after pivoting."""
    return widened(places[row]) if row < width else row


@inline
def _receive(front: int, panel: Panel, done: int, lane: Lane) -> None:
    """Start a front's square of Z from the block that its parent handed down."""
    work, z, rows, at = lane.items, lane.scratch, TILE * panel.tiles, located(lane, front)
    for start in range(z, z + rows * rows, TILE):
        store(work, start, zeros(work, TILE))
        keep_rolled()
    for i in range(done - panel.width, panel.boundary):
        for j in range(done - panel.width, i + 1):
            row, column = row_in_child(i, panel.width), row_in_child(j, panel.width)
            work[_at(z, rows, column, row)] = conjugate(work[at])
            work[_at(z, rows, row, column)], at = work[at], at + 1
            keep_rolled()


@inline
def _write_entries(
    matrix: PlacedMatrix, front: int, panel: Panel, places: Array, lane: Lane
) -> None:
    """Copy a front's entries of the matrix, and their mirror images, out of its square of Z."""
    lower, upper = matrix.numbers
    for entry in range(matrix.starts[front], matrix.starts[front + 1]):
        row = _pivoted(padded_row(widened(matrix.rows[entry]), panel), panel.width, places)
        column = widened(places[matrix.columns[entry]])
        value = lane.items[_at(lane.scratch, TILE * panel.tiles, row, column)]
        if upper[entry] >= 0:
            matrix.values[upper[entry]] = conjugate(value)
        if lower[entry] >= 0:
            matrix.values[lower[entry]] = value


@inline
def _hand_down(
    tree: FrontTree, factors: Factors, front: int, panel: Panel, places: Array, lane: Lane
) -> None:
    """Give each child the packed lower triangle of Z over its delayed pivots and its boundary."""
    work, z, rows, width = lane.items, lane.scratch, TILE * panel.tiles, panel.width
    child, delayed_end = widened(tree.last_children[front]), panel.own
    while child >= 0:
        delayed, at = factors.widths[child] - factors.eliminated[child], located(lane, child)
        delayed_end += delayed
        for i in range(-delayed, tree.boundary_sizes[child]):
            row = _pivoted(row_in_parent(tree, child, i, panel, delayed_end), width, places)
            for j in range(-delayed, i + 1):
                column = _pivoted(row_in_parent(tree, child, j, panel, delayed_end), width, places)
                work[at], at = work[_at(z, rows, row, column)], at + 1
                keep_rolled()
        child = widened(tree.siblings[child])


@kernel
def _invert(
    start: int,
    stop: int,
    tasks: Tasks,
    tree: FrontTree,
    factors: Factors,
    matrix: PlacedMatrix,
    space: Workspace,
    places: Array,
) -> None:
    """Find Z on each front of some tasks, as a square in scratch. ``places`` is scratch too."""
    lane, swaps = claim_lane(space), factors.swaps
    for task in range(start, stop):
        for front in range(tasks.ends[task] - 1, tasks.firsts[task] - 1, -1):
            panel, done = panel_of(tree, factors, front), factors.eliminated[front]
            _receive(front, panel, done, lane)
            for first in range((done - 1) & -TILE, -1, -TILE):
                end = min(first + TILE, done)
                _multiply_known(factors.values, panel, first, end, lane.items, lane.scratch)
                for k in range(end - 1, first - 1, -1):
                    _finish_column(factors, panel, k, end, lane.items, lane.scratch)
            for k in range(panel.width):
                places[swaps[2 * (panel.slot + k)] if len(swaps) else k] = k
                keep_rolled()
            _write_entries(matrix, front, panel, places, lane)
            _hand_down(tree, factors, front, panel, places, lane)
    release_lane(space, lane)
