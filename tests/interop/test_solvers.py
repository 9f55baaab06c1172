import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib import NumpyVersion
from scipy.sparse import linalg

import sparsekit as sk
from sparsekit.ops.products import matrices
from tests.strategies import assert_matches, dense_arrays, shapes, sparse_with_dense

N = 40


@given(shapes(2, 2), st.data())
def test_products_match_numpy(shape, data):
    x, dense = data.draw(sparse_with_dense(shape, ["float64", "complex128"]))
    operator, dense = sk.as_linear_operator(x), dense.astype(np.result_type(dense, float))
    assert (operator.shape, operator.dtype) == (shape, dense.dtype)
    for ours, array in ((operator, dense), (operator.H, dense.conj().T), (operator.T, dense.T)):
        for columns in ((), (1,), (3,)):
            block = data.draw(dense_arrays((array.shape[1], *columns), ["float64", "complex128"]))
            assert type(ours @ block) is np.ndarray
            assert_matches(ours @ block, array @ block)


def test_a_block_is_one_product(monkeypatch):
    operator, shapes, matmul = sk.as_linear_operator(sk.eye(4, 3)), [], matrices.matmul
    monkeypatch.setattr(matrices, "matmul", lambda x, y: shapes.append(y.shape) or matmul(x, y))
    operator.H @ (operator @ np.ones((3, 5)))
    assert shapes == [(3, 5), (4, 5)]


@pytest.fixture(params=[0, 1j], ids=["real", "complex"])
def general(request, rng):
    real, imaginary = rng.normal(size=(2, N + 10, N)) * (rng.random((N + 10, N)) < 0.1)
    return real + request.param * imaginary + np.eye(N + 10, N) * np.linspace(5, 20, N)


def operator_of(dense):
    return sk.as_linear_operator(sk.from_dense(dense, "csr"))


def test_linear_systems(general):
    b, square, definite = np.ones(N), general[:N], general.conj().T @ general
    for solve, dense in ((linalg.cg, definite), (linalg.gmres, square)):
        solution, failure = solve(operator_of(dense), b, rtol=1e-13)
        assert not failure
        assert_matches(solution, np.linalg.solve(dense, b), rtol=1e-9)
    b = np.ones(N + 10, general.dtype)
    solution = linalg.lsqr(operator_of(general), b, atol=1e-14, btol=1e-14, iter_lim=500)[0]
    assert_matches(solution, np.linalg.lstsq(general, b)[0], rtol=1e-9)


def test_spectra(general, rng):
    singular = np.linalg.svdvals(general)[2::-1]
    found = linalg.svds(operator_of(general), 3, return_singular_vectors=False, rng=0)
    assert_matches(np.sort(found), singular, rtol=1e-9)
    gram, start = operator_of(general.conj().T @ general), rng.normal(size=(N, 3))
    found = linalg.eigsh(gram, 3, v0=start[:, 0], return_eigenvectors=False)
    assert_matches(np.sort(found), singular**2, rtol=1e-9)
    found, _ = linalg.lobpcg(gram, start.astype(gram.dtype), tol=1e-6, maxiter=500)
    assert_matches(np.sort(found), singular**2, rtol=1e-9)


@pytest.mark.parametrize(("given", "used"), [("uint8", "float64"), ("float16", "float32")])
def test_solvers_get_a_dtype_that_they_work_in(given, used):
    operator = operator_of(np.diag(np.arange(8, dtype=given)))
    found = linalg.eigsh(operator, 1, v0=np.ones(8), return_eigenvectors=False)
    assert_matches(found, np.array([7], used), rtol=1e-6)


def test_a_matrix_that_needs_a_gradient_is_detached_first():
    x = sk.sparse_coo_tensor([[0], [1]], [2.0], (2, 2), stop_gradient=False)
    with pytest.raises(ValueError, match="detach"):
        sk.as_linear_operator(x)
    assert_matches(sk.as_linear_operator(x.detach()).H @ np.eye(2), [[0.0, 0.0], [2.0, 0.0]])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: sk.eye(2) + 1, ValueError, "with_fill"),
        (lambda: sk.zeros((2, 2, 2)), ValueError, r"not shape \(2, 2, 2\)"),
        (lambda: np.eye(2), TypeError, "from_dense"),
        (lambda: "matrix", TypeError, "not str"),
    ],
)
def test_bad_input(make, error, message):
    with pytest.raises(error, match=f"^as_linear_operator: .*{message}"):
        sk.as_linear_operator(make())


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_sparse_factor_is_refused_rather_than_wrapped_in_an_object_array(dtype):
    x = sk.eye(2).astype(dtype)
    for product in (x.matvec, x.rmatvec, x.matmat, x.rmatmat):
        for factor in (x, x.to_scipy()):
            with pytest.raises(TypeError, match=r"must be dense.*use @"):
                product(factor)
    with pytest.raises(TypeError, match="sparse matrix"):
        sk.as_linear_operator(x) @ x.to_scipy()


@pytest.mark.skipif(NumpyVersion(scipy.__version__) < "1.18.0", reason="batches are new in 1.18")
@pytest.mark.parametrize("wrap", [sk.as_linear_operator, linalg.aslinearoperator])
@pytest.mark.parametrize("shape", [(3, 3), (2, 3), (3, 1)])
@pytest.mark.parametrize("batches", [(3,), (2,), (1,), (3, 3), (0,)])
def test_a_batch_of_vectors_lies_along_the_last_axis(wrap, shape, batches, rng):
    dense = rng.integers(3, size=shape) + 1j * rng.integers(3, size=shape)
    operator = wrap(sk.from_dense(dense, "csr"))
    for product, matrix in ((operator.matvec, dense), (operator.rmatvec, dense.conj().T)):
        batch = rng.integers(5, size=(*batches, matrix.shape[1])).astype(complex)
        if batch.shape != (matrix.shape[1], 1):  # which SciPy takes for a column
            assert_matches(product(batch), batch @ matrix.T)
    blocks = rng.integers(5, size=(*batches, shape[1], 2)).astype(complex)
    assert_matches(operator.matmat(blocks), dense @ blocks)


def test_a_direct_call_of_matvec_is_the_product():
    dense = np.array([[1.0, 2.0], [0.0, 3.0]])
    assert_matches(sk.from_dense(dense).matvec(dense), dense @ dense)
