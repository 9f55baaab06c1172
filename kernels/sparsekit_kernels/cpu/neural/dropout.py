"""Dropout with a counter-based generator: item ``i`` gets the i-th output of SplitMix64.

So the outcome does not depend on the threads, and the backward pass needs the key but no mask.
"""

import numpy as np

from sparsekit_kernels.runtime import Array, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import multiply_add, select

# The constants of Steele, Lea and Flood (2014), with Stafford's "Mix13".
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_BITS = 31  # the leading ones, which the generator's last xor-shift would leave as they are


def drop(x: Array, key: int, p: float, scale: float, shift: float, dropped: float) -> Array:
    """Return ``scale * x + shift``, with each item replaced by ``dropped`` with probability ``p``.

    ``key`` is an int64 that seeds the generator.
    """
    out = empty(x.shape, x.dtype)
    numbers = np.array([scale, shift, dropped], x.dtype)
    run(_drop, x.size, x.size, x, out, key, round(p * 2**_BITS), numbers)
    return out


@kernel
def _drop(
    start: int, stop: int, x: Array, out: Array, key: int, threshold: int, numbers: Array
) -> None:
    """Set ``out[start:stop]``, dropping the items whose random bits are below ``threshold``."""
    scale, shift, dropped = numbers[0], numbers[1], numbers[2]
    state = np.uint64(key) + np.uint64(start) * _STEP
    for at in range(start, stop):
        state += _STEP
        bits = (state ^ (state >> np.uint64(30))) * _FIRST
        bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
        is_kept = np.int64(bits >> np.uint64(64 - _BITS)) >= threshold
        out[at] = select(is_kept, multiply_add(scale, x[at], shift), dropped)
