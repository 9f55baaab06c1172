"""The Kronecker product of CSR matrices: ``C[i * m + k, j * n + l] = A[i, j] * B[k, l]``."""

import numpy as np

from sparsekit_kernels.csr import CsrMatrix
from sparsekit_kernels.runtime import Array, as_bits, index_dtype, kernel, run
from sparsekit_kernels.runtime.buffers import empty
from sparsekit_kernels.runtime.simd.intrinsics import keep_rolled


def kron_rows(a: CsrMatrix, b: CsrMatrix, products: Array) -> CsrMatrix:
    """Return C in O(rows + entries), given ``products[p, q] = a.values[p] * b.values[q]``.

    The caller multiplies, so the kernel only moves bits and serves every dtype of one size.
    """
    count, width = products.size, a.width * b.width
    indptr = np.zeros(a.height * b.height + 1, index_dtype(count))
    cols, values = empty(count, index_dtype(width)), empty(count, products.dtype)
    factors = a.indptr, a.indices, b.indptr, b.indices, b.width, as_bits(products)
    work = 2 * count + len(indptr)
    run(_fill_rows, a.height, work, *factors, indptr, cols, as_bits(values), offsets=a.indptr)
    return CsrMatrix(indptr, cols, width, values)


@kernel
def _fill_rows(
    start: int,
    stop: int,
    a_indptr: Array,
    a_cols: Array,
    b_indptr: Array,
    b_cols: Array,
    b_width: int,
    products: Array,
    indptr: Array,
    cols: Array,
    values: Array,
) -> None:
    """Write the rows of C that come from rows ``start:stop`` of A."""
    b_height, b_count = len(b_indptr) - 1, len(b_cols)
    for i in range(start, stop):
        filled = a_indptr[i] * b_count
        for k in range(b_height):
            if b_indptr[k] < b_indptr[k + 1]:
                for outer in range(a_indptr[i], a_indptr[i + 1]):
                    for inner in range(b_indptr[k], b_indptr[k + 1]):
                        cols[filled] = a_cols[outer] * b_width + b_cols[inner]
                        values[filled] = products[outer * b_count + inner]
                        filled += 1
                        keep_rolled()
            indptr[i * b_height + k + 1] = filled
