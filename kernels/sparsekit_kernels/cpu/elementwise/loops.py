"""The range kernels that map a function of vectors over arrays.

The last, partial vector of a range is padded and takes the same code, so an element's result does
not depend on its position. A vector is read before it is written, so ``out`` may be an operand.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, Kernel, kernel
from sparsekit_kernels.runtime.simd.floats import load_before, store_before

Formula: TypeAlias = Callable[..., Numeric]  # marked `inline` or `by_type`


@functools.cache
def unary_loop(formula: Formula, lanes: int) -> Kernel:
    """Build the kernel that sets ``out = formula(x)``, ``lanes`` items at a time."""

    @kernel
    def map_unary(start: int, stop: int, x: Array, out: Array) -> None:
        while start < stop:
            store_before(out, start, stop, formula(load_before(x, start, stop, lanes)))
            start += lanes

    return map_unary


@functools.cache
def binary_loop(formula: Formula, lanes: int) -> Kernel:
    """Build the kernel that sets ``out = formula(a, b)``. Either operand may be a number."""

    @kernel
    def map_binary(start: int, stop: int, a: Numeric, b: Numeric, out: Array) -> None:
        while start < stop:
            left, right = load_before(a, start, stop, lanes), load_before(b, start, stop, lanes)
            store_before(out, start, stop, formula(left, right))
            start += lanes

    return map_binary
