"""Segmented reductions: ``out[c] = combine(term(v) for each value v of cell c)``.

A cell's values are either one contiguous *run*, or are scattered and name the cell as their *slot*.
The cost is O(values + cells). The order in which values are combined depends on the data alone, so
results are bit-identical for every thread count.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from sparsekit_kernels.cpu.elementwise import scalar_function
from sparsekit_kernels.cpu.elementwise.loops import Formula
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, Kernel, by_type, inline, kernel, run, widened
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.floats import load_before
from sparsekit_kernels.runtime.simd.gathering import load_as, replace_first
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled, plus, select, zero, zeros
from sparsekit_kernels.runtime.simd.intrinsics import total as sum_of_lanes
from sparsekit_kernels.runtime.simd.lanes import convert

LONG_RUN = 12
MIN_ENTRIES_PER_PART = 8192

_LANES = 16
_MAX_PARTS = 16
_ENTRIES_PER_PARTIAL = 4  # below this, merging the parts costs what threads would gain


@inline
def itself(value: Numeric, centres: Array, cell: int) -> Numeric:
    """Return the value: the term of a plain reduction."""
    return value


@inline
def one(value: Numeric, centres: Array, cell: int) -> int:
    """Return 1: the term that counts values."""
    return 1


@inline
def nonzero(value: Numeric, centres: Array, cell: int) -> Numeric:
    """Return 1 if the value is not zero, and otherwise 0: the term that counts nonzeros."""
    return _indicator(value)


@by_type
def _indicator(x: np.dtype[Any]) -> Formula:
    return (lambda x: select(x != 0, 1, x)) if x.kind == "f" else (lambda x: x != 0)


@inline
def squared(value: Numeric, centres: Array, cell: int) -> Numeric:
    """Return ``abs(value) ** 2`` in the precision of ``centres``: the term of a norm."""
    return _squared_magnitude(value - zero(centres))


@inline
def squared_distance(value: Numeric, centres: Array, cell: int) -> Numeric:
    """Return ``abs(value - centres[cell]) ** 2``: the term of a variance."""
    return _squared_magnitude(value - centres[cell])


@by_type
def _squared_magnitude(x: np.dtype[Any]) -> Formula:
    if x.kind == "c":
        return lambda x: x.real * x.real + x.imag * x.imag
    return lambda x: x * x


@inline
def _complex_maximum(a: Numeric, b: Numeric) -> Numeric:
    """Return the lexicographically larger complex number, or a NaN, as NumPy does."""
    is_ahead = a.real > b.real or (a.real == b.real and a.imag >= b.imag)
    return b if b != b or not (is_ahead or a != a) else a


@inline
def _complex_minimum(a: Numeric, b: Numeric) -> Numeric:
    return -_complex_maximum(-a, -b)


_ON_COMPLEX: dict[np.ufunc, Formula] = {
    np.add: plus,
    np.maximum: _complex_maximum,
    np.minimum: _complex_minimum,
}


def identity(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Numeric:
    """Return the identity element of ``np.add``, ``np.maximum`` or ``np.minimum`` in ``dtype``."""
    if ufunc is np.add or dtype.kind == "b":
        return dtype.type(ufunc is np.minimum)
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if ufunc is np.minimum else np.iinfo(dtype).min)
    end = np.inf if ufunc is np.minimum else -np.inf
    return dtype.type(complex(end, end) if dtype.kind == "c" else end)


class Fold(NamedTuple):
    """The kernels of one reduction, and a one-item array that holds its identity."""

    runs: Kernel
    real_runs: Kernel  # the same for real values, with SIMD if that applies
    slots: Kernel
    parts: Kernel
    initial: Array


def fold_runs(fold: Fold, starts: Array, values: Array, centres: Array | None = None) -> Array:
    """Reduce ``values[starts[c]:starts[c + 1]]`` for each cell ``c``."""
    out = empty(len(starts) - 1, fold.initial.dtype)
    centres = fold.initial if centres is None else centres
    work = 2 * len(out) + len(values) // 3  # ending a run costs far more than a value
    runs = fold.runs if values.dtype.kind == "c" else fold.real_runs
    run(runs, len(out), work, starts, values, centres, fold.initial, out, offsets=starts)
    return out


def fold_all(fold: Fold, values: Array, centres: Array | None = None) -> Array:
    """Reduce all values to one, in runs of fixed length, which threads share and round less."""
    parts = len(values) // MIN_ENTRIES_PER_PART
    if parts < 2:
        return fold_runs(fold, np.array([0, len(values)], np.int64), values, centres)
    starts = np.arange(parts + 1, dtype=np.int64) * MIN_ENTRIES_PER_PART
    starts[-1] = len(values)
    centres = None if centres is None else centres.repeat(parts)
    return _merged(fold, fold_runs(fold, starts, values, centres), parts, 1)


def fold_slots(
    fold: Fold, slots: Array, count: int, values: Array, centres: Array | None = None
) -> Array:
    """Reduce the values whose slot is ``c``, for each cell ``c`` in ``range(count)``.

    The entries are cut into parts, each with private partial results. The number of parts is a
    power of two, so that threads share them evenly.
    """
    worthwhile = len(slots) // max(MIN_ENTRIES_PER_PART, _ENTRIES_PER_PARTIAL * count)
    parts = min(1 << worthwhile.bit_length() - 1, _MAX_PARTS) if worthwhile else 1
    partial = empty(parts * count, fold.initial.dtype)
    centres = fold.initial if centres is None else centres
    run(fold.slots, parts, len(slots), parts, slots, values, centres, fold.initial, partial)
    return _merged(fold, partial, parts, count)


def _merged(fold: Fold, partial: Array, parts: int, count: int) -> Array:
    """Combine the partial results of all parts, ``count`` from each."""
    if parts == 1:
        return partial
    out = empty(count, partial.dtype)
    run(fold.parts, count, len(partial) // 2, parts, partial, out)
    return out


@functools.cache
def fold_by(ufunc: np.ufunc, dtype: np.dtype[Any], term: Formula = itself) -> Fold:
    """Return the kernels that reduce terms by ``np.add``, ``np.maximum`` or ``np.minimum``."""
    combine = _ON_COMPLEX[ufunc] if dtype.kind == "c" else scalar_function(ufunc, dtype)
    runs = _runs_kernel(combine, term)
    is_real_sum = ufunc is np.add and dtype.kind == "f" and term is not one
    real_runs = _sums_kernel(term) if is_real_sum else runs
    initial = np.array([identity(ufunc, dtype)])
    return Fold(runs, real_runs, _slots_kernel(combine, term), _parts_kernel(combine), initial)


@functools.cache
def _sums_kernel(term: Formula) -> Kernel:
    """Build the kernel of `fold_runs` for sums of real terms, which it adds in SIMD lanes."""

    @kernel
    def sum_runs(
        start: int,
        stop: int,
        starts: Array,
        values: Array,
        centres: Array,
        initial: Array,
        out: Array,
    ) -> None:
        """Sum each run. Its last step reads on into the next runs, and discards those lanes."""
        for cell in range(start, stop):
            at, end, sums = widened(starts[cell]), starts[cell + 1], zeros(out, _LANES)
            while at + _LANES < end:
                sums = sums + term(load_as(sums, values, at), centres, cell)
                at += _LANES
                keep_rolled()
            last = _converted_like(load_before(values, at, len(values), _LANES), sums)
            sums = replace_first(end - at, sums + term(last, centres, cell), sums)
            out[cell] = sum_of_lanes(sums)

    return sum_runs


@by_type
def _converted_like(x: np.dtype[Any], like: np.dtype[Any]) -> Formula:
    """Convert a vector to the dtype of another, inside a kernel."""
    target = like.type
    return lambda x, like: convert(x, target)


@functools.cache
def _runs_kernel(combine: Formula, term: Formula) -> Kernel:
    """Build the kernel of `fold_runs`."""

    @kernel
    def runs(
        start: int,
        stop: int,
        starts: Array,
        values: Array,
        centres: Array,
        initial: Array,
        out: Array,
    ) -> None:
        for cell in range(start, stop):
            at, end, total = widened(starts[cell]), starts[cell + 1], initial[0]
            if end - at >= LONG_RUN:  # four chains hide the latency of each step
                second = third = fourth = total
                while at + 4 <= end:
                    total = combine(term(values[at], centres, cell), total)
                    second = combine(term(values[at + 1], centres, cell), second)
                    third = combine(term(values[at + 2], centres, cell), third)
                    fourth = combine(term(values[at + 3], centres, cell), fourth)
                    at += 4
                    keep_rolled()
                total = combine(combine(total, second), combine(third, fourth))
            while at < end:
                total = combine(term(values[at], centres, cell), total)
                at += 1
                keep_rolled()
            out[cell] = total

    return runs


@functools.cache
def _slots_kernel(combine: Formula, term: Formula) -> Kernel:
    """Build the kernel of `fold_slots`, which fills the partial results of a range of parts."""

    @kernel
    def scattered(
        start: int,
        stop: int,
        parts: int,
        slots: Array,
        values: Array,
        centres: Array,
        initial: Array,
        partial: Array,
    ) -> None:
        count, empty = len(partial) // parts, initial[0]
        for part in range(start, stop):
            first = part * count
            for at in range(first, first + count):
                partial[at] = empty
            for entry in range(len(slots) * part // parts, len(slots) * (part + 1) // parts):
                cell = slots[entry]
                item = term(values[entry], centres, cell)
                partial[first + cell] = combine(item, partial[first + cell])

    return scattered


@functools.cache
def _parts_kernel(combine: Formula) -> Kernel:
    """Build the kernel that combines partial results, in the order of the parts."""

    @kernel
    def merge(start: int, stop: int, parts: int, partial: Array, out: Array) -> None:
        for cell in range(start, stop):
            out[cell] = partial[cell]
        for part in range(1, parts):
            for cell in range(start, stop):
                out[cell] = combine(partial[part * len(out) + cell], out[cell])

    return merge
