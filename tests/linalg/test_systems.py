import logging
import signal
import threading
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.linalg import solve, solve_triangular
from sparsekit.linalg.systems import forecast, strategy
from tests.linalg import systems
from tests.linalg.systems import DTYPES, assert_close, numbers, residual, tolerance
from tests.terminal import terminal

METHODS = {
    "auto": systems.unsymmetric,
    "direct": systems.indefinite,
    "cg": systems.definite,
    "minres": systems.indefinite,
    "gmres": systems.unsymmetric,
    "bicgstab": systems.unsymmetric,
}
columns = st.sampled_from([(), (1,), (3,), (0,)])


def leaves(a, b):
    a, b = sk.from_scipy(a), sk.to_tensor(b)
    a.stop_gradient = b.stop_gradient = False
    return a, b


def assert_solves(solver, a, used, b, limit):
    """``used`` is what counts of ``a``. The gradients follow from d(x) = inv(A) (db - dA x)."""
    matrix, load = leaves(a, b)
    x, grad = solver(matrix, load), numbers(b.shape, b.dtype, 5)
    expected, adjoint = np.linalg.solve(used, b), np.linalg.solve(used.conj().T, grad)
    assert x.dtype == b.dtype
    assert_close(x.numpy(), expected, limit)
    assert type(solver(a, b)) is np.ndarray
    x.backward(grad)
    assert_close(load.grad.numpy(), adjoint, limit)
    outer = -np.column_stack([adjoint]) @ np.column_stack([expected]).conj().T
    assert_close(matrix.grad.to_numpy(), outer * (used == a.toarray()) * (used != 0), 10 * limit)


@pytest.mark.parametrize("method", METHODS)
@given(st.integers(1, 30), columns, st.sampled_from(DTYPES), st.integers(0, 99))
def test_solve_and_its_gradients(both_paths, method, size, columns, dtype, seed):
    a, b = METHODS[method](size, dtype, seed), numbers((size, *columns), dtype, seed)
    limit = 100 * tolerance(dtype)
    assert_solves(lambda a, b: solve(a, b, method=method, rtol=1e-12), a, a.toarray(), b, limit)


@given(st.integers(1, 30), columns, st.sampled_from(DTYPES), st.booleans(), st.booleans())
def test_solve_triangular_and_its_gradients(both_paths, size, columns, dtype, lower, unit):
    a = (systems.unsymmetric(size, dtype, size) / 3).astype(dtype)
    b = numbers((size, *columns), dtype)
    a.setdiag(a.diagonal() + 1)
    used = (np.tril if lower else np.triu)(a.toarray())
    if unit:
        np.fill_diagonal(used, 1)
    assert_solves(lambda a, b: solve_triangular(a, b, lower, unit), a, used, b, tolerance(dtype))


@pytest.mark.parametrize("solver", [solve, solve_triangular])
def test_a_real_matrix_with_a_complex_load(solver):
    a, b = sp.tril(systems.unsymmetric(9), format="csr"), numbers(9, "complex128")
    matrix, load = leaves(a, b)
    x = solver(matrix, load)
    assert residual(a, x.numpy(), b) < 1e-12
    abs(x).sum().backward()
    assert matrix.grad.dtype == np.float64


def test_the_backward_pass_reuses_the_factors(monkeypatch):
    a, b = leaves(systems.unsymmetric(20), numbers(20))
    x = solve(a, b)
    monkeypatch.setattr(strategy, "factored", None)
    x.sum().backward()
    assert a.grad.nnz() == a.nnz()


@pytest.mark.real_thresholds
@pytest.mark.parametrize(
    ("a", "methods"),
    [
        (systems.diffusion(20), ["direct"]),
        (systems.diffusion(34, (1, 1, 1)), ["cg"]),
        (systems.diffusion(34, (1, 1, 1)) + sp.eye_array(34**3, k=1) / 99, ["bicgstab"]),
        (systems.diffusion(34, (1, 1, 1)) - sp.eye_array(34**3), ["cg", "direct"]),
    ],
)
def test_it_says_what_it_chose(caplog, a, methods):
    with caplog.at_level(logging.INFO, "sparsekit.linalg"):
        x = solve(a, b := numbers(a.shape[0]))
    assert residual(a, x, b) <= 1e-8
    assert [record.args[0] for record in caplog.records] == methods


