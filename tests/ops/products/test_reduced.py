import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from tests.gradients.numeric import check_gradients, generic, with_generic_values
from tests.gradients.strategies import stretched_from
from tests.memory import peak_bytes, scattered
from tests.oracles.semirings import by_brute_force
from tests.strategies import (
    assert_matches,
    dense_arrays,
    lengths,
    seeds,
    sparse_with_dense,
    stored_cells,
)

SCALE = 2

# Each pair compiles kernels of its own, so these few cover every name and each kind of dtype.
CASES = [
    ("sum", "multiply", "float64", "float64"),
    ("min", "add", "float32", "int8"),
    ("max", "second", "bool", "int64"),
    ("mean", "first", "int8", "complex128"),
    ("any", "multiply", "complex64", "float64"),
    ("sum", "one", "bool", "bool"),
    ("max", "minimum", "float16", "float16"),
    ("min", "maximum", "bool", "bool"),
]


def operand(data, shape, dtype, fills=(0,)):
    """What to pass, its cells, and which of them give terms."""
    if shape and data.draw(st.integers(0, 3)):
        x, cells = data.draw(sparse_with_dense(shape, [dtype], fills))
        return x, cells, cells if dtype == "bool" else stored_cells(x)
    cells = data.draw(dense_arrays(shape, [dtype]))
    return cells, cells, np.ones(shape, bool)


def problem(data, left, right):
    rows, inner, columns = (data.draw(lengths) for _ in range(3))
    x = operand(data, data.draw(st.sampled_from([(rows, inner), (inner,)])), left)
    y = operand(data, data.draw(st.sampled_from([(inner, columns), (inner,)])), right)
    if data.draw(st.booleans()):
        return x, y, {}, True
    shape = x[1].shape[:-1] + y[1].shape[1:]
    mask_shape = data.draw(st.just(shape) | stretched_from(shape))
    mask, cells, _ = operand(data, mask_shape, "bool", fills=(0, 1))
    complement = data.draw(st.booleans())
    return x, y, {"mask": mask, "complement": complement}, cells != complement


@pytest.mark.parametrize(("reduce", "combine", "left", "right"), CASES)
@settings(max_examples=120)
@given(st.data(), st.sampled_from([None, 1]))
def test_it_matches_brute_force(both_paths, reduce, combine, left, right, data, empty):
    (x, *x_cells), (y, *y_cells), options, allowed = problem(data, left, right)
    expected, has_terms = by_brute_force(*x_cells, *y_cells, reduce, combine, allowed, empty)
    result = sk.matmul_reduce(x, y, reduce, combine, empty=empty, **options)
    assert_matches(result, expected)
    is_sparse = expected.ndim and all(isinstance(one, sk.SparseTensor) for one in (x, y))
    assert isinstance(result, sk.SparseTensor) == bool(is_sparse)
    if is_sparse:
        is_false_dropped = reduce == "any" and not empty
        assert_matches(stored_cells(result), expected if is_false_dropped else has_terms)


@pytest.mark.parametrize("width", [(), (3,), (37,)])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_long_rows_with_nan_and_inf(both_paths, width, is_sparse):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-9, 9, (30, 70)) * 1.0, rng.integers(-9, 9, (70, *width)) * 1.0
    x[3, 5], x[4, 69], y[7] = np.nan, np.nan, -np.inf
    counted = y != 0 if is_sparse else np.ones(y.shape, bool)
    result = sk.matmul_reduce(sk.from_dense(x), sk.from_dense(y) if is_sparse else y, "min", "add")
    assert_matches(result, by_brute_force(x, x != 0, y, counted, "min", "add")[0])


