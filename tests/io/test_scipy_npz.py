import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sparsekit as sk
from tests.strategies import assert_matches, shapes, sparse_with_dense

DENSE = np.float32([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, 0, 4], [0, 5, 0, 0], [0, 0, 6, 0], [7] * 4])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.npz"


@pytest.mark.parametrize("dense", [DENSE, 0 * DENSE, DENSE.T], ids=["tall", "empty", "wide"])
@pytest.mark.parametrize("family", ["array", "matrix"])
@pytest.mark.parametrize("kind", ["coo", "csr", "csc", "bsr", "dia"])
def test_every_format_of_scipy_loads(path, kind, family, dense):
    options = {"blocksize": (2, 2)} if kind == "bsr" else {}
    matrix = getattr(scipy.sparse, f"{kind}_{family}")(dense, **options)
    scipy.sparse.save_npz(path, matrix, compressed=family == "array")
    loaded = sk.load(path)
    assert loaded.layout == ("coo" if kind == "coo" else "csr")
    assert_matches(loaded, dense)


def test_other_ranks_load(path):
    scipy.sparse.save_npz(path, scipy.sparse.csr_array(DENSE[0]))
    assert_matches(sk.load(path), DENSE[0])
    cube = DENSE.reshape(2, 3, 4)
    np.savez(path, format=b"coo", shape=cube.shape, coords=cube.nonzero(), data=cube[cube != 0])
    assert_matches(sk.load(path), cube)


def test_diagonals_outside_the_matrix_are_empty(path):
    np.savez(path, format=b"dia", shape=(2, 2), offsets=[2**32, 1], data=np.ones((2, 2)))
    assert_matches(sk.load(path), [[0.0, 1.0], [0.0, 0.0]])


@given(st.data())
def test_scipy_reads_our_plain_matrices(path, data):
    x, dense = data.draw(sparse_with_dense(data.draw(shapes(2, 2)), [float, bool, complex]))
    sk.save(path, x)
    if x.dense_dim():
        with pytest.raises(ValueError, match="does not contain a sparse"):
            scipy.sparse.load_npz(path)
    else:
        matrix = scipy.sparse.load_npz(path)
        assert matrix.format == x.layout
        assert_array_equal(matrix.toarray(), dense, strict=True)


@pytest.mark.parametrize(
    "make", [lambda x: x.with_fill(1), lambda x: x.astype("float16"), lambda x: [x]]
)
def test_scipy_refuses_what_it_would_misread(path, make):
    sk.save(path, make(sk.from_dense(DENSE, "csr")))
    with pytest.raises(ValueError, match="does not contain a sparse"):
        scipy.sparse.load_npz(path)


@pytest.mark.parametrize(
    ("members", "error", "cause"),
    [
        ({"indices": [9]}, ValueError, r"cols\[0\] is 9"),
        ({"indices": [2**32]}, ValueError, "is 4294967296"),
        ({"indices": [0.5]}, ValueError, "must hold integers"),
        ({"indptr": [0, 9, 1]}, ValueError, "never decrease"),
        ({"format": b"csc", "indices": [-1]}, ValueError, "is -1"),
        ({"format": b"bsr", "indices": [9], "data": [[[1.0]]]}, ValueError, "is 9"),
        ({"format": b"coo"}, ValueError, "lacks the member 'row.npy'"),
        ({"format": b"lil"}, ValueError, "no format 'lil'"),
        ({"format": b"dia", "offsets": [0, 1]}, ValueError, "do not make a matrix"),
        (
            {"format": b"dia", "offsets": [0], "data": [[1.0]], "shape": (10**15, 1)},
            MemoryError,
            "more memory",
        ),
    ],
)
def test_what_scipy_would_trust_is_checked(path, members, error, cause):
    valid = {"format": b"csr", "shape": (2, 2), "indptr": [0, 1, 1], "indices": [0], "data": [1.0]}
    np.savez(path, **valid | members)
    with pytest.raises(error, match=rf"a\.npz: .*{cause}"):
        sk.load(path)
