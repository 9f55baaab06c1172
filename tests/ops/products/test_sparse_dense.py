"""Products that have a dense factor."""

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.memory import peak_bytes
from tests.strategies import (
    DTYPES,
    assert_matches,
    dense_arrays,
    edges_of,
    lengths,
    shapes,
    sparse_with_dense,
    stored_cells,
    whole_numbers,
)

A = np.array([[0.0, 2.0], [3.0, 0.0]])
DOUBLE = ["float64"]  # shapes are handled alike for every dtype, and each one compiles anew


@st.composite
def batches_within(draw, batch):
    """Batch axes that broadcast to ``batch``."""
    kept = batch[draw(st.integers(0, len(batch))) :]
    return tuple(draw(st.sampled_from([length, 1])) for length in kept)


@st.composite
def factors(draw):
    """Two factors of any ranks, one of them sparse, and their dense product."""
    batch, (m, k, n) = draw(shapes(0, 3)), draw(shapes(3, 3))
    x_shape = (*draw(batches_within(batch)), m, k) if draw(st.integers(0, 4)) < 4 else (k,)
    y_shape = (*draw(batches_within(batch)), k, n) if draw(st.integers(0, 4)) < 4 else (k,)
    if draw(st.booleans()):
        x, x_dense = draw(sparse_with_dense(x_shape, DOUBLE))
        y = y_dense = draw(dense_arrays(y_shape, DOUBLE))
    else:
        x = x_dense = draw(dense_arrays(x_shape, DOUBLE))
        y, y_dense = draw(sparse_with_dense(y_shape, DOUBLE))
    return x, y, np.asarray(x_dense @ y_dense)


def uneven_rows(rng, shape, dtype):
    """Whole numbers in rows from empty to full."""
    dense = whole_numbers(rng, shape, dtype)
    dense[rng.random(shape) >= np.linspace(0, 1, shape[0])[:, None]] = 0
    return dense


def in_every_order(array):
    read_only = array.copy()
    read_only.setflags(write=False)
    unaligned = np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1)
    return [
        np.asfortranarray(array),
        np.repeat(array, 2, axis=-1)[..., ::2],
        array[::-1].copy()[::-1],
        array.astype(array.dtype.newbyteorder()),
        unaligned.reshape(array.shape),
        read_only,
    ]


@given(factors(), factors(), factors())
def test_matmul_matches_numpy(both_paths, first, second, third):
    for x, y, expected in (first, second, third):
        assert_matches(x @ y, expected)
        out = np.full_like(expected, np.nan)
        assert sk.matmul(x, y, out=out) is out
        assert_matches(out, expected)


@given(shapes(2, 4).flatmap(lambda shape: sparse_with_dense(shape, DOUBLE)), st.data())
def test_mv_matches_numpy(both_paths, pair, data):
    x, dense = pair
    vec = data.draw(dense_arrays(dense.shape[-1:], DOUBLE))
    assert_matches(sk.mv(x, vec), dense @ vec)


def test_one_batched_tensor_meets_stacks_of_several_shapes():
    rng = np.random.default_rng(0)
    dense = whole_numbers(rng, (2, 3, 4, 5), float)
    x = sk.from_dense(dense)
    for batch in [(), (3,), (2, 1), (2, 3), (1, 3), (4, 1, 1), (4, 2, 3)] * 2:
        y = whole_numbers(rng, (*batch, 5, 2), float)
        assert_matches(x @ y, dense @ y)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    rng = np.random.default_rng(0)
    dense, y = uneven_rows(rng, (9, 40), dtype), whole_numbers(rng, (40, 37), dtype)
    if dtype.kind in "iu":  # products wrap around
        y *= np.iinfo(dtype).max // 4
    x, addend = sk.from_dense(dense, "csr"), whole_numbers(rng, (9, 37), dtype)
    beta, alpha = np.array([2, 3], dtype)
    assert_matches(x @ y, dense @ y)
    assert_matches(x @ y[:, 0], dense @ y[:, 0])
    for part in (slice(None), 0):
        expected = beta * addend[:, part] + alpha * (dense @ y[:, part])
        assert_matches(sk.addmm(addend[:, part], x, y[:, part], beta, alpha), expected)
    mask = addend != 0
    assert_matches(sk.masked_matmul(dense, y, sk.from_dense(mask)), (dense @ y) * mask)


