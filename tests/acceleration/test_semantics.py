"""Under `accelerate`, SciPy gives what it gives without. Whole numbers make that exact."""

import itertools
import operator
import sys
import warnings

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.acceleration.hooks import Declined
from sparsekit.acceleration.table import HOOKS

pytestmark = pytest.mark.usefixtures("lowest_thresholds")

CLASSES = [sp.csr_array, sp.csc_array, sp.coo_array, sp.csr_matrix, sp.csc_matrix, sp.coo_matrix]
DTYPES = [("d", "d", "i")] * 4 + [
    ("f", "d", "q"),
    ("q", "q", "i"),
    ("D", "d", "i"),
    ("?", "?", "i"),
]


def matrix(rng, kind, dtype, index_dtype, shape, is_messy):
    """With stored zeros; if messy, unsorted and with duplicates."""
    count = rng.integers(1, 2 * np.prod(shape) + 1)
    cells = rng.integers(np.prod(shape), size=count)
    rows, cols = np.unravel_index(cells if is_messy else np.unique(cells), shape)
    values = rng.integers(-2, 3, len(rows)).astype(dtype)
    if kind.__name__.startswith("coo"):
        x = kind((values, (rows, cols)), shape)
        x.coords = tuple(one.astype(index_dtype) for one in x.coords)
        return x
    major, minor, length = (
        (rows, cols, shape[0]) if "csr" in kind.__name__ else (cols, rows, shape[1])
    )
    order = major.argsort(kind="stable")
    x = kind((values[order], minor[order], major[order].searchsorted(np.arange(length + 1))), shape)
    x.indices, x.indptr = x.indices.astype(index_dtype), x.indptr.astype(index_dtype)
    return x


def dense(y, *shape):
    return (np.arange(np.prod(shape)) % 5 - 2).reshape(shape).astype(y.dtype)


def diagonal(y, size):
    return sp.csr_array(
        (dense(y, size), np.arange(size, dtype="i"), np.arange(size + 1, dtype="i"))
    )


def in_place(name):
    def call(x, y):
        getattr(x, name)()
        return x

    return call


OPS = {
    "product with a vector": lambda x, y: (x @ dense(y, x.shape[1]), dense(y, x.shape[0]) @ x),
    "product with a dense matrix": lambda x, y: (
        x @ dense(y, x.shape[1], 3),
        dense(y, 9, x.shape[0]) @ x,
        x @ np.asmatrix(dense(y, x.shape[1], 2)),
    ),
    "sparse product": lambda x, y: x @ y.T,
    "sparse product, with a diagonal": lambda x, y: (
        x @ diagonal(y, x.shape[1]),
        diagonal(y, x.shape[0]) @ x,
        x @ diagonal(y, x.shape[1])[::-1],
    ),
    "element-wise op": lambda x, y: (x + y, x.multiply(y), x.maximum(y), x != y),
    "element-wise op, of numbers": lambda x, y: (x - y, x / y, x.minimum(y), x < y, x >= y),
    "CSR to CSC": lambda x, y: (x.tocsc(), x.tocsr().T.tocsr()),
    "to COO": lambda x, y: x.tocoo(),
    "from COO": lambda x, y: (x.tocoo().tocsr(), x.tocoo().tocsc()),
    "sum_duplicates of COO": in_place("sum_duplicates"),
    "sort_indices": in_place("sort_indices"),
    "selection on the major axis": lambda x, y: (x[[-1, 0, 0]], x[np.arange(x.shape[0]) % 2 == 0]),
    "selection on the minor axis": lambda x, y: (x[:, [-1, 0, 0]], x[:, 1:], x[:, -1:]),
    "sum of rows": lambda x, y: (x.sum(0), x.sum(1)),
    "max or min on an axis": lambda x, y: (x.max(0), x.max(1), x.min(0), x.min(-1), x.nanmax(1)),
    "argmax or argmin on an axis": lambda x, y: (x.argmax(0), x.argmin(1), (x + y).argmax(1)),
    "scaling of rows or columns": lambda x, y: (
        x.multiply(dense(y, x.shape[0], 1)),
        x.multiply(dense(y, x.shape[1])),
        x.multiply(np.asmatrix(dense(y, 1, x.shape[1]))),
        x / (dense(y, x.shape[0], 1) * 0 + 2),
    ),
}


