"""Sparse by dense matrix: ``out[i, :] = sum(values[p] * dense[indices[p], :] for p in row i)``.

A tile of the output row stays in vector registers while the row's entries go by. A tile is a body
of whole registers and, if the width leaves a remainder, one more register that ends at the last
column and overlaps the body. Overlapping lanes compute the same sums, so no mask is needed.
"""

import functools

from sparsekit_kernels.rows import row_at
from sparsekit_kernels.runtime import Array, Kernel, kernel
from sparsekit_kernels.runtime.simd import (
    REGISTER_BYTES,
    keep_rolled,
    load,
    multiply_add,
    prefetch,
    store,
    zeros,
)

MAX_REGISTERS = 13  # of the sixteen that AVX2 has
PREFETCH_DISTANCE = 8

_CACHE_LINE = 64


@functools.lru_cache(maxsize=1024)
def spmm_kernel(width: int, itemsize: int, scattered: bool) -> Kernel:
    """The kernel for dense rows of this width; ``scattered`` makes it prefetch them."""
    lanes = min(REGISTER_BYTES // itemsize, 1 << width.bit_length() - 1)
    registers = -(-width // lanes)
    tiles = -(-registers // MAX_REGISTERS)
    body = (width // lanes if tiles == 1 else -(-registers // tiles)) * lanes
    return _tiled(body, lanes, body < width and tiles == 1, _CACHE_LINE // itemsize, scattered)


@functools.cache
def _tiled(body: int, tail: int, has_tail: bool, line: int, scattered: bool) -> Kernel:
    @kernel
    def spmm_rows(
        start: int,
        stop: int,
        indptr: Array,
        indices: Array,
        order: Array,
        values: Array,
        dense: Array,
        out: Array,
        scales: Array,
        addend: Array,
        width: int,
    ) -> None:
        """As `spmv_rows`, for ``width`` columns. ``out`` overlaps no input."""
        last_entry = len(indices) - 1
        for step in range(start, stop):
            row = row_at(order, step)
            done = 0
            while done < width:
                column = min(done, width - body)
                body_sum, tail_sum = zeros(out, body), zeros(out, tail)
                position, end = indptr[row] + 0, indptr[row + 1]
                while position < end:
                    if scattered:
                        ahead = indices[min(position + PREFETCH_DISTANCE, last_entry)] * width
                        for offset in range(0, body + has_tail * tail, line):
                            prefetch(dense, ahead + column + offset)
                    value, source = values[position], indices[position] * width
                    body_sum = multiply_add(value, load(dense, source + column, body), body_sum)
                    if has_tail:
                        last = load(dense, source + width - tail, tail)
                        tail_sum = multiply_add(value, last, tail_sum)
                    position += 1
                    keep_rolled()
                body_at, tail_at = row * width + column, (row + 1) * width - tail
                if len(scales):
                    body_sum = scales[0] * body_sum + scales[1] * load(addend, body_at, body)
                    tail_sum = scales[0] * tail_sum + scales[1] * load(addend, tail_at, tail)
                store(out, body_at, body_sum)
                if has_tail:
                    store(out, tail_at, tail_sum)
                done += body + has_tail * tail

    return spmm_rows
