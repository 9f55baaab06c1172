"""SciPy's direct solvers, served by our factors, against dense NumPy and against SuperLU."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import SuperLU, eigs, eigsh, factorized, spilu, splu, spsolve

import sparsekit as sk
from sparsekit.acceleration.routines import direct
from sparsekit.linalg.direct import analysis

pytestmark = pytest.mark.usefixtures("lowest_thresholds")


def system(seed=0, size=12, dtype="d", is_symmetric=False):
    rng = np.random.default_rng(seed)
    a = rng.standard_normal((size, size)) * (rng.random((size, size)) < 0.3)
    a = a + 1j * a[::-1] if dtype in "FD" else a
    a = a + a.conj().T if is_symmetric else a
    return (a + np.diag(rng.choice([-1, 1], size) * (1 + abs(a).sum(1)))).astype(dtype)


def outcome(call):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = repr(np.round(call(), 6) + 0)
        except Exception as error:
            result = type(error), str(error)
    return result, [(one.category, str(one.message)) for one in caught]


@given(
    st.integers(0, 999),
    st.integers(1, 12),
    st.sampled_from("fdFD"),
    st.booleans(),
    st.sampled_from([sp.csr_array, sp.csc_array, sp.csc_matrix]),
    st.sampled_from([(), (1,), (3,)]),
)
def test_spsolve_and_splu_agree_with_numpy(seed, size, dtype, is_symmetric, kind, columns):
    a = system(seed, size, dtype, is_symmetric)
    b = np.random.default_rng(seed).standard_normal((size, *columns)).astype(dtype)
    plain, tolerance = spsolve(kind(a), b), 1e-4 if dtype in "fF" else 1e-12
    with sk.accelerate() as report:
        x, lu = spsolve(kind(a), b), splu(sp.csc_array(a))
    assert (report.served["spsolve"].calls, report.served["splu"].calls) == (1, 1)
    assert (type(x), x.shape, x.dtype) == (np.ndarray, plain.shape, plain.dtype)
    np.testing.assert_allclose(x, np.linalg.solve(a, b).reshape(x.shape), atol=tolerance)
    for trans, side in [("N", a), ("T", a.T), ("H", a.conj().T)]:
        x = lu.solve(b, trans)
        assert (x.dtype, x.flags.f_contiguous) == (a.dtype, True)
        np.testing.assert_allclose(x, np.linalg.solve(side, b), atol=tolerance)


def test_the_factors_of_splu_are_superlus_and_outlive_changes_to_the_matrix():
    a = system()
    given = sp.csc_array(a)
    with sk.accelerate():
        lu = splu(given)
    given.data[:], given.indices[:] = 0, 0
    assert isinstance(lu, SuperLU)
    np.testing.assert_allclose((lu.L @ lu.U).toarray()[lu.perm_r][:, lu.perm_c], a, atol=1e-12)
    np.testing.assert_allclose(a @ lu.solve(np.ones(12)), 1)
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(lu)


ONES = np.ones(12)
SINGULAR = sp.csc_array(system() * (np.arange(12) != 4))
NEUMANN = sp.csc_array(np.diag([1.0] + [2] * 10 + [1]) - np.eye(12, k=1) - np.eye(12, k=-1))
REGULAR = sp.csc_array(system())


@pytest.mark.parametrize(
    "call",
    [
        lambda: spsolve(SINGULAR, ONES),
        lambda: spsolve(NEUMANN, ONES),
        lambda: spsolve(NEUMANN, np.arange(12) - 5.5),
        lambda: spsolve(REGULAR * np.nan, ONES),
        lambda: spsolve(REGULAR, ONES * np.inf),
        lambda: spsolve(REGULAR, 0 * ONES),
        lambda: spsolve(REGULAR, ONES[1:]),
        lambda: spsolve(REGULAR, ONES, permc_spec="none"),
        lambda: spsolve(REGULAR.tocoo(), ONES),
        lambda: spsolve(REGULAR, REGULAR).toarray(),
        lambda: spsolve(REGULAR.astype(np.longdouble), ONES),
        lambda: splu(SINGULAR).nnz,
        lambda: factorized(NEUMANN)(ONES),
        lambda: copy.deepcopy(factorized(REGULAR))(ONES),
        lambda: splu(REGULAR).solve(ONES * 1j),
        lambda: splu(REGULAR).solve(ONES * np.nan),
        lambda: splu(REGULAR).solve(ONES[1:]),
        lambda: splu(REGULAR).solve(ONES, "X"),
        lambda: splu(REGULAR).solve([1] * 12),
        lambda: splu(REGULAR).solve(np.arange(12)),
        lambda: splu(REGULAR).solve(np.ones((12, 0))),
        lambda: splu(REGULAR, "NATURAL", diag_pivot_thresh=0).U.toarray(),
        lambda: spilu(REGULAR, drop_tol=0.5).solve(ONES),
    ],
)
def test_results_warnings_and_exceptions_are_scipys(call):
    expected = outcome(call)
    with sk.accelerate():
        assert outcome(call) == expected


def test_the_report_counts_the_solves_with_our_factors():
    with sk.accelerate() as report:
        solve = factorized(REGULAR)
        solve(solve(ONES))
    assert report.served["solve with the factors of splu"].calls == 2


def test_scipys_own_callers_are_served():
    a = system(is_symmetric=True)
    nearest = min(np.linalg.eigvalsh(a), key=abs)
    heat = -sp.csc_array(a @ a) / 100
    for call, expected in [
        (lambda: eigsh(sp.csr_array(a), 1, sigma=0)[0], nearest),
        (lambda: eigs(sp.csr_array(a), 1, sigma=0)[0], nearest),
        (
            lambda: solve_ivp(lambda _, y: heat @ y, (0, 1), ONES, "BDF", jac=heat).y[:, -1],
            sp.linalg.expm(heat) @ ONES,
        ),
    ]:
        with sk.accelerate() as report:
            np.testing.assert_allclose(call(), expected, atol=1e-2)
        assert "splu" in report.served


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
def test_a_repeated_pattern_is_analysed_once_and_forgotten_at_the_end(kind, monkeypatch):
    analyses, find_fronts = [], analysis.find_fronts
    monkeypatch.setattr(analysis, "find_fronts", lambda *a: analyses.append(a) or find_fronts(*a))
    with sk.accelerate():
        for a, count in [(system(), 1), (2 * system(), 1), (system(1), 2)]:
            np.testing.assert_allclose(a @ spsolve(kind(a), ONES), 1)
            assert len(analyses) == count
    assert not direct.LATEST_PATTERN
