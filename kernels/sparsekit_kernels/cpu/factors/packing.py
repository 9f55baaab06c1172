"""Pack the large updates into the factors' own memory, where panels will be written only later.

Panels are laid out in the order in which they are written. So an address in the factors is also a
time, and an update that is last read at time ``t`` may lie anywhere from address ``t`` on. What
does not fit there lies past the end, in the workspace.
"""

from typing import NamedTuple

import numpy as np

from sparsekit_kernels.runtime import Array


class Blocks(NamedTuple):
    """Blocks of memory, each of which is in use from its birth until just before its death."""

    sizes: Array
    births: Array
    deaths: Array


def packed(blocks: Blocks, end: int, reserved_size: int, reserved_until: int) -> Array:
    """Return an address for each block, by first fit with the largest first.

    No block straddles ``end``. The first ``reserved_size`` addresses from there are taken until the
    time ``reserved_until``. The time is quadratic in the number of blocks.
    """
    count = len(blocks.sizes)
    sizes, starts = np.r_[blocks.sizes, 0, reserved_size], np.r_[np.full(count, -1), end, end]
    births, deaths = np.r_[blocks.births, 0, 0], np.r_[blocks.deaths, end, reserved_until]
    for block in np.argsort(-blocks.sizes, kind="stable"):
        others = np.flatnonzero((starts >= 0) & (births < deaths[block]) & (deaths > births[block]))
        others = others[starts[others].argsort()]
        gaps = np.maximum.accumulate(np.append(deaths[block], starts[others] + sizes[others]))
        fits = np.append(gaps[:-1] + sizes[block] <= starts[others], True)
        starts[block] = gaps[fits.argmax()]
    addresses: Array = starts[:count]
    return addresses
