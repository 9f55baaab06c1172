"""The tensor classes, whose methods only call ops.

Importing any part of this package, as opening a pickle does, registers every class and every op.
"""

from sparsekit.support import compile_notice
from sparsekit.tensor import numba_types, sparse  # noqa: F401

compile_notice.register()