@pytest.mark.parametrize(
    ("sparse", "dense"),
    [
        ("?", "f4"),
        ("i1", "u1"),
        ("u1", "i1"),
        ("i1", "f2"),
        ("i4", "f4"),
        ("u8", "i8"),
        ("f2", "f8"),
        ("f8", "?"),
        ("f8", "c8"),
        ("c8", "f8"),
    ],
)
def test_mixed_dtypes_promote_as_in_numpy(both_paths, sparse, dense):
    rng = np.random.default_rng(0)
    x, y = uneven_rows(rng, (9, 30), sparse), whole_numbers(rng, (30, 3), dense)
    assert_matches(sk.from_dense(x) @ y, x @ y)
    assert_matches(sk.from_dense(x) @ y[:, 0], x @ y[:, 0])


def test_float16_is_computed_in_float32():
    ones = np.ones(3000, np.float16)
    assert_matches(sk.from_dense(ones[None]) @ ones, np.float16([3000]))
    assert_matches(sk.from_dense(ones[None]) @ (ones * 100), np.float16([np.inf]))


# Part of a register, whole ones, and several tiles; each with and without a remainder.
@pytest.mark.parametrize("width", [2, 3, 4, 7, 8, 9, 52, 53, 56, 64, 105, 211])
def test_every_kind_of_tile(both_paths, width):
    rng = np.random.default_rng(width)
    dense, y = uneven_rows(rng, (9, 20), float), whole_numbers(rng, (20, width), float)
    addend = whole_numbers(rng, (9, width), float)
    assert_matches(sk.from_dense(dense) @ y, dense @ y)
    assert_matches(sk.addmm(addend, sk.from_dense(dense), y, 2, 3), 2 * addend + 3 * dense @ y)


@pytest.mark.parametrize("rank", [0, 1, 3, 4, 15, 16, 23, 70])
def test_masked_matmul_of_every_inner_length(rank):
    rng = np.random.default_rng(rank)
    x, y, mask = (whole_numbers(rng, shape, float) for shape in [(5, rank), (rank, 6), (5, 6)])
    assert_matches(sk.masked_matmul(x, y, sk.from_dense(mask, "csr")), (x @ y) * (mask != 0))


def test_scattered_columns_take_the_prefetching_kernels():
    rng = np.random.default_rng(0)
    rows, cols = np.repeat(np.arange(50), 30), rng.permutation(40_000)[:1500]
    x = sk.sparse_coo_tensor([rows, cols], np.ones(1500), (50, 40_000)).coalesce()
    left, right = whole_numbers(rng, (50, 9), float), whole_numbers(rng, (40_000, 9), float)
    assert_matches(x @ right, right[cols].reshape(50, 30, 9).sum(1))
    rows, cols = x.indices().numpy()
    assert_matches(sk.masked_matmul(left, right.T, x).values(), (left[rows] * right[cols]).sum(1))


@pytest.mark.parametrize("shape", [(4,), (4, 4), (2, 4, 4)], ids=str)
def test_dense_operands_in_any_memory_order(shape):
    rng = np.random.default_rng(0)
    dense, y = uneven_rows(rng, (4, 4), float), whole_numbers(rng, shape, float)
    x = sk.from_dense(dense, "csr")
    for form in in_every_order(y):
        assert_matches(x @ form, dense @ y)
        assert_matches(form @ x, y @ dense)
        assert_matches(sk.addmm(form, x, form), y + dense @ y)
        if y.ndim > 1:
            assert_matches(sk.masked_matmul(form, form, x), (y @ y) * (dense != 0))
    for out in in_every_order(np.zeros(shape))[:-1]:
        assert_matches(sk.matmul(x, y, out=out).astype(float), dense @ y)
    assert_matches(x @ np.broadcast_to(2.0, shape), dense @ np.full(shape, 2.0))


