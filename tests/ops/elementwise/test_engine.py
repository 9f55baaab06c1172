"""The engine behind every element-wise op: operand forms, broadcasting, fills and patterns."""

import math

import numpy as np
import pytest
from hypothesis import given, settings

import sparsekit as sk
from tests.memory import assert_frugal, peak_bytes, scattered
from tests.op_table.table import OPS
from tests.oracles.elementwise import check_elementwise, operand, operands
from tests.strategies import assert_canonical, assert_matches


def check(name, operands):
    check_elementwise(OPS[name].function, OPS[name].reference, operands)


@pytest.mark.parametrize("name", ["subtract", "multiply", "divide", "less_than"])
@settings(max_examples=120)
@given(operands(2, [np.dtype(float)]))
def test_binary_functions_on_both_paths(both_paths, name, drawn):
    check(name, drawn)


@pytest.mark.parametrize(
    ("name", "left", "right"),
    [
        ("add", "int8", "int8"),
        ("add", "bool", "bool"),
        ("add", "int32", "float32"),
        ("add", "float16", "float16"),
        ("multiply", "complex64", "float32"),
        ("divide", "int8", "uint8"),
        ("maximum", "float32", "float32"),
        ("logical_xor", "float32", "int8"),
        ("less_than", "int64", "uint64"),
    ],
)
def test_large_operands_promote_and_wrap(name, left, right):
    rng = np.random.default_rng(0)
    a, b = (
        (rng.integers(-100, 100, (90, 80)) * (rng.random((90, 80)) < 0.4)).astype(dtype)
        for dtype in (left, right)
    )
    for other in [(sk.from_dense(b), b), (b[:, :1], b[:, :1])]:
        check(name, [operand(sk.from_dense(a, "csr"), a), operand(*other)])


def test_duplicates_are_summed_first():
    x = sk.sparse_coo_tensor([[0, 0], [1, 1]], [9.0, 16.0], (1, 2))
    assert_matches(sk.sqrt(x), [[0, 5.0]])
    assert_matches(x * x, [[0, 625.0]])


def test_operands_on_one_pattern_share_it_with_the_result():
    x = sk.from_dense([[1.0, 0], [2, 3]], "csr")
    twin = sk.from_dense([[4.0, 0], [5, 6]])
    for result in (x + x, x / twin, 2 * x, x * [[1], [2]], x / [1, 2], sk.where(x, twin, 1)):
        assert result._storage.pattern is x._storage.pattern


def test_errors_name_the_op_and_the_fault():
    x = sk.from_dense(np.eye(2, 3, dtype=np.int8))
    with pytest.raises(ValueError, match=r"add: shapes \(2, 3\) and \(2,\)"):
        x + np.ones(2)
    with pytest.raises(ValueError, match=r"multiply: .*300"):
        x * 300
    with pytest.raises(TypeError, match=r"add: .*str"):
        sk.add(x, "1")
    with pytest.raises(TypeError, match=r"^sign: .*given bool"):
        sk.sign(x > 0)
    with pytest.raises(TypeError, match=r"^floor: .*given complex128"):
        sk.floor(x * 1j)


def test_out_receives_a_result_even_if_it_is_an_operand():
    x, out = sk.from_dense([[1.0, 0], [0, 2]]), np.array([[1.0, 2], [3, 4]])
    assert sk.add(x, out, out=out) is out
    assert_matches(out, [[2.0, 2], [3, 6]])
    out *= x
    assert_matches(out, [[2.0, 0], [0, 12]])


@pytest.mark.parametrize("name", ["tanh", "sqrt", "real", "round", "nan_to_num"])
def test_out_may_be_the_operand(name):
    array = np.array([0.0, 2.25])
    expected = getattr(sk, name)(array)
    assert type(expected) is np.ndarray
    assert getattr(sk, name)(array, out=array) is array
    assert_matches(array, expected)


VAST = [(10**6, 10**6), (2**40, 2**40), (2**22, 2**22, 2**22), (2**63 - 1,), (2**62, 3, 2**62)]


