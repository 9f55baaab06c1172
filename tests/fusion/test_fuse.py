"""`fuse` against the same calls unfused. Each new expression or dtype compiles a kernel."""

import contextlib
import gc
import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.fusion import lowering
from sparsekit.fusion.strategy import Strategy
from sparsekit.fusion.tracing import _stand_in
from sparsekit_kernels.cpu import fusion
from sparsekit_kernels.cpu.fusion.evaluate import evaluator
from tests.op_table.table import BINARY, UNARY
from tests.strategies import assert_matches, shapes, sparse_with_dense, stored_cells

STATIC, DYNAMIC = [("static", 1)], [("dynamic", 1)]
both_behaviours = pytest.mark.parametrize("strategy", [STATIC, DYNAMIC], ids=["static", "dynamic"])


def five_ops(a, b, c, scale=2.0):
    return a * b + scale * c - a / 4


@pytest.fixture
def passes(monkeypatch):
    """The names of the fused passes that have run."""
    names = []

    def noting(name, function):
        return lambda *args: names.append(name) or function(*args)

    for name in ("evaluate_aligned", "evaluate_located", "merge_and_evaluate", "merge_and_locate"):
        monkeypatch.setattr(fusion, name, noting(name, getattr(fusion, name)))
    return names


def matrices(dtypes="ddd", shape=(9, 11), seed=0, values=(-2, -1, 0, 1, 2, 3)):
    rng = np.random.default_rng(seed)
    masks = [sk.from_dense(rng.random(shape) < 0.4, "csr") for _ in dtypes]
    return [
        mask.with_values(rng.choice(values, mask.nnz()).astype(dtype))
        for mask, dtype in zip(masks, dtypes, strict=True)
    ]


def assert_same(result, expected):
    assert type(result) is type(expected)
    assert result.shape == expected.shape
    assert_matches(result.fill_value, expected.fill_value)
    assert_matches(result.values(), expected.values().numpy())
    assert_matches(result.to_sparse_coo().indices(), expected.to_sparse_coo().indices().numpy())


@both_behaviours
@settings(max_examples=30)
@given(data=st.data())
def test_any_form_of_operand_matches_numpy(strategy, data):
    operand = sparse_with_dense(data.draw(shapes()), dtypes=["float64"])
    tensors, arrays = zip(*(data.draw(operand) for _ in range(2)), strict=True)
    fused = sk.fuse(lambda a, b: a - b, strategy)
    for _ in range(2):
        result = fused(*tensors)
        assert_matches(result, arrays[0] - arrays[1])
        assert_same(result, tensors[0] - tensors[1])


@both_behaviours
@pytest.mark.parametrize("fills", [(0, 0, 0), (0, np.inf, np.nan)])
def test_unstored_zeros_stay_zero(passes, strategy, fills):
    operands = matrices(values=(0, -2, 3, np.inf, np.nan))
    a, b, c = (x.with_fill(fill) for x, fill in zip(operands, fills, strict=True))
    for scale in (2.0, np.inf):
        assert_same(sk.fuse(five_ops, strategy)(a, b, c, scale), five_ops(a, b, c, scale))
    assert passes


def test_a_product_stores_only_the_cells_of_its_zero_fill_factor():
    a, b = matrices("dd", values=(1, 2))
    result = sk.fuse(lambda a, b: a * (1 / b))(a, b)
    np.testing.assert_array_equal(stored_cells(result), stored_cells(a))
    with np.errstate(all="ignore"):
        assert_matches(result, np.where(stored_cells(a), a.to_numpy() / b.to_numpy(), 0))


def bm25(tf, other, k, idf):
    return tf * 2.2 / (tf + k) * idf


def changing_its_array(a, b, column, row):
    scale = column * 2
    first = a * scale
    scale += 1
    return first - b * scale