def test_only_stored_zeros_meet_infinity():
    vec = np.array([3, np.inf])
    unstored, stored = sk.from_dense([[2.0, 0]]), sk.sparse_csr_tensor([0, 2], [0, 1], [2.0, 0])
    assert_matches(unstored @ vec, [6.0])
    assert_matches(vec @ unstored.T, [6.0])
    assert_matches(unstored @ np.stack([vec, vec], 1), [[6.0, 6.0]])
    assert_matches(stored @ vec, [np.nan])


@given(st.data())
def test_masked_matmul_matches_numpy(both_paths, data):
    batch, (m, k, n) = data.draw(shapes(0, 2)), data.draw(st.tuples(lengths, lengths, lengths))
    x = data.draw(dense_arrays((*data.draw(batches_within(batch)), m, k), DOUBLE))
    y = data.draw(dense_arrays((*data.draw(batches_within(batch)), k, n), DOUBLE))
    mask, _ = data.draw(sparse_with_dense((*data.draw(batches_within(batch)), m, n)))
    result = sk.masked_matmul(x, y, mask)
    assert_matches(result, np.where(edges_of(mask), x @ y, 0))
    assert_matches(stored_cells(result), np.broadcast_to(edges_of(mask), result.shape))
    assert result.layout == (mask.layout if result.ndim <= 3 else "coo")


@given(factors(), st.data())
def test_addmm_matches_numpy(both_paths, drawn, data):
    x, y, product = drawn
    shape = data.draw(st.just(product.shape) | batches_within((2, *product.shape)))
    addend = given_addend = data.draw(dense_arrays(shape, ["float64", "int64"]))
    if shape and data.draw(st.integers(0, 3)) == 3:
        given_addend = sk.from_dense(addend)
    expected = np.asarray(0.5 * addend - 2 * product)
    assert_matches(sk.addmm(given_addend, x, y, beta=0.5, alpha=-2), expected)
    assert_matches(sk.addmm(given_addend, x, y, 0.5, -2, out=np.empty_like(expected)), expected)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize(("beta", "alpha"), [(2, 3), (0.5, 1), (1, 1j), (np.float64(2), True)])
def test_addmm_promotes_as_numpy_does(dtype, beta, alpha):
    dense, vec = A.astype(dtype), np.array([1, 2], dtype)
    expected = beta * vec + alpha * (dense @ vec)
    assert_matches(sk.addmm(vec, sk.from_dense(dense), vec, beta, alpha), expected)


@pytest.mark.filterwarnings("error")
def test_a_scale_overflows_without_a_warning():
    vec = np.ones(2, np.float32)
    result = sk.addmm(vec, sk.from_dense(A).astype("float32"), vec, beta=1e100)
    assert_matches(result, vec * np.inf)


@pytest.mark.parametrize("shape", [(6,), (6, 7)], ids=str)
def test_out_may_overlap_any_input(both_paths, shape):
    rng = np.random.default_rng(0)
    dense, y = whole_numbers(rng, (6, 6), float), whole_numbers(rng, shape, float)
    x = sk.from_dense(dense)
    same, shifted, addend, left = y.copy(), np.concatenate([y, y]), y.copy(), y.T.copy()
    assert_matches(sk.matmul(x, same, out=same), dense @ y)
    assert_matches(sk.matmul(x, shifted[:6], out=shifted[2:8]), dense @ y)
    assert_matches(sk.addmm(addend, x, y, 2, out=addend), 2 * y + dense @ y)
    assert_matches(sk.matmul(left, x, out=left), y.T @ dense)


