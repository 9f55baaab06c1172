"""The constants that differ between float32 and float64, so that one formula serves both."""

from typing import Any, NamedTuple

import numpy as np

from sparsekit_kernels.cpu.elementwise import coefficients
from sparsekit_kernels.cpu.elementwise.loops import Formula
from sparsekit_kernels.runtime import by_type


class Precision(NamedTuple):
    """The format of a float dtype, and the polynomials and constants fitted to it."""

    bits: int
    fraction_bits: int
    bias: int
    epsilon: float
    smallest_normal: float
    # Adding this to a small number rounds it to a whole one, which the sum's low bits then hold.
    rounder: float
    # Polynomials:
    expm1: tuple[float, ...]
    log: tuple[float, ...]
    sin: tuple[float, ...]
    cos: tuple[float, ...]
    atan: tuple[float, ...]
    # Constants split into sums. All parts but the last have few bits, so their multiples are exact:
    ln2: tuple[float, ...]
    half_pi: tuple[float, ...]


@by_type
def precision_of(x: np.dtype[Any]) -> Formula:
    """Return the `Precision` of a vector's dtype, as a compile-time constant."""
    limits = np.finfo(x)
    precision = Precision(
        bits=limits.bits,
        fraction_bits=limits.nmant,
        bias=limits.maxexp - 1,
        epsilon=float(limits.eps),
        smallest_normal=float(limits.smallest_normal),
        rounder=1.5 * 2.0**limits.nmant,
        **(coefficients.SINGLE if x == np.float32 else coefficients.DOUBLE),
    )
    return lambda x: precision
