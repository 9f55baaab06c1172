"""Heuristics for whether indexed reads of a dense factor will miss the caches."""

import numpy as np

from sparsekit_kernels.runtime import Array

NEAR_CACHE_BYTES = 1 << 20
SAMPLE = 1024


def fits_near_cache(nbytes: int) -> bool:
    """Return whether this many bytes are likely to fit a core's own cache."""
    return nbytes < NEAR_CACHE_BYTES


def is_scattered(indices: Array) -> bool:
    """Return whether ``indices`` have poor locality, judging by the gaps in a sorted sample."""
    middle = len(indices) // 2
    sample = indices[middle : middle + SAMPLE]
    return 4 * int(np.count_nonzero(np.diff(np.sort(sample)) > 1)) > len(sample)
