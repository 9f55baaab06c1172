import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.linalg import amg, ilu, jacobi
from tests.linalg import systems
from tests.linalg.systems import DTYPES, assert_close, numbers, residual, tolerance

every_kind = pytest.mark.parametrize("kind", [jacobi, ilu, amg], ids=lambda kind: kind.__name__)


def steps_of(a, m, solver=sk.linalg.cg):
    iterates, b = [], a @ numbers(a.shape[0])
    x, info = solver(a, b, rtol=1e-8, M=m, callback=iterates.append, maxiter=1000)
    assert info == 0
    assert residual(a, x, b) <= 1.1e-8
    return len(iterates)


@given(st.integers(1, 40), st.sampled_from(DTYPES), st.integers(0, 99), st.booleans())
def test_incomplete_factors_agree_with_the_matrix_on_its_pattern(size, dtype, seed, has_hub):
    a = systems.scattered((size, size), dtype, seed, 0.05).tolil()
    if has_hub:
        a[0, :] = a[:, 0] = 1
    a = systems.dominant(a.tocsr())
    product = np.linalg.inv(ilu(a) @ np.eye(size, dtype=dtype))
    assert_close(product[a.nonzero()], a.toarray()[a.nonzero()], 10 * tolerance(dtype))


@every_kind
@pytest.mark.parametrize("dtype", DTYPES)
def test_it_is_definite_if_the_matrix_is_and_has_an_adjoint(both_paths, kind, dtype):
    identity = np.eye(230, dtype=dtype)
    m = kind(systems.definite(230, dtype)) @ identity
    assert m.dtype == dtype
    assert_close(m, m.conj().T, 10 * tolerance(dtype))
    assert np.linalg.eigvalsh(m).min() > 0
    m = kind(systems.unsymmetric(230, dtype))
    assert_close(m.H @ identity, (m @ identity).conj().T, 10 * tolerance(dtype))


@every_kind
@pytest.mark.parametrize("sign", [1, -1])
def test_it_saves_steps_of_our_solver_and_of_scipys(kind, sign):
    a = sign * systems.diffusion(30, roughness=2.5)
    steps = steps_of(a, kind(a))
    assert steps < steps_of(a, None) / 2
    assert abs(steps_of(a, kind(a), sla.cg) - steps) <= 2


def test_ilu_recovers_from_bad_pivots():
    kershaw = np.array([[3.0, -2, 0, 2], [-2, 3, -2, 0], [0, -2, 3, -2], [2, 0, -2, 3]])
    assert np.linalg.eigvalsh(ilu(kershaw) @ np.eye(4)).min() > 0
    swap = sp.csr_array([[0.0, 1], [1, 0]])
    assert steps_of(swap, ilu(swap), sk.linalg.bicgstab) <= 2


@pytest.mark.parametrize(
    ("strengths", "roughness"), [((1, 1), 0), ((1, 1e-3), 0), ((0.1, 1), 0), ((1, 1), 2)]
)
def test_multigrid_takes_about_as_many_steps_on_a_finer_mesh(strengths, roughness):
    coarse, fine = (systems.diffusion(side, strengths, roughness) for side in (40, 240))
    assert steps_of(fine, amg(fine)) <= steps_of(coarse, amg(coarse)) + 4 <= 16


def test_multigrid_on_the_singular_laplacian_of_a_power_law_graph():
    a = systems.laplacian(systems.power_law_graph(20_000))
    m = amg(a)
    assert steps_of(a, m) < 20
    assert m.native.correction[1].a.sparse.pattern.nnz < 2 * a.nnz


def truss(side):
    """A square of braced bars that is held on one side, and its rigid motions."""
    points = np.indices((side, side)).reshape(2, -1).T.astype(float)
    pairs = [(i, i + step) for step in (1, side - 1, side, side + 1) for i in range(side**2 - step)]
    ends = np.array([pair for pair in pairs if abs(np.subtract(*points[list(pair)])).max() == 1])
    directions = points[ends[:, 1]] - points[ends[:, 0]]
    cols = (2 * ends[:, :, None] + [0, 1]).ravel()
    values = np.stack([-directions, directions], axis=1).ravel()
    strain = sp.csr_array((values, (np.arange(len(ends)).repeat(4), cols)))[:, 2 * side :]
    motions = np.column_stack(
        [np.tile(np.eye(2), (side**2, 1)), (points[:, ::-1] * [-1, 1]).ravel()]
    )
    return systems.compact(strain.T @ strain), motions[2 * side :]


def test_rigid_motions_keep_the_steps_of_elasticity_flat():
    (coarse, few), (fine, many) = truss(25), truss(120)
    steps = steps_of(fine, amg(fine, many))
    assert steps <= steps_of(coarse, amg(coarse, few)) + 5
    assert steps < steps_of(fine, amg(fine)) / 3


@every_kind
def test_bad_matrices_are_named(kind):
    with pytest.raises(np.linalg.LinAlgError, match="NaN"):
        kind(np.array([[np.nan]]))
    with pytest.raises(ValueError, match="square"):
        kind(np.ones((2, 3)))
    assert (kind(np.eye(0)) @ np.ones(0)).shape == (0,)
    if kind is not ilu:
        with pytest.raises(np.linalg.LinAlgError, match="diagonal is 0 in row 1"):
            kind(np.array([[1.0, 1], [1, 0]]))


def test_ilu_recovers_from_factors_that_blow_up():
    """With strong convection every pivot is large, but the substitutions grow exponentially."""
    along = sp.diags_array([-1.0, 0.2, 1], offsets=[-1, 0, 1], shape=(80, 80))
    a, b = sp.kronsum(along, along, "csr"), numbers(6400)
    assert residual(a, ilu(a) @ b, b) < 1e8