def stretched_out(array, shape):
    """A sparse tensor of ``shape`` with the cells of a 3 x ... x 3 array at its ends and middle."""
    return sk.sparse_coo_tensor(far_apart(np.nonzero(array), shape), array[array != 0], shape)


def far_apart(coords, shape):
    return np.array(
        [np.array([0, n // 2, n - 1])[row] for row, n in zip(coords, shape, strict=True)]
    )


@pytest.mark.parametrize("shape", VAST)
@pytest.mark.parametrize("name", ["subtract", "multiply", "divide"])
def test_vast_shapes_act_like_small_ones(both_paths, name, shape):
    rng, op = np.random.default_rng(1), getattr(sk, name)
    a, b = rng.integers(0, 3, (2, *[3] * len(shape))).astype(float)
    cases = [(b, shape), (a, shape)]
    if name != "subtract" and len(shape) > 1:
        cases += [(b[..., :1], (*shape[:-1], 1)), (b[0], shape[1:])]
    for other, other_shape in cases:
        result = op(stretched_out(a, shape), stretched_out(other, other_shape))
        small = op(sk.from_dense(a), sk.from_dense(other))
        assert result.shape == shape
        assert_matches(result.indices(), far_apart(small.indices().numpy(), shape))
        assert_matches(result.values(), small.values())
        assert_matches(result.fill_value, small.fill_value)


def test_a_vast_tensor_takes_strided_dense_operands():
    x = sk.sparse_coo_tensor([[5, 2**61], [7, 0], [2, 1]], [1.0, 2.0], (2**62, 2**62, 3))
    assert_matches((x * np.arange(6.0)[::2]).values(), [4.0, 4.0])
    assert_matches(sk.mask_as(np.arange(6.0)[::2], x).values(), [4.0, 2.0])


def test_dividing_a_vast_tensor_by_itself_takes_no_room():
    x = sk.sparse_coo_tensor([np.arange(10) * 99_999] * 2, np.arange(1.0, 11), (10**6, 10**6))
    quotient = x / x
    assert_matches(quotient.values(), np.ones(10))
    assert math.isnan(quotient.fill_value)
    assert peak_bytes(lambda: x / x) < 20_000


def test_a_broadcast_that_cannot_fit_is_refused():
    column = sk.sparse_coo_tensor([[0], [0]], [1.0], (10**13, 1))
    row = sk.sparse_coo_tensor([[0], [5]], [2.0], (1, 10**13))
    assert_matches((column * row).values(), [2.0])
    with pytest.raises(MemoryError, match="bytes"):
        column + row


@pytest.mark.parametrize("name", ["add", "multiply"])
@pytest.mark.parametrize(
    ("shape", "layout", "dtype"),
    [
        ((2000, 2000), "csr", float),
        ((2000, 2000), "csr", complex),
        ((300_000, 2000), "coo", float),
        ((10**9, 10**9), "coo", float),
        ((2**40, 2**40), "coo", float),
    ],
)
def test_peak_memory_of_a_merge(name, shape, layout, dtype):
    def make():
        return [scattered(shape, 40_000, seed, layout, dtype) for seed in (0, 1)]

    assert_canonical(assert_frugal(getattr(sk, name), make))


@pytest.mark.parametrize("layout", ["coo", "csr"])
@pytest.mark.parametrize("shape", [(1, 2000), (2000, 1)])
def test_peak_memory_of_a_merge_that_broadcasts(layout, shape):
    def make():
        return [scattered((2000, 2000), 40_000, 0, layout), scattered(shape, 100, 1, layout)]

    x, y = make()
    assert_matches(assert_frugal(sk.add, make), x.to_numpy() + y.to_numpy())


def test_a_dense_sum_takes_little_more_room_than_its_result():
    x, dense = sk.eye(1000), np.arange(1e6).reshape(1000, 1000)
    np.testing.assert_array_equal(x + dense, np.eye(1000) + dense)
    assert peak_bytes(lambda: x + dense) < 1.1 * dense.nbytes
