"""The ``k`` largest entries of each row, in O(nnz log k) time.

Each value is mapped to an int64 key with the same order, in which NaN is the largest. A row's
largest entries so far sit in a min-heap, so one comparison with its root rejects most of the
others.
"""

from typing import Any

import numpy as np

from sparsekit_kernels.cpu.elementwise.loops import Formula
from sparsekit_kernels.csr import Numeric, starts_of
from sparsekit_kernels.runtime import Array, by_type, inline, kernel, run, widened
from sparsekit_kernels.runtime.simd.intrinsics import select

_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_EXPONENT = 0x7FF << 52


def largest_of_rows(indptr: Array, values: Array, k: int) -> tuple[Array, Array]:
    """Return the new row pointers and the positions of the kept entries, for ``k`` above 0."""
    height, lengths = len(indptr) - 1, np.diff(indptr)
    k = min(k, int(lengths.max(initial=0)))
    starts = starts_of(np.minimum(lengths, k))
    kept = np.empty(starts[-1], indptr.dtype)
    work, args = height + 4 * len(values), (indptr, values, k, starts, kept)
    run(_largest_of_rows, height, work, *args, offsets=indptr, scratch=heap_scratch(k))
    return starts, kept


def heap_scratch(k: int, least: int = 1) -> list[tuple[int, np.dtype[Any]]]:
    """Return the sizes and dtypes of one thread's heap arrays, ``keys`` and ``columns``."""
    return [(max(k, least), np.dtype(np.int64))] * 2


@inline
def _rounded_to_half(value: Numeric) -> Numeric:
    """Round a float64 to the nearest float16 value.

    Adding a number whose last place is that of the float16 makes the hardware do the rounding.
    """
    if not abs(value) < 65520:
        return value * np.inf
    power = np.int64(np.float64(value).view(np.int64) & _EXPONENT).view(np.float64)
    shift = max(power, 2.0**-14) * (1.5 * 2.0**42)
    return (value + shift) - shift


@inline
def _key_of_float(value: Numeric, is_half: bool) -> Numeric:
    """Return the sort key of a float, rounded to float16 first if ``is_half``."""
    wide = _rounded_to_half(np.float64(value)) if is_half else np.float64(value)
    bits = np.float64(wide + 0.0).view(np.int64)  # which makes -0.0 equal to 0.0
    return select(wide != wide, np.int64(_HIGHEST), bits ^ (bits >> 63 & _HIGHEST))


@by_type
def sort_key(value: np.dtype[Any], is_half: np.dtype[Any]) -> Formula:
    """Return an int64 that sorts as ``value`` does, with NaN as the largest."""
    if value.kind == "f":
        return lambda value, is_half: _key_of_float(value, is_half)
    flip = _LOWEST if value == np.uint64 else 0
    return lambda value, is_half: np.int64(value) ^ flip


@by_type
def value_of_key(key: np.dtype[Any], like: np.dtype[Any]) -> Formula:
    """Invert `sort_key`, giving a value in the dtype of the array ``like``."""
    as_value = like.type
    if like.kind == "f":
        return lambda key, like: as_value(np.int64(key ^ (key >> 63 & _HIGHEST)).view(np.float64))
    flip = _LOWEST if like == np.uint64 else 0
    return lambda key, like: as_value(key ^ flip)


def values_of_keys(keys: Array, dtype: np.dtype[Any]) -> Array:
    """Apply `value_of_key` to a whole array."""
    if dtype.kind == "f":
        floats: Array = (keys ^ (keys >> 63 & _HIGHEST)).view(np.float64)
        return floats.astype(dtype, copy=False)
    return (keys ^ (_LOWEST if dtype == np.uint64 else 0)).astype(dtype, copy=False)


@inline
def _ranks_lower(key: int, column: int, other_key: int, other_column: int) -> bool:
    """Return whether an entry ranks below another: by key, and then by the higher column."""
    return (key < other_key) | ((key == other_key) & (column > other_column))


@inline
def _sift_down(
    key: int, column: int, at: int, keys: Array, columns: Array, root: int, end: int
) -> None:
    """Put an entry at node ``at``, and sift it down the heap that spans ``root:end``."""
    while 2 * at + 1 - root < end:
        left = 2 * at + 1 - root
        right = min(left + 1, end - 1)
        child = left + _ranks_lower(keys[right], columns[right], keys[left], columns[left])
        if _ranks_lower(key, column, keys[child], columns[child]):
            break
        keys[at], columns[at] = keys[child], columns[child]
        at = child
    keys[at], columns[at] = key, column


@inline
def offer(key: int, column: int, keys: Array, columns: Array, root: int, size: int, k: int) -> int:
    """Push an entry onto a heap of at most ``k`` entries, and return the new size.

    The entries start at index ``root``. They are unordered until there are ``k`` of them.
    """
    if size == k:
        if _ranks_lower(keys[root], columns[root], key, column):
            _sift_down(key, column, root, keys, columns, root, root + k)
        return k
    keys[root + size], columns[root + size] = key, column
    if size + 1 == k:
        for at in range(root + k // 2 - 1, root - 1, -1):
            _sift_down(keys[at], columns[at], at, keys, columns, root, root + k)
    return size + 1


@inline
def pop(keys: Array, columns: Array, size: int) -> tuple[int, int]:
    """Remove the lowest entry from the heap in the first ``size`` items, and return it."""
    lowest = keys[0], columns[0]
    _sift_down(keys[size - 1], columns[size - 1], 0, keys, columns, 0, size - 1)
    return lowest


@kernel
def _largest_of_rows(
    start: int,
    stop: int,
    indptr: Array,
    values: Array,
    k: int,
    starts: Array,
    kept: Array,
    keys: Array,
    columns: Array,
) -> None:
    """Write the positions of each row's ``k`` largest entries to ``kept``, in column order.

    The heap holds positions in place of columns, since both ascend along a row.
    """
    for row in range(start, stop):
        first, end, size = indptr[row], indptr[row + 1], 0
        weakest, weakest_entry = _LOWEST, widened(end)
        if end - first > k:
            for entry in range(first, end):
                key = sort_key(values[entry], False)
                if size < k or key > keys[0]:
                    size = offer(key, entry, keys, columns, 0, size, k)
            weakest, weakest_entry = keys[0], columns[0]
        slot, entry = starts[row], widened(first)
        while slot < starts[row + 1]:
            kept[slot] = entry
            slot += not _ranks_lower(sort_key(values[entry], False), entry, weakest, weakest_entry)
            entry += 1