def test_out_may_be_a_tensor_or_of_a_wider_dtype():
    x, out = sk.from_dense(A), sk.to_tensor(np.zeros(2))
    assert sk.mv(x, [1, 10], out=out) is out
    assert_matches(out, [20.0, 3])
    assert_matches(np.matmul(x, [1, 10], out=np.empty(2, complex)), [20 + 0j, 3])


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros(3), ValueError, r"out has shape \(3,\)"),
        (np.zeros((1, 2)), ValueError, r"out has shape \(1, 2\)"),
        (np.zeros(2, int), TypeError, "out is int64"),
        (np.broadcast_to(0.0, 2), ValueError, "read-only"),
        ([0.0, 0.0], TypeError, "not list"),
        (sk.from_dense([1.0, 1.0]), TypeError, "must be dense"),
    ],
)
def test_an_out_that_cannot_take_the_result_is_refused(out, error, message):
    x, vec = sk.from_dense(A), np.ones(2)
    for op, args in ((sk.mv, (x, vec)), (sk.matmul, (vec, x)), (sk.addmm, (vec, x, vec))):
        with pytest.raises(error, match=message):
            op(*args, out=out)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x @ np.ones(3), ValueError, r"matmul: shapes \(2, 2\) and \(3,\)"),
        (lambda x: np.ones((2, 3)) @ x, ValueError, "inner lengths are 3 and 2"),
        (lambda x: x @ 2, ValueError, "at least one axis"),
        (lambda x: sk.from_dense([A, A]) @ np.ones((3, 2, 2)), ValueError, "batch axes"),
        (lambda x: x @ np.array(["a", "b"]), TypeError, "not supported"),
        (lambda x: x @ None, TypeError, "unsupported operand"),
        (lambda x: sk.mv(x, A), ValueError, "mv: .* use matmul"),
        (lambda x: x.with_fill(1) @ A, ValueError, r"with_fill\(0\)"),
        (lambda x: A @ x.with_fill(np.nan), ValueError, r"with_fill\(0\)"),
        (lambda x: sk.masked_matmul(A, A, x.with_fill(1)), ValueError, r"with_fill\(0\)"),
        (lambda x: sk.masked_matmul(A, A, A), TypeError, "mask must be sparse"),
        (lambda x: sk.masked_matmul(x + 1, A, x), ValueError, r"with_fill\(0\)"),
        (lambda x: sk.masked_matmul(A[:1], A, x), ValueError, r"not \(1, 2\), \(2, 2\)"),
        (lambda x: sk.masked_matmul(A, A[:1], x), ValueError, "inner lengths"),
        (lambda x: sk.addmm(np.ones(3), x, A), ValueError, "do not broadcast"),
        (lambda x: sk.addmm(A, x, A, alpha=A), TypeError, "alpha must be a number"),
        (lambda x: sk.sparse_coo_tensor([[2**50], [0]], [1.0]) @ [1.0], MemoryError, None),
    ],
)
def test_bad_operands_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(sk.from_dense(A))


def test_a_result_is_a_tensor_only_if_a_dense_operand_is_or_a_gradient_flows():
    x, tensor, leaf = sk.from_dense(A), sk.to_tensor(A), sk.from_dense(A)
    leaf.stop_gradient = False
    for result in (
        x @ A,
        A @ x,
        x @ A.tolist(),
        np.dot(A, x),
        np.matmul(x, tensor),
        sk.addmm(A, x, A),
    ):
        assert type(result) is np.ndarray
    for result in (x @ tensor, tensor @ x, sk.addmm(tensor, x, A), leaf @ A, A @ leaf):
        assert type(result) is sk.DenseTensor
    with sk.no_grad():
        assert type(leaf @ A) is np.ndarray


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_same_bits_on_every_call_and_thread_count(set_threads, dtype):
    rng = np.random.default_rng(0)
    n, count = 3000, 40_000
    coords = (rng.random((2, count)) ** 2 * n).astype(int)
    values, y = rng.normal(size=count).astype(dtype), rng.normal(size=(n, 9)).astype(dtype)

    def bits(x):
        results = x @ y[:, 0], y[:, 0] @ x, x @ y, sk.addmm(y, x, y, 0.1, 0.3)
        sampled = sk.masked_matmul(y, y.T, x).values().numpy()
        return [result.tobytes() for result in (*results, sampled)]

    set_threads(1)
    expected = bits(sk.sparse_coo_tensor(coords, values, (n, n)))
    for threads, calls in ((1, 5), (2, 100), (7, 5)):
        set_threads(threads)
        x = sk.sparse_coo_tensor(coords, values, (n, n))
        assert all(bits(x) == expected for _ in range(calls))