@pytest.mark.parametrize(
    ("reduce", "combine", "dtype"),
    [
        ("sum", "multiply", "complex128"),
        ("mean", "multiply", "float64"),
        ("max", "multiply", "float64"),
        ("min", "add", "float64"),
        ("mean", "minimum", "float64"),
        ("min", "maximum", "float64"),
        ("sum", "first", "float64"),
    ],
)
@given(st.data(), seeds)
def test_gradients(both_paths, reduce, combine, dtype, data, seed):
    rng = np.random.default_rng(seed)
    (x, _, x_stored), (y, _, y_stored), options, allowed = problem(data, dtype, dtype)
    x, y = (
        generic(rng, one.shape, dtype)
        if isinstance(one, np.ndarray)
        else with_generic_values(rng, one, dtype)
        for one in (x, y)
    )
    check_gradients(
        rng,
        lambda x, y: sk.matmul_reduce(x, y, reduce, combine, empty=0, **options),
        lambda x, y: by_brute_force(x, x_stored, y, y_stored, reduce, combine, allowed, 0)[0],
        x,
        y,
    )


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("form", [sk.to_tensor, sk.from_dense])
def test_the_first_of_a_tie_gets_the_gradient(both_paths, form, dtype):
    y = form(np.full((3, 40), 0.7, dtype))
    y.stop_gradient = False
    sk.matmul_reduce(sk.from_dense(np.array([[0, 3, 3]], dtype)), y, "max").sum().backward()
    assert_matches(y.grad, np.array([[0], [3], [0]], dtype).repeat(40, 1))


@given(st.data())
def test_a_function_combines_in_the_order_of_the_factors(both_paths, data):
    (x, *x_cells), (y, *y_cells), options, allowed = problem(data, "float32", "float32")
    expected, _ = by_brute_force(*x_cells, *y_cells, "max", lambda a, b: a - 2 * abs(b), allowed)
    result = sk.matmul_reduce(x, y, "max", lambda a, b: a - 2 * max(b, -b, 0), **options)
    assert_matches(result, expected)


def test_functions_are_told_apart_by_their_constants(monkeypatch):
    def total(function):
        return sk.matmul_reduce(sk.from_dense([3.0]), [4.0], combine=function).item()

    def times(k):
        return lambda a, b: k * b

    def scaled(a, b):
        return SCALE * a

    assert [total(lambda a, b, k=k: a + k) for k in (1, 2)] == [4, 5]
    assert [total(times(k)) for k in (1, 2)] == [4, 8]
    assert total(scaled) == 6
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert [total(one) for one in (scaled, math.hypot, np.subtract, max)] == [9, 5, -1, 4]


@pytest.mark.parametrize("form", [np.array, sk.from_dense])
@pytest.mark.parametrize("shape", [(1,), (1, 1)])
def test_a_function_may_raise_but_never_sees_a_masked_cell(both_paths, form, shape):
    def picky(a, b):
        if b < 0:
            raise ValueError("negative")
        return a + b

    x, y = sk.from_dense(np.ones(shape)), form([[2.0, -1.0]])
    assert np.sum(sk.matmul_reduce(x, y, combine=picky, mask=[True, False])) == 3
    with pytest.raises(ValueError, match="negative"):
        sk.matmul_reduce(x, y, combine=picky)


