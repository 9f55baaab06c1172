"""The GPU's plans for repeated products and sums. They keep only the segmented pattern."""

import math

import numpy as np

from sparsekit_kernels.backend import Update
from sparsekit_kernels.csr import CsrMatrix

from .array import DeviceArray, contiguous, empty, full
from .segments import SegmentedPattern
from .spmm import spmm
from .strided import require_float


class ProductPlan:
    """Multiplies one sparse matrix by dense vectors and matrices."""

    def __init__(self, pattern: SegmentedPattern, values: DeviceArray) -> None:
        self._pattern, self._values = pattern, values

    def multiply(
        self, dense: DeviceArray, out: DeviceArray, update: Update[DeviceArray] | None
    ) -> None:
        spmm(self._pattern, contiguous(self._values, out.dtype), dense, out, *update or ())


class SumPlan:
    """Sums runs of values, as a product with a sparse matrix of ones."""

    def __init__(self, runs: CsrMatrix) -> None:
        self._runs = SegmentedPattern(runs)

    def sum(self, values: DeviceArray) -> DeviceArray:
        require_float(values.dtype)
        runs, block = self._runs, values.shape[1:]
        wide = contiguous(values, np.float64).reshape(len(values), math.prod(block))
        sums = empty((runs.shape[0], math.prod(block)), np.float64)
        spmm(runs, full(runs.stages[0].indices.shape, 1, np.float64), wide, sums)
        return contiguous(sums, values.dtype).reshape(runs.shape[0], *block)
