"""Another library gives a sparse tensor the right answer, or an error that names the way out."""

import inspect
import warnings
from collections import UserList, deque

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
import xarray as xr
from numpy.testing.overrides import get_overridable_numpy_array_functions
from scipy.sparse import csgraph, linalg
from sklearn import linear_model, metrics, model_selection, preprocessing, utils

import sparsekit as sk
from tests.op_table.table import BINARY, OPS
from tests.strategies import assert_matches

IS_OLDEST_SCIPY = scipy.__version__.startswith("1.15.")
A = np.array([[4.0, 1, 0, 0], [1, 5, 0, 2], [0, 0, 6, 0], [0, 2, 0, 7]])
B = np.arange(1.0, 5)
M = scipy.sparse.csr_array(A + np.eye(4, k=1))
SERIES, FRAME = pd.Series(B), pd.DataFrame(A + 1)


def plain(result):
    if isinstance(result, tuple):
        return tuple(map(plain, result))
    if isinstance(result, linalg.LinearOperator):
        return result @ np.eye(result.shape[1])
    if isinstance(result, xr.DataArray):
        result = result.data
    if isinstance(result, sk.Tensor):
        return result.to_numpy()
    return result.toarray() if scipy.sparse.issparse(result) else np.asarray(result)


def names_the_way_out(error):
    """SciPy's sparse constructors raise their own error from ours."""
    is_named = "to_numpy()" in str(error) or "to_scipy()" in str(error)
    return is_named or (error.__cause__ is not None and names_the_way_out(error.__cause__))


def assert_same(found, expected):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif expected.dtype == object:
        assert found.tolist() == expected.tolist()
    else:
        assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind)
        np.testing.assert_allclose(found, expected, atol=1e-6)


def is_answered(call, layout="csr"):
    """Check ``call`` on a sparse tensor against ``call`` on its cells."""
    with warnings.catch_warnings(action="ignore"):
        try:
            found = plain(call(sk.from_dense(A, layout)))
        except Exception as error:
            if names_the_way_out(error):
                return False
            raise
        assert_same(found, plain(call(A.copy())))
    return True


def sweep(functions, *spellings):
    """How many of the calls that work on the cells are answered, and how many refused."""
    outcomes = []
    for function in functions:
        for spell in spellings:
            try:
                with warnings.catch_warnings(action="ignore"):
                    plain(spell(function, A.copy()))
            except Exception:
                continue
            try:
                outcomes.append(is_answered(lambda a, f=function, spell=spell: spell(f, a)))
            except Exception as error:
                error.add_note(f"in {function}")
                raise
    return outcomes.count(True), outcomes.count(False)


def functions_of(module):
    members = (getattr(module, name) for name in module.__all__)
    return [one for one in members if callable(one) and not inspect.isclass(one)]


def test_every_function_of_numpy():
    functions = get_overridable_numpy_array_functions() - {np.empty_like, np.frombuffer}
    public = [f for f in functions if getattr(np, f.__name__, None) is f] + functions_of(np.linalg)
    answered, refused = sweep(
        public, lambda f, a: f(a), lambda f, a: f(a, a), lambda f, a: f(deque([a, a]))
    )
    assert answered > 50
    assert refused > 100


def test_every_function_of_scipys_dense_algebra_and_graphs():
    functions = functions_of(scipy.linalg) + functions_of(csgraph)
    functions.remove(scipy.linalg.circulant)  # it asks for strides, without converting first
    if IS_OLDEST_SCIPY:
        for name in ("bandwidth", "ishermitian", "issymmetric"):  # likewise for flags
            functions.remove(getattr(scipy.linalg, name))
    assert sweep(functions, lambda f, a: f(a), lambda f, a: f(a, B))[1] > 50


