import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from scipy.sparse import linalg

import sparsekit as sk
from tests.strategies import assert_matches, dense_arrays, shapes, sparse_with_dense

FORMATS = ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"]
DENSE = np.array([[0.0, 2, 0, 1], [3, 0, 0, 0]])


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", FORMATS)
@given(dense=shapes(2, 2).flatmap(lambda shape: dense_arrays(shape, ["?", "f4", "c16"])))
def test_every_format_converts(format, kind, dense):
    x = sk.from_scipy(getattr(scipy.sparse, f"coo_{kind}")(dense).asformat(format))
    assert_matches(x.coalesce(), dense)
    assert x.layout == ("coo" if format == "coo" else "csr")


@pytest.mark.parametrize("format", ["coo", "csr", "dok"])
def test_vectors_become_coo(format):
    x = sk.from_scipy(scipy.sparse.coo_array(DENSE[0]).asformat(format))
    assert x.is_sparse_coo()
    assert_matches(x.coalesce(), DENSE[0])


def test_blocks_and_padded_diagonals():
    assert_matches(sk.from_scipy(scipy.sparse.bsr_array(DENSE, blocksize=(2, 2))), DENSE)
    diagonals = scipy.sparse.dia_array((np.arange(1.0, 11).reshape(2, 5), [-1, 2]), shape=(3, 4))
    assert_matches(sk.from_scipy(diagonals), diagonals.toarray())


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csc_array])
def test_disorder_is_repaired_in_our_copy_only(kind):
    matrix = kind(([4.0, 1, 3, 2], [2, 0, 2, 1], [0, 4, 4, 4]), shape=(3, 3))
    matrix.has_canonical_format = True
    assert_matches(sk.from_scipy(matrix, copy=False), matrix.toarray())
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([2, 0, 2, 1], [4, 1, 3, 2])
    assert all(part.flags.writeable for part in (matrix.data, matrix.indices, matrix.indptr))


def test_spare_room_after_the_last_row_is_ignored():
    matrix = scipy.sparse.csr_array(DENSE)
    matrix.indices, matrix.data = np.append(matrix.indices, 99), np.append(matrix.data, 7)
    assert_matches(sk.from_scipy(matrix), DENSE)


@pytest.mark.parametrize("format", ["bsr", "csc", "csr"])
@pytest.mark.parametrize(
    ("part", "at", "value"),
    [
        ("indices", 0, 2**30),
        ("indices", 1, -1),
        ("indptr", 1, 10**9),
        ("indptr", -1, 10**9),
        ("indptr", -1, -1),
        ("indptr", 0, 1),
    ],
)
def test_malformed_compressed_input_is_refused(format, part, at, value):
    matrix = scipy.sparse.bsr_array(np.ones((8, 8)), blocksize=(4, 4)).asformat(format)
    getattr(matrix, part)[at] = value
    with pytest.raises(ValueError, match=r"^from_scipy: c"):
        sk.from_scipy(matrix)
    with pytest.raises(ValueError, match=r"^matmul: x: c"):
        sk.matmul(matrix, np.ones(8))


def test_other_malformed_input_is_refused():
    coo, vector = scipy.sparse.coo_array(DENSE), scipy.sparse.csr_array(DENSE[0])
    short = scipy.sparse.csr_array(DENSE)
    coo.col[0], vector.indptr[1], short.data = 4, 10**9, short.data[:-1]
    for matrix, message in ((coo, "is 4"), (vector, "1000000000 entries"), (short, "values has")):
        with pytest.raises(ValueError, match=message):
            sk.from_scipy(matrix)
    with pytest.raises(TypeError, match="not ndarray"):
        sk.from_scipy(DENSE)


@pytest.mark.parametrize("format", ["coo", "csr"])
@pytest.mark.parametrize("copy", [True, False])
def test_values_are_shared_only_on_request(format, copy):
    matrix = scipy.sparse.coo_array(DENSE).asformat(format)
    x = sk.from_scipy(matrix, copy=copy)
    back = x.to_scipy(copy=copy)
    assert np.shares_memory(x.values().numpy(), matrix.data) is not copy
    assert np.shares_memory(x.values().numpy(), back.data) is not copy
    indices = back.coords if format == "coo" else (back.indices, back.indptr)
    assert all(part.flags.writeable is copy for part in (back.data, *indices))
    assert all(part.dtype == np.int32 for part in indices)
    (matrix.col if format == "coo" else matrix.indices)[:] = 10**9
    assert_matches(x, DENSE)


@given(sparse_with_dense())
def test_to_scipy_and_back(pair):
    x, dense = pair
    matrix = x.to_scipy()
    is_csr = x.layout == "csr" and x.ndim == 2
    assert type(matrix) is (scipy.sparse.csr_array if is_csr else scipy.sparse.coo_array)
    assert_matches(matrix.toarray(), dense)
    assert_matches(sk.from_scipy(matrix), dense)


