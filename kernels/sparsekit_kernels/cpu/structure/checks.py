"""Validate and compare index arrays, in O(rows + entries)."""

import enum
from collections.abc import Sequence

import numpy as np

from sparsekit_kernels.csr import CsrMatrix, Numeric
from sparsekit_kernels.runtime import Array, inline, kernel, run, widened
from sparsekit_kernels.runtime.simd.intrinsics import plus

ENTRIES_PER_CHECK = 2048
MIN_COMPARED_IN_PLACE = 8192  # fewer are compared sooner as copies

_COMPARED_AT_ONCE = 2048
_SIGNED = {np.dtype(np.int32), np.dtype(np.int64)}


class Check(enum.IntEnum):
    """A level of validation, which includes the levels before it."""

    POINTERS = 0  # the row pointers never decrease
    RANGE = 1  # every column is in range
    ORDER = 2  # the columns of each row are strictly ascending


_LEVELS = {level.value: level for level in Check}


def first_failure(matrix: CsrMatrix, check: Check) -> Check | None:
    """Return the first level up to ``check`` that the matrix fails, or None.

    Its first pointer must be 0, and its last must be its number of entries.
    """
    indptr, indices, width, _ = matrix
    failures, height = np.zeros(len(_LEVELS), bool), len(indptr) - 1
    work = (height + len(indices) * check) // 4
    run(_check, height, work, _signed(indptr), _signed(indices), width - 1, int(check), failures)
    return _first_level(failures)


def coords_failure(coords: Array, shape: Sequence[int], strictly: bool = True) -> Check | None:
    """Return `Check.RANGE` or `Check.ORDER` if coordinates of shape (axes, entries) fail it.

    The order is row-major; unless ``strictly``, it allows duplicates. With an empty ``shape``, the
    range is not checked.
    """
    failures, lengths = np.zeros(len(_LEVELS), bool), np.array(shape, np.int64)
    args = _signed(coords), len(coords), lengths, strictly, failures
    scratch = [(ENTRIES_PER_CHECK, failures.dtype)]
    run(_check_coords, coords.shape[1], coords.size // 4, *args, scratch=scratch)
    return _first_level(failures)


def is_sorted(coords: Array, strictly: bool = True) -> bool:
    """Return whether the columns of ``coords`` ascend in row-major order."""
    start = coords[0, :16].tolist()  # most unsorted input shows in the first few
    return start == sorted(start) and coords_failure(coords, (), strictly) is None


def are_identical(a: Array, b: Array) -> bool:
    """Return whether two contiguous index arrays of one shape and dtype are equal."""
    if a.size < MIN_COMPARED_IN_PLACE:
        return a.tobytes() == b.tobytes()
    differs = np.zeros(1, bool)
    run(_compare, a.size, a.size // 4, a, b, differs)
    return not differs[0]


def _first_level(failures: Array) -> Check | None:
    """Return the first level whose flag is set, or None."""
    return _LEVELS.get(failures.tobytes().find(True))


def _signed(indices: Array) -> Array:
    """Return indices as contiguous int32 or int64. One too large for int64 becomes negative."""
    return np.ascontiguousarray(indices, indices.dtype if indices.dtype in _SIGNED else np.int64)


@inline
def _is_in_range(indices: Array, first: int, end: int, largest: int) -> bool:
    """Return whether ``indices[first:end]``, which is not empty, lie from 0 to ``largest``."""
    lowest = highest = indices[first]
    for at in range(first, end):
        lowest, highest = min(lowest, indices[at]), max(highest, indices[at])
    return bool(lowest >= 0 and highest <= largest)


@kernel
def _check(
    start: int, stop: int, indptr: Array, indices: Array, largest: int, check: int, failures: Array
) -> None:
    """Set ``failures[level]`` for each level up to ``check`` that rows ``start:stop`` fail."""
    first, end = indptr[start], indptr[stop]
    is_malformed = (first < 0) | (end > len(indices))
    for row in range(start, stop):
        is_malformed |= indptr[row] > indptr[row + 1]
    if is_malformed:
        failures[0] = True
    if is_malformed or first == end or check == 0:
        return
    if not _is_in_range(indices, first, end, largest):
        failures[1] = True
    if check == 1:
        return
    descents = 0  # count all, then subtract those at the starts of rows
    for block in range(first + 1, end, _COMPARED_AT_ONCE):
        own: Numeric = np.int32(0)  # of which a register holds twice as many
        for at in range(block, min(block + _COMPARED_AT_ONCE, end)):
            own = plus(indices[at] <= indices[at - 1], own)
        descents += widened(own)
    for row in range(start + 1, stop):
        if first < indptr[row] < indptr[row + 1]:
            descents -= indices[indptr[row]] <= indices[indptr[row] - 1]
    if descents:
        failures[2] = True


@kernel
def _check_coords(
    start: int,
    stop: int,
    coords: Array,
    rank: int,
    lengths: Array,
    strictly: bool,
    failures: Array,
    ascends: Array,
) -> None:
    """Set ``failures[level]`` for each level that entries ``start:stop`` fail, block by block."""
    count = len(coords) // rank
    for first in range(start, stop, len(ascends)):
        end = min(first + len(ascends), stop)
        for axis in range(len(lengths)):
            base = axis * count
            if not _is_in_range(coords, base + first, base + end, lengths[axis] - 1):
                failures[1] = True
        if failures[2]:
            continue
        pairs = min(end, count - 1) - first
        for at in range(pairs):
            ascends[at] = not strictly
        for axis in range(rank - 1, -1, -1):
            base = axis * count + first
            for at in range(pairs):
                own, later = coords[base + at], coords[base + at + 1]
                ascends[at] = (later > own) | ((later == own) & ascends[at])
        all_ascend = True
        for at in range(pairs):
            all_ascend &= ascends[at]
        if not all_ascend:
            failures[2] = True


@kernel
def _compare(start: int, stop: int, a: Array, b: Array, differs: Array) -> None:
    """Set ``differs[0]`` if the arrays differ within ``start:stop``, and stop soon after."""
    while start < stop and not differs[0]:
        end, is_different = min(start + _COMPARED_AT_ONCE, stop), False
        for at in range(start, end):
            is_different |= a[at] != b[at]
        if is_different:
            differs[0] = True
        start = end
