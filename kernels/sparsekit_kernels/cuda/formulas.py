"""The scalar formula behind each ufunc that runs on the GPU."""

import functools
import math
from typing import Any

import numpy as np
from numba.cuda import libdevice

from .elementwise import Formula, identity
from .target import SIMULATED

# A string names a routine of CUDA's libdevice, which covers floats only.
FORMULAS: dict[np.ufunc, str | Formula] = {
    np.sin: "sin",
    np.cos: "cos",
    np.tan: "tan",
    np.arcsin: "asin",
    np.arccos: "acos",
    np.arctan: "atan",
    np.sinh: "sinh",
    np.cosh: "cosh",
    np.tanh: "tanh",
    np.arcsinh: "asinh",
    np.arccosh: "acosh",
    np.arctanh: "atanh",
    np.exp: "exp",
    np.expm1: "expm1",
    np.log: "log",
    np.log1p: "log1p",
    np.sqrt: "sqrt",
    np.floor: "floor",
    np.ceil: "ceil",
    np.rint: "rint",
    np.trunc: "trunc",
    np.power: "pow",
    np.arctan2: "atan2",
    np.positive: identity,
    np.conjugate: identity,
    np.negative: lambda x: -x,
    np.absolute: lambda x: abs(x),
    np.square: lambda x: x * x,
    np.sign: lambda x: type(x)(1) if x > 0 else type(x)(-1) if x < 0 else abs(x),
    np.deg2rad: lambda x: x * type(x)(math.pi / 180),
    np.rad2deg: lambda x: x * type(x)(180 / math.pi),
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
    np.add: lambda x, y: x + y,
    np.subtract: lambda x, y: x - y,
    np.multiply: lambda x, y: x * y,
    np.divide: lambda x, y: x / y,
    np.maximum: lambda x, y: x if x > y or x != x else y,
    np.minimum: lambda x, y: x if x < y or x != x else y,
    np.equal: lambda x, y: x == y,
    np.not_equal: lambda x, y: x != y,
    np.less: lambda x, y: x < y,
    np.less_equal: lambda x, y: x <= y,
    np.greater: lambda x, y: x > y,
    np.greater_equal: lambda x, y: x >= y,
    np.logical_not: lambda x: x == 0,
    np.logical_and: lambda x, y: x != 0 and y != 0,
    np.logical_or: lambda x, y: x != 0 or y != 0,
    np.logical_xor: lambda x, y: (x != 0) != (y != 0),
}
# NumPy spells ``&``, ``|``, ``^`` and ``~`` on masks with these.
MASK_OPERATORS: dict[np.ufunc, np.ufunc] = {
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}


@functools.cache
def find_formula(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Formula:
    """Return the scalar function that computes `ufunc` for `dtype`, or raise TypeError."""
    if dtype.kind == "b":
        ufunc = MASK_OPERATORS.get(ufunc, ufunc)
    formula = FORMULAS.get(ufunc)
    if callable(formula):
        return formula
    if formula is None or dtype not in (np.float32, np.float64):
        raise TypeError(
            f"{ufunc.__name__} has no GPU kernel for {dtype}; move its operands with .cpu()"
        )
    suffix = "f" if dtype == np.float32 else ""
    routine = ufunc if SIMULATED else getattr(libdevice, formula + suffix)
    return (lambda x: routine(x)) if ufunc.nin == 1 else (lambda x, y: routine(x, y))
