"""The SIMD formulas that a fused expression may use, under NumPy's names."""

import operator
from typing import Any

import numpy as np

from sparsekit_kernels.cpu.elementwise import transcendental
from sparsekit_kernels.cpu.elementwise.exact import formula_for
from sparsekit_kernels.cpu.elementwise.loops import Formula
from sparsekit_kernels.runtime.simd.intrinsics import select
from sparsekit_kernels.runtime.simd.lanes import power

# The formulas that only fusion uses, and the kinds of dtype for which each is valid.
_FUSION_ONLY: dict[Any, tuple[Formula, str]] = {
    np.bitwise_and: (operator.and_, "iu"),
    np.bitwise_or: (operator.or_, "iu"),
    np.bitwise_xor: (operator.xor, "iu"),
    np.invert: (operator.invert, "iu"),
    np.power: (power, "f"),
    np.where: (select, "biuf"),
}


def formula(name: str, dtype: np.dtype[Any]) -> Formula | None:
    """Return the SIMD formula of the NumPy function ``name`` for a real ``dtype``, or None."""
    function = getattr(np, name)
    if function in transcendental.FORMULAS:
        return transcendental.FORMULAS[function] if dtype.kind == "f" else None
    further, kinds = _FUSION_ONLY.get(function, (None, ""))
    return further if dtype.kind in kinds else formula_for(function, dtype)


def has_formula(name: str, dtype: np.dtype[Any]) -> bool:
    return formula(name, dtype) is not None
