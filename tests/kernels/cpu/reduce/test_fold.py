import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit_kernels.csr import starts_of
from tests.strategies import seeds, whole_numbers

row_lengths = st.lists(st.sampled_from([0, 1, 3, 15, 16, 17, 32, 33, 50]), min_size=1, max_size=6)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bool", "int8", "complex64"])
@given(seed=seeds, lengths=row_lengths)
def test_a_row_is_summed_without_its_neighbours(both_paths, dtype, seed, lengths):
    rng = np.random.default_rng(seed)
    is_stored = np.arange(50) < np.array(lengths)[:, None]
    cells = whole_numbers(rng, is_stored.shape, dtype) * is_stored
    if cells.dtype.kind == "f":
        row = rng.integers(len(lengths))
        cells[row, : lengths[row]] = rng.choice([np.inf, -np.inf, np.nan, -0.0], lengths[row])
    x = sk.sparse_csr_tensor(
        starts_of(lengths), is_stored.nonzero()[1], cells[is_stored], cells.shape
    )
    wide = cells.astype(np.promote_types(dtype, float))
    for axis in 1, None:
        with np.errstate(invalid="ignore"):
            sums, squares = wide.sum(axis), (wide * wide.conj()).real.sum(axis)
        norms = sk.norm(x, axis=axis).numpy()
        np.testing.assert_array_equal(norms, np.sqrt(squares).astype(norms.dtype))
        np.testing.assert_array_equal(sk.sum(x, axis, wide.dtype).numpy(), sums)
        np.testing.assert_array_equal(sk.count_nonzero(x, axis).numpy(), (cells != 0).sum(axis))


def test_large_integers_are_squared_without_wrapping_around():
    x = sk.from_dense(np.full((1, 64), 2**63, np.uint64), "csr")
    assert sk.norm(x).item() == sk.norm(x, axis=1).item() == 2.0**66
    assert sk.norm(x, axis=0).tolist() == [2.0**63] * 64
