"""What kernels are built with: compiling decorators, a disk cache, a thread pool and SIMD.

Every use of Numba's private API for the CPU is in this folder.
"""

from sparsekit_kernels.runtime.compile.compiler import Kernel, by_type, inline, kernel
from sparsekit_kernels.runtime.compile.span import Array, as_bits, index_dtype, widened
from sparsekit_kernels.runtime.threads.team import EQUAL_WEIGHTS, launch, run, run_rows, threads_for

__all__ = [
    "EQUAL_WEIGHTS",
    "Array",
    "Kernel",
    "as_bits",
    "by_type",
    "index_dtype",
    "inline",
    "kernel",
    "launch",
    "run",
    "run_rows",
    "threads_for",
    "widened",
]