CALLS = {
    "asarray": np.asarray,
    "object array": lambda a: np.array([a, a], dtype=object),
    "ndarray.dot": B.dot,
    "ndarray index": lambda a: A[a > 1],
    "ndarray.take": lambda a: B.take((a[0] > 1).astype(int)),
    "np.matrix": lambda a: np.matrix(A) @ a,
    "masked product": lambda a: np.ma.array(A) * a,
    "masked comparison": lambda a: np.ma.array(A) == a,
    "permutation": lambda a: np.random.default_rng(0).permutation(a),
    "csr_array": scipy.sparse.csr_array,
    "coo_array": scipy.sparse.coo_array,
    "hstack": lambda a: scipy.sparse.hstack([M, a]),
    "kron": lambda a: scipy.sparse.kron(M, a),
    "diags_array": lambda a: scipy.sparse.diags_array(a[0]),
    "multiply": M.multiply,
    "maximum": M.maximum,
    "spsolve": lambda a: linalg.spsolve(a, B),
    "spsolve for it": lambda a: linalg.spsolve(M, a[0]),
    "splu": lambda a: linalg.splu(a).solve(B),
    "expm": linalg.expm,
    "cg": lambda a: linalg.cg(a, B, rtol=1e-12)[0],
    "lsqr": lambda a: linalg.lsqr(a, B)[0],
    "eigsh": lambda a: linalg.eigsh(a, 2)[0],
    "operator": lambda a: linalg.aslinearoperator(M) @ a,
    "Series": lambda a: pd.Series(a[0]),
    "DataFrame": pd.DataFrame,
    "DataFrame of columns": lambda a: pd.DataFrame({"x": a[0]}),
    "DataFrame of rows": lambda a: pd.DataFrame([a[0], a[1]]),
    "assign": lambda a: FRAME.assign(x=a[0]),
    "isin": lambda a: SERIES.isin(a[0]),
    "where": lambda a: SERIES.where(a[0] > 1),
    "iloc": lambda a: FRAME.iloc[a[0] > 1],
    "mask": lambda a: FRAME[a[0] > 1],
    "frame @": lambda a: FRAME @ a,
    "values": lambda a: xr.DataArray(a).values,
    "to_dataframe": lambda a: xr.DataArray(a).to_dataframe("x"),
    "cumsum": lambda a: xr.DataArray(a).cumsum(),
    "rolling": lambda a: xr.DataArray(a).rolling(dim_0=2).mean(),
    "beside a DataArray": lambda a: a * xr.DataArray(A),
    "DataArray index": lambda a: xr.DataArray(B)[a[0] > 1],
    "regression": lambda a: linear_model.Ridge().fit(a, B).coef_,
    "target": lambda a: linear_model.Ridge().fit(A, a[0]).coef_,
    "prediction": linear_model.Ridge().fit(A, B).predict,
    "validation": lambda a: utils.check_array(a, accept_sparse=True, dtype=None),
    "normalize": preprocessing.normalize,
    "scaler": preprocessing.StandardScaler(with_mean=False).fit_transform,
    "split": lambda a: model_selection.train_test_split(a, random_state=0)[0],
    "shuffle": lambda a: utils.shuffle(a, random_state=0),
    "similarity": metrics.pairwise.cosine_similarity,
    "score": lambda a: metrics.mean_squared_error(a, A),
}


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_common_calls(layout):
    answered = set()
    for name, call in CALLS.items():
        if name == "maximum" and IS_OLDEST_SCIPY:
            continue  # which raises an error of its own, without a look at the tensor
        try:
            answered |= {name} if is_answered(call, layout) else set()
        except Exception as error:
            error.add_note(f"in {name}")
            raise
    assert answered >= {"cg", "lsqr", "eigsh", "np.matrix", "beside a DataArray"}
    assert not answered & {"asarray", "ndarray.dot", "spsolve", "to_dataframe", "normalize"}


OPERATORS = [op.operator for op in [*BINARY, OPS["matmul"]] if op.operator]


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_scipys_operators_leave_the_job_to_ours(kind):
    a, done = sk.from_dense(A), set()
    for spelling in OPERATORS:
        if spelling.__name__ in ("add", "sub", "mul", "truediv", "matmul", "eq", "ne", "lt", "ge"):
            with np.errstate(all="ignore"):
                assert_matches(spelling(M.asformat(kind), a), spelling(M.toarray(), A))
            done.add(spelling)
    assert len(done) == 9


