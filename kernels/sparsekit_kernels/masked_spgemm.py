"""Sparse by sparse at the cells of a mask: ``out[i, k] = dot(a[i], b[k])``.

A row of ``a`` is spread into a dense array, against which each row of ``b`` that the mask names is
summed. That takes as many steps as the product ``mask @ b``, and stores no cell outside the mask.
"""

import numpy as np

from sparsekit_kernels.merge import Rows
from sparsekit_kernels.runtime import Array, index_dtype, kernel, run
from sparsekit_kernels.runtime.simd import keep_rolled, multiply_add, zero
from sparsekit_kernels.spgemm import survey


def dot_rows(a: Rows, a_values: Array, b: Rows, b_values: Array, mask: Rows, width: int) -> Array:
    """A value for each entry of ``mask``, which has the rows of ``a``. Values are of one dtype."""
    height, out = len(mask.indptr) - 1, np.empty(len(mask.indices), a_values.dtype)
    effort = survey(mask, b)[0] + a.indptr + mask.indptr
    scratch = [(width, index_dtype(height + 1)), (width, out.dtype)]
    args = *a, a_values, *b, b_values, *mask, out
    run(_dot_rows, height, height + effort.item(-1), *args, offsets=effort, scratch=scratch)
    return out


@kernel
def _dot_rows(
    start: int,
    stop: int,
    a_indptr: Array,
    a_indices: Array,
    a_values: Array,
    b_indptr: Array,
    b_indices: Array,
    b_values: Array,
    mask_indptr: Array,
    mask_indices: Array,
    out: Array,
    marks: Array,
    dense: Array,
) -> None:
    for row in range(start, stop):
        for entry in range(a_indptr[row], a_indptr[row + 1]):
            marks[a_indices[entry]] = row + 1
            dense[a_indices[entry]] = a_values[entry]
            keep_rolled()
        for entry in range(mask_indptr[row], mask_indptr[row + 1]):
            other, total = mask_indices[entry], zero(out)
            for position in range(b_indptr[other], b_indptr[other + 1]):
                column = b_indices[position]
                if marks[column] == row + 1:  # an unstored zero stays zero, even against inf
                    total = multiply_add(dense[column], b_values[position], total)
                keep_rolled()
            out[entry] = total
