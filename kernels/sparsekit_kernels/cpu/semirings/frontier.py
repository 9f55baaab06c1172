"""Sparse vector by sparse matrix (SpMSpV), in time proportional to the entries that it meets.

Its terms are listed, leaving out those that a mask forbids, and then folded by column.
"""

import functools
from typing import NamedTuple

import numpy as np

from sparsekit_kernels.cpu.semirings.operations import Function, Semiring, State
from sparsekit_kernels.cpu.structure.locate import first_at_least
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, run, threads_for
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, prefetch

_ROW_WORK = 8
_AHEAD = 4  # rows


class VectorMask(NamedTuple):
    """A mask that allows its nonzero columns, or its zero ones if ``is_complement``.

    A dense mask has a value for every column, and no ``columns``.
    """

    is_dense: bool
    columns: Array
    values: Array
    is_fill_nonzero: bool
    is_complement: bool


def list_terms(
    ring: Semiring,
    factors: Array,
    bounds: tuple[Array, Array],
    indices: Array,
    values: Array,
    mask: VectorMask,
) -> tuple[Array, Array]:
    """Return the column and the value of every term that the mask allows.

    ``factors[i]`` is combined with the entries ``bounds[0][i]:bounds[1][i]``.
    """
    places = np.zeros(len(factors) + 1, np.int64)
    np.add.accumulate(bounds[1] - bounds[0], out=places[1:])
    count = places.item(-1)
    work = count + _ROW_WORK * len(factors)
    parts, cuts = threads_for(work), np.array([0, len(factors)])
    if parts > 1:
        cuts = places.searchsorted(np.arange(parts + 1) * count // parts)
    columns, terms, ends = empty(count, indices.dtype), empty(count, ring.dtype), cuts[1:].copy()
    method = _kernel(ring.term, ring.is_foreign, mask.is_dense)
    sources = factors, bounds, indices, values, tuple(mask[1:]), ring.state
    run(method, parts, work, cuts, places, *sources, columns, terms, ends)
    if parts == 1:
        return columns[: ends.item(0)], terms[: ends.item(0)]
    filled = [*map(slice, places[cuts].tolist(), ends.tolist())]
    return np.concatenate([columns[s] for s in filled]), np.concatenate([terms[s] for s in filled])


def fold_by_sorting(ring: Semiring, columns: Array, terms: Array) -> tuple[Array, Array, Array]:
    """Return the distinct columns, the fold of each one's terms, and the number of those terms."""
    found = np.empty_like(columns), np.empty_like(terms), np.empty(len(terms), np.int64)
    count = _sorted_kernel(ring.fold)(columns.argsort(kind="stable"), columns, terms, *found)
    return found[0][:count].copy(), found[1][:count].copy(), found[2][:count]


@functools.cache
def _sorted_kernel(fold: Function) -> Kernel:
    """Return the kernel that folds the terms of equal columns, visiting them in ``order``."""

    @kernel
    def fold_runs(
        order: Array, columns: Array, terms: Array, cells: Array, totals: Array, counts: Array
    ) -> int:
        """Fill ``cells``, ``totals`` and ``counts`` for each distinct column, and count them."""
        last = -1
        for at in range(len(order)):
            column, term = columns[order[at]], terms[order[at]]
            if last >= 0 and cells[last] == column:
                totals[last], counts[last] = fold(term, totals[last]), counts[last] + 1
            else:
                last += 1
                cells[last], totals[last], counts[last] = column, term, 1
        return last + 1

    return fold_runs


@inline
def _is_nonzero_at(column: int, columns: Array, values: Array, is_fill_nonzero: bool) -> bool:
    """Return whether a sparse vector is nonzero at ``column``."""
    at = first_at_least(columns, 0, len(columns), column)
    return bool(values[at] != 0) if at < len(columns) and columns[at] == column else is_fill_nonzero


@functools.cache
def _kernel(term: Function, is_foreign: bool, is_dense: bool) -> Kernel:
    """Return the kernel of `list_terms`. A user's function is called on allowed terms only."""

    @kernel
    def list_rows(
        start: int,
        stop: int,
        cuts: Array,
        places: Array,
        factors: Array,
        bounds: tuple[Array, Array],
        indices: Array,
        values: Array,
        mask: tuple[Array, Array, bool, bool],
        state: State,
        columns: Array,
        terms: Array,
        ends: Array,
    ) -> None:
        """Write each part's allowed terms from its offset on, and set where they end."""
        for part in range(start, stop):
            at = places[cuts[part]]
            for row in range(cuts[part], cuts[part + 1]):
                prefetch(indices, bounds[0][min(row + _AHEAD, len(factors) - 1)])
                factor = factors[row]
                for entry in range(bounds[0][row], bounds[1][row]):
                    column = indices[entry]
                    if is_dense:
                        is_allowed = (mask[1][column] != 0) != mask[3]
                    else:
                        is_allowed = _is_nonzero_at(column, mask[0], mask[1], mask[2]) != mask[3]
                    if is_allowed or not is_foreign:  # a spare term costs less than a branch
                        columns[at], terms[at] = column, term(factor, values[entry], state)
                    at += is_allowed
                    keep_rolled()
            ends[part] = at

    return list_rows
