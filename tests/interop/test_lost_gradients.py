"""Another library carries a tensor's gradient, or is refused the tensor's numbers."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
import xarray as xr
from scipy.sparse import linalg

import sparsekit as sk
from tests.strategies import assert_matches

A, B = np.array([[4.0, 1, 0], [1, 5, 0], [0, 0, 6]]), np.arange(1.0, 4)
M = scipy.sparse.csr_array(A)


def leaf(data):
    return sk.to_tensor(data, stop_gradient=False)


def assigned(w):
    out = np.empty(3)
    out[:] = w
    return out


ELSEWHERE = {
    "asarray": lambda a, w: np.asarray(w),
    "ndarray.dot": lambda a, w: A.dot(w),
    "sum of a list": lambda a, w: np.sum([w.sum(), w.max()]),
    "assignment": lambda a, w: assigned(w),
    "masked array": lambda a, w: (np.ma.array(B) * w).data,
    "DLPack": lambda a, w: np.from_dlpack(w),
    "list operand": lambda a, w: sk.matmul(M, [*w]),
    "operator of a": lambda a, w: sk.as_linear_operator(a) @ B,
    "operator @ w": lambda a, w: sk.as_linear_operator(M) @ w,
    "SciPy's operator": lambda a, w: linalg.aslinearoperator(a).H @ A,
    "matvec": lambda a, w: a.matvec(w),
    "rmatvec": lambda a, w: a.rmatvec(B),
    "cg of a": lambda a, w: linalg.cg(a, B)[0],
    "cg for w": lambda a, w: linalg.cg(M, w)[0],
    "gmres": lambda a, w: linalg.gmres(a, B)[0],
    "lsqr": lambda a, w: linalg.lsqr(a, B)[0],
    "eigsh": lambda a, w: linalg.eigsh(a, 1, v0=B)[0],
    "spsolve": lambda a, w: linalg.spsolve(M, w),
    "dense solve": lambda a, w: scipy.linalg.solve(A, w),
    "frame @ w": lambda a, w: (pd.DataFrame(A) @ w).to_numpy(),
    "frame.mul": lambda a, w: pd.DataFrame(A).mul(w).to_numpy(),
    "inside a DataArray": lambda a, w: sk.matmul(M, xr.DataArray(w)),
}


@pytest.mark.parametrize("call", ELSEWHERE.values(), ids=ELSEWHERE)
def test_a_call_that_would_drop_a_gradient_is_refused_while_recording(call):
    with pytest.raises(ValueError, match=r"needs a gradient.*detach\(\)"):
        call(leaf(sk.from_dense(A)), leaf(B))
    with sk.no_grad():
        found = call(leaf(sk.from_dense(A)), leaf(B))
    assert_matches(found, np.asarray(call(sk.from_dense(A), sk.to_tensor(B))), rtol=1e-12)


def test_asking_for_the_numbers_is_allowed():
    w = 2 * leaf(B)
    for numbers in (w.numpy(), np.asarray(w.detach()), np.array(w.tolist())):
        assert_matches(numbers, 2 * B)
    assert float(w.sum()) == 12


@pytest.mark.parametrize(
    "call",
    [
        lambda w: sk.matmul(M, w),
        lambda w: w @ M,
        lambda w: M @ w,
        lambda w: M.dot(w),
        lambda w: M * w,
        lambda w: scipy.sparse.coo_matrix(M) @ w,
        lambda w: M.tocsc() @ w[:, None],
        lambda w: M @ sk.diags(w),
        lambda w: pd.DataFrame(A) * w,
        lambda w: w * pd.DataFrame(A),
        lambda w: (xr.DataArray(A) * w).data,
        lambda w: pd.Series([w * A.sum(0)]).map(sum)[0],
    ],
)
def test_an_operator_that_reaches_us_carries_the_gradient(call):
    w = leaf(B)
    call(w).sum().backward()
    assert_matches(w.grad, A.sum(0))


def test_a_function_that_scipy_calls_back_may_have_gradients():
    def loss_and_slope(x):
        w = leaf(x)
        loss = np.sum((sk.matmul(M, w) - B) ** 2)
        loss.backward()
        return loss.item(), w.grad.numpy()

    found = scipy.optimize.minimize(loss_and_slope, np.zeros(3), jac=True, tol=1e-10).x
    assert_matches(found, np.linalg.solve(A, B), rtol=1e-6)


def test_a_tensor_of_one_number_scales_a_scipy_matrix():
    matrix = scipy.sparse.csr_matrix([[0.0, 2.0], [3.0, 0.0]])
    scale = sk.to_tensor(2.0, stop_gradient=False)
    for scaled in (scale * matrix, matrix * scale):
        assert scaled.to_numpy().tolist() == [[0, 4], [6, 0]]
        scaled.sum().backward()
    assert scale.grad.item() == 10
