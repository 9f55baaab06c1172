"""Combine each stored value with the item of a dense vector that its row or its index picks."""

import functools

from sparsekit_kernels.cpu.elementwise.loops import Formula
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, run, run_rows


def combine_by_row(
    combine: Formula, indptr: Array, values: Array, dense: Array, out: Array
) -> None:
    """Set ``out[p] = combine(values[p], dense[row of p])``."""
    run_rows(_kernels(combine)[0], indptr, 1, values, dense, out)


def combine_by_index(
    combine: Formula, picks: Array, values: Array, dense: Array, out: Array
) -> None:
    """Set ``out[p] = combine(values[p], dense[picks[p]])``."""
    run(_kernels(combine)[1], len(picks), len(picks), picks, values, dense, out)


@functools.cache
def swapped(combine: Formula) -> Formula:
    """Return the inlined function ``(a, b) -> combine(b, a)``."""

    @inline
    def combine_swapped(a: Numeric, b: Numeric) -> Numeric:
        return combine(b, a)

    return combine_swapped


@functools.cache
def _kernels(combine: Formula) -> tuple[Kernel, Kernel]:
    """Build the kernels of `combine_by_row` and `combine_by_index`."""

    @kernel
    def by_row(
        start: int, stop: int, indptr: Array, values: Array, dense: Array, out: Array
    ) -> None:
        for row in range(start, stop):
            item = dense[row]
            for entry in range(indptr[row], indptr[row + 1]):
                out[entry] = combine(values[entry], item)

    @kernel
    def by_index(
        start: int, stop: int, picks: Array, values: Array, dense: Array, out: Array
    ) -> None:
        for entry in range(start, stop):
            out[entry] = combine(values[entry], dense[picks[entry]])

    return by_row, by_index
