import numpy as np
import pytest

import sparsekit as sk
from examples import tfidf


def test_weights_follow_the_formula():
    counts = np.array([[2, 0, 1, 0], [0, 0, 0, 0], [1, 3, 0, 0]])
    expected = counts * (np.log(4 / np.array([3, 2, 2, 1])) + 1)
    expected[::2] /= np.linalg.norm(expected[::2], axis=1, keepdims=True)
    np.testing.assert_allclose(tfidf.run(sk.from_dense(counts, "csr")).to_numpy(), expected, 1e-14)


def assert_agrees(counts):
    pytest.importorskip("sklearn")
    ours, theirs = tfidf.run(counts).to_scipy(), tfidf.run_with_scipy(counts.to_scipy())
    theirs.sort_indices()
    np.testing.assert_array_equal(ours.indptr, theirs.indptr)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, rtol=1e-13)


def test_generated_documents_agree_with_scikit_learn():
    assert_agrees(tfidf.generate(300, 500, 40))


def test_real_documents_agree_with_scikit_learn(shared_data):
    assert_agrees(sk.load(shared_data / "cora/features.mtx.gz").to_sparse_csr())


def test_a_file_is_read(tmp_path, capsys):
    sk.save(tmp_path / "counts.mtx", sk.from_dense([[1, 1, 0], [0, 0, 5], [2, 2, 0]]))
    tfidf.main(tmp_path / "counts.mtx")
    assert capsys.readouterr().out.splitlines()[2] == "document 1: cosine 0.000"
