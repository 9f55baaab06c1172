"""Find each site's neighbours by merging the sorted sites with shifted copies of themselves.

One merge serves a whole row of taps along the last axis, whose sites are adjacent in the order.
Only differences of coordinates are formed, so nothing overflows on a grid of any size.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from sparsekit_kernels.cpu.neural.convolve import Pairs
from sparsekit_kernels.csr import starts_of
from sparsekit_kernels.runtime import Array, index_dtype, inline, kernel, run

_WORK_PER_SEARCH = 10


def neighbours(coords: Array, shifts: Sequence[range]) -> Pairs:
    """Return the pairs of sites in which the source lies at the target plus a tap's shift.

    The taps are the Cartesian product of ``shifts``.

    ``coords`` has a row for each range of ``shifts``, and distinct columns in row-major order.
    """
    count, along = coords.shape[1], shifts[-1]
    tap_rows = np.array(list(itertools.product(*shifts[:-1], along[:1])), np.int64)
    sources, targets = np.empty((2, len(tap_rows) * len(along), count), index_dtype(count))
    found = np.zeros(len(sources), np.int64)
    sites, work = np.ascontiguousarray(coords.T), _WORK_PER_SEARCH * len(tap_rows) * count
    geometry = tap_rows, len(shifts), len(along), along.step
    run(_merge_tap_rows, len(tap_rows), work, sites, *geometry, sources, targets, found)
    sources, targets = (
        np.concatenate([row[:length] for row, length in zip(side, found, strict=True)])
        for side in (sources, targets)
    )
    return Pairs(starts_of(found), sources, targets)


@inline
def _compare(sites: Array, source: int, target: int, shifts: Array, shift: int, axes: int) -> int:
    """Return -1, 0 or 1 as ``source`` is before, at or after the shifted ``target``.

    Only the first ``axes`` coordinates are compared.
    """
    for axis in range(axes):
        distance = sites[source + axis] - sites[target + axis]
        if distance != shifts[shift + axis]:
            return -1 if distance < shifts[shift + axis] else 1
    return 0


@kernel
def _merge_tap_rows(
    start: int,
    stop: int,
    sites: Array,
    tap_rows: Array,
    rank: int,
    taps: int,
    step: int,
    sources: Array,
    targets: Array,
    found: Array,
) -> None:
    """Append to each tap's row of ``sources`` and ``targets``, counting in ``found``."""
    count, last = len(sites) // rank, rank - 1
    for tap_row in range(start, stop):
        first, shift = 0, tap_row * rank
        for target in range(count):
            at = target * rank
            while first < count and _compare(sites, first * rank, at, tap_rows, shift, rank) < 0:
                first += 1
            source = first
            for index in range(taps):
                tap, wanted = tap_row * taps + index, tap_rows[shift + last] + index * step
                while (
                    source < count
                    and _compare(sites, source * rank, at, tap_rows, shift, last) == 0
                ):
                    distance = sites[source * rank + last] - sites[at + last]
                    if distance > wanted:
                        break
                    if distance == wanted:
                        slot = tap * count + found[tap]
                        sources[slot], targets[slot] = source, target
                        found[tap] += 1
                    source += 1