def described(result, is_operand=False):
    """All that a program can tell of a result, but the order within a row."""
    if isinstance(result, tuple):
        return [*map(described, result)]
    if not sp.issparse(result):
        return type(result), result.dtype, result.shape, repr((result + 0).tolist())
    arrays = result.coords if result.format == "coo" else (result.indptr, result.indices)
    is_promised = result.format == "coo" or getattr(result, "_has_sorted_indices", False)
    entries = result.copy().tocoo()
    stored = sorted(zip(*entries.coords, map(repr, entries.data + 0), strict=True))
    order = [one.tolist() for one in arrays] if is_promised or is_operand else None
    kinds = type(result), result.dtype, result.shape, [one.dtype for one in arrays]
    return kinds, stored, order, result.format == "coo" and result.has_canonical_format


def outcome(op, operands):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = op(*operands)
        except Exception as error:
            return type(error), str(error)
    afterwards = [described(one, is_operand=True) for one in operands]
    return described(result), [one.category for one in caught], afterwards


@pytest.mark.parametrize("name", OPS)
def test_every_routine(name):
    @settings(max_examples=100)
    @given(
        st.tuples(st.sampled_from(CLASSES), st.sampled_from(CLASSES)),
        st.sampled_from(DTYPES),
        st.tuples(st.integers(1, 9), st.integers(1, 9)),
        st.booleans(),
        st.integers(0, 999),
    )
    def check(kinds, dtypes, shape, is_messy, seed):
        def operands():
            rng = np.random.default_rng(seed)
            # A matrix class narrows its indices or not by what lies in their unwritten end.
            index = "i" if any(issubclass(kind, sp.spmatrix) for kind in kinds) else dtypes[2]
            pairs = zip(kinds, dtypes, strict=False)
            return [matrix(rng, kind, dtype, index, shape, is_messy) for kind, dtype in pairs]

        expected, given = outcome(OPS[name], operands()), operands()
        with sk.accelerate() as report:
            found = outcome(OPS[name], given)
        assert found == expected
        served.update(report.served)

    served = set()
    check()
    assert name.partition(",")[0] in served


def test_permuted_columns_are_not_sorted_since_scipy_spares_that_time():
    a = sp.csr_array(np.ones((2, 3)))
    with sk.accelerate() as report:
        assert a[:, [2, 1, 0]].indices.tolist() == [2, 1, 0] * 2
    assert "selection on the minor axis" in report.served


def test_terms_that_cancel_leave_no_entry():
    a, b = sp.csr_array([[0.1, 0.1]]), sp.csr_array([[0.7, 1.0], [-0.7, 0.0]])
    with sk.accelerate() as report:
        assert (a @ b).indices.tolist() == [1]
    assert "sparse product" in report.served


@pytest.mark.parametrize("op", [operator.add, operator.mul, sp.csr_array.maximum, operator.gt])
def test_infinity_and_nan_meet_unstored_cells_as_in_scipy(op):
    operands = sp.csr_array([[np.inf, np.nan, 0, 1]]), sp.csr_array([[0, 0, np.nan, np.nan]])
    expected = outcome(op, operands)
    with sk.accelerate():
        assert outcome(op, operands) == expected


@pytest.mark.parametrize("dtype", ["d", "D"])
@pytest.mark.parametrize("name", OPS)
def test_stored_zeros_duplicates_infinity_and_nan_meet_as_in_scipy(name, dtype, monkeypatch):
    def special(rng, shape):
        return rng.choice([0, 0, 1, -1, 2, np.inf, -np.inf, np.nan], shape).astype(dtype)

    def operands(seed):
        rng = np.random.default_rng(seed)
        pair = [matrix(rng, CLASSES[seed % 3], dtype, "i", (3, 4), seed % 2) for _ in range(2)]
        for one in pair:
            one.data = special(rng, one.nnz)
        return pair

    monkeypatch.setitem(
        globals(), "dense", lambda _, *shape: special(np.random.default_rng(0), shape)
    )
    for seed in range(24):
        expected, given = outcome(OPS[name], operands(seed)), operands(seed)
        with sk.accelerate():
            assert outcome(OPS[name], given) == expected


