"""Arrays in the memory of an NVIDIA GPU, and the kernels that work on them.

All work is queued on the legacy default stream of the first visible device. Importing needs no
driver, and under ``NUMBA_ENABLE_CUDASIM=1`` the same kernels run on Numba's simulator.
"""

from . import array_functions as array_functions
from .array import DeviceArray, apply, contiguous, empty, full
from .matrix import Matrix
from .runs import gather, sum_runs
from .sddmm import sddmm
from .spmm import spmm
from .transfer import borrow, download, synchronize, upload

__all__ = [
    "PLANS_HOLD_VALUES",
    "DeviceArray",
    "Matrix",
    "apply",
    "borrow",
    "contiguous",
    "copy",
    "download",
    "empty",
    "full",
    "gather",
    "scalar_function",
    "sddmm",
    "spmm",
    "sum_runs",
    "synchronize",
    "upload",
]

PLANS_HOLD_VALUES = False

copy = DeviceArray.astype


def scalar_function(ufunc: object, dtype: object) -> None:
    """Return no formula: patterns are merged on the host, so no GPU kernel fuses with a merge."""
