"""What a solution is held to."""

from typing import NamedTuple

import numpy as np

from sparsekit.linalg.direct.refinement import EPSILON
from sparsekit.storage.arrays import Array, DType, computed_in

_OF_RESIDUALS = 2.0**-76  # the precision in which residuals are computed
_LOW_BITS = (1 << 41) - 1  # of a double: all but the first 12 of its digits


class Accuracy(NamedTuple):
    """The tolerance of a call, and how exact its data are. All three are relative."""

    rtol: float
    rounding: float  # what rounding may have done to each entry of the matrix
    imbalance: float  # the share of b that may lie outside the range of a singular matrix


def accuracy_for(rtol: float, rounding: float, b_dtype: DType) -> Accuracy:
    """Return the `Accuracy` of a call whose right-hand side came in ``b_dtype``."""
    return Accuracy(rtol, rounding, max(rtol, 30 * max(rounding, _epsilon(b_dtype))))


def rounding_of(values: Array, dtype: DType) -> float:
    """Return the relative error of doubles that came in ``dtype``.

    Numbers that leave most of their bits unused, as small integers do, have not been rounded.
    """
    is_rounded = np.bitwise_or.reduce(values.view(np.int64)) & _LOW_BITS
    return _epsilon(dtype) / 2 if is_rounded else _OF_RESIDUALS


def _epsilon(dtype: DType) -> float:
    """Return the machine epsilon of the arithmetic that a dtype takes."""
    return float(np.finfo(computed_in(dtype)).eps) if dtype.kind in "fc" else EPSILON