@both_behaviours
@pytest.mark.parametrize(
    "function",
    [
        bm25,
        changing_its_array,
        lambda a, b, column, row: (a + column - row - b).astype("float32") * b,
        lambda a, b, column, row: a * np.where(column > 3, 1, row[:1]) + (b > 100 + row),
        lambda a, b, column, row: np.maximum(a, -column) + b * sk.to_tensor(row),
    ],
)
def test_dense_operands_broadcast_in_one_pass(both_paths, passes, strategy, function):
    operands = *matrices("df"), np.arange(9.0)[::-1, None] + 2.5, np.arange(11, dtype=">i2")
    fused = sk.fuse(function, strategy)
    for _ in range(2):
        assert_same(fused(*operands), function(*operands))
    assert passes


def test_bm25_stays_sparse_in_a_vast_shape():
    tf = sk.sparse_coo_tensor([[0, 2], [5, 10**12]], [1.0, 3.0], (3, 10**13))
    result = sk.fuse(bm25)(tf, None, np.array([[1.2], [1.0], [0.3]]), 1)
    np.testing.assert_allclose(result.values(), [1, 2])


def test_a_dense_result_runs_unfused(passes):
    (a,), row = matrices("d"), np.arange(11.0)
    assert_matches(sk.fuse(lambda a: np.exp(a + row))(a), np.exp(a.to_numpy() + row), 1e-14)
    with pytest.raises(ValueError, match="would differ"):
        sk.fuse(lambda a: np.maximum(a, row) * a)(a)
    assert not passes


def wrapping(a, b, c):
    return ((a * 100 + 100) ** 2 ^ ~b) - (c.astype("int8") & 6 | -a) + ((a > 0) + (b >= 1))


def promoting(a, b, c):
    mixed = np.where(b, a * 2.5, c) + np.float32(0.1) * np.clip(a, -1, 2) + b / c
    return np.maximum(mixed, +b).astype("float32").clip(max=a * a)


def curved(a, b, c):
    return sk.nn.functional.relu(np.tanh(a)) + abs(b) ** 0.5 + 2.0**c


@pytest.mark.parametrize(
    ("function", "dtypes"), [(wrapping, "bBq"), (promoting, "f?i"), (curved, "ddd")]
)
def test_operations_and_dtypes_are_those_of_unfused_calls(passes, function, dtypes):
    operands = matrices(dtypes)
    assert_same(sk.fuse(function)(*operands), function(*operands))
    assert passes


@pytest.mark.parametrize("op", UNARY + BINARY, ids=repr)
def test_each_op_gives_what_it_gives_unfused(op):
    dtypes = ("d" if op.result_dtype("d") else "q") * op.arity
    operands = matrices(dtypes, values=(-2, -0.5, 0, 0.25, 1.5, 3))
    assert_same(sk.fuse(op.function)(*operands), op.function(*operands))


@both_behaviours
def test_rows_longer_than_the_table(both_paths, strategy):
    operands = matrices(shape=(4, 3000))
    expected = five_ops(*(x.to_numpy() for x in operands))
    assert_matches(sk.fuse(five_ops, strategy)(*operands), expected)


@pytest.mark.parametrize("side", [2**20, 2**40])
def test_hypersparse_shapes(passes, side):
    rng = np.random.default_rng(0)
    cells = rng.integers(side, size=(3, 40))
    operands = [
        sk.sparse_coo_tensor(cells[:, rng.integers(40, size=25)], rng.random(25), (side,) * 3)
        for _ in range(3)
    ]
    assert_same(sk.fuse(five_ops, DYNAMIC)(*operands), five_ops(*operands))
    assert passes


def test_equal_patterns_need_no_merge(passes):
    (a,) = matrices("d")
    operands = a, a.with_values(np.arange(a.nnz(), dtype=float)), sk.from_scipy(a.to_scipy())
    result = sk.fuse(five_ops)(*operands)
    assert_same(result, five_ops(*operands))
    assert result._storage.pattern is a._storage.pattern
    assert passes == ["evaluate_aligned"]


def test_specialisations_are_used_up_in_order(passes):
    fused, first, second = sk.fuse(five_ops, STATIC + DYNAMIC), matrices(), matrices(seed=1)
    calls = [
        (first, ["merge_and_locate", "evaluate_located"]),
        (second, ["merge_and_evaluate"]),
        ([x * 3 for x in first], ["evaluate_located"]),
        ([first[0]] * 3, []),
        (matrices(seed=2), ["merge_and_evaluate"]),
    ]
    for operands, expected in calls:
        passes.clear()
        assert_same(fused(*operands), five_ops(*operands))
        assert passes == expected


