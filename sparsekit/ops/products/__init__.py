"""Matrix products, tensor contractions and einsum.

`engine` picks among `sparse_dense`, `sparse_sparse` and NumPy; `masked`, `scaled` and `matricize`
build on it.
"""

import sys


def __getattr__(name: str) -> object:
    """Return one of the ops that stored pickles look for in this package."""
    if name not in ("addmm", "masked_matmul", "matmul", "mv"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(sys.modules["sparsekit"], name)