@pytest.mark.real_thresholds
@pytest.mark.parametrize("lacking", ["time", "memory"])
def test_where_factors_would_be_vast_it_falls_back_on_gmres(caplog, monkeypatch, lacking):
    for limit in ("MAX_FRONT_WIDTH", "ITERATION_FLOPS_PER_ENTRY"):
        monkeypatch.setattr(forecast, limit, 1e-9)
    if lacking == "time":
        monkeypatch.setattr(strategy, "_MAX_FALLBACK_FLOPS", 0)
    else:
        monkeypatch.setattr(strategy, "factored", mock.Mock(side_effect=MemoryError))
    x = numbers(2500)
    pairs = sp.kron(sp.eye_array(1250), [[1.0, 3], [3, 1]], "csr") + systems.line(2500) / 9
    with caplog.at_level(logging.INFO, "sparsekit.linalg"):
        assert_close(solve(pairs, pairs @ x), x, 1e-7)
    assert [record.args[0] for record in caplog.records] == ["cg", "direct", "gmres"]


@pytest.mark.parametrize("method", ["auto", "cg", "gmres"])
def test_a_given_preconditioner_is_used(caplog, method):
    a, x = systems.diffusion(12, roughness=2), numbers(144)
    with caplog.at_level(logging.INFO, "sparsekit.linalg"):
        found = solve(a, a @ x, method=method, preconditioner=np.linalg.inv(a.toarray()))
    assert_close(found, x, 1e-10)
    assert [record.args[1] for record in caplog.records] == [1]  # step


@pytest.mark.parametrize("broken", [np.nan, 0.0])
def test_a_preconditioner_that_fails_falls_back(broken):
    a, x = systems.diffusion(12), numbers(144)
    assert_close(solve(a, a @ x, preconditioner=broken * sp.eye_array(144)), x, 1e-12)
    with pytest.raises(np.linalg.LinAlgError, match=r"cg failed: .*try method='direct'"):
        solve(a, a @ x, method="cg", preconditioner=broken * sp.eye_array(144))


@pytest.mark.real_thresholds
def test_an_iteration_that_stalls_is_given_up_early():
    a, products = systems.line(3000), []
    useless = sla.LinearOperator(a.shape, lambda x: products.append(1) or x, dtype=float)
    assert residual(a, solve(a, b := numbers(3000), preconditioner=useless), b) < 1e-10
    assert len(products) < 100


def network(size, extra_edges):
    """Return the Laplacian of a random tree, with some edges between the children of one parent."""
    parents = np.sort(np.random.default_rng(0).random(size - 1) * np.arange(1, size)).astype(int)
    children = np.arange(1, size)
    twins = children[:-1][np.diff(parents) == 0][:extra_edges]
    ends = np.r_[children, twins], np.r_[parents, twins + 1]
    graph = sp.coo_array((np.ones(len(ends[0])), ends), shape=(size, size))
    return sp.csr_array(sp.csgraph.laplacian(graph + graph.T))


@pytest.mark.real_thresholds
def test_a_tree_is_factorised_at_once(caplog):
    a = network(20_000, 0) + sp.eye_array(20_000)
    with caplog.at_level(logging.INFO, "sparsekit.linalg"):
        assert residual(a, solve(a, b := numbers(20_000)), b) < 1e-14
    assert [record.args[0] for record in caplog.records] == ["direct"]


@pytest.mark.real_thresholds
def test_a_wide_network_with_cheap_factors_does_not_stall_for_long():
    a, products = network(20_000, 9000) - 2.3 * sp.eye_array(20_000), []
    useless = sla.LinearOperator(a.shape, lambda x: products.append(1) or x, dtype=float)
    assert residual(a, solve(a, b := numbers(20_000), preconditioner=useless), b) < 1e-10
    assert len(products) < 400


def test_a_good_guess_saves_steps(caplog):
    a, x = systems.diffusion(30), numbers((900, 2))
    with caplog.at_level(logging.INFO, "sparsekit.linalg"):
        for guess in (None, x * (1 + 1e-6), x):
            assert_close(solve(a, a @ x, method="cg", x0=guess), x, 1e-7)
    cold, warm, exact = (record.args[1] for record in caplog.records)
    assert cold > warm > exact == 0


@pytest.mark.parametrize("scale", [1e6, 1e12, 1e20, 1e200])
def test_a_huge_guess_does_not_round_the_solution_away(scale):
    a, b = systems.free_grid(20), numbers(400)
    b -= b.mean()
    assert residual(a, solve(a, b, method="cg", x0=np.full(400, scale)), b) <= 1e-8


