"""Sparse matrix by dense vector, for the `Interleaved` format.

The result is bit-identical to that of the kernel that it replaces: `spmv`, which keeps four partial
sums for a row, or, with ``in_order``, `scatter`, which keeps one.
"""

import functools

from sparsekit_kernels.cpu.products.interleave import (
    ALONE,
    BAND,
    GROUP,
    KIND_BITS,
    RAGGED,
    group_size,
)
from sparsekit_kernels.cpu.products.spmv import scale
from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, widened
from sparsekit_kernels.runtime.simd.gathering import gathered, load_as, repeated, replace_first
from sparsekit_kernels.runtime.simd.intrinsics import (
    keep_rolled,
    lane,
    load,
    multiply_add,
    plus,
    prefetch,
    times,
    total,
    zero,
    zeros,
)

_PREFETCH_DISTANCE = 256
_GATHERS, _LOADS, _REPEATS = range(3)  # how a step reads the vector


@functools.cache
def interleaved_spmv_kernel(in_order: bool) -> Kernel:
    """Return the SpMV kernel. With ``in_order`` it adds each row's terms sequentially."""

    @inline
    def add_step(
        sums: Numeric, source: tuple[Array, ...], at: int, position: int, reads: int
    ) -> Numeric:
        """Return ``sums`` plus the products of one step, in which each lane has one entry."""
        x, cols, values = source
        if reads == _GATHERS:
            picked = gathered(sums, x, cols, at)
        else:
            picked = load(x, cols[at], GROUP) if reads == _LOADS else repeated(sums, x[cols[at]])
        if in_order:
            return load_as(sums, values, position) * picked + sums
        return multiply_add(load_as(sums, values, position), picked, sums)

    @inline
    def group_sums(
        source: tuple[Array, ...], at: int, position: int, stride: int, code: int, reads: int
    ) -> tuple[Numeric, int, int]:
        """Return the sums of a group's rows, and where its columns and its values end.

        The four partial sums are rotated after a single step, which leaves their total
        bit-identical.
        """
        x, cols, values = source
        a = b = c = d = zeros(x, GROUP)
        listed = GROUP if reads == _GATHERS else 1
        end = at + (code >> KIND_BITS) * listed
        while at + 4 * listed <= end:
            prefetch(cols, at + _PREFETCH_DISTANCE)
            prefetch(values, position + _PREFETCH_DISTANCE)
            prefetch(values, position + _PREFETCH_DISTANCE + 2 * GROUP)
            a = add_step(d if in_order else a, source, at, position, reads)
            b = add_step(a if in_order else b, source, at + listed, position + stride, reads)
            c = add_step(
                b if in_order else c, source, at + 2 * listed, position + 2 * stride, reads
            )
            d = add_step(
                c if in_order else d, source, at + 3 * listed, position + 3 * stride, reads
            )
            at, position = at + 4 * listed, position + 4 * stride
            keep_rolled()
        while at < end:
            prefetch(cols, at + _PREFETCH_DISTANCE)
            prefetch(values, position + _PREFETCH_DISTANCE)
            a, b, c, d = b, c, d, add_step(d if in_order else a, source, at, position, reads)
            at, position = at + listed, position + stride
            keep_rolled()
        if reads == _GATHERS and code & RAGGED:
            while cols[at]:
                old = d if in_order else a
                new = add_step(old, source, at + 1, position, reads)
                a, b, c, d = b, c, d, replace_first(cols[at], new, old)
                at, position = at + 1 + GROUP, position + stride
                keep_rolled()
            at += 1
        return d if in_order else (a + c) + (b + d), at, position

    @inline
    def row_sum(
        source: tuple[Array, ...], at: int, position: int, stride: int, length: int
    ) -> Numeric:
        """Return the dot product of one ungrouped row with ``x``."""
        x, cols, values = source
        end = at + length
        if in_order:
            result = zero(x)
            while at < end:
                result = plus(times(values[position], x[cols[at]]), result)
                at, position = at + 1, position + stride
                keep_rolled()
            return result
        sums = zeros(x, GROUP)
        while at + GROUP < end:
            prefetch(values, position + _PREFETCH_DISTANCE)
            sums = add_step(sums, source, at, position, _GATHERS)
            at, position = at + GROUP, position + GROUP * stride
            keep_rolled()
        return total(replace_first(end - at, add_step(sums, source, at, position, _GATHERS), sums))

    @kernel
    def spmv_groups(
        start: int,
        stop: int,
        x: Array,
        out: Array,
        scales: Array,
        addend: Array,
        starts: Array,
        rows: Array,
        codes: Array,
        cols: Array,
        values: Array,
        stride: int,
    ) -> None:
        """Multiply windows ``start:stop`` as `spmv_rows` does. Equal values have ``stride`` 0."""
        source = x, cols, values
        for window in range(start, stop):
            placed = group = starts[3 * window]
            at, position = starts[3 * window + 1], starts[3 * window + 2] * stride
            end = starts[3 * window + 3]
            while placed < end:
                code, group = widened(codes[group]), group + 1
                kind = code & (1 << KIND_BITS) - 1
                if kind < ALONE:
                    if kind == BAND:
                        found = group_sums(source, at, position, GROUP * stride, code, _LOADS)
                    else:
                        found = group_sums(source, at, position, GROUP * stride, code, _GATHERS)
                    sums, at, position = found
                    members = load(rows, placed, GROUP)
                    for member in range(GROUP):
                        out[lane(members, member)] = lane(sums, member)
                    placed += GROUP
                elif kind == ALONE:
                    length = code >> KIND_BITS
                    out[rows[placed]] = row_sum(source, at, position, stride, length)
                    at, position, placed = at + length, position + length * stride, placed + 1
                else:
                    count = group_size(kind)
                    found = group_sums(source, at, position, count * stride, code, _REPEATS)
                    sums, at, position = found
                    for member in range(count):
                        out[rows[placed + member]] = lane(sums, member)
                        keep_rolled()
                    placed += count
        scale(starts[3 * start], starts[3 * stop], out, scales, addend)

    return spmv_groups