def test_a_remembered_merge_dies_with_any_of_its_patterns():
    fused = sk.fuse(five_ops, [("static", 3)])
    for dying in range(3):
        operands = matrices()
        watched = [weakref.ref(x._storage.pattern) for x in (operands[dying], fused(*operands))]
        assert watched[1]() is not None
        del operands[dying]
        gc.collect()
        assert [one() for one in watched] == [None, None]


def test_numbers_and_captured_variables_may_change_without_compiling(passes):
    a, b, c = matrices()
    fused = sk.fuse(lambda a, b: five_ops(a, b, c, scale), DYNAMIC)
    scale = 1.0
    fused(a, b=b)
    compiled = evaluator.cache_info().currsize
    for scale in (3, -0.5, np.float64(7), np.array(2.0), sk.to_tensor(4.0)):
        c = c * 2
        assert_same(fused(a, b=b), five_ops(a, b, c, scale))
    assert evaluator.cache_info().currsize == compiled
    assert passes == ["merge_and_evaluate"] * 6


def test_generated_kernels_are_named_after_their_source():
    def name(operation):
        steps = fusion.Step("operand", "float64", (0,), 0), fusion.Step(operation, "float64", (0,))
        return evaluator.__wrapped__(fusion.Program(1, (), 0, steps)).function.__qualname__

    assert name("sin") == name("sin") != name("cos")


def test_scipy_operands_nested_functions_and_decorators(passes):
    inner = sk.fuse(five_ops)

    @sk.fuse(strategy=DYNAMIC)
    def outer(a, b, c):
        """Its own words."""
        return inner(a, b, c)

    operands = matrices()
    result = outer(*(scipy.sparse.csr_matrix(x.to_scipy()) for x in operands))
    assert_matches(result, five_ops(*(x.to_numpy() for x in operands)))
    assert passes == ["merge_and_evaluate"]
    assert (outer.__name__, outer.__doc__) == ("outer", "Its own words.")


def test_a_pickled_strategy_starts_without_specialisations():
    def expression_of(operands):
        return lowering.lowered(five_ops(*map(_stand_in, operands))._storage)

    strategy, operands = Strategy(STATIC), matrices()
    assert strategy.compute(expression_of(operands))
    assert not strategy.compute(expression_of(matrices()))
    assert pickle.loads(pickle.dumps(strategy)).compute(expression_of(matrices()))


def test_threads_may_share_a_function():
    fused, cases = sk.fuse(five_ops), [matrices(seed=seed) for seed in range(4)] * 5
    with ThreadPoolExecutor(4) as pool:
        for result, operands in zip(pool.map(lambda x: fused(*x), cases), cases, strict=True):
            assert_same(result, five_ops(*operands))