def test_maxiter_bounds_the_work_of_a_failure():
    a, b, products = systems.line(3000), numbers(3000), []
    useless = sla.LinearOperator(a.shape, lambda x: products.append(1) or x, dtype=float)
    with pytest.raises(np.linalg.LinAlgError, match="cg failed: maxiter"):
        solve(a, b, method="cg", preconditioner=useless, maxiter=5)
    assert len(products) < 10
    assert residual(a, solve(a, b, maxiter=1), b) < 1e-10  # by the factors


@pytest.mark.parametrize("fails", [False, True])
def test_a_tensor_keeps_the_set_up_even_if_it_failed(monkeypatch, fails):
    a, b = systems.unsymmetric(30), numbers(30)
    ilu = mock.Mock(side_effect=np.linalg.LinAlgError("unstable") if fails else strategy.ilu0)
    monkeypatch.setitem(strategy.PRECONDITIONERS, "ilu", ilu)
    tensor = sk.from_scipy(a)
    first, second = (solve(tensor, b, preconditioner="ilu") for _ in range(2))
    assert residual(a, first, b) <= 1e-8
    assert np.array_equal(first, second)
    assert ilu.call_count == 1
    tensor.clear_cache()
    solve(tensor, b, preconditioner="ilu")
    assert ilu.call_count == 2


def test_a_system_without_a_solution_is_called_that():
    with pytest.raises(np.linalg.LinAlgError, match=r"^solve: the matrix is singular.*lsmr"):
        solve(np.ones((2, 2)), [1, 0], method="direct")


def test_pyamgs_preconditioner_serves():
    pyamg = pytest.importorskip("pyamg")
    a, x, steps = systems.diffusion(40), numbers(1600), []
    m = pyamg.smoothed_aggregation_solver(a).aspreconditioner()
    assert_close(solve(a, a @ x, method="cg", preconditioner=m), x, 1e-7)
    assert sk.linalg.cg(a, a @ x, M=m, callback=steps.append)[1] == 0
    assert len(steps) < 10


@pytest.mark.parametrize("method", METHODS)
def test_nan_is_named(method):
    with pytest.raises(np.linalg.LinAlgError, match="b contains NaN"):
        solve(np.eye(2), [1, np.nan], method=method)
    with pytest.raises(np.linalg.LinAlgError, match="a contains NaN"):
        solve(np.diag([1, np.inf]), [1, 1], method=method)


def test_a_matrix_with_one_triangle_uses_that_one():
    upper = np.array([[1.0, 1], [0, 1]])
    assert solve_triangular(upper, [3, 1]).tolist() == [2, 1]
    assert solve_triangular(upper.T, [3, 1]).tolist() == [3, -2]
    assert solve_triangular(upper, [3, 1], lower=True).tolist() == [3, 1]
    with pytest.raises(np.linalg.LinAlgError, match="diagonal is 0 in row 1"):
        solve_triangular(np.diag([1.0, 0]), np.ones(2))


@pytest.mark.parametrize("name", ["bcsstk16", "helmholtz_2D", "bayer10"])
def test_real_matrices(shared_data, name):
    a = sk.load(shared_data / f"matrices/{name}.mtx.gz").to_scipy().tocsr()
    b = a @ numbers(a.shape[0], a.dtype)
    assert residual(a, solve(a, b), b) <= 1e-8
    if name != "bayer10":  # whose diagonal is almost empty
        method = "cg" if name == "bcsstk16" else "gmres"
        assert residual(a, solve(a, b, method=method), b) <= 1e-8


def test_progress_shows_the_residual():
    a = systems.diffusion(10)
    with terminal() as screen:
        solve(a, np.ones(100), method="cg", progress=True)
    assert "residual" in screen.screen()


def test_ctrl_c_stops_a_solve():
    a, b = sk.from_scipy(systems.line(200_000)), np.ones(200_000)
    sk.linalg.cg(a, b, maxiter=2)
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            sk.linalg.cg(a, b)  # which would take 100,000 steps
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("scale", [1e30, 1e-30])
def test_a_solution_beyond_the_dtype_is_no_success(scale):
    a, b = np.eye(2, dtype="f") * scale, np.full(2, 1 / scale, "f")
    assert sk.linalg.cg(a, b)[1] != 0
    with pytest.raises(np.linalg.LinAlgError, match="range of float32"):
        solve(a, b)