def test_vast_shapes_cost_only_their_entries():
    n = 2**40
    a = sk.sparse_coo_tensor([[5, 5, n - 1], [7, n - 1, 7]], [1.0, 2.0, 4.0], (n, n))
    start = sk.sparse_coo_tensor([[5]], [10.0], (n,))
    assert sk.matmul_reduce(start, a, "min", "add").values().tolist() == [11, 12]
    assert sk.matmul_reduce(a.T, start, "min", "add", mask=start, complement=True).nnz() == 2
    assert sk.matmul_reduce(a, a, "min", "add", mask=a).values().tolist() == [6]


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_a_mask_of_whole_rows_or_columns_is_never_spelled_out(shape):
    n = 20_000
    a, mask, points = sk.eye(n), (np.arange(n) % 2 == 0).reshape(shape), np.ones((n // 4, 1))
    calls = [
        lambda: sk.matmul_reduce(a, a, mask=mask),
        lambda: sk.matmul_topk(a, a, 2, exclude=mask),
    ]
    for call in calls:
        assert call().nnz() == n // 2
        assert peak_bytes(call) < 200 * n
    row = mask.ravel()[: len(points)]
    assert peak_bytes(lambda: sk.matmul_topk(points, points.T, 1, exclude=row)) < len(row) ** 2


def test_a_small_frontier_costs_nothing_of_the_matrix_size():
    n = 500_000
    a, seen = scattered((n, n), 2 * n, 0, "csr", "float32"), np.zeros(n, int)
    front = sk.sparse_coo_tensor([[3, 9, 70_000]], [1.0] * 3, (n,))

    def step():
        return sk.matmul_reduce(front, a, "min", "add", mask=seen, complement=True)

    assert step().nnz() == a[[3, 9, 70_000]].nnz()
    assert peak_bytes(step) < 20_000


def test_the_gradient_keeps_nothing_for_each_edge_and_feature():
    a, x = scattered((300, 300), 60_000, 0), sk.to_tensor(np.ones((300, 64)), stop_gradient=False)

    def step():
        sk.matmul_reduce(a, x, "max").sum().backward()

    step()
    assert peak_bytes(step) < 16 * x.numpy().nbytes < a.nnz() * 64


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reduce": "prod"}, "reduce must be one of"),
        ({"combine": "plus"}, "combine must be one of"),
        ({"combine": 3}, "combine must be one of"),
        ({"combine": lambda a, b: {a: b}.popitem}, "cannot be compiled|one number"),
        ({"combine": lambda a: a}, "cannot be compiled"),
        ({"combine": lambda a, b: (a, b)}, "one number"),
        ({"mask": np.ones(3)}, "does not broadcast"),
        ({"complement": True}, "needs a mask"),
        ({"empty": np.inf}, "int64 result can hold"),
        ({"y": np.ones(2, complex), "reduce": "max"}, "no order"),
        ({"y": np.ones((1, 2, 2))}, "matrices or vectors"),
        ({"y": sk.to_tensor([1.0, 1.0], stop_gradient=False), "combine": max}, "no gradient"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises((ValueError, TypeError), match=f"^matmul_reduce: .*({cause})"):
        sk.matmul_reduce(sk.from_dense([[1, 0], [0, 2]]), **{"y": np.ones(2, int), **options})


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max", "any"])
@given(st.lists(st.integers(0, 4)), st.sampled_from([(), (2,), (0,)]), seeds)
def test_coalesce_reduces_duplicates(both_paths, reduce, cells, block, seed):
    rng, cells = np.random.default_rng(seed), np.array(cells, int)
    values, distinct = generic(rng, (len(cells), *block), float), np.unique(cells)

    def ours(values):
        return sk.sparse_coo_tensor([cells], values, (5, *block)).coalesce(reduce=reduce).values()

    def reference(values):
        merged = [getattr(np, reduce)(values[cells == one], 0) for one in distinct]
        return np.array(merged, bool if reduce == "any" else float).reshape(len(distinct), *block)

    assert_matches(ours(values), reference(values), 0 if reduce == "any" else 1e-12)
    if reduce != "any":
        check_gradients(rng, ours, reference, values)


def test_a_fill_that_is_neither_zero_nor_empty_is_refused():
    a = sk.from_dense([[0.0, 5.0], [5.0, 0.0]])
    with pytest.raises(ValueError, match=r"those of x hold True; call with_fill\(0\)"):
        sk.matmul_reduce(a == 0, np.ones(2))
    distances = sk.from_dense([0.0, np.inf], fill_value=np.inf)
    assert_matches(sk.matmul_reduce(distances, a, "min", "add"), [np.inf, 5.0])
    with pytest.raises(ValueError, match="hold inf"):
        sk.matmul_reduce(distances, a, "max", "add")


@pytest.mark.parametrize("dtype", ["int64", "int8", "uint16"])
def test_integer_distances_stay_infinite_until_a_path_arrives(both_paths, dtype):
    roads = sk.from_dense(np.diag([4, 3, 2], 1).astype(dtype))
    infinity = np.iinfo(dtype).max
    distances = np.array([0, infinity, infinity, infinity], dtype)
    for expected in ([0, 4, infinity, infinity], [0, 4, 7, infinity], [0, 4, 7, 9]):
        distances = np.minimum(distances, sk.matmul_reduce(distances, roads, "min", "add"))
        assert distances.tolist() == expected


@pytest.mark.parametrize("indices", [[0], [0, 1], (1, 0), range(2), np.array([0])])
def test_indices_are_not_taken_for_a_mask(indices):
    a = sk.from_dense([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(TypeError, match="look like indices"):
        sk.matmul_reduce(a, a, mask=indices)
    with pytest.raises(TypeError, match="look like indices"):
        sk.matmul_topk(a, a, 1, exclude=indices)