def test_long_axes_survive():
    x = sk.from_scipy(sk.sparse_coo_tensor([[2**40], [3]], [1.0]).to_scipy())
    assert_matches(x.indices(), [[2**40], [3]])


def test_what_scipy_cannot_hold_is_refused():
    with pytest.raises(ValueError, match=r"fill_value is nan.*with_fill\(0\)"):
        sk.from_dense(DENSE).with_fill(np.nan).to_scipy()
    with pytest.raises(TypeError, match="float16"):
        sk.from_dense(DENSE).astype("float16").to_scipy()


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", FORMATS)
def test_scipy_operands_on_either_side(format, kind):
    theirs = getattr(scipy.sparse, f"{format}_{kind}")(DENSE)
    ours = sk.from_dense(DENSE.T)
    assert isinstance(theirs @ ours, sk.SparseTensor)
    assert_matches(theirs @ ours, DENSE @ DENSE.T)
    assert_matches(ours @ theirs, DENSE.T @ DENSE)
    assert_matches(sk.to_tensor(DENSE.T) @ theirs, DENSE.T @ DENSE)
    assert_matches(sk.mv(theirs, np.ones(4)), DENSE.sum(1))


@pytest.fixture(params=[("csr", float), ("coo", complex)], ids=str)
def system(request):
    """A tall matrix and a positive definite one, each as a tensor and an array."""
    layout, dtype = request.param
    rng = np.random.default_rng(0)
    tall = rng.normal(size=(40, 30)) + (1j * rng.normal(size=(40, 30)) if dtype is complex else 0)
    tall = tall * (rng.random(tall.shape) < 0.1) + 3 * np.eye(40, 30)
    return [(sk.from_dense(one, layout), one) for one in (tall, tall.conj().T @ tall)]


@pytest.mark.parametrize("solve", [linalg.cg, linalg.gmres])
def test_iterative_solvers(system, solve):
    x, dense = system[1]
    b = np.ones(30, x.dtype)
    solution, status = solve(x, b, rtol=1e-12)
    assert status == 0
    np.testing.assert_allclose(solution, np.linalg.solve(dense, b), atol=1e-9)


def test_eigsh(system):
    x, dense = system[1]
    found = linalg.eigsh(x, 3, v0=np.ones(30, x.dtype), return_eigenvectors=False)
    np.testing.assert_allclose(np.sort(found), np.linalg.eigvalsh(dense)[-3:])


def test_svds_and_lsqr(system):
    x, dense = system[0]
    _, singular, _ = linalg.svds(x, 3, v0=np.ones(30, x.dtype))
    np.testing.assert_allclose(np.sort(singular), np.linalg.svd(dense)[1][2::-1])
    b = np.ones(40, x.dtype)
    solution = linalg.lsqr(x, b, atol=1e-14, btol=1e-14)[0]
    np.testing.assert_allclose(solution, np.linalg.lstsq(dense, b)[0], atol=1e-9)


@pytest.mark.parametrize(
    ("format", "edit"),
    [
        ("lil", lambda m: m.data[0].extend([1.0] * 10**5)),
        ("lil", lambda m: m.data[0].pop()),
        ("lil", lambda m: m.data[1].append(m.data[0].pop())),
        ("lil", lambda m: m.rows[0].__setitem__(0, 10**6)),
        ("lil", lambda m: m.rows[0].__setitem__(0, 2**40)),
        ("lil", lambda m: m.rows[0].__setitem__(0, 0.5)),
        ("lil", lambda m: setattr(m, "rows", m.rows[:1])),
        ("dia", lambda m: setattr(m, "offsets", m.offsets[:1])),
        ("dia", lambda m: setattr(m, "offsets", m.offsets + 0.5)),
        ("dia", lambda m: setattr(m, "data", m.data[:1])),
        ("dia", lambda m: setattr(m, "data", m.data.ravel())),
    ],
)
def test_lil_and_dia_edited_by_hand_are_refused(format, edit):
    matrix = scipy.sparse.coo_array(np.ones((3, 3))).asformat(format)
    edit(matrix)
    with pytest.raises((ValueError, TypeError), match=r"^from_scipy: "):
        sk.from_scipy(matrix)


def test_a_diagonal_far_outside_the_matrix_does_not_wrap_around():
    matrix = scipy.sparse.dia_array((np.ones((2, 3)), [0, 1]), shape=(3, 3))
    matrix.offsets = np.array([0, 2**32 + 1])
    np.testing.assert_array_equal(sk.from_scipy(matrix).to_numpy(), np.eye(3))
