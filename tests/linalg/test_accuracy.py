"""`solve` is accurate in any units, and tells a hard system from one without a solution."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.linalg import solve
from sparsekit.linalg.direct.accuracy import Accuracy
from sparsekit.linalg.direct.scaling import equilibrated
from sparsekit.linalg.direct.verified import FactorSolver
from sparsekit.linalg.operators import Function
from tests.linalg import systems
from tests.linalg.systems import assert_close, free_grid, line, numbers, residual
from tests.strategies import seeds

SINGULAR = np.array([[4.0, -5, -4], [9, -7, 2], [13, -12, -2]])


def saddle_point(size, dtype, seed):
    ties = sp.eye_array(size, size // 3) + systems.scattered((size, size // 3), dtype, seed) / 9
    return sp.block_array([[systems.definite(size, dtype, seed), ties], [ties.conj().T, None]])


def shuffled(size, dtype, seed):
    return systems.unsymmetric(size, dtype, seed)[np.random.default_rng(seed).permutation(size)]


def grid(size, dtype, seed):
    return systems.diffusion(int(size**0.5)).astype(dtype)


MATRICES = systems.definite, systems.indefinite, systems.unsymmetric, saddle_point, shuffled, grid


def units(rng, size):
    """Scales over 24 orders of magnitude: scattered, in two regions, as a ramp, or none."""
    ramp = np.linspace(-12, 12, size) * rng.choice([-1, 1])
    return 10 ** [rng.uniform(-12, 12, size), 12 * np.sign(ramp), ramp, 0 * ramp][rng.integers(4)]


@pytest.mark.parametrize("build", MATRICES, ids=lambda build: build.__name__)
@given(st.integers(4, 70), st.sampled_from(["float64", "complex128"]), seeds, st.booleans())
def test_the_solution_and_its_gradient_do_not_depend_on_units(
    both_paths, build, size, dtype, seed, is_symmetric
):
    rng, plain = np.random.default_rng(seed), build(size, dtype, seed % 100).toarray()
    rows = units(rng, size := len(plain))
    columns = rows if is_symmetric else units(rng, size)
    a, b = rows[:, None] * plain * columns, rows * numbers(size, dtype, seed)
    grad, load = columns * numbers(size, dtype, 1), sk.to_tensor(b, stop_gradient=False)
    x = solve(sk.from_dense(a), load)
    x.backward(grad)
    wide_rows, wide_columns = rows.astype(np.longdouble), columns.astype(np.longdouble)
    exact = a / wide_rows[:, None] / wide_columns
    expected = systems.solved_in_extended_precision(exact, b / wide_rows)
    assert_close(x.numpy() * columns, expected, 1e-6)
    expected = systems.solved_in_extended_precision(exact.conj().T, grad / wide_columns)
    assert_close(load.grad.numpy() * rows, expected, 1e-6)


@pytest.mark.parametrize("method", ["auto", "direct", "cg", "gmres"])
@pytest.mark.parametrize("penalty", [1e10, 1e30])
def test_a_wall_that_a_penalty_holds(both_paths, method, penalty):
    wall = np.arange(1600) < 40
    x = solve(free_grid(40) + sp.diags_array(penalty * wall), 300 * penalty * wall, method=method)
    assert_close(x, np.full(1600, 300.0), 1e-7)


@pytest.mark.parametrize("scale", [1e-12, 1e-30, 1e12])
def test_rows_of_the_identity_in_other_units(both_paths, scale):
    wall = np.arange(400) < 20
    a = sp.diags_array(scale * ~wall) @ free_grid(20) + sp.diags_array(1.0 * wall)
    assert_close(solve(a, 1e5 * wall), np.full(400, 1e5), 1e-7)


def test_rows_of_two_scales_do_not_spoil_the_incomplete_factors():
    a, x = systems.diffusion(12, (1, 1, 1)), numbers(1728)
    a = sp.diags_array(np.where(np.arange(1728) % 2, 1e10, 1)) @ a
    assert_close(solve(a, a @ x, method="bicgstab"), x, 1e-7)
    assert residual(a, sk.linalg.ilu(a) @ (a @ x), a @ x) < 0.5


@pytest.mark.parametrize("spring", [1e-5, 1e-8, 1e-11])
def test_a_soft_mode_that_the_residual_hides(both_paths, spring):
    """The matrix and the load are exact, so the solution is known however soft the spring is."""
    a = free_grid(16) + sp.diags_array(np.eye(1, 256)[0] * 2.0 ** np.round(np.log2(spring)))
    x = np.random.default_rng(0).integers(0, 9, 256).astype(float)
    assert_close(solve(a, a @ x), x, 1e-6)
    assert_close(solve(a, a @ x, preconditioner="jacobi"), x, 1e-6)


def test_separate_parts_each_get_their_digits(lowest_thresholds):
    a, x = sp.block_diag([systems.diffusion(12)] * 2, "csr"), numbers(288)
    scales = np.repeat([1, 1e-24], 144)
    assert_close(solve(a, a @ (x * scales), method="cg") / scales, x, 1e-7)


def test_a_loose_tolerance_is_met_in_the_units_of_the_call():
    rows = 10 ** np.random.default_rng(0).uniform(-6, 6, 400)
    a, b = sp.diags_array(rows) @ systems.diffusion(20), np.eye(1, 400, rows.argmin())[0]
    assert residual(a, solve(a, b, method="gmres", rtol=1e-3), b) <= 1e-3


@pytest.mark.parametrize(("size", "dtype"), [(500, "float64"), (500, "float32"), (9000, "float64")])
@pytest.mark.parametrize("method", ["auto", "direct"])
def test_a_beam_is_solved_though_rounding_leaves_a_large_residual(size, dtype, method):
    at, n = np.arange(1, size + 1, dtype=object), size + 1
    expected = (at * (n - at) * (n * n + 1 + n * at - at * at) / 24).astype(float)
    x = solve((line(size) @ line(size)).astype(dtype), np.ones(size, dtype), method=method)
    assert_close(x, expected, 10 * np.finfo(dtype).eps + 1e-10)


def test_factors_that_prove_unstable_are_replaced(monkeypatch):
    monkeypatch.setattr(FactorSolver, "_solve_singular", None)
    a, x = systems.unsymmetric(30), numbers(30)
    system = equilibrated(sk.from_scipy(a)._storage, None)
    useless = Function(a.shape, a.dtype, lambda b: b / 9, lambda b: b / 9)
    b = system.rows * (a @ x)
    (found,) = FactorSolver(system, useless, True).solve(b[None], Accuracy(1e-8, 0, 1e-8))
    assert_close(found * system.columns, x, 1e-14)


@pytest.mark.real_thresholds  # an iteration solves the matrix that rounding has made regular
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("scale", [1, 0.1, 1e-20])
def test_a_singular_matrix_has_a_solution_only_for_a_load_in_its_range(dtype, scale):
    a = (SINGULAR * scale).astype(dtype)
    with pytest.raises(np.linalg.LinAlgError, match="b is not in its range"):
        solve(a, np.array([scale, 0, 0], dtype))
    b = a @ np.array([1, 2, 3], dtype)
    assert residual(a, solve(a, b), b) < 100 * np.finfo(dtype).eps


@given(st.integers(2, 30), seeds)
def test_any_rank_in_any_units(size, seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, size)
    plain = rng.integers(-3, 4, (size, rank)) @ rng.integers(-3, 4, (rank, size))
    rows, columns = 2.0 ** rng.integers(-40, 40, (2, size))
    a, b = rows[:, None] * plain * columns, plain @ rng.integers(1, 9, size)
    found = solve(a, rows * b) * columns
    np.testing.assert_allclose(plain @ found, b, atol=1e-6 * np.abs(b).max())
    with pytest.raises(np.linalg.LinAlgError, match="b is not in its range"):
        solve(a, rows * (b + rng.standard_normal(size) * (1 + np.abs(b).max())))


@pytest.mark.parametrize("method", ["auto", "direct", "cg", "minres"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "a", [free_grid(200, 1), free_grid(20), sp.block_diag([free_grid(9), [[0.0]]])]
)
def test_a_pure_neumann_problem(both_paths, method, dtype, a):
    b = (a @ numbers(a.shape[0]) / 3).astype(dtype)
    x = solve(a.astype(dtype), b, method=method)
    assert residual(a, x, b) < max(1e-8, 100 * np.finfo(dtype).eps)
    assert np.abs(x).max() < 100
    with pytest.raises(
        np.linalg.LinAlgError, match=r"not in its range|sum to zero, and b does not"
    ):
        solve(a.astype(dtype), b + np.float32(1e-3), method=method)


def test_a_matrix_whose_rows_sum_to_rounding_errors_is_singular():
    a = 0.1 * free_grid(8, 3)
    with pytest.raises(np.linalg.LinAlgError, match="b is not in its range"):
        solve(a, np.ones(512), method="direct")


def test_a_pattern_that_no_values_make_regular():
    arrow = np.array([[1.0, 2, 3], [4, 0, 0], [5, 0, 0]])
    for a in (arrow, np.eye(3, k=1), np.zeros((3, 3))):
        assert_close(a @ solve(a, a @ np.ones(3)), a @ np.ones(3), 1e-12)
        with pytest.raises(np.linalg.LinAlgError, match="b is not in its range"):
            solve(a, np.ones(3))


def test_a_load_that_an_ill_conditioned_matrix_made_is_solved_backward_stably():
    a = scipy.linalg.hilbert(14)
    assert residual(a, solve(a, b := a.sum(axis=1)), b) < 1e-13


@pytest.mark.parametrize("name", ["wang4", "bcsstk17"])
def test_real_systems_are_accurate(shared_data, name):
    a = sk.load(shared_data / f"systems/{name}.mtx.gz").to_scipy().tocsr()
    b = a @ (x := numbers(a.shape[0]))
    assert_close(solve(a, b), x, 1e-6)


@pytest.mark.real_thresholds  # an iteration stops at rtol
def test_a_balanced_load_whose_imaginary_part_is_rounding():
    a, x = free_grid(12), numbers(144)
    assert residual(a, solve(a, a @ x + 1e-17j), a @ x) < 1e-12
    with pytest.raises(np.linalg.LinAlgError, match="not in its range"):
        solve(a, a @ x + 1e-3j)


def test_a_beam_that_single_precision_blurs_is_refused_with_the_remedy():
    a = 0.37 * line(300) @ line(300)
    with pytest.raises(np.linalg.LinAlgError, match="in double precision"):
        solve(a.astype("float32"), np.ones(300))
    assert_close(solve(a, a @ np.ones(300)), np.ones(300), 1e-6)
