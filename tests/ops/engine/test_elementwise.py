"""The engine behind every element-wise op: operand forms, broadcasting, fills and patterns."""

import math
import operator

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from tests.memory import assert_frugal, peak_bytes, scattered
from tests.strategies import (
    DTYPES,
    assert_canonical,
    assert_matches,
    dense_arrays,
    shapes,
    sparse_with_dense,
    stored_cells,
)

nan, inf = np.nan, np.inf

FILLS = (0, 0, 0, 1, nan, inf)
BINARY = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "pow": np.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less_than": np.less,
    "less_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_equal": np.greater_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
}
SCALARS = [2, 0, -1, True, 0.5, inf, nan, 1j, np.float32(2), np.int8(3), np.array(2.0)]


def is_sparse(value):
    return isinstance(value, sk.SparseTensor)


@st.composite
def operands(draw, count, dtypes=DTYPES):
    """Pairs of an operand and its array. They broadcast together, and at least one is sparse."""
    full = draw(shapes(max_rank=4))
    forms = ["sparse"] * 4 + ["array", "tensor", "list", "scipy", "scalar"]
    pairs = []
    for form in draw(
        st.permutations(["sparse", *(draw(st.sampled_from(forms)) for _ in range(count - 1))])
    ):
        shape = full
        if draw(st.booleans()):
            kept = full[draw(st.integers(0, len(full) - 1)) :]
            shape = tuple(draw(st.sampled_from([length, 1])) for length in kept)
        if form == "scalar":
            pairs.append((draw(st.sampled_from(SCALARS)),) * 2)
        elif form == "sparse":
            pairs.append(draw(sparse_with_dense(shape, dtypes, FILLS)))
        elif form == "scipy" and len(shape) == 2:
            array = draw(dense_arrays(shape, [dtype for dtype in dtypes if dtype != np.float16]))
            kind = draw(st.sampled_from(["coo_array", "csr_matrix", "csc_array"]))
            pairs.append((getattr(scipy.sparse, kind)(array), array))
        else:
            array = draw(dense_arrays(shape, dtypes))
            if form == "list" and array.size:
                pairs.append((array.tolist(), np.array(array.tolist())))
            elif form == "tensor":
                pairs.append((sk.to_tensor(array), array))
            else:
                swapped = array.astype(array.dtype.newbyteorder())
                pairs.append((draw(st.sampled_from([array, array.T.copy().T, swapped])), array))
    return pairs


def check(op, function, pairs):
    """Compare ``op`` with NumPy's ``function`` under the rules of docs/semantics.md."""
    given, arrays = zip(*pairs, strict=True)
    try:
        with np.errstate(all="ignore"):
            expected = np.array(function(*arrays))
    except (TypeError, ValueError, OverflowError) as error:
        if np.broadcast(*arrays).size:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            with pytest.raises(kind):
                op(*given)
        return
    shape = expected.shape
    tensors = [sk.from_scipy(one) if scipy.sparse.issparse(one) else one for one in given]
    sparse = [one for one in tensors if is_sparse(one)]

    keepers = sparse if function is np.multiply else []
    if function is np.divide and not (is_sparse(tensors[1]) and tensors[1].shape == shape):
        keepers = [one for one in tensors[:1] if is_sparse(one)]
    keepers = [one for one in keepers if one.fill_value == 0]
    masks = [np.broadcast_to(stored_cells(one), shape) for one in keepers or sparse]
    stored = np.all(masks, axis=0) if keepers else np.any(masks, axis=0)
    if keepers:
        expected[~stored] = 0

    rest = expected[~stored]
    is_uniform = all(len(np.unique(part.astype(float))) <= 1 for part in (rest.real, rest.imag))
    dense = [one for one in tensors if not is_sparse(one) and np.ndim(one)]
    has_full_operand = any(np.shape(one) == shape for one in dense)
    if not (is_uniform or has_full_operand or function in (np.add, np.subtract)):
        with pytest.raises(ValueError, match=r"to_dense\(\)"):
            op(*given)
        return

    result = op(*given)
    # NumPy's own vector and scalar loops for powers differ in the last bit.
    is_inexact = function is np.power and expected.dtype.kind in "fc"
    assert_matches(result, expected, rtol=2 * np.finfo(expected.dtype).eps if is_inexact else 0)
    if is_uniform:
        assert result.layout == (sparse[0].layout if len(shape) in (2, 3) else "coo")
        np.testing.assert_array_equal(stored_cells(result), stored)
    else:
        has_tensor = any(isinstance(one, sk.DenseTensor) for one in dense)
        assert type(result) is (sk.DenseTensor if has_tensor else np.ndarray)
    cells = np.asarray(result.values() if is_uniform else result)
    assert not any(np.may_share_memory(cells, np.asarray(one)) for one in dense)


@pytest.mark.parametrize("name", BINARY)
@given(operands(2))
def test_binary_functions_on_every_dtype(name, pairs):
    check(getattr(sk, name), BINARY[name], pairs)


@pytest.mark.parametrize("name", ["subtract", "multiply", "divide", "less_than"])
@settings(max_examples=120)
@given(operands(2, [np.dtype(float)]))
def test_binary_functions_on_both_paths(both_paths, name, pairs):
    check(getattr(sk, name), BINARY[name], pairs)


