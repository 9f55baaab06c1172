"""Whether a kernel can write straight into the array that a user passed as ``out``."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sparsekit_kernels.runtime.compile.span import Array


def can_write(
    out: Array,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    inputs: Iterable[object],
    *,
    in_place: bool = False,
) -> bool:
    """Return whether a kernel can write a result of this shape and dtype straight to ``out``.

    ``in_place`` says that the kernel reads each cell before it writes it, so ``out`` may be one of
    the ``inputs``, though it may not overlap one in any other way.
    """
    flags = out.flags
    if not (flags.c_contiguous and flags.writeable and out.shape == shape and out.dtype == dtype):
        return False
    arrays: list[Any] = [one for one in inputs if not (in_place and one is out)]
    return not any(np.may_share_memory(out, one) for one in arrays)
