"""Split very long rows into pieces that threads can share, and add up the pieces' products."""

import functools
from collections.abc import Callable

import numpy as np

from sparsekit_kernels.cpu.products.scatter import add_parts
from sparsekit_kernels.cpu.structure.locate import first_at_least
from sparsekit_kernels.runtime import Array, kernel, run, widened
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled

MIN_SPLIT_ENTRIES = 1 << 18

_PIECES = 32  # equal shares of all entries. A row that spans a share is cut at its ends
_ENTRIES_PER_ROW = 4  # at least, in the long rows: joining copies every row of the result
_FRACTIONS = np.arange(_PIECES + 1)

Join = Callable[[Array, Array, tuple[Array, ...]], None]


def split(indptr: Array) -> tuple[Array, Join | None]:
    """Return row pointers in which each piece is a row, and the function that adds the pieces.

    If splitting would not pay, return ``indptr`` itself and None.
    """
    if _entries_in_long_rows(indptr) < _ENTRIES_PER_ROW * len(indptr):
        return indptr, None
    ends = (_FRACTIONS * indptr.item(-1) // _PIECES).astype(indptr.dtype)
    rows = indptr.searchsorted(ends, "right")
    is_inside = rows[1:] == rows[:-1]
    rows, ends = rows[1:][is_inside], ends[1:][is_inside]
    long, cuts = np.unique(rows - 1, return_counts=True)
    return np.insert(indptr, rows, ends), functools.partial(_join, long.tolist(), cuts.tolist())


@kernel
def _entries_in_long_rows(indptr: Array) -> int:
    """Return the number of entries in the shares that lie within one row."""
    count, shares, row = widened(indptr[len(indptr) - 1]), 0, -1
    for piece in range(_PIECES + 1):
        former, row = row, first_at_least(indptr, 0, len(indptr), piece * count // _PIECES + 1)
        shares += row == former
        keep_rolled()
    return shares * count // _PIECES


def _join(
    rows: list[int], cuts: list[int], sums: Array, out: Array, scaling: tuple[Array, ...]
) -> None:
    """Copy ``sums`` to ``out``, with the pieces of each long row added into its last one."""
    first = shift = 0
    for row, count in [*zip(rows, cuts, strict=True), (len(out), 0)]:
        own = out[first:row]
        scales, addend = scaling[0], scaling[1].reshape(-1)[out[:first].size :]
        if own.size:
            source = sums[first + shift : row + shift]
            run(add_parts, own.size, own.size // 2, source, own, scales, addend)
        pieces = sums[row + shift : row + shift + count + 1]
        with np.errstate(all="ignore"):
            pieces[-1:] = pieces.sum(0, sums.dtype)
        first, shift = row, shift + count
