import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import DTYPES, assert_matches, seeds, stored_cells, whole_numbers

shapes = st.sampled_from([(70, 61), (3, 5), (4, 30, 40), (300, 15), (1, 5000), (0, 20), (20, 0)])


@given(seeds, shapes, st.sampled_from(DTYPES), st.sampled_from([0, 0.1, 1]), st.data())
def test_an_array_survives_the_round_trip(both_paths, seed, shape, dtype, density, data):
    rng, is_inexact = np.random.default_rng(seed), dtype.kind in "fc"
    fill = data.draw(st.sampled_from([0, 1, np.nan, -0.0] if is_inexact else [0, 1]))
    cells = whole_numbers(rng, shape, dtype)
    if is_inexact:
        cells[rng.random(shape) < 0.1] = np.nan
    cells[rng.random(shape) >= density] = fill
    x = sk.from_dense(cells, data.draw(st.sampled_from(["coo", "csr"])), fill_value=fill)
    is_stored = ~np.isnan(cells) if np.isnan(fill) else cells != fill
    assert_matches(stored_cells(x), is_stored)
    assert_matches(x, cells)
    assert_matches(x.mT, cells.mT)
    for dense in x.to_numpy(), x.mT.to_numpy().mT:
        assert (np.signbit(dense[~is_stored].real) == np.signbit(fill)).all()


@pytest.mark.parametrize("fill", [0, 7])
def test_recycled_memory_keeps_nothing_of_an_earlier_array(rng, fill):
    for _ in range(3):
        cells = np.where(rng.random((400, 400)) < 0.1, 1.0, fill)
        np.testing.assert_array_equal(sk.from_dense(cells, fill_value=fill).to_numpy(), cells)
