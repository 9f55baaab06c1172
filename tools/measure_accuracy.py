"""Print the worst error of each transcendental kernel, in units in the last place (ULP).

    python tools/measure_accuracy.py [points per range]

mpmath is the reference. It is too slow for millions of points, so NumPy in a wider dtype first
picks out the points that look worst.
"""

import sys
from typing import Any

import mpmath as mp
import numpy as np

from sparsekit_kernels.cpu.elementwise import apply
from sparsekit_kernels.cpu.elementwise.transcendental import FORMULAS
from sparsekit_kernels.runtime import Array

mp.mp.prec = 200
SUSPECTS = 100


def neighbours(centres: Array | list[float], dtype: type[np.floating[Any]]) -> Array:
    """Return the floats within three ULP of each centre, with either sign."""
    rounded = np.asarray(centres).astype(dtype)
    bits = rounded.view(f"i{rounded.itemsize}")
    near = np.concatenate([bits + step for step in range(-3, 4)]).view(dtype)
    return np.concatenate([near, -near])


@np.errstate(invalid="ignore")  # random bits include signalling NaNs
def sample(dtype: type[np.floating[Any]], count: int) -> Array:
    """Return arguments over the whole range, denser where a kernel switches branch or cancels."""
    rng = np.random.default_rng(0)
    limits = np.finfo(dtype)
    powers = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    eighth_turns = np.rint(2 ** rng.uniform(0, limits.nmant / 2 + 3, count // 14))
    log_max = np.log(limits.max)
    return np.concatenate(
        [
            np.frombuffer(rng.bytes(count * limits.dtype.itemsize), dtype),
            rng.uniform(-1, 1, count),
            rng.uniform(-8, 8, count),
            rng.uniform(-1.2 * log_max, 1.01 * log_max, count),
            rng.choice([-1, 1], count) * 2 ** rng.uniform(-limits.nmant, limits.nmant + 2, count),
            rng.choice([-1, 1], count)
            + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-limits.nmant, 0, count),
            neighbours(eighth_turns * np.arctan(np.longdouble(1)), dtype),
            neighbours(2.0**powers, dtype),
            neighbours(2.0**powers * np.sqrt(2), dtype),
            neighbours([limits.max, log_max, log_max + np.log(2)], dtype),
        ],
        dtype=dtype,
    )


def error_in_ulp(ufunc: np.ufunc, x: np.floating[Any], result: np.floating[Any]) -> float:
    """Return the error of one result against mpmath, in ULP."""
    exact = getattr(mp, ufunc.__name__.replace("arc", "a"))(float(x))
    limits = np.finfo(result.dtype)
    exponent = max(mp.frexp(exact)[1] - 1, limits.minexp) if exact else limits.minexp
    return float(mp.ldexp(abs(exact - float(result)), limits.nmant - exponent))


@np.errstate(all="ignore")
def worst_error(ufunc: np.ufunc, x: Array) -> float:
    """Return the largest error over ``x`` in ULP; infinite if an infinity or NaN is wrong."""
    result = apply(ufunc, x)
    wide = ufunc(x.astype(np.float64 if x.dtype == np.float32 else np.longdouble))
    nearest = wide.astype(x.dtype)
    finite = np.isfinite(nearest) & np.isfinite(result)
    if not np.array_equal(result[~finite], nearest[~finite], equal_nan=True):
        return np.inf
    estimates = (abs(result - wide) / np.spacing(abs(nearest)))[finite]
    suspects = np.flatnonzero(finite)[np.argpartition(estimates, -SUSPECTS)[-SUSPECTS:]]
    return max(error_in_ulp(ufunc, x[at], result[at]) for at in suspects)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 500_000
    samples = [sample(dtype, count) for dtype in (np.float32, np.float64)]
    for ufunc in FORMULAS:
        print(f"{ufunc.__name__:8}", *(f"{worst_error(ufunc, x):5.2f}" for x in samples))
