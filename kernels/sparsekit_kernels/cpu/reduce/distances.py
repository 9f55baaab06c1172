"""The nearest points to each query, by distances that are summed from differences.

No digits cancel in such a sum, which is in double precision. A pair costs its stored values. If
the squares leave the range of floats, the pair is summed again with its differences rescaled.
"""

import functools
from typing import Any

import numpy as np

from sparsekit_kernels.cpu.elementwise.loops import Formula
from sparsekit_kernels.cpu.reduce.topk import heap_scratch, offer, pop, sort_key, value_of_key
from sparsekit_kernels.csr import CsrArrays, CsrMatrix
from sparsekit_kernels.runtime import Array, Kernel, inline, kernel, run, widened
from sparsekit_kernels.runtime.simd.intrinsics import (
    keep_rolled,
    load,
    multiply_add,
    total,
    zeros,
)
from sparsekit_kernels.runtime.simd.lanes import convert

_LANES = 8
_LEAST_SAFE_SQUARE = 1e-280  # a smaller sum may have lost terms to underflow
_RESCALING = 2.0**600


def keep_nearest(
    points: CsrMatrix | Array,
    queries: CsrMatrix | Array,
    rows: Array,
    candidates: Array | None,
    known: Array,
    distances: Array,
    indices: Array,
) -> None:
    """Set the listed rows of ``distances`` and ``indices`` to those queries' nearest points.

    Both matrices are sparse, or both dense. ``candidates`` has a row of points for each listed
    query, and None stands for all. ``known`` is empty, or has each candidate's distance, with 0 for
    those to measure. The nearest comes first, and of equals the lower index.
    """
    sides: list[Any] = [
        one.arrays if isinstance(one, CsrMatrix) else (one, one.shape[1])
        for one in (points, queries)
    ]
    if isinstance(points, CsrMatrix):
        measure, height, cost = _kernel(_sparse_distance), points.height, 4 * points.nnz
    else:
        measure, height, cost = _kernel(_dense_distance), len(points), points.size // 4
    count, k = height if candidates is None else candidates.shape[1], distances.shape[1]
    listed = rows[:0] if candidates is None else np.ascontiguousarray(candidates)
    work, args = (
        len(rows) * count * (4 + cost // height),
        (rows, listed, known, count, k, distances, indices),
    )
    run(measure, len(rows), work, *sides, *args, scratch=heap_scratch(k))


@functools.cache
def _kernel(squared_distance: Formula) -> Kernel:
    """Build the kernel of `keep_nearest` for one form of matrix."""

    @kernel
    def measure_queries(
        start: int,
        stop: int,
        points: tuple[Any, ...],
        queries: tuple[Any, ...],
        rows: Array,
        candidates: Array,
        known: Array,
        count: int,
        k: int,
        distances: Array,
        indices: Array,
        keys: Array,
        heap: Array,
    ) -> None:
        """Keep each query's nearest points in a heap, by their negated distances."""
        for item in range(start, stop):
            query, size = rows[item], 0
            for at in range(count):
                point = candidates[item * count + at] if len(candidates) else at
                distance, scale = known[item * count + at] if len(known) else 0.0, 1.0
                while not distance:
                    square = squared_distance(points, point, queries, query, scale, distances)
                    if _LEAST_SAFE_SQUARE < square < np.inf or scale != 1:
                        distance = np.sqrt(square) / scale
                        break
                    scale = _RESCALING if square < 1 else 1 / _RESCALING
                key = sort_key(-distance, False)
                size = offer(key, point, keys, heap, 0, size, k)
            for size in range(k, 0, -1):
                key, indices[query * k + size - 1] = pop(keys, heap, size)
                distances[query * k + size - 1] = abs(value_of_key(key, distances))

    return measure_queries


@inline
def _dense_distance(
    points: tuple[Array, int],
    point: int,
    queries: tuple[Array, int],
    query: int,
    scale: float,
    like: Array,
) -> float:
    """Return the square of ``scale`` times the distance between two rows of dense matrices."""
    (x, width), y, sums = points, queries[0], zeros(like, _LANES)
    i, j, whole = point * width, query * width, width & -_LANES
    for at in range(0, whole, _LANES):
        steps = convert(load(x, i + at, _LANES), np.float64) - convert(
            load(y, j + at, _LANES), np.float64
        )
        sums = multiply_add(steps * scale, steps * scale, sums)
    square: float = total(sums)
    for at in range(whole, width):
        square += ((np.float64(x[i + at]) - np.float64(y[j + at])) * scale) ** 2
        keep_rolled()
    return square


@inline
def _sparse_distance(
    points: CsrArrays, point: int, queries: CsrArrays, query: int, scale: float, like: Array
) -> float:
    """Return the square of ``scale`` times the distance between two CSR rows, by merging them."""
    (indptr, columns, x), (query_indptr, query_columns, y) = points, queries
    i, end = widened(indptr[point]), widened(indptr[point + 1])
    j, query_end, square = widened(query_indptr[query]), widened(query_indptr[query + 1]), 0.0
    while i < end and j < query_end:
        has_x, has_y = columns[i] <= query_columns[j], query_columns[j] <= columns[i]
        square += ((x[i] * has_x - y[j] * has_y) * scale) ** 2
        i, j = i + has_x, j + has_y
    for at in range(i, end):
        square += (x[at] * scale) ** 2
    for at in range(j, query_end):
        square += (y[at] * scale) ** 2
    return square
