import numpy as np
import pytest
from hypothesis import given, settings

import sparsekit as sk
from tests.op_table.table import BINARY, UNARY
from tests.strategies import assert_matches, sparse_with_dense

CELLS = np.array([[0.0, 2.0, -1.0], [3.0, 0.0, 0.0], [0.0, 0.0, 0.0], [0.5, 4.0, 0.0]])
WHOLE = CELLS.astype(int)
X = object()  # stands for the operand under test

# Their results are partly sparse, or in no fixed order: see test_general.py.
TESTED_APART = {np.unique_values, np.unique_inverse, np.unique_all, np.cov, np.corrcoef}

# NumPy's functions that are no ufuncs, with NumPy's own names and order of arguments.
CALLS = [
    (np.sum, (X,), {}),
    (np.sum, (X, 0), {"keepdims": True}),
    (np.sum, (X, 1, "float32", None, True), {}),
    (np.sum, (), {"a": X, "axis": (0, 1)}),
    (np.nansum, (X, 0), {}),
    (np.nanmean, (X, 0), {}),
    *[(f, (X, 0), {"ddof": 1}) for f in (np.nanvar, np.nanstd)],
    *[(f, (X, 0), {"keepdims": True}) for f in (np.nanmax, np.nanmin, np.nanargmax, np.nanargmin)],
    (np.mean, (X, -1, "float32"), {}),
    (np.var, (X, 0), {"ddof": 1}),
    (np.var, (X, 0, None, None, 2, True), {}),
    (np.std, (X,), {"correction": 1}),
    *[(f, (X, 0, None, True), {}) for f in (np.max, np.amax, np.min, np.amin, np.any, np.all)],
    (np.argmax, (X,), {}),
    (np.argmin, (X, 1), {"keepdims": True}),
    (np.count_nonzero, (X, 1), {"keepdims": True}),
    (np.linalg.norm, (X,), {}),
    (np.linalg.norm, (X, 1), {}),
    (np.linalg.norm, (X, np.inf, 1, True), {}),
    (np.trace, (X, 1), {}),
    *[(f, (X, 0), {}) for f in (np.prod, np.nanprod, np.median, np.sort, np.cumsum, np.flip)],
    *[(f, (X, 1), {}) for f in (np.quantile, np.percentile, np.roll, np.pad, np.diff)],
    *[(f, (X, 2), {}) for f in (np.tile, np.repeat)],
    *[(f, (X,), {}) for f in (np.unique, np.unique_counts)],
    (np.outer, (X, X), {}),
    (np.block, ([[X, X]],), {}),
    (np.can_cast, (X, "float32"), {}),
    (np.dot, (X, 2), {}),
    (np.dot, (X, CELLS[0]), {}),
    (np.dot, (CELLS.T, X), {}),
    (np.dot, (X, np.arange(30.0).reshape(2, 3, 5)), {}),
    (np.matmul, (CELLS.T, X), {}),
    (np.tensordot, (X, CELLS), {"axes": (0, 0)}),
    (np.einsum, ("ij,kj", X, CELLS), {"optimize": True}),
    (np.kron, (X,), {"b": X}),
    (np.concatenate, ([X, X], 1), {}),
    (np.concatenate, ((X, CELLS),), {"axis": None}),
    (np.stack, ([X, X],), {"axis": -1}),
    (np.hstack, ([X, X],), {}),
    (np.vstack, ([X, CELLS[0]],), {}),
    (np.transpose, (X,), {"axes": (1, 0)}),
    (np.swapaxes, (X, 0, -1), {}),
    (np.reshape, (X, (2, -1)), {}),
    (np.ravel, (X,), {}),
    (np.squeeze, (X,), {}),
    (np.atleast_1d, (X,), {}),
    (np.atleast_2d, (X,), {}),
    (np.expand_dims, (X, (0, -1)), {}),
    (np.broadcast_to, (X, (2, 4, 3)), {}),
    (np.take, (X, [[1, 3], [-2, 1]]), {}),
    (np.take, (X, [2, 0], 1), {}),
    (np.take, (X, 3), {"axis": 0}),
    (np.tril, (X,), {"k": -1}),
    (np.triu, (X, 1), {}),
    (np.diagonal, (X, 1), {"axis1": 1, "axis2": 0}),
    (np.diag, (X, -1), {}),
    (np.nonzero, (X,), {}),
    (np.argwhere, (X,), {}),
    (np.flatnonzero, (X,), {}),
    (np.moveaxis, (X, 0, -1), {}),
    (np.size, (X, -1), {}),
    (np.array_equal, (X, CELLS), {}),
    (np.array_equal, (CELLS + 1, X), {}),
    (np.array_equal, (X, CELLS[0]), {}),
    (np.where, (X,), {}),
    (np.where, (X, X, -1), {}),
    (np.zeros_like, (X,), {}),
    (np.zeros_like, (X, "int8"), {"shape": 5}),
    (np.ones_like, (X,), {}),
    (np.ones_like, (X, bool), {"shape": 3}),
    (np.full_like, (X, np.nan), {"shape": (2, 1, 2, 1)}),
    (np.full_like, (X, 2.5, "int8"), {}),
    (np.empty_like, (X, "int8"), {"shape": (0, 2)}),
    (np.clip, (X, 0.5, 2), {}),
    (np.clip, (X,), {"max": 2}),
    (np.nan_to_num, (X, True, 1.0), {}),
    (np.round, (X, -1), {}),
    (np.around, (X,), {"decimals": 1}),
    (np.angle, (X, True), {}),
    (np.real, (), {"val": X}),
    (np.imag, (X,), {}),
    (np.allclose, (X,), {"b": CELLS + 0.1, "atol": 0.2}),
    (np.astype, (X, "int8"), {}),
    (np.copy, (X,), {}),
    (np.add, (X, 0.1), {"dtype": "float32"}),
    (np.multiply, (CELLS, X), {"dtype": complex}),
    (np.less, (X, 0.75), {"dtype": bool}),
    *[(f, (X,), {}) for f in (np.ndim, np.shape, np.size, np.iscomplexobj, np.isrealobj)],
    (np.result_type, (X, "complex64"), {}),
]