@pytest.mark.real_thresholds
def test_a_product_allocates_little_beyond_its_result():
    rng = np.random.default_rng(0)
    x = sk.from_dense(rng.random((2000, 2000)) < 0.05, "csr").astype("float32")
    vec, y, out = np.ones(2000), np.ones((2000, 8)), np.empty((2000, 8))
    calls = [
        (lambda: x @ vec, vec.nbytes),
        (lambda: x.T @ vec, vec.nbytes),
        (lambda: x @ y, y.nbytes),
        (lambda: sk.addmm(y, x, y, 2, 3), y.nbytes),
        (lambda: sk.matmul(x, y, out=out), 0),
        (lambda: sk.masked_matmul(y, y.T, x), 8 * x.nnz()),
    ]
    for call, result_bytes in calls:
        call()
        assert peak_bytes(call) < result_bytes + 10_000


@pytest.mark.parametrize(
    "name",
    [
        "bayer10",
        "bcsstk16",
        "helmholtz_2D",
        "luxembourg_osm",
        "rajat01",
        "resnet50_pruned",
        "soc-Slashdot0902",
        "visium_mouse",
    ],
)
def test_real_matrices(shared_data, name):
    """With whole numbers on the real pattern, SciPy's sums and ours are both exact."""
    rng = np.random.default_rng(0)
    theirs = scipy.io.mmread(shared_data / "matrices" / f"{name}.mtx.gz", spmatrix=False)
    theirs.data = whole_numbers(rng, theirs.nnz, float)
    ours = sk.from_scipy(theirs)
    left, right = (whole_numbers(rng, (n, 9), float) for n in theirs.shape)
    for _ in range(4):  # the later calls follow a plan
        assert_matches(ours @ right[:, 0], theirs @ right[:, 0])
        assert_matches(ours.T @ left[:, 0], theirs.T @ left[:, 0])
    assert_matches(ours @ right, theirs @ right)
    sampled = sk.masked_matmul(left, right.T, ours)
    rows, cols = sampled.indices().numpy()
    assert_matches(sampled.values(), np.einsum("ij,ij->i", left[rows], right[cols]))


@pytest.mark.parametrize("columns", [(), (1,), (3,)])
def test_a_repeated_product_notices_each_change_of_its_operand(rng, set_threads, columns):
    dense = whole_numbers(rng, (300, 100), "float64")
    a, x = sk.from_dense(dense, "csr"), whole_numbers(rng, (100, *columns), "float64")
    strided = np.repeat(x, 2, axis=0)[::2]
    others = [x[::-1], strided, np.asfortranarray(x), x.astype(">f8"), x.astype("int64"), x * 1j]
    for threads, other in enumerate([*others, np.ones((100, 2))], 1):
        first, second, third = a @ x, a @ (2 * x), a @ x
        set_threads(threads)
        assert_matches(a @ other, dense @ other)
        assert_matches(first + third, second)
        assert_matches(second, dense @ (2 * x))
        with pytest.raises(ValueError, match="do not fit"):
            a @ x[1:]


@pytest.mark.parametrize("order", ["F", "strided"])
@pytest.mark.parametrize("shape", [(3, 200), (130, 9), (300, 131)])
@pytest.mark.parametrize("density", [0.001, 0.3])
def test_the_order_of_a_dense_factor_changes_no_bit(rng, both_paths, order, shape, density):
    a, x = sk.random((4, shape[0]), density, seed=0), rng.standard_normal(shape)
    other = np.asfortranarray(x) if order == "F" else np.repeat(x, 2, axis=1)[:, ::2]
    assert_matches(a @ other, a @ x)
    np.testing.assert_allclose(a @ x, a.to_numpy() @ x, atol=1e-12)


def test_a_kept_transpose_carries_the_gradient():
    a = sk.from_dense([[1.0, 2.0]])
    assert a.T.stop_gradient
    a.stop_gradient = False
    (a.T @ np.array([3.0])).sum().backward()
    assert_matches(a.grad.to_numpy(), np.array([[3.0, 3.0]]))
