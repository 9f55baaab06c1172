"""Triplets that are summed again and again, with new values."""

import numpy as np
import pytest
from hypothesis import given

import sparsekit as sk
from sparsekit_kernels.cpu.structure import assemble
from tests.strategies import assert_matches, sparse_with_dense


@given(sparse_with_dense(dtypes=["float64", "float16"], layouts=["coo"]))
def test_new_values_are_summed_like_the_first(both_paths, pair):
    x, dense = pair
    for scale in (2, 3):
        assert_matches(x.with_values(x.values() * scale).coalesce(), dense * scale)


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16", "i1", "?"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_the_plan_changes_no_bit(both_paths, dtype, is_shuffled):
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 3000, 9000)
    coords = np.divmod(cells if is_shuffled else np.sort(cells), 60)
    values = (rng.normal(size=9000) * 40 * (cells % 5 != 0)).astype(
        dtype
    )  # with zeros of each sign
    values = -values * values[::-1] if dtype == "c16" else values
    expected = np.zeros((50, 60), np.float64 if dtype == "f4" else dtype)
    np.add.at(expected, coords, values)
    triplets = sk.sparse_coo_tensor(coords, values, (50, 60))
    first = triplets.to_sparse_csr()
    assert_matches(first, expected.astype(dtype))
    for _ in range(2):
        again = triplets.with_values(values).to_sparse_csr()
        assert again.values().numpy().tobytes() == first.values().numpy().tobytes()
        assert again._storage.pattern is first._storage.pattern


def test_only_shuffled_entries_are_dealt_out(monkeypatch):
    monkeypatch.setattr(assemble, "MIN_DEALT_ENTRIES", 0)
    cells = np.random.default_rng(0).integers(0, 60_000, 100_000, np.int32)
    assert assemble.plan_assembly(cells, 60_000).is_distributed
    assert not assemble.plan_assembly(np.sort(cells), 60_000).is_distributed
