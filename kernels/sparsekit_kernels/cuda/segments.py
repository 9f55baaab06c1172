"""A CSR pattern on the GPU, cut into pieces of bounded length so that no row holds up a product.

A row longer than `MAX_SEGMENT` is cut into segments, each of which yields a partial sum. Adding
those up is again a sparse product, by a matrix of ones, whose own long rows are cut likewise. So
a product is a short chain of stages that run the same kernel, and it needs no atomics.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsekit_kernels.csr import CsrMatrix

from .array import DeviceArray, full
from .target import BLOCK
from .transfer import upload

MAX_SEGMENT = BLOCK
# The most entries that one block of the matrix-vector kernel holds in shared memory.
TILE = 8 * BLOCK

_Integers = NDArray[np.integer[Any]]


class Tiling(NamedTuple):
    """Runs of consecutive segments, with at most `TILE` entries each."""

    first_segments: DeviceArray
    first_entries: DeviceArray
    bounds: DeviceArray
    targets: DeviceArray | None


class Schedule(NamedTuple):
    """The segments, longest first, so that those sharing a warp take about as long."""

    starts: DeviceArray
    stops: DeviceArray
    targets: DeviceArray


class Stage:
    """Segments of entries, and where the sum over each one goes.

    Segment ``s`` holds entries ``bounds[s]`` to ``bounds[s + 1]``. Its target is a row of the
    result, or ``~p`` for row ``p`` of the partial sums. No targets means row ``s``.
    """

    def __init__(self, bounds: _Integers, targets: _Integers | None, indices: DeviceArray) -> None:
        self._bounds = bounds
        self._targets = targets
        self._ones: dict[np.dtype[Any], DeviceArray] = {}
        self.indices = indices
        self.partial_sums = 0 if targets is None else int(np.count_nonzero(targets < 0))

    def ones(self, dtype: np.dtype[Any]) -> DeviceArray:
        """Return the values of a stage that adds up partial sums."""
        if dtype not in self._ones:
            self._ones[dtype] = full(self.indices.shape, 1, dtype)
        return self._ones[dtype]

    @functools.cached_property
    def tiling(self) -> Tiling:
        """Return the segments grouped into tiles, for the matrix-vector kernel."""
        bounds = self._bounds
        # A segment counts as work too, or else one tile would get a whole run of empty rows.
        work = bounds[:-1] + np.arange(len(bounds) - 1)
        quota = TILE - int(np.diff(bounds).max())
        firsts = np.append(np.searchsorted(work, np.arange(0, work[-1] + 1, quota)), len(work))
        targets = None if self._targets is None else _upload_narrow(self._targets)
        return Tiling(upload(firsts), upload(bounds[firsts]), _upload_narrow(bounds), targets)

    @functools.cached_property
    def schedule(self) -> Schedule:
        """Return the segments ordered by length, for the matrix-matrix kernel."""
        bounds = self._bounds
        # Sorting by magnitude alone keeps similar neighbours together, and their reuse of caches.
        _, magnitudes = np.frexp(np.diff(bounds))
        order = np.argsort(-magnitudes.astype(np.int8), kind="stable")
        targets = order if self._targets is None else self._targets[order]
        return Schedule(*map(_upload_narrow, (bounds[order], bounds[order + 1], targets)))


class SegmentedPattern:
    """The stages of a product with a matrix of this pattern."""

    def __init__(self, pattern: CsrMatrix) -> None:
        indptr, indices, width, _ = pattern
        self.shape = (len(indptr) - 1, width)
        self.stages: list[Stage] = []
        bounds: _Integers = indptr.astype(np.int64)
        rows = None
        columns = upload(indices.astype(_index_dtype(width), copy=False))
        while np.diff(bounds).max(initial=0) > MAX_SEGMENT:
            segment_bounds, targets, bounds, rows = _cut_long_rows(bounds, rows)
            self.stages.append(Stage(segment_bounds, targets, columns))
            columns = _upload_narrow(np.arange(bounds[-1]))
        self.stages.append(Stage(bounds, rows, columns))


def _cut_long_rows(
    bounds: _Integers, rows: _Integers | None
) -> tuple[_Integers, _Integers, _Integers, _Integers]:
    """Return the bounds and targets of the segments, then those of the next stage's rows."""
    if rows is None:
        rows = np.arange(len(bounds) - 1)
    counts = np.maximum(-(-np.diff(bounds) // MAX_SEGMENT), 1)
    ranks = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    starts = np.repeat(bounds[:-1], counts) + ranks * MAX_SEGMENT

    is_long = counts > 1
    next_bounds = np.append(0, np.cumsum(counts[is_long]))
    targets = np.repeat(rows, counts)
    targets[np.repeat(is_long, counts)] = ~np.arange(next_bounds[-1])
    return np.append(starts, bounds[-1]), targets, next_bounds, rows[is_long]


def _index_dtype(largest: int) -> type[np.int32] | type[np.int64]:
    return np.int32 if largest <= np.iinfo(np.int32).max else np.int64


def _upload_narrow(integers: _Integers) -> DeviceArray:
    """Copy integers to the GPU, as int32 if they fit."""
    return upload(integers.astype(_index_dtype(int(np.abs(integers).max(initial=0)))))