def is_interrupted(call, step):
    """Make the call with a Ctrl-C before this step of our bytecode, and tell whether it came."""
    steps = itertools.count()

    def trace(frame, event, _):
        if not frame.f_globals.get("__name__", "").startswith("sparsekit.acceleration"):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(steps) == step:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # without which Python 3.12 traces them nowhere
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (sp.csr_array, "sort_indices"),
        (sp.csc_array, "sum_duplicates"),
        (sp.coo_array, "sum_duplicates"),
    ],
)
def test_ctrl_c_at_any_step_leaves_the_matrix_intact(kind, name):
    with sk.accelerate() as report:
        for step in itertools.count():
            a = matrix(np.random.default_rng(0), kind, "d", "i", (4, 4), is_messy=True)
            expected = a.toarray()
            came = is_interrupted(getattr(a, name), step)
            np.testing.assert_array_equal(a.toarray(), expected)
            if not came:
                break
    assert step > 100
    assert report.served


def test_a_change_between_two_calls_is_seen():
    a, x = sp.csr_array(np.ones((3, 3))), np.array([1.0, 10, 100])
    with sk.accelerate():
        for step in range(20):
            a.data[0], a.indices[1] = step, step % 3
            assert (a @ x)[0] == step + x[step % 3] + 100
            assert (x @ a).tolist() == (x @ a.toarray()).tolist()


def spare_room(a):
    a.indices, a.data = np.append(a.indices, a.indices.dtype.type(2**30)), np.append(a.data, 1)


def falling_pointers(a):
    a.indptr[1:3] = a.indptr[2], a.indptr[1]


def late_start(a):
    a.indptr[0], a.indices[0] = 1, 2**30


def strided(a):
    a.data, a.indices = a.data.repeat(2)[::2], a.indices.repeat(2)[::2]


def swapped_bytes(a):
    a.data = a.data.astype(">f8")


@pytest.mark.parametrize(
    "spoil", [spare_room, falling_pointers, late_start, strided, swapped_bytes]
)
def test_whatever_scipy_survives_gives_its_answer(spoil):
    def products():
        a, b = sp.csr_array(np.arange(16.0).reshape(4, 4)), sp.csc_array(np.tri(4))
        spoil(a), spoil(b)
        return [(m @ x).tolist() for m in (a, b) for x in (np.arange(4.0), np.tri(4))]

    expected = products()
    with sk.accelerate():
        assert products() == expected


@pytest.mark.parametrize("index", [-1, 4, 2**30])
def test_no_kernel_writes_to_a_column_out_of_range(index):
    """SciPy itself may crash on these, so the hooks are called directly."""
    a, good = sp.csr_array(np.tri(4)), sp.csr_array(np.tri(4))
    transposed, triplets = a.T, a.tocoo()
    a.indices[-1] = transposed.indices[-1] = triplets.coords[0][-1] = index
    for name, x, *args in [
        ("_matmul_vector", transposed, np.ones(4)),
        ("_matmul_multivector", triplets, np.ones((4, 8))),
        ("_matmul_multivector", transposed, np.ones((4, 2))),
        ("_matmul_sparse", a, good),
        ("_matmul_sparse", good, a),
        ("_binopt", good, a, "_plus_"),
        ("_minor_index_fancy", a, [0]),
        ("tocsc", a),
        ("_coo_to_compressed", triplets, good._swap),
    ]:
        named = [one for one in HOOKS if one.name == name]
        (hook,) = (one for one in named if isinstance(x, operator.attrgetter(one.owner)(sp)))
        with pytest.raises(Declined, match="malformed"):
            hook.serve(x, *args)


@pytest.mark.real_thresholds
@pytest.mark.skipif(numba.config.BOUNDSCHECK, reason="it reads outside the vector, as SciPy does")
@pytest.mark.parametrize("per_row", [1, 40])
def test_a_negative_column_reads_where_scipy_reads(per_row):
    n = 200_000
    columns, starts = np.arange(n, dtype="i4"), np.arange(0, n + 1, per_row, dtype="i4")
    columns[[4, 5]] = -1
    a, x = sp.csr_array((np.ones(n), columns, starts), (n // per_row, n)), np.arange(n + 1.0)[1:]
    expected = a @ x
    with sk.accelerate():
        np.testing.assert_array_equal(a @ x, expected)


def test_row_pointers_can_be_resized_in_place():
    a = sp.eye_array(400_000, format="csr")
    with sk.accelerate():
        assert (a + a).indptr.flags.owndata
