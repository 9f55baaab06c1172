"""``x + y * scale`` in one pass: the vector update of iterative solvers."""

import numpy as np

from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, kernel, run
from sparsekit_kernels.runtime.simd.floats import load_before, store_before

_LANES = 16


def axpy(x: Array, y: Array, scale: float | Array, out: Array) -> None:
    """Set ``out = x + y * scale``, for C-contiguous float32 or float64 arrays of one shape.

    ``out`` may be ``x`` or ``y``. The product is rounded before it is added, so the result is
    bit-identical to NumPy's.
    """
    with np.errstate(all="ignore"):
        factor = out.dtype.type(scale)
    run(_axpy, out.size, out.size, x, y, factor, out)


@kernel
def _axpy(start: int, stop: int, x: Array, y: Array, scale: Numeric, out: Array) -> None:
    while start < stop:
        term = load_before(y, start, stop, _LANES) * scale
        store_before(out, start, stop, load_before(x, start, stop, _LANES) + term)
        start += _LANES