@pytest.mark.parametrize(
    ("function", "dtypes"),
    [
        (five_ops, "DdF"),
        (five_ops, "eee"),
        (lambda a, b: a // 2 % 3 + b, "qq"),
        (lambda a, b: (a < 1000) | (b > 0), "bb"),
        (lambda a, b: a < b, "qQ"),
        (lambda a, b: np.nan_to_num(a / b), "dd"),
        (lambda a, b: (a + b).astype("int8"), "dd"),
        (lambda a, b: a * np.ones((2, 1, 1)) + b, "dd"),
        (lambda a, b: a + b * sk.from_dense(np.arange(11.0)), "dd"),
        (lambda a, b: np.hypot(a, b), "dd"),
        (lambda a, b: b, "dd"),
    ],
)
def test_what_no_kernel_covers_runs_unfused(passes, function, dtypes):
    operands = matrices(dtypes)
    assert_same(sk.fuse(function)(*operands), function(*operands))
    assert not passes


@pytest.mark.parametrize(
    "attempt",
    [lambda a: a * sk.from_dense(np.arange(11.0)), lambda a: a / a.max(), lambda a: a.with_fill(1)],
)
def test_a_function_that_catches_what_stops_the_trace_runs_unfused(passes, attempt):
    def guarded(a, b):
        with contextlib.suppress(Exception):
            a = attempt(a)
        return a + b

    a, b = matrices("dd")
    assert_same(sk.fuse(guarded)(a, b), attempt(a) + b)
    assert not passes


@pytest.mark.parametrize("layout", ["coo", "csr"])
@pytest.mark.parametrize(
    "probe",
    [lambda a: isinstance(a, sk.CSRTensor), lambda a: hasattr(a, "rows"), lambda a: a.sparse_dim()],
)
def test_a_stand_in_describes_itself_as_the_real_tensor_does(passes, layout, probe):
    a = sk.from_dense(np.eye(3)[None], layout)
    assert_same(sk.fuse(lambda a: a * 2.0 ** probe(a))(a), a * 2.0 ** probe(a))
    assert passes


@pytest.mark.parametrize("limit", ["MAX_OPERATIONS", "MAX_PATTERNS"])
def test_past_a_limit_it_runs_unfused(passes, monkeypatch, limit):
    monkeypatch.setattr(lowering, limit, 2)
    assert_same(sk.fuse(five_ops)(*matrices()), five_ops(*matrices()))
    assert not passes


def test_dense_arguments_and_an_empty_strategy_run_unfused(passes):
    arrays = [x.to_numpy() for x in matrices()]
    assert_matches(sk.fuse(five_ops)(*arrays), five_ops(*arrays))
    assert_matches(sk.fuse(five_ops, [])(*matrices()), five_ops(*arrays))
    assert not passes


def test_gradients_reach_arguments_and_captured_tensors():
    a, b, c = matrices()
    scale = sk.to_tensor(2.0, stop_gradient=False)
    sk.fuse(lambda a, b, c: five_ops(a, b, c, scale))(a, b, c).sum().backward()
    assert_matches(scale.grad, c.to_numpy().sum())
    c.stop_gradient = False
    sk.fuse(five_ops)(a, b, c).sum().backward()
    assert_matches(c.grad, 2.0 * stored_cells(c))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x if x > 0 else -x, r"if, and, or.*use where\(\)"),
        (lambda x: max(x, 0), r"maximum\(\)"),
        (lambda x: math.sin(x), "math module"),
        (lambda x: int(x), "math module"),
        (lambda x: x / x.sum(), "only element-wise"),
        (lambda x: x @ np.ones(11), "only element-wise"),
        (lambda x: x.T, "only element-wise"),
        (lambda x: x[0], "only element-wise"),
        (lambda x: x.with_fill(1), "only element-wise"),
        (lambda x: np.cumprod(x), "cumprod is not implemented"),
        (lambda x: (x, x), "one sparse tensor, not tuple"),
        (lambda x: 1.0, "one sparse tensor, not float"),
    ],
)
def test_a_function_that_cannot_be_compiled_is_told_why(function, reason):
    with pytest.raises(TypeError, match=f"^fuse: .*{reason}"):
        sk.fuse(function)(*matrices("d"))


def test_errors_of_the_operations_are_kept():
    a, b = matrices("bb")
    with pytest.raises(ValueError, match="1000"):
        sk.fuse(lambda a: a + 1000)(a)
    with pytest.raises(ValueError, match="negative"):
        sk.fuse(lambda a, b: a ** (b - 1))(a, b)
    with pytest.raises(ValueError, match="broadcast"):
        sk.fuse(lambda a, b: a + b)(a, b.T)


@pytest.mark.parametrize(
    ("arguments", "error", "culprit"),
    [
        ((abs, "static"), TypeError, "'static'"),
        ((abs, ("static", 2)), TypeError, "pairs"),
        ((abs, [("eager", 2)]), ValueError, "'eager'"),
        ((abs, [("static", 1.5)]), TypeError, "1.5"),
        ((abs, [("static", -1)]), ValueError, "-1"),
        ((3,), TypeError, "int"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, error, culprit):
    with pytest.raises(error, match=f"^fuse: .*{culprit}"):
        sk.fuse(*arguments)
