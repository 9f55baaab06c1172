import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.ops.shapes import broadcast_to, reshape, squeeze, unsqueeze
from tests.strategies import assert_matches, shapes, sparse_with_dense

tensors = shapes(1, 4).flatmap(lambda shape: sparse_with_dense(shape, ["float64"], (0, np.nan)))


@given(tensors, st.data())
def test_reshape_matches_numpy(pair, data):
    x, dense = pair
    factors = [part for n in x.shape for part in ([2, 2] if n == 4 else [n])]
    for order in (factors, data.draw(st.permutations(factors))):
        cuts = sorted(data.draw(st.lists(st.integers(0, len(order)), max_size=4)))
        shape = [int(part.prod()) for part in np.split(np.array(order), cuts)]
        assert_matches(reshape(x, shape), dense.reshape(shape))
        if dense.size:
            assert_matches(reshape(input=x, shape=[-1, *shape[1:]]), dense.reshape(shape))


@given(tensors, st.data())
def test_axes_of_length_one(pair, data):
    x, dense = pair
    axis = data.draw(st.integers(-x.ndim - 1, x.ndim))
    raised = unsqueeze(x, axis)
    assert_matches(raised, np.expand_dims(dense, axis))
    assert_matches(squeeze(raised, axis), dense)
    assert_matches(squeeze(x), dense.squeeze())
    shape = [2, *(data.draw(st.integers(0, 3)) if n == 1 else n for n in raised.shape)]
    assert_matches(broadcast_to(raised, shape), np.broadcast_to(raised.to_numpy(), shape))


def test_zero_copies_an_axis_only_where_it_cannot_be_a_length():
    assert reshape(sk.from_dense(np.ones((2, 6))), [0, 3, -1]).shape == (2, 3, 2)
    assert reshape(sk.from_dense(np.ones((3, 0))), [0, 5]).shape == (0, 5)
    assert reshape(sk.from_dense(np.ones((3, 0))), [0, -1]).shape == (3, 0)


def test_positions_past_int32_and_int64():
    x = sk.sparse_coo_tensor(np.full((2, 1), 99_999, np.int32), [1], (100_000, 100_000))
    assert reshape(x, (20_000, 500_000)).indices().tolist() == [[19_999], [499_999]]
    x = sk.sparse_coo_tensor([[2**40 - 2], [5]], [1], (2**40, 3**25))
    expected = divmod((2**40 - 2) * 3**25 + 5, 2**40)
    assert reshape(x, (-1, 2**40)).indices().tolist() == [[one] for one in expected]


def test_layouts_blocks_and_views_are_kept():
    dense = np.ones((4, 6))
    assert reshape(sk.from_dense(dense, "csr"), (2, 2, 6)).layout == "csr"
    assert reshape(sk.from_dense(dense, "csr"), -1).layout == "coo"
    assert reshape(sk.to_tensor(dense).to_sparse_coo(1), (2, 2, 6)).dense_dim() == 1
    assert np.shares_memory(reshape(sk.DenseTensor(dense), -1).numpy(), dense)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: reshape(x, (4, -1)),
        lambda x: reshape(x, (-1, -1)),
        lambda x: reshape(x, (-2, -3)),
        lambda x: squeeze(x, 0),
        lambda x: squeeze(x, 2),
        lambda x: unsqueeze(x, 3),
        lambda x: broadcast_to(x, (1, 3)),
    ],
)
def test_errors_show_the_shape(call):
    with pytest.raises(ValueError, match=r"\(2, 3\)"):
        call(sk.from_dense(np.eye(2, 3)))


@pytest.mark.parametrize("op", [squeeze, unsqueeze])
def test_a_repeated_axis_is_named(op):
    with pytest.raises(ValueError, match=r"axes \(0, 0\) name an axis of shape \(1, 3\) twice"):
        op(sk.from_dense(np.eye(1, 3)), (0, 0))