@pytest.mark.parametrize(
    "other", [SERIES, FRAME, pd.Index(B), pd.array(B), deque(B), range(1, 5)], ids=type
)
def test_every_operator_takes_a_sequence_as_its_array(other):
    a, array = sk.from_dense(A), np.asarray(other)
    for spelling in OPERATORS:
        try:
            expected = spelling(a, array)
        except (TypeError, ValueError) as error:
            with pytest.raises(type(error)):
                spelling(a, other)
        else:
            assert type(spelling(a, other)) is type(expected)
            assert_matches(spelling(a, other), plain(expected))
    assert_matches(other * a, array * A)


def test_pandas_does_not_compute_with_a_sparse_tensor():
    with pytest.raises(ValueError, match="Unable to coerce"):
        FRAME.mul(sk.from_dense(A))


def test_pandas_reads_the_items_of_a_dense_tensor_as_numbers():
    assert SERIES.isin(sk.to_tensor([2.0, 3.0])).tolist() == [False, True, True, False]
    assert isinstance(SERIES * sk.to_tensor(B), pd.Series)


class Rows:
    """No more of a sequence than NumPy asks for."""

    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, at):
        return self.items[at]


@pytest.mark.parametrize("kind", [deque, UserList, Rows])
@pytest.mark.parametrize("join", [np.vstack, np.hstack, np.stack, np.concatenate])
@pytest.mark.parametrize("convert", [sk.from_dense, sk.to_tensor])
def test_numpy_joins_any_sequence(kind, join, convert):
    assert_matches(join(kind([convert(A), convert(A)])), join([A, A]))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("convert", [sk.from_dense, sk.to_tensor])
def test_a_star_beside_an_np_matrix_is_refused(convert):
    a, matrix = convert(A), np.matrix(A)
    for call in (lambda: a * matrix, lambda: matrix * a, lambda: a**matrix):
        with pytest.raises(TypeError, match=r"np\.matrix.*use @"):
            call()
    assert_matches(a @ matrix, A @ A)
    assert_matches(np.multiply(a, matrix), A * A)


@pytest.mark.parametrize("convert", [sk.from_dense, sk.to_tensor])
def test_a_star_beside_a_scipy_matrix_is_refused(convert):
    a, matrix = convert(A), scipy.sparse.csr_matrix(A)
    with pytest.raises(TypeError, match=r"csr_matrix.*use @"):
        a * matrix
    assert_matches(sk.multiply(a, matrix), A * A)
    assert_matches(a * scipy.sparse.csr_array(A), A * A)


@pytest.mark.parametrize("convert", [sk.from_dense, sk.to_tensor])
def test_pandas_selects_rows_by_a_mask(convert):
    mask, expected = convert(A).sum(1) > 6, FRAME[A.sum(1) > 6]
    for found in (FRAME[mask], FRAME.loc[mask], FRAME.iloc[mask]):
        pd.testing.assert_frame_equal(found, expected)
    pd.testing.assert_series_equal(SERIES[mask], SERIES[A.sum(1) > 6])


def test_pandas_selects_by_integers():
    labels = sk.from_dense(A).argmax(1) // 2
    assert SERIES.iloc[labels].tolist() == [1, 1, 2, 2]


def test_a_number_in_a_tensor_is_found_in_sets_and_dicts():
    degrees = sk.from_dense(A).sum(1)
    assert degrees.argmax() in {0, 1, 3}
    assert {True: "yes"}[degrees.max() > 1] == "yes"
    assert {*(degrees > 6)} == {False, True}
    scale = sk.to_tensor(2.0, stop_gradient=False)
    state = {scale: "momentum"}
    scale.set_value(3.0)
    assert state[scale] == "momentum"


