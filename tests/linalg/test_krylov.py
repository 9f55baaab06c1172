import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.linalg import bicgstab, cg, gmres, minres
from tests.linalg import systems
from tests.linalg.systems import DTYPES, assert_close, numbers, residual, tolerance

MATRICES = {
    cg: systems.definite,
    minres: systems.indefinite,
    gmres: systems.unsymmetric,
    bicgstab: systems.unsymmetric,
}
FORMS = [
    sk.from_scipy,
    lambda a: sk.from_scipy(a.tocoo()),
    sp.csc_matrix,
    sp.csr_array.toarray,
    sla.aslinearoperator,
]
every_solver = pytest.mark.parametrize("solver", MATRICES, ids=lambda solver: solver.__name__)


@every_solver
@given(st.integers(1, 60), st.sampled_from(DTYPES), st.sampled_from(FORMS), st.integers(0, 99))
def test_it_matches_a_dense_solve(solver, size, dtype, form, seed):
    a, b = MATRICES[solver](size, dtype, seed), numbers(size, dtype, seed)
    m = form(sp.csr_array(sp.diags_array(1 / abs(a.diagonal())))) if seed % 2 else None
    x0 = None if seed % 3 else numbers(size, dtype, 7) * abs(b).max() / 8
    before = b.copy()
    x, info = solver(form(a), b, x0, rtol=tolerance(dtype), M=m)
    assert (info, type(x), x.dtype) == (0, np.ndarray, b.dtype)
    assert residual(a, x, b) <= 1.1 * tolerance(dtype)
    assert_close(x, np.linalg.solve(a.toarray(), b), 100 * tolerance(dtype))
    np.testing.assert_array_equal(b, before)


@every_solver
def test_long_vectors_have_the_same_bits_on_any_threads(solver, set_threads, lowest_thresholds):
    a, b = systems.diffusion(15, (1, 1, 1)), numbers(3375)
    x, info = solver(a, b, rtol=1e-9)
    set_threads(1)
    assert info == 0
    assert residual(a, x, b) <= 1e-9
    np.testing.assert_array_equal(solver(a, b, rtol=1e-9)[0], x)


@every_solver
@pytest.mark.parametrize("form", [sk.from_scipy, sla.aslinearoperator])
def test_an_integer_matrix_and_a_complex_column(solver, form):
    a, b = systems.diffusion(5).astype(np.int64), numbers((25, 1), "complex128")
    x, info = solver(form(a), b, "Mb", rtol=1e-10, M=form(sp.eye_array(25).tocsr()))
    assert info == 0
    assert residual(a, x, b[:, 0]) <= 1e-10


@every_solver
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_squares_out_of_range_do_no_harm(solver, scale):
    a, b = MATRICES[solver](30, "float32"), numbers(30, "float32")
    x, info = solver(a, b * np.float32(scale))
    assert info == 0
    assert residual(a, x / scale, b) <= 2e-5


@every_solver
@pytest.mark.parametrize("size", [0, 3])
def test_a_zero_load_has_a_zero_solution(solver, size):
    x, info = solver(np.eye(size), np.zeros(size), np.ones(size))
    assert (x.tolist(), info) == ([0] * size, 0)


@every_solver
def test_failure_is_never_silent(solver):
    a, b = systems.diffusion(12), np.ones(144)
    singular = systems.laplacian(abs(a))
    assert solver(a, b, maxiter=1, rtol=1e-12)[1] == 1
    assert solver(a, b, maxiter=0)[1] == 1
    assert solver(singular, numbers(144) + 1)[1] != 0
    assert solver(0 * a, b)[1] == -1
    assert solver(a * np.nan, b)[1] == -1
    assert solver(a, b * np.inf)[1] == -1
    assert solver(a, b, M=a * np.nan)[1] == -1
    assert 0 < solver(a.astype(np.float32), numbers(144, "float32"), rtol=1e-10)[1] < 700


def test_cg_takes_either_sign_but_not_both():
    b = numbers(30)
    assert cg(-systems.definite(30), b)[1] == 0
    assert cg(systems.indefinite(30), b)[1] == -1
    assert cg(systems.definite(30), b, M=systems.indefinite(30))[1] == -1


@pytest.mark.parametrize("name", ["cg", "bicgstab"])
def test_the_iterates_are_scipys(name):
    a, b, ours, theirs = systems.diffusion(8), numbers(64), [], []
    getattr(sk.linalg, name)(a, b, maxiter=6, callback=ours.append)
    getattr(sla, name)(a, b, maxiter=6, callback=lambda x: theirs.append(x.copy()))
    assert_close(ours, theirs, 1e-10)


@pytest.mark.parametrize("kind", ["x", "pr_norm", "legacy"])
def test_gmres_calls_back_and_counts_as_scipy_does(kind):
    a, b, ours, theirs = systems.diffusion(8), numbers(64), [], []
    options = {"restart": 4, "maxiter": 3, "callback_type": kind}
    _, info = gmres(a, b, callback=ours.append, **options)
    assert info == sla.gmres(a, b, callback=lambda x: theirs.append(x.copy()), **options)[1]
    assert_close(ours, theirs, 1e-10)


def test_minres_shifts_and_checks():
    a, b = systems.diffusion(6), numbers(36)
    x, _ = minres(a, b, shift=2.5, rtol=1e-10, check=True)
    assert residual(a - 2.5 * sp.eye_array(36), x, b) <= 1e-10
    with pytest.raises(ValueError, match="minres: A is not Hermitian"):
        minres(np.tri(36), b, check=True)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"b": np.ones(4)}, ValueError, r"b must have shape \(3,\) or \(3, 1\)"),
        ({"A": np.ones((3, 2))}, ValueError, "A must be a square matrix"),
        ({"A": sk.from_dense(np.eye(3)) + 1}, ValueError, "unstored cells must be zero"),
        ({"M": np.eye(2)}, ValueError, r"M has shape \(2, 2\)"),
        ({"rtol": -1}, ValueError, "rtol must be finite and not negative"),
        ({"maxiter": 1.5}, TypeError, "maxiter must be an integer"),
        ({"callback": 1}, TypeError, "callback must be a function"),
        ({"b": sk.to_tensor(np.ones(3), stop_gradient=False)}, ValueError, "there is no gradient"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=f"cg: {message}"):
        cg(**{"A": np.eye(3), "b": np.ones(3)} | arguments)


@pytest.mark.parametrize("side", [10, 40])
@pytest.mark.parametrize("rtol", [1e-5, 1e-12])
def test_minres_gives_the_least_squares_solution_where_there_is_no_other(side, rtol):
    a, x = systems.free_grid(side), numbers(side**2)
    found, info = minres(a, a @ x + 1e-3, rtol=rtol)
    assert 0 < info < 20 * side
    assert_close(found, x - x.mean(), 1e-5)


def test_minres_goes_on_where_the_matrix_only_seems_singular():
    a = systems.free_grid(20) + sp.diags_array(1e10 * (np.arange(400) < 20))
    x, info = minres(a, np.ones(400), rtol=1e-9)
    assert info == 0
    assert residual(a, x, np.ones(400)) <= 1e-9


@pytest.mark.parametrize("solver", [cg, gmres, bicgstab])
def test_an_infinite_atol_accepts_the_first_guess(solver):
    x, info = solver(np.eye(2), [1.0, 2.0], [3.0, 4.0], atol=np.inf)
    assert (x.tolist(), info) == ([3, 4], 0)
