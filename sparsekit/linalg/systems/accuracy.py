"""What `solve` asks of any method, and how a method says that it has failed."""

from typing import NamedTuple

import numpy as np

from sparsekit.linalg.direct.refinement import EPSILON
from sparsekit.storage.arrays import Array, DType, computed_in

_OF_RESIDUALS = 2.0**-76  # the precision in which residuals are computed


class Unsolved(Exception):
    """A method cannot vouch for a solution. The message says why, as a clause."""


class Accuracy(NamedTuple):
    """The tolerance of a call, and how exact its data are. All three are relative."""

    rtol: float
    rounding: float  # what rounding may have done to each entry of the matrix
    imbalance: float  # the share of b that may lie outside the range of a singular matrix


def accuracy_for(rtol: float, values: Array, a_dtype: DType, b_dtype: DType) -> Accuracy:
    """Return the `Accuracy` for a matrix with these values, given the dtypes of the call."""
    of_matrix, of_load = (
        float(np.finfo(computed_in(dtype)).eps) if dtype.kind in "fc" else EPSILON
        for dtype in (a_dtype, b_dtype)
    )
    # Entries that leave most of their bits unused, as small integers do, have not been rounded.
    fractions = np.frexp(values.view(values.real.dtype))[0] * 2.0**12
    rounding = _OF_RESIDUALS if (fractions == fractions.round()).all() else of_matrix / 2
    return Accuracy(rtol, rounding, max(rtol, 30 * max(rounding, of_load)))