@pytest.mark.parametrize("module", ["user", "scipy.x", "xarray.x", "pandas.x"])
def test_a_call_does_the_same_whoever_makes_it(module):
    a, w = sk.from_dense(A), sk.to_tensor(B, stop_gradient=False)
    names = {"__name__": module, "a": a, "w": w, "block": A[:, :3], "np": np}
    assert_matches(eval("a.matvec(block)", names), A @ A[:, :3])
    assert_matches(np.array(eval("a.coords", names)), np.array(A.nonzero(), a.coords[0].dtype))
    eval("sum(w) + np.sum(w)", names).backward()
    assert_matches(w.grad, np.full(4, 2.0))


@pytest.mark.parametrize("solver", [sk.linalg.cg, sk.linalg.solve, sk.linalg.expm_multiply])
def test_solvers_do_not_drop_units(solver):
    with pytest.raises(TypeError, match="Quantity, whose own arithmetic"):
        solver(sk.eye(2), np.ones(2).view(Quantity))


class Quantity(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return "theirs"


def test_an_array_with_its_own_arithmetic_gets_its_turn_or_is_refused():
    a, metres = sk.from_dense(A), B.view(Quantity)
    for spelling in OPERATORS:
        assert spelling(a, metres) == spelling(metres, a) == "theirs"
    for call in (sk.matmul, sk.multiply, np.dot, lambda a, x: a.matvec(x), sk.kron):
        with pytest.raises(TypeError, match="Quantity, whose own arithmetic"):
            call(a, metres)


@pytest.mark.parametrize("kind", ["Int64", "Float64", "category"])
@pytest.mark.parametrize(
    "store",
    [
        lambda column: sk.to_tensor(column, "int64"),
        lambda column: sk.to_tensor([column.to_numpy(float, na_value=np.nan)], "int64"),
        lambda column: sk.sparse_coo_tensor([[0, 1, 2]], column, dtype="int64"),
        lambda column: sk.sparse_csr_tensor([0, 3], [0, 1, 2], column, dtype="uint8"),
        lambda column: sk.diags(column, dtype="int32"),
        lambda column: sk.zeros(3, "int64").at[:].set(column),
        lambda column: sk.zeros(3, "int64").at[:].add(column),
        lambda column: sk.zeros(3, "int64").at[0].add(np.asarray(column, float)[1].item()),
        lambda column: sk.arange(3).__setitem__(..., column),
    ],
)
def test_a_missing_value_is_no_integer(kind, store):
    column = pd.Series([1, None, 3], dtype=kind)
    with pytest.raises(ValueError, match="fillna"):
        store(column)
    store(column.fillna(1))


@pytest.mark.parametrize("kind", ["Int64", "Float64"])
def test_a_missing_value_is_not_true(kind):
    column = pd.Series([1, None, 0], dtype=kind)
    for store in (sk.to_tensor, lambda c, dtype: sk.sparse_coo_tensor([[0, 1, 2]], c, dtype=dtype)):
        with pytest.raises(ValueError, match="fillna"):
            store(column, bool)
        assert store(column.fillna(0), bool).to_numpy().tolist() == [True, False, False]


def test_a_missing_bool_names_the_way_out():
    with pytest.raises(TypeError, match="fillna"):
        sk.to_tensor(pd.Series([True, None], dtype="boolean"), bool)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_dlpack_cannot_change_a_sparse_tensor_or_a_leaf(library):
    module = pytest.importorskip(library)
    a, leaf = sk.from_dense(A, "csr"), sk.to_tensor(B, stop_gradient=False)
    for part in (a.values(), a.cols(), a.crows(), a.T.values(), leaf):
        for convert in (module.from_dlpack, getattr(module, "as_tensor", np.array)):
            view = sk.no_grad()(convert)(part)
            if library == "torch" or view.flags.writeable:
                view *= 2
    assert_matches(a, A)
    assert_matches(a.T, A.T)
    assert_matches(leaf, B)
