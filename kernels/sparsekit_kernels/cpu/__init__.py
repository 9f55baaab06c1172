"""The kernels for the CPU. As a module, this is a `sparsekit_kernels.backend.Backend`."""

from typing import Any, Final

import numpy as np

from sparsekit_kernels.cpu.elementwise import apply as apply
from sparsekit_kernels.cpu.products.dot import matmul as matmul
from sparsekit_kernels.cpu.products.plan import RowPlan
from sparsekit_kernels.cpu.products.sddmm import sddmm as sddmm
from sparsekit_kernels.cpu.structure.assemble import SumPlan
from sparsekit_kernels.cpu.structure.copying import copy as copy
from sparsekit_kernels.cpu.structure.gather import gather as gather
from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array
from sparsekit_kernels.runtime.buffers import empty as empty

PLACE: Final = "cpu"

full, upload = np.full, np.asarray
plan_sums = SumPlan


def upload_pattern(pattern: CsrMatrix) -> CsrMatrix:
    return pattern


def plan_products(pattern: CsrMatrix, values: Array) -> RowPlan:
    return RowPlan(CsrMatrix(*pattern[:3], values))


def contiguous(array: Array, dtype: np.dtype[Any]) -> Array:
    """Return ``array`` if it is C-contiguous and of ``dtype``, or else a copy that is."""
    return np.asarray(array, dtype) if array.flags.c_contiguous else copy(array, dtype)


def zero_unless(condition: Array, values: Array) -> Array:
    """Return ``np.where(condition, values, 0)``, by multiplying the bits to avoid branches."""
    bits: Array = values.view(f"i{values.itemsize}") * condition
    return bits.view(values.dtype)
