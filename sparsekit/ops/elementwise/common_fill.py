"""Finding the fill of an element-wise result: the one value of all its unstored cells, if any."""

import math
from typing import Any

import numpy as np

from sparsekit.storage.arrays import Array, Shape, differs, padded
from sparsekit.storage.pattern import Pattern


def common_fill(unstored: Array, pattern: Pattern, shape: Shape) -> Any:
    """Return the value that all cells outside ``pattern`` hold, or None if they differ.

    ``unstored`` broadcasts to ``shape``, and gives the values of those cells.
    """
    if unstored.ndim == 0:
        return unstored[()]
    if unstored.shape == pattern.shape == shape and _first_cells_differ(unstored, pattern):
        return None  # the usual case, found without copying a dense operand
    seen = _items_outside_pattern(unstored, pattern, shape)
    if not seen.size:
        return unstored.dtype.type(0)
    value = seen[(0,) * seen.ndim]
    # Compare the parts separately, or inf+nanj and nan+infj would count as the same NaN.
    parts = (np.real, np.imag) if seen.dtype.kind == "c" else (np.real,)
    return None if any(differs(part(seen), part(value)).any() for part in parts) else value


def _first_cells_differ(unstored: Array, pattern: Pattern) -> bool:
    """Return whether the first 1,024 cells already hold two values outside ``pattern``."""
    if not unstored.flags.c_contiguous:
        return False
    first, offsets = unstored.ravel()[:1024], pattern.offsets(pattern.shape)
    seen = np.delete(first, offsets[offsets < len(first)])
    return bool(seen.size and differs(seen, seen[0]).any())


def _items_outside_pattern(unstored: Array, pattern: Pattern, shape: Shape) -> Array:
    """Return the items of ``unstored`` that broadcast to some cell outside ``pattern``."""
    own = padded(unstored.shape, len(shape))
    leading = own[: len(pattern.shape)]
    if 0 in shape:
        return unstored.ravel()[:0]
    copies = math.prod(pattern.shape) // math.prod(leading)
    if copies > pattern.nnz:
        return unstored
    offsets = pattern.offsets(leading)
    is_outside = np.ones(math.prod(leading), bool)
    covered = offsets if copies == 1 else np.flatnonzero(np.bincount(offsets) == copies)
    is_outside[covered] = False
    return unstored.reshape(own)[is_outside.reshape(leading)]
