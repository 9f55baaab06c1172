"""Pooling: which sites lie in which window, and maxima and sums over them.

Memory goes with the number of (site, window) pairs, whatever the size of a window or of the grid.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from sparsekit.ops.neural.sites import check_axes, check_sites, per_axis, slides
from sparsekit.storage.annotations import Integers, OutputSize, Padding
from sparsekit.storage.arrays import MAX_LENGTH, Array, Shape, computed_in, require_memory
from sparsekit.storage.cache import WINDOWS
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.places import converted
from sparsekit.storage.positions import raveled
from sparsekit.storage.sparse import COO, INT64, Data, Sparse
from sparsekit_kernels.cpu.neural.pool import first_maxima
from sparsekit_kernels.cpu.structure.gather import sum_runs
from sparsekit_kernels.cpu.structure.sort import group
from sparsekit_kernels.csr import CsrMatrix, starts_of

NO_CELL = np.int64(-1)

_WindowTable = tuple[Pattern, tuple[Array, Array]]


class Windows(NamedTuple):
    """The pattern of a pooled result, and the sites in each of its windows.

    Entry ``i`` pools the sites ``members[starts[i]:starts[i + 1]]``, which are ascending.
    """

    pattern: Pattern
    starts: Array
    members: Array

    def spread(self, by_window: Array) -> Array:
        """Repeat each window's row once for each of its members."""
        return by_window.repeat(np.diff(self.starts), axis=0)

    def collected(self, by_member: Array, sites: int) -> Array:
        """Sum rows that are given for each member of each window into one row for each site."""
        starts = starts_of(np.bincount(self.members, minlength=sites))
        order = group(self.members[None], (sites,)).order
        return sum_runs(CsrMatrix(starts, order, len(order)), by_member)


def _group_by_window(
    pattern: Pattern, outputs: Shape, ranges: Sequence[tuple[Array, Array]]
) -> _WindowTable:
    """Return the pattern of the windows that hold a site, with their ``starts`` and ``members``.

    ``ranges`` has, for each spatial axis, the first and last window that each site is in.
    """
    shape = (pattern.shape[0], *outputs)
    counts = [np.maximum(last - first + 1, 0) for first, last in ranges]
    pairs = int(np.prod(counts, axis=0, dtype=float).sum())
    require_memory(8 * len(shape) * pairs, "the table of windows")
    per_site = np.prod(counts, axis=0)
    sites = np.arange(pattern.nnz).repeat(per_site)
    rest = np.arange(pairs) - (per_site.cumsum() - per_site)[sites]
    coords = np.empty((len(shape), pairs), coordinate_dtype(shape))
    coords[0] = pattern.coords[0, sites]
    for row, (first, _), count in zip(coords[1:], ranges, counts, strict=True):
        rest, step = np.divmod(rest, count[sites])
        row[:] = first[sites] + step
    found = group(coords, shape)
    return Pattern.from_coords(shape, found.coords), (found.starts, sites[found.order])


def sliding_windows(
    x: Sparse, kernel_size: Integers, stride: Integers | None, padding: Padding, ceil_mode: bool
) -> Windows:
    """Return the cached windows of a pooling with a fixed kernel size."""
    stride = kernel_size if stride is None else stride
    axes = slides(x.shape[1:-1], kernel_size, stride, padding, 1, ceil_mode)

    def build() -> _WindowTable:
        ranges = []
        for slide, positions in zip(axes, x.coords[1:].astype(np.int64), strict=True):
            first = (positions + slide.before - slide.taps) // slide.stride + 1
            last = (positions + slide.before) // slide.stride
            ranges.append((np.maximum(first, 0), np.minimum(last, slide.outputs - 1)))
        return _group_by_window(x.pattern, tuple(slide.outputs for slide in axes), ranges)

    pattern, members = x.pattern.derive(WINDOWS, build, ("sliding", axes))
    return Windows(pattern, *members)


