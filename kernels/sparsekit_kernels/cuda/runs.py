"""Reading values in another order, and sums of runs of that."""

import math

import numpy as np

from .array import DeviceArray, contiguous, empty, full
from .matrix import Matrix
from .spmm import spmm
from .strided import require_float


def gather(values: DeviceArray, order: DeviceArray) -> DeviceArray:
    """Return ``values[order]`` along the first axis."""
    return values.take(order)


def sum_runs(runs: Matrix, values: DeviceArray) -> DeviceArray:
    """Return, for each row of `runs`, the sum of the values that its indices name, in float64."""
    require_float(values.dtype)
    block = values.shape[1:]
    wide = contiguous(values, np.float64).reshape(len(values), math.prod(block))
    sums = empty((runs.shape[0], math.prod(block)), np.float64)
    spmm(runs, full(runs.stages[0].indices.shape, 1, np.float64), wide, sums)
    return contiguous(sums, values.dtype).reshape(runs.shape[0], *block)
