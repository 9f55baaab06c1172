import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import assert_matches, sparse_with_dense


def out_of_band(x):
    buffers = []
    header = pickle.dumps(x, 5, buffer_callback=buffers.append)
    return pickle.loads(header, buffers=[bytes(buffer.raw()) for buffer in buffers])


def assert_same(x, y):
    assert (type(x), x.shape, x.stop_gradient) == (type(y), y.shape, y.stop_gradient)
    assert_matches(x.to_numpy(), y.to_numpy())
    if x.is_sparse():
        assert x.is_coalesced() == y.is_coalesced()
        assert_matches(x.fill_value, y.fill_value)
        for part in ("values", *(["indices"] if x.is_sparse_coo() else ["crows", "cols"])):
            assert_matches(getattr(x, part)(), getattr(y, part)().numpy())


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), out_of_band]
)
@given(pair=sparse_with_dense(fills=(0, 1, np.nan)), is_leaf=st.booleans())
def test_copies_lose_nothing(duplicate, pair, is_leaf):
    for x in (pair[0], pair[0].to_dense(), sk.cast(pair[0], "int16")):
        x.stop_gradient = not (is_leaf and x.dtype.kind in "fc")
        assert_same(duplicate(x), x)


def test_derived_data_is_not_pickled():
    x = sk.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], [1.0, 2.0, 3.0])
    before = pickle.dumps(x)
    x.T @ (x @ np.ones(2))
    assert pickle.dumps(x) == before


def test_deepcopy_lets_go_of_shared_values():
    values = np.ones(1)
    copied = copy.deepcopy(sk.sparse_coo_tensor([[0]], values, copy=False))
    assert not np.shares_memory(copied.values().numpy(), values)


def version_1_tensors():
    return [
        sk.sparse_coo_tensor(
            np.int32([[2, 0, 2]]), np.float32([[1, 2], [3, 4], [5, 6]]), (4, 2), fill_value=np.nan
        ),
        sk.sparse_csr_tensor([0, 1, 0, 0, 0, 2], [1, 0, 2], [1j, 2, 3], stop_gradient=False),
        sk.to_tensor([[1, 2]], "int8"),
    ]


def test_format_version_1_loads_for_good():
    """The file holds `version_1_tensors`. It stands for users' files, so never write it again."""
    stored = pickle.loads(Path(__file__).with_name("version_1.pickle").read_bytes())
    for x, expected in zip(stored, version_1_tensors(), strict=True):
        assert_same(x, expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 99}, "upgrade"), ({"cols": np.array([7])}, r"cols\[0\] is 7")],
)
def test_pickles_are_checked_like_other_input(change, message):
    restore, (state,) = sk.from_dense([[1]], "csr").__reduce__()
    with pytest.raises(ValueError, match=message):
        restore(state | change)