def adaptive_windows(x: Sparse, output_size: OutputSize) -> Windows:
    """Return the cached windows of an adaptive pooling.

    On an axis of ``n`` cells, window ``i`` of ``m`` covers ``floor(i * n / m)`` up to ``ceil((i +
    1) * n / m)``.
    """
    lengths = x.shape[1:-1]
    if isinstance(output_size, list | tuple) and len(output_size) == len(lengths):
        output_size = [n if m is None else m for n, m in zip(lengths, output_size, strict=True)]
    outputs = per_axis("output_size", output_size, len(lengths))
    if not all(0 < n * m <= MAX_LENGTH for n, m in zip(lengths, outputs, strict=True)):
        raise ValueError(
            f"cannot pool axes of lengths {lengths} to {outputs}; each length times its "
            "output_size must be from 1 to 2**63 - 1"
        )

    def build() -> _WindowTable:
        axes = zip(x.coords[1:].astype(np.int64), lengths, outputs, strict=True)
        ranges = [(at * m // n, ((at + 1) * m - 1) // n) for at, n, m in axes]
        return _group_by_window(x.pattern, outputs, ranges)

    pattern, members = x.pattern.derive(WINDOWS, build, ("adaptive", outputs))
    return Windows(pattern, *members)


def _adaptive_bounds(x: Sparse, windows: Windows) -> tuple[Array, Array]:
    """Return each window's first cell and its extent, both of shape (spatial axes, windows)."""
    n, m = (np.array(one.shape[1:])[:, None] for one in (x.pattern, windows.pattern))
    at = windows.pattern.coords[1:].astype(np.int64)
    corners = at * n // m
    return corners, ((at + 1) * n - 1) // m + 1 - corners


def volumes(x: Sparse, windows: Windows) -> Array:
    """Return the number of cells in each adaptive window, as a column of floats."""
    return cast(Array, np.prod(_adaptive_bounds(x, windows)[1], axis=0, dtype=float)[:, None])


def as_sites(x: Data, rank: int) -> Sparse:
    """Return a sparse ``x`` after checking it, or a dense one with every cell as a site."""
    if isinstance(x, Sparse):
        check_sites(x, rank)
        return x
    check_axes(x, rank)
    grid = x.shape[:-1]
    coords = np.indices(grid, coordinate_dtype(grid)).reshape(len(grid), -1)
    values = converted(x, x.dtype.newbyteorder("=")).reshape(math.prod(grid), x.shape[-1])
    return COO(Pattern.from_coords(grid, coords), values, values.dtype.type(0), INT64)


def pooled(x: Data, windows: Windows, values: Array, fill: int | np.int64 = 0) -> Data:
    """Return a row of values for each window as a tensor, which is sparse if ``x`` is."""
    if isinstance(x, Sparse):
        return x.like(windows.pattern, values, values.dtype.type(fill))
    return values.reshape(*windows.pattern.shape, x.shape[-1])


def averages(x: Sparse, windows: Windows) -> Array:
    """Return the mean of each channel over each adaptive window, with unstored cells as zeros."""
    dtype = x.dtype if x.dtype.kind in "fc" else np.dtype(np.float64)
    wide = converted(x.values, np.promote_types(dtype, np.float64))
    sums = sum_runs(CsrMatrix(windows.starts, windows.members, len(wide)), wide)
    with np.errstate(all="ignore"):
        return converted(sums / volumes(x, windows), dtype)


def stored_maxima(x: Sparse, windows: Windows) -> tuple[Array, Array]:
    """Return each window's largest stored value in each channel, and the first site with it."""
    if x.dtype.kind == "c":
        raise TypeError(f"{x.dtype} has no maximum; pool abs(x) or real(x)")
    winners = first_maxima(
        windows.starts, windows.members, converted(x.values, computed_in(x.dtype))
    )
    return np.take_along_axis(x.values, winners, axis=0), winners


def cell_numbers(x: Sparse, coords: Array) -> Array:
    """Return the row-major position within one sample of each column of spatial coordinates."""
    lengths = x.shape[1:-1]
    if math.prod(lengths) > MAX_LENGTH:
        raise ValueError(f"the cells of a grid of {lengths} are too many to number in int64")
    return raveled(coords, lengths)


def adaptive_maxima(x: Sparse, windows: Windows) -> tuple[Array, Array, Array]:
    """Return `stored_maxima` counting unstored zeros, and each window's first unstored cell.

    The site is `NO_CELL` where the window's first unstored cell wins.
    """
    values, winners = stored_maxima(x, windows)
    gaps, sites_before = _first_gaps(x, windows)
    has_gap = volumes(x, windows) > np.diff(windows.starts)[:, None]
    last_before = windows.members[windows.starts[:-1] + sites_before - 1]
    is_late = winners > np.where(sites_before, last_before, NO_CELL)[:, None]
    gap_wins = has_gap & ((values < 0) | ((values == 0) & is_late))
    values[gap_wins], winners[gap_wins] = 0, NO_CELL
    return values, winners, gaps


def _first_gaps(x: Sparse, windows: Windows) -> tuple[Array, Array]:
    """Return each adaptive window's first unstored cell, and the number of sites before it."""
    corners, extents = _adaptive_bounds(x, windows)
    owners = windows.spread(np.arange(windows.pattern.nnz))
    ranks = np.arange(len(owners)) - windows.starts[owners]
    if_full = _nth_cells(corners[:, owners], extents[:, owners], ranks)
    is_before_gap = (x.coords[1:, windows.members] == if_full).all(axis=0)
    sites_before = np.bincount(owners[is_before_gap], minlength=windows.pattern.nnz)
    return _nth_cells(corners, extents, sites_before), sites_before


def _nth_cells(corners: Array, extents: Array, ranks: Array) -> Array:
    """Return the coordinates of cell number ``ranks[i]``, in row-major order, of each box."""
    cells = corners.copy()
    for positions, extent in zip(cells[::-1], extents[::-1], strict=True):
        ranks, step = np.divmod(ranks, extent)
        positions += step
    return cells
