"""Divide a merge among threads before the size of its result is known.

The rows are cut into parts, and each gets room for its largest possible result in one set of
buffers. Afterwards the parts are pushed together.
"""

from collections.abc import Sequence

import numpy as np

from sparsekit_kernels.cpu.structure.copying import copy
from sparsekit_kernels.runtime import Array, inline, kernel, threads_for
from sparsekit_kernels.runtime.threads.cuts import cut


def cut_parts(indptrs: tuple[Array, ...], is_union: bool, work: int) -> tuple[Array, Array]:
    """Return each part's first row and its offset in the buffers, followed by the last one's end.

    The patterns' row pointers have one dtype. A part has room for their union or intersection.
    """
    cuts = np.empty(threads_for(work) + 1, np.int64)
    starts = np.empty_like(cuts)
    _cut_parts(indptrs, is_union, cuts, starts)
    return cuts, starts


def push_together(
    cuts: Array, starts: Array, ends: Array, indptr: Array, buffers: Sequence[Array]
) -> list[Array]:
    """Close the gaps after ``ends`` in the buffers and in ``indptr``, and return what is filled.

    That is copied only if it is under half of its buffer.
    """
    indptr[0], filled = 0, ends.item(0)
    for part in range(1, len(cuts) - 1):
        start, end = starts.item(part), ends.item(part)
        indptr[cuts[part] + 1 : cuts[part + 1] + 1] -= start - filled
        for buffer in buffers:
            buffer[filled : filled + end - start] = buffer[start:end]
        filled += end - start
    return [
        one[:filled] if 2 * filled >= len(one) else copy(one[:filled], one.dtype) for one in buffers
    ]


@inline
def _work_before(indptrs: tuple[Array, ...], row: int) -> int:
    """Return the number of rows and entries before ``row``, in all patterns together."""
    work = row
    for indptr in indptrs:
        work += indptr[row]
    return work


@kernel
def _cut_parts(indptrs: tuple[Array, ...], is_union: bool, cuts: Array, starts: Array) -> None:
    """Fill ``cuts`` and ``starts`` for `cut_parts`, giving each part equal work."""
    height, count = len(indptrs[0]) - 1, len(cuts) - 1
    cuts[0] = starts[0] = 0
    for part in range(1, count + 1):
        first, end = cuts[part - 1], cut(_work_before, indptrs, height, part, count)
        room = indptrs[0][end] - indptrs[0][first]
        for indptr in indptrs[1:]:
            entries = indptr[end] - indptr[first]
            room = room + entries if is_union else min(room, entries)
        cuts[part], starts[part] = end, starts[part - 1] + room
