"""Convolution of sites. A matrix's entries stand for the occupied pixels of an image."""

import numpy as np

import sparsekit as sk

from .common import DTYPES, ENTRIES, KINDS, THREADS, Operations
from .matrices import dense


def forward_and_backward(function, reuses_table=False, **options):
    def prepare(matrix):
        rows, cols = matrix.tocoo().coords
        indices, features = [np.zeros_like(rows), rows, cols], dense((len(rows), 32), matrix.dtype)
        x = sk.sparse_coo_tensor(indices, features, (1, *matrix.shape, 32)).coalesce()
        x.stop_gradient = False
        weight = sk.to_tensor(dense((3, 3, 32, 64), matrix.dtype), stop_gradient=False)
        if reuses_table:
            function(x, weight, **options)
        return lambda: function(x, weight, **options).backward()

    return prepare


OPERATIONS = {
    "submanifold": forward_and_backward(sk.nn.functional.subm_conv2d),
    "submanifold_again": forward_and_backward(sk.nn.functional.subm_conv2d, reuses_table=True),
    "strided": forward_and_backward(sk.nn.functional.conv2d, stride=2, padding=1),
}


class Convolution(Operations):
    operations = OPERATIONS
    params = (list(operations), KINDS, [one for one in DTYPES if "float" in one], THREADS)
    entries = ENTRIES // 10
