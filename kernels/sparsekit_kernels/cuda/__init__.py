"""Arrays and kernels on an NVIDIA GPU. This module is a `sparsekit_kernels.backend.Backend`.

All work is queued on the legacy default stream of the first visible device. Importing needs no
driver, and under ``NUMBA_ENABLE_CUDASIM=1`` the same kernels run on Numba's simulator.
"""

from typing import Final

import numpy as np

from .array import DeviceArray, apply, contiguous, empty, full
from .array_functions import where
from .plans import ProductPlan, SumPlan
from .sddmm import sddmm
from .segments import SegmentedPattern
from .spmm import spmm
from .transfer import borrow, download, synchronize, upload

__all__ = [
    "PLACE",
    "DeviceArray",
    "apply",
    "borrow",
    "contiguous",
    "copy",
    "download",
    "empty",
    "full",
    "gather",
    "matmul",
    "plan_products",
    "plan_sums",
    "sddmm",
    "spmm",
    "synchronize",
    "upload",
    "upload_pattern",
    "zero_unless",
]

PLACE: Final = "gpu"

copy, gather = DeviceArray.astype, DeviceArray.take
upload_pattern, plan_products, plan_sums = SegmentedPattern, ProductPlan, SumPlan


def zero_unless(condition: DeviceArray, values: DeviceArray) -> DeviceArray:
    """Return ``values`` where ``condition`` holds, and zero elsewhere."""
    return where(condition, values, 0)


def matmul(x: DeviceArray, y: DeviceArray) -> DeviceArray:
    """Raise TypeError, as for any ufunc without a GPU kernel: dense products have none."""
    return apply(np.matmul, x, y)
