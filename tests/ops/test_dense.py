import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import assert_matches, dense_arrays, shapes


@pytest.mark.parametrize(
    "args", [(4,), (0,), (2, 9, 3), (5, 0, -2), (5, 0), (0, 1, 0.25), (2.5,), (1, 4, 1, "float32")]
)
def test_arange_matches_numpy(args):
    assert isinstance(sk.arange(*args), sk.DenseTensor)
    assert_matches(sk.arange(*args), np.arange(*args))


def test_arange_takes_tensors():
    assert sk.arange(sk.to_tensor(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("args", "error"),
    [
        ((0, 3, 0), ValueError),
        ((np.inf,), ValueError),
        ((1j,), ValueError),
        (([1, 2],), ValueError),
        ((0, 3, 1, object), TypeError),
        ((2**70, 2**70 + 2), TypeError),
        ((2**60,), MemoryError),
    ],
)
def test_arange_refuses(args, error):
    with pytest.raises(error, match="arange"):
        sk.arange(*args)


@given(shapes().flatmap(lambda shape: dense_arrays(shape, ["int8", "uint8", "float32"])), st.data())
def test_argsort_is_stable_both_ways(cells, data):
    axis = data.draw(st.none() | st.integers(-cells.ndim, cells.ndim - 1))
    x = sk.to_tensor(cells)
    assert_matches(x.argsort(axis), np.argsort(cells, axis, kind="stable"))
    assert_matches(x.argsort(axis, True), np.argsort(-cells.astype(float), axis, kind="stable"))


def test_argsort_takes_nan_for_the_largest():
    assert sk.argsort([1, np.nan, np.inf], descending=True).tolist() == [1, 2, 0]


def test_argsort_refuses():
    with pytest.raises(np.exceptions.AxisError, match=r"argsort: shape \(2,\)"):
        sk.argsort([1, 2], 1)
    with pytest.raises(TypeError, match="to_dense"):
        sk.argsort(sk.from_dense([1, 2]))


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(-4, 4)), max_size=3), st.integers(-1, 12))
def test_as_strided_reads_the_named_elements_or_refuses(axes, offset):
    shape, stride = [length for length, _ in axes], [step for _, step in axes]
    positions = np.array([offset + np.dot(cell, stride) for cell in np.ndindex(*shape)], int)
    x = sk.DenseTensor(np.arange(-5, 17)[5:17].reshape(3, 4))
    if positions.min() >= 0 and positions.max() < 12:
        assert_matches(x.as_strided(shape, stride, offset), positions.reshape(shape))
    else:
        with pytest.raises(ValueError, match="the tensor has 12"):
            x.as_strided(shape, stride, offset)


@pytest.mark.parametrize(
    ("shape", "stride", "offset"),
    [
        ([5], np.array([2**62]), 0),
        ([2], [2**61], 0),
        ([2, 2], [2**63, -(2**63)], 0),
        ([1], [1], 2**64),
        ([0], [1], 5),
        ([2**62, 2**62], [0, 0], 0),
        ([-1], [1], 2),
        ([2], [1, 1], 0),
    ],
)
def test_as_strided_cannot_overflow(shape, stride, offset):
    with pytest.raises(ValueError, match="as_strided"):
        sk.arange(4).as_strided(shape, stride, offset)


def test_as_strided_ignores_steps_that_are_never_taken():
    assert sk.arange(4).as_strided([1, 2], [2**70, 1]).tolist() == [[0, 1]]
    assert sk.arange(0).as_strided([0, 3], [9, 9]).shape == (0, 3)


def test_as_strided_needs_contiguous_memory_and_keeps_it_read_only():
    with pytest.raises(ValueError, match=r"contiguous\(\)"):
        sk.as_strided(np.arange(4)[::2], [2], [1])
    with pytest.raises(ValueError, match="read-only"):
        sk.from_dense([1, 2]).values().as_strided([2], [1])[0] = 5
