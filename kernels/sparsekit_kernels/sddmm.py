"""A dense product sampled on a pattern: ``out[p] = dot(x[rows[p], :], y[cols[p], :])``.

Working by entries balances any pattern and has no short loops. Four entries go together, so that
their sums overlap in time and share the last step, which adds up the lanes.
"""

import functools

from sparsekit_kernels.runtime import Array, Kernel, kernel
from sparsekit_kernels.runtime.simd import (
    REGISTER_BYTES,
    keep_rolled,
    load,
    multiply_add,
    plus,
    prefetch,
    total,
    zero,
    zeros,
)

PREFETCH_DISTANCE = 8

_CACHE_LINE = 64


def sddmm_kernel(itemsize: int, scattered: bool) -> Kernel:
    """The kernel for items of this size; ``scattered`` makes it prefetch the rows of ``y``."""
    return _vectorised(REGISTER_BYTES // itemsize, _CACHE_LINE // itemsize, scattered)


@functools.cache
def _vectorised(lanes: int, line: int, scattered: bool) -> Kernel:
    wide = 4 * lanes

    @kernel
    def sddmm_entries(
        start: int, stop: int, rows: Array, cols: Array, x: Array, y: Array, out: Array, rank: int
    ) -> None:
        """Set ``out[start:stop]``, for rows of ``rank`` items."""
        for entry in range(start, stop):
            if scattered:
                ahead = cols[min(entry + PREFETCH_DISTANCE, len(cols) - 1)] * rank
                for offset in range(0, rank, line):
                    prefetch(y, ahead + offset)
                    keep_rolled()
            left, right = rows[entry] * rank, cols[entry] * rank
            done = 0
            result = zero(out)
            if rank >= wide:
                sums = zeros(out, wide)
                while done + wide <= rank:
                    sums = multiply_add(
                        load(x, left + done, wide), load(y, right + done, wide), sums
                    )
                    done += wide
                    keep_rolled()
                result = total(sums)
            if done + lanes <= rank:
                few = zeros(out, lanes)
                while done + lanes <= rank:
                    few = multiply_add(
                        load(x, left + done, lanes), load(y, right + done, lanes), few
                    )
                    done += lanes
                    keep_rolled()
                result = plus(result, total(few))
            while done < rank:
                result = multiply_add(x[left + done], y[right + done], result)
                done += 1
                keep_rolled()
            out[entry] = result

    return sddmm_entries
