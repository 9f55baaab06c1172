"""The union and the intersection of two patterns, which may broadcast."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsekit.storage.arrays import Array, DType, require_memory
from sparsekit.storage.keys import pattern_keys
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.positions import runs
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.rows import as_rows
from sparsekit_kernels.cpu.structure.merge import merge_positions, merge_values, overwrite


def merged(a: Pattern, b: Pattern, is_union: bool) -> tuple[Pattern, Array, Array]:
    """Return the union or intersection of two patterns of one shape, with its sources.

    Those are each entry's index in ``a`` and in ``b``, or -1 where it is absent.
    """
    (a_rows, b_rows), to_pattern = as_rows(a, b)
    rows, in_a, in_b = merge_positions(a_rows, b_rows, is_union)
    return to_pattern(rows), in_a, in_b


def merged_values(
    a: Pattern,
    b: Pattern,
    is_union: bool,
    combine: Callable[..., Any],
    operands: tuple[Array, ...],
    dtype: DType,
) -> tuple[Pattern, Array]:
    """Return the union or intersection of two patterns of one shape, with combined values.

    See the kernel `merge_values` for ``combine`` and ``operands``.
    """
    (a_rows, b_rows), to_pattern = as_rows(a, b)
    matrix = merge_values(a_rows, b_rows, is_union, combine, operands, dtype)
    return to_pattern(matrix), matrix.values


def overwritten(a: Pattern, a_values: Array, b: Pattern, b_values: Array) -> tuple[Pattern, Array]:
    """Return the union of two patterns of one shape, with the value of ``b`` where it has one."""
    (a_rows, b_rows), to_pattern = as_rows(a, b)
    matrix = overwrite(a_rows._replace(values=a_values), b_rows._replace(values=b_values))
    return to_pattern(matrix), matrix.values


def union(a: Pattern, b: Pattern) -> Pattern:
    """Return the cells that either of two patterns of one shape stores."""
    return a if a.same_as(b) else merged(a, b, is_union=True)[0]


def intersection(a: Pattern, b: Pattern) -> Pattern:
    """Return the cells that both patterns store after broadcasting, without expanding either."""
    if a.shape == b.shape:
        return a if a.same_as(b) else merged(a, b, is_union=False)[0]
    shape = tuple(m if n == 1 else n for m, n in zip(a.shape, b.shape, strict=True))
    a_keys, b_keys, count = shared_keys(a, b)
    matches = np.bincount(b_keys, minlength=count)
    repeats = matches[a_keys]
    total = int(repeats.sum())
    require_memory(total * 8 * (len(shape) + 2), f"a result with {total:,} entries")
    # Each entry of `a` pairs with the run of entries of `b` that has its key.
    partners = b_keys.argsort(kind="stable")[runs((matches.cumsum() - matches)[a_keys], repeats)]
    coords = np.maximum(np.repeat(a.coords, repeats, axis=1), b.coords[:, partners])
    return Rearrangement.sorting(shape, coords).pattern


def shared_keys(a: Pattern, b: Pattern) -> tuple[Array, Array, int]:
    """Return a key for each entry of ``a`` and of ``b``, and an upper bound on the keys.

    Two keys are equal if the entries agree on every axis along which neither is broadcast.
    """
    axes = [axis for axis, length in enumerate(a.shape) if length == b.shape[axis]]
    count, (a_keys, b_keys) = pattern_keys((a, axes), (b, axes))
    return a_keys, b_keys, count
