"""`load(mmap=True)`, and constructors that share indices."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit_kernels.runtime.buffers import is_mapped
from tests.io.samples import assert_same, rewrite
from tests.io.test_npz import version_1_contents
from tests.memory import kept_bytes, peak_bytes, scattered
from tests.strategies import assert_matches, shapes, sparse_with_dense


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.npz"


def mapped(path, obj):
    sk.save(path, obj)
    return sk.load(path, mmap=True)


@given(st.data())
def test_any_tensor_comes_back_as_it_was(path, both_paths, data):
    x, _ = data.draw(sparse_with_dense(shape=data.draw(shapes())))
    assert_same(mapped(path, x), x)
    assert_same(mapped(path, [x]), [x])


@pytest.mark.parametrize(
    ("shape", "layout"),
    [((40, 50), "csr"), ((3, 9, 9), "csr"), ((40, 50), "coo"), ((9, 9, 2**40), "coo")],
)
def test_values_and_indices_are_aligned_views_of_the_file(path, shape, layout):
    data = mapped(path, scattered(shape, 100, 0, layout))._storage
    for array in (data.values, data.pattern.cols):
        assert is_mapped(array)
        assert array.ctypes.data % 8 == 0
        assert not array.flags.writeable
    assert not is_mapped(sk.load(path)._storage.values)


def test_dense_arrays_are_mapped_in_their_order_and_read_only(path):
    arrays = [np.arange(6.0).reshape(2, 3).T, np.array(3), np.empty((0, 2)), sk.to_tensor([1j])]
    found = mapped(path, arrays)
    assert_same(found, arrays)
    assert is_mapped(found[0])
    with pytest.raises(ValueError, match="read-only"):
        found[3][0] = 1


@pytest.mark.real_thresholds
@pytest.mark.parametrize(("layout", "is_alone"), [("csr", True), ("coo", True), ("coo", False)])
def test_loading_takes_next_to_no_memory(path, layout, is_alone):
    x = scattered((2000, 2000), 10**6, 0, layout)
    mapped(path, x if is_alone else [x])
    assert peak_bytes(lambda: sk.load(path, mmap=True)) < x.nbytes / 10


def test_products_on_a_mapped_matrix_keep_no_copy_of_it(tmp_path):
    sk.save(tmp_path / "a.npz", sk.random((2000, 2000), 0.02, layout="csr", seed=0))
    a = sk.load(tmp_path / "a.npz", mmap=True)
    for x in (np.ones(2000), np.ones((2000, 40))):
        for _ in range(20):
            products = a @ x, a.T @ x
        np.testing.assert_allclose(products, (a.to_scipy() @ x, a.to_scipy().T @ x))
    assert kept_bytes(a) < a.nbytes / 4


def test_a_file_of_version_1_is_mapped_though_not_aligned():
    found = sk.load(Path(__file__).with_name("version_1.npz"), mmap=True)
    assert_same(found, version_1_contents())
    assert is_mapped(found["csr"]._storage.values)
    assert_matches(found["model"](np.float32([[1, 1]])), np.float32([[11, -1]]))


@pytest.mark.parametrize("layout", ["coo", "csr"])
@pytest.mark.parametrize("is_aligned", [True, False])
def test_ops_on_a_mapped_matrix(path, layout, is_aligned):
    x = scattered((30, 30), 200, 0, layout)
    sk.save(path, x)
    if not is_aligned:
        rewrite(path)
    found, dense = sk.load(path, mmap=True), x.to_numpy()
    assert_matches(found @ dense, dense @ dense)
    assert_matches(found @ found.T + found, dense @ dense.T + dense)
    assert_matches(found[[3, 1]].sum(0), dense[[3, 1]].sum(0))


def test_saving_over_a_mapped_file_leaves_the_tensor_as_it_was(path):
    before = mapped(path, sk.eye(500))
    assert_matches(mapped(path, before * 2), 2 * np.eye(500))
    assert_matches(before, np.eye(500))


@pytest.mark.parametrize(
    ("layout", "members", "cause"),
    [
        ("csr", {"indices": [0, 2]}, r"cols\[1\] is 2"),
        ("csr", {"indptr": [0, 2, 1]}, "never decrease"),
        ("coo", {"row": [-1, 0]}, "is -1"),
        ("coo", {"row": [0, 2]}, "is 2"),
        ("coo", {"col": [0, 2]}, "is 2"),
        ("coo", {"data": [1.0]}, r"values has shape \(1,\)"),
        ("csr", {"data": np.array([{}, {}])}, "pickled objects"),
    ],
)
def test_bad_arrays_are_refused(path, layout, members, cause):
    sk.save(path, sk.from_dense(np.eye(2), layout))
    rewrite(path, **members)
    with pytest.raises(ValueError, match=cause):
        sk.load(path, mmap=True)


def test_a_changed_value_fails_the_checksum(path):
    sk.save(path, sk.from_dense(np.full((300, 300), 1.5), "csr"))
    before, _, after = path.read_bytes().rpartition(np.float64(1.5).tobytes())
    path.write_bytes(before + np.float64(2.5).tobytes() + after)
    with pytest.raises(ValueError, match=r"damaged.*CRC"):
        sk.load(path, mmap=True)


def test_what_cannot_be_mapped_is_refused(path, tmp_path):
    scipy.sparse.save_npz(path, scipy.sparse.eye_array(2))
    with pytest.raises(ValueError, match=r"needs an \.npz that sparsekit saved"):
        sk.load(path, mmap=True)
    sk.save(path, sk.eye(2))
    packed = tmp_path / "packed.npz"
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    with pytest.raises(ValueError, match="is compressed, so it cannot be mapped"):
        sk.load(packed, mmap=True)


@pytest.mark.parametrize("copy_indices", [True, False])
def test_constructors_share_indices_only_when_asked(copy_indices):
    options = {"copy": False, "copy_indices": copy_indices}
    coords, values = np.int32([[0, 1], [2, 0]]), np.array([1.0, 2.0])
    crows, cols = np.int32([0, 1, 2]), np.int32([2, 0])
    matrix = scipy.sparse.csr_array([[0, 0, 1.0], [2, 0, 0]])
    for x, given_array in [
        (sk.sparse_coo_tensor(coords, values, **options), coords),
        (sk.sparse_csr_tensor(crows, cols, values, **options), cols),
        (sk.from_scipy(matrix, **options), matrix.indices),
    ]:
        assert_matches(x, matrix.toarray())
        assert np.shares_memory(x._storage.pattern.cols, given_array) != copy_indices
        assert given_array.flags.writeable == copy_indices


def test_shared_indices_are_still_checked_and_sorted(both_paths):
    crows, values = np.int32([0, 1, 8]), np.arange(8.0)
    for at in range(1, 7):
        cols = np.int32([6, 0, 1, 2, 3, 4, 5, 6])
        cols[[at, at + 1]] = cols[[at + 1, at]]
        expected = scipy.sparse.csr_array((values, cols.copy(), crows.copy())).toarray()
        assert_matches(sk.sparse_csr_tensor(crows, cols, values, copy_indices=False), expected)
    with pytest.raises(ValueError, match=r"cols\[0\] is 6"):
        sk.sparse_csr_tensor(crows, cols, values, (2, 6), copy_indices=False)


@pytest.mark.parametrize("at", [1, 1023, 1024, 1025, 1026, 1027, 1099])
def test_a_repeat_is_found_at_the_seam_of_any_block(both_paths, at):
    indices = np.arange(1100)
    indices[at] -= 1
    assert not sk.sparse_coo_tensor([indices], np.ones(1100)).is_coalesced()
