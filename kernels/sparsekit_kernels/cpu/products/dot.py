"""Dense products on the CPU.

The dot product of two long vectors runs on our threads. Between sparse products, BLAS would wake
threads of its own, and pull both vectors out of the caches where ours have left them.
"""

import numpy as np

from sparsekit_kernels.cpu.solvers.vectors import dot
from sparsekit_kernels.runtime import Array

MIN_THREADED_DOT = 1 << 15

_DTYPES = np.dtype(np.float64), np.dtype(np.float32)


def matmul(x: Array, y: Array) -> Array:
    """Return ``x @ y`` as an array, without floating-point warnings."""
    with np.errstate(all="ignore"):
        if x.ndim == y.ndim == 1 and len(x) >= MIN_THREADED_DOT and x.dtype == y.dtype in _DTYPES:
            product = dot(np.ascontiguousarray(x), np.ascontiguousarray(y)) if len(x) else 0
            return np.asarray(product, x.dtype)
        return np.asarray(np.matmul(x, y))