_SPELLINGS = [
    *(op.reference for op in UNARY + BINARY),
    *(getattr(np, alias, None) for op in UNARY + BINARY for alias in op.aliases),
    *(np.positive, np.rint),  # which have no op of their own
]
UFUNCS = [f for f in dict.fromkeys(_SPELLINGS) if isinstance(f, np.ufunc)]


def filled(value, operand):
    if isinstance(value, dict):
        return {key: filled(item, operand) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(filled(item, operand) for item in value)
    return operand if value is X else value


@pytest.mark.parametrize("layout", ["coo", "csr", "dense"])
@pytest.mark.parametrize(
    ("function", "args", "options"), CALLS, ids=lambda f: getattr(f, "__name__", "")
)
def test_a_function_matches_numpy(function, args, options, layout):
    x = sk.to_tensor(CELLS) if layout == "dense" else sk.from_dense(CELLS, layout)
    result = function(*filled(args, x), **filled(options, x))
    expected = function(*filled(args, CELLS), **filled(options, CELLS))
    if isinstance(expected, np.ndarray | np.generic):
        assert isinstance(result, sk.SparseTensor) or type(result) is type(expected)
        assert_matches(result, expected, rtol=1e-15 if expected.dtype.kind == "f" else 0)
    else:
        np.testing.assert_equal(result, expected)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_a_ufunc_matches_numpy(ufunc):
    cells = CELLS if any(loop.startswith("d") for loop in ufunc.types) else CELLS.astype(int)
    others = [2] * (ufunc.nin - 1)
    with np.errstate(all="ignore"):
        expected = ufunc(cells, *others)
    result = ufunc(sk.from_dense(cells), *others)
    assert result.is_sparse()
    assert_matches(result, expected, rtol=1e-15 if expected.dtype.kind == "f" else 0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_other_element_wise_ufunc_matches_numpy():
    every = {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}
    for ufunc in every - {*UFUNCS, np.isnat}:
        results, expected = (ufunc(*[x] * ufunc.nin) for x in (sk.from_dense(WHOLE), WHOLE))
        for pair in (
            zip(results, expected, strict=True) if ufunc.nout > 1 else [(results, expected)]
        ):
            assert pair[0].is_sparse()
            assert_matches(*pair, rtol=1e-15 if pair[1].dtype.kind == "f" else 0)


@settings(max_examples=25)
@given(sparse_with_dense(dtypes=["int64"]))
def test_stacking_matches_numpy_at_every_rank(pair):
    x, cells = pair
    for stack in (np.hstack, np.vstack):
        assert_matches(stack([x, x]), stack([cells, cells]))


@pytest.mark.parametrize("k", [0, 2, -1])
def test_diag_of_a_vector(k):
    x = sk.sparse_coo_tensor([[2, 0, 2]], [1.0, 2.0, 3.0], (4,), stop_gradient=False)
    matrix = np.diag(x, k)
    assert matrix.nnz() == 2
    assert_matches(matrix, np.diag([2.0, 0, 4, 0], k))
    (matrix * 3).sum().backward()
    assert_matches(x.grad, np.array([3.0, 0, 3, 0]))
    with pytest.raises(ValueError, match=r"diag: .*with_fill"):
        np.diag(x + 1)


@pytest.mark.parametrize("layout", ["coo", "csr"])
@pytest.mark.parametrize("fill", [1, np.nan])
def test_concatenate_keeps_the_prevailing_fill_and_the_first_layout(layout, fill):
    first = sk.zeros((1, 5), layout=layout).with_fill(fill)
    rest = [sk.zeros((1, 5), layout="csr" if layout == "coo" else "coo")] * 3
    joined = np.concatenate([first, *rest])
    assert (joined.layout, joined.fill_value, joined.nnz()) == (layout, 0, 5)
    assert_matches(joined, np.concatenate([np.full((1, 5), fill), np.zeros((3, 5))]))


@pytest.mark.parametrize(("count", "length"), [(1, 2**40), (100, 2**20)])
def test_concatenate_limits_the_cells_of_all_odd_slices_together(count, length):
    row = sk.zeros((1, length))
    with pytest.raises(ValueError, match="different fill values"):
        np.concatenate([row, row + 1] * count)


def test_concatenate_spells_out_an_odd_fill_only_where_that_is_cheap():
    x = sk.from_dense(CELLS)
    for pieces in (lambda z: [z[:1] + 1, z, z[2:3] - 1], lambda z: [z, z[[0, 0, 3]] + 1]):
        joined = np.concatenate(pieces(x))
        assert joined.fill_value == 0
        assert_matches(joined, np.concatenate(pieces(CELLS)))
    for vast in (x, sk.zeros((1, 10**5, 10**5))):
        with pytest.raises(ValueError, match="different fill values"):
            np.concatenate([vast, vast + 1])


def test_dtype_widens_before_the_op_and_never_truncates():
    x = sk.from_dense(np.array([100, 0], np.int8))
    assert_matches(np.add(x, x, dtype="int16"), np.array([200, 0], np.int16))
    with pytest.raises(TypeError):
        np.add(sk.from_dense(CELLS), 1, dtype="int16")


@pytest.mark.parametrize("make", [np.empty, lambda shape: sk.to_tensor(np.empty(shape))])
@pytest.mark.parametrize("convert", [sk.from_dense, sk.to_tensor])
def test_out_is_filled_and_returned(make, convert):
    x, sums, negatives = convert(CELLS), make(3), make((4, 3))
    assert np.sum(x, 0, None, sums) is sums
    assert np.negative(x, negatives) is negatives
    assert_matches(sums, CELLS.sum(0))
    assert_matches(negatives, -CELLS)


@pytest.mark.parametrize(
    "call",
    [
        np.linalg.inv,
        np.cumprod,
        np.sort_complex,
        lambda x: np.full_like(x, [1, 2, 3]),
        np.add.accumulate,
        lambda x: np.add.at(x, 0, 1),
        lambda x: np.copyto(CELLS.copy(), x),
        lambda x: np.add(x, 1, where=CELLS > 0),
        lambda x: np.sum(x, initial=5),
        lambda x: np.sum(x, where=CELLS > 0),
        lambda x: np.max(x, None, None, False, 9),
        lambda x: np.reshape(x, -1, order="F"),
        lambda x: np.take(x, [99], mode="clip"),
        lambda x: np.concatenate([x, x], dtype="float32"),
    ],
)
def test_anything_else_is_refused_for_a_sparse_tensor(call):
    with pytest.raises(TypeError, match=r"to_numpy\(\)"):
        call(sk.from_dense(CELLS))


def test_zero_is_a_length_in_numpys_reshape():
    with pytest.raises(ValueError, match="reshape"):
        np.reshape(sk.from_dense(CELLS), (0, 3))


def test_numpy_computes_anything_on_dense_tensors():
    x = sk.to_tensor(CELLS)
    assert_matches(np.linalg.pinv(x), np.linalg.pinv(CELLS))
    assert_matches(np.add.reduceat(x, [0, 2]), np.add.reduceat(CELLS, [0, 2]))
    assert_matches(np.sum(x, where=x > 1), np.float64(9))


def test_a_gradient_is_kept_or_the_call_refused():
    x = sk.to_tensor(CELLS, stop_gradient=False)
    np.multiply(x, 3).backward()
    assert_matches(x.grad, np.full_like(CELLS, 3))
    for call in (np.cumsum, np.cbrt, np.linalg.svd, lambda x: np.split(x, [1])):
        with pytest.raises(TypeError, match="detach"):
            call(x)
    assert_matches(np.argsort(x), np.argsort(CELLS))
    assert_matches(np.ones_like(x), np.ones_like(CELLS))


def test_other_array_types_get_their_turn():
    class Other:
        def __array_ufunc__(self, *args, **options):
            return "theirs"

        __array_function__ = __array_ufunc__

    x = sk.from_dense(CELLS)
    assert np.add(x, Other()) == np.concatenate([x, Other()]) == "theirs"


@pytest.mark.parametrize(("source", "destination"), [(0, -1), ([2, 0], [0, 1]), ((), ())])
def test_moveaxis_of_three_axes(source, destination):
    cells = np.arange(24).reshape(2, 3, 4) % 3
    moved = np.moveaxis(sk.from_dense(cells), source, destination)
    assert_matches(moved, np.moveaxis(cells, source, destination))


def test_array_equal_with_nan():
    x = sk.from_dense([0.0, 2.0])
    assert not np.array_equal(x / x, x / x)
    assert np.array_equal(x / x, x / x, equal_nan=True)
    assert np.array_equal(x / x, [np.nan, 1], equal_nan=True)
    assert not np.array_equal(x / x, [1, np.nan], equal_nan=True)


@pytest.mark.parametrize("call", [np.size, lambda x, axis: np.swapaxes(x, 0, axis)])
def test_a_wrong_axis_shows_the_shape(call):
    with pytest.raises(np.exceptions.AxisError, match=r"\(2, 3\)"):
        call(sk.zeros((2, 3)), 5)
