"""Hypothesis strategies that draw a tensor beside the dense array it stands for, and the check.

Values are small whole numbers, so sums and products are exact in every dtype and any order.
"""

import math

import numpy as np
from hypothesis import strategies as st

import sparsekit as sk

DTYPES = [np.dtype(code) for code in "?bBhHiIqQefdFD"]
FEW_DTYPES = [
    np.dtype(name) for name in ("bool", "int8", "int64", "float32", "float64", "complex128")
]

seeds = st.integers(0, 2**32 - 1)
lengths = st.sampled_from([3, 2, 1, 4, 5, 0])


def shapes(min_rank=1, max_rank=3):
    return st.lists(lengths, min_size=min_rank, max_size=max_rank).map(tuple)


def whole_numbers(rng, shape, dtype):
    dtype = np.dtype(dtype)
    low, high = {"b": (0, 2), "u": (0, 4)}.get(dtype.kind, (-3, 4))
    real, imaginary = (rng.integers(low, high, shape) for _ in range(2))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


@st.composite
def dense_arrays(draw, shape, dtypes=FEW_DTYPES):
    return whole_numbers(np.random.default_rng(draw(seeds)), shape, draw(st.sampled_from(dtypes)))


@st.composite
def sparse_with_dense(draw, shape=None, dtypes=FEW_DTYPES, fills=(0,), layouts=("coo", "csr")):
    """A tensor in any form, with stored zeros, duplicates, disorder and dense blocks."""
    shape = draw(shapes()) if shape is None else tuple(shape)
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    fill = draw(st.sampled_from([f for f in fills if dtype.kind in "fc" or f in (0, 1)]))
    is_csr = len(shape) in (2, 3) and draw(st.sampled_from(layouts)) == "csr"
    sparse_dim = (
        len(shape) if is_csr else draw(st.sampled_from([len(shape), *range(1, len(shape) + 1)]))
    )
    rng = np.random.default_rng(draw(seeds))
    cells = math.prod(shape[:sparse_dim])
    count = math.ceil(cells * draw(st.sampled_from([0.5, 0.15, 1.5, 0, 4])))
    coords = np.array([rng.integers(0, max(n, 1), count) for n in shape[:sparse_dim]])
    values = whole_numbers(rng, (count, *shape[sparse_dim:]), dtype)

    dense = np.full(shape, fill, dtype)
    dense[tuple(coords)] = 0
    np.add.at(dense, tuple(coords), values)
    coords = coords.astype(draw(st.sampled_from([np.int64, np.int32])))
    tensor = sk.sparse_coo_tensor(coords, values, shape, fill_value=fill)
    return tensor.to_sparse_csr() if is_csr else tensor, dense


@st.composite
def mostly_sparse(draw, each_shape, dtypes, fill=0):
    """Operands, of which at least one is sparse, and the dense arrays that they stand for."""
    pairs = [draw(sparse_with_dense(shape, dtypes, [fill])) for shape in each_shape]
    sparse_at = draw(st.sampled_from(range(len(pairs))))
    stays = [at == sparse_at or draw(st.integers(0, 3)) < 3 for at in range(len(pairs))]
    return [pair[not s] for pair, s in zip(pairs, stays, strict=True)], [pair[1] for pair in pairs]


def stored_cells(tensor):
    """A dense array that is True where the tensor stores something."""
    coo = tensor.cpu().to_sparse_coo()
    stored = np.zeros(tensor.shape, bool)
    stored[tuple(coo.indices().numpy())] = True
    return stored


def edges_of(mask):
    """A dense array that is True where a mask stores something other than False."""
    return mask.to_numpy() if mask.dtype == bool else stored_cells(mask)


def assert_canonical(tensor):
    """Entries lie inside the shape, in row-major order and without duplicates."""
    assert tensor.is_coalesced()
    assert tensor.fill_value.dtype == tensor.dtype == tensor.values().dtype
    coo = tensor.to_sparse_coo()
    coords = coo.indices().numpy()
    assert tensor.values().shape == (coords.shape[1], *tensor.shape[len(coords) :])
    assert all(((row >= 0) & (row < n)).all() for row, n in zip(coords, tensor.shape, strict=False))
    cells = list(zip(*coords.tolist(), strict=True))
    assert cells == sorted(set(cells))


def assert_matches(result, expected, rtol=0):
    """The result has the shape, dtype and values of NumPy's, and is canonical if it is sparse."""
    if isinstance(result, sk.SparseTensor | sk.DenseTensor):
        result = result.cpu()
        if result.is_sparse():
            assert_canonical(result)
        result = result.to_numpy()
    result, expected = np.asarray(result), np.asarray(expected)
    if rtol:
        np.testing.assert_allclose(result, expected, rtol=rtol, atol=0, strict=True)
    else:
        np.testing.assert_array_equal(result, expected, strict=True)
