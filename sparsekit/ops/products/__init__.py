"""Matrix products, tensor contractions and einsum.

`engine` picks among `sparse_dense`, `sparse_sparse` and NumPy; `masked`, `scaled` and `matricize`
build on it.
"""

# Stored pickles find these here; see `sparsekit.support.former_modules`.
from sparsekit.ops.products.matrices import addmm, masked_matmul, matmul, mv

__all__ = ["addmm", "masked_matmul", "matmul", "mv"]