@settings(max_examples=150)
@given(operands(3))
def test_where(pairs):
    check(sk.where, np.where, pairs)


@given(operands(3).filter(lambda pairs: np.ndim(pairs[0][1])))
def test_clip_between_operands(pairs):
    check(sk.clip, np.clip, pairs)


@given(operands(2), st.sampled_from([0, 1.5, 10]), st.booleans())
def test_allclose(pairs, atol, equal_nan):
    (x, x_array), (y, y_array) = pairs
    with np.errstate(all="ignore"):
        expected = np.allclose(x_array, y_array, atol=atol, equal_nan=equal_nan)
    assert sk.allclose(x, y, atol=atol, equal_nan=equal_nan) is expected


def test_allclose_broadcasts_an_array_of_tolerances():
    x = sk.from_dense([[0, 5.0], [1, 0]])
    assert sk.allclose(x, 0, atol=[1, 5])
    assert not sk.allclose(x, 0, atol=[5, 1])
    assert sk.allclose(x, x * 2, rtol=np.array([[0, 0.5], [0.5, 0]]))
    assert not sk.allclose(x + 1, x, atol=np.array([[1, 1], [1, 0]]))


def test_a_negative_fill_that_no_cell_holds_is_no_negative_power():
    base, powers = np.array([[2, 0], [0, 3]]), np.array([2, 3])
    exponent = sk.from_dense(powers).with_fill(-1)
    assert_matches(2**exponent, 2**powers)
    assert_matches(base**exponent, base**powers)
    assert_matches(sk.from_dense(base) ** exponent, base**powers)
    with pytest.raises(ValueError, match="negative"):
        2 ** sk.from_dense([2, 0]).with_fill(-1)


@pytest.mark.parametrize(
    ("name", "function"),
    {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "truediv": np.divide,
        "pow": np.power,
        "and_": np.bitwise_and,
        "or_": np.bitwise_or,
        "xor": np.bitwise_xor,
        "eq": np.equal,
        "ne": np.not_equal,
        "lt": np.less,
        "le": np.less_equal,
        "gt": np.greater,
        "ge": np.greater_equal,
    }.items(),
)
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_operators_in_both_orders(name, function, dtype):
    array = np.array([[1, 0, 3], [0, 0, 2]], dtype)
    other = np.array([[1, 2, 0], [0, 1, 3]], dtype)
    x = sk.from_dense(array, "csr"), array
    for y in [
        (sk.from_dense(other).to_sparse_csr(), other),
        (sk.to_tensor(other), other),
        (other, other),
        (other.tolist(), np.array(other.tolist())),
        (2, 2),
        (np.int16(2), np.int16(2)),
    ]:
        check(getattr(operator, name), function, [x, y])
        check(getattr(operator, name), function, [y, x])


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
        check(getattr(sk, name), BINARY[name], [(sk.from_dense(a, "csr"), a), other])


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_unstored_zeros_stay_zero(both_paths, layout):
    x, y = sk.from_dense([[2.0, 0]], layout), np.array([[3, inf]])
    for other in (y, sk.from_dense(y), sk.from_dense([[3.0, 0]]).with_fill(inf)):
        assert_matches(x * other, [[6.0, 0]])
        assert_matches(other * x, [[6.0, 0]])
        assert_matches(sk.sparse_coo_tensor([[0, 0], [0, 1]], [2.0, 0]) * other, [[6, nan]])
    assert_matches(x * inf, [[inf, 0]])
    assert_matches(-x * nan, [[nan, 0]])
    assert_matches(x / 0, [[inf, 0]])
    assert_matches(x / np.zeros((1, 1)), [[inf, 0]])


def test_division_by_unstored_cells(both_paths):
    quotient = sk.from_dense([[6.0, 1, 0]]) / sk.from_dense([[3.0, 0, 0]])
    assert_matches(quotient, [[2, inf, nan]])
    assert quotient.nnz() == 2


def test_complex_nans_with_different_parts_are_not_one_fill():
    result = np.array([1, 1j, -1, 2]) / sk.from_dense([0, 0, 0, 1j])
    assert_matches(result.real, [inf, nan, -inf, 0])
    assert_matches(result.imag, [nan, inf, nan, -2])


def test_duplicates_are_summed_first():
    x = sk.sparse_coo_tensor([[0, 0], [1, 1]], [9.0, 16.0], (1, 2))
    assert_matches(sk.sqrt(x), [[0, 5.0]])
    assert_matches(x * x, [[0, 625.0]])


def test_adding_the_transpose():
    x = sk.from_dense([[1, 2], [3, 0]])
    assert_matches(x + x.T, [[2, 5], [5, 0]])


def test_operands_on_one_pattern_share_it_with_the_result():
    x = sk.from_dense([[1.0, 0], [2, 3]], "csr")
    twin = sk.from_dense([[4.0, 0], [5, 6]])
    for result in (x + x, x / twin, 2 * x, x * [[1], [2]], x / [1, 2], sk.where(x, twin, 1)):
        assert result._record.pattern is x._record.pattern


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
