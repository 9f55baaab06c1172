import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg
import scipy.sparse.linalg as sla
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.linalg import systems
from tests.linalg.systems import DTYPES, assert_close, tolerance
from tests.strategies import seeds


def wanted(values, k, which, keys=None):
    """Of rising ``values``."""
    if which == "BE":
        return np.r_[values[: k // 2], values[len(values) - (k - k // 2) :]]
    keys = values if keys is None else keys
    order = np.argsort(np.abs(keys) if which[1] == "M" else keys)
    return np.sort(values[order[-k:] if which[0] == "L" else order[:k]])


def assert_pairs(a, pairs, expected, error, mass=None):
    values, vectors = pairs
    atol = error * max(abs(a).sum(axis=0).max(), 1)
    np.testing.assert_allclose(values, expected, atol=atol, rtol=0)
    weighted = vectors if mass is None else mass @ vectors
    np.testing.assert_allclose(a @ vectors, weighted * values, atol=atol, rtol=0)
    assert_close(vectors.conj().T @ weighted, np.eye(len(values)), error)


@given(st.data(), st.sampled_from(DTYPES), st.sampled_from(["LM", "SM", "LA", "SA", "BE"]))
def test_it_matches_eigh(data, dtype, which):
    size = data.draw(st.integers(1, 70))
    k = data.draw(st.integers(1, min(size, 9)))
    a = systems.indefinite(size, dtype, data.draw(st.integers(0, 99)))
    a = a + sp.eye_array(size, dtype=dtype) / 8  # so that no two values are opposites
    values, vectors = pairs = sk.linalg.eigsh(sk.from_scipy(a), k, which=which)
    assert (values.dtype, vectors.dtype) == (a.real.dtype, a.dtype)
    expected = wanted(np.linalg.eigvalsh(a.toarray()), k, which)
    assert_pairs(a, pairs, expected, 10 * tolerance(dtype))


@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA", "BE"])
@pytest.mark.parametrize("tol", [0, 1e-6])
def test_a_cube_has_all_its_repeated_values_from_a_symmetric_start(which, tol):
    a = systems.diffusion(7, (1, 1, 1))
    pairs = sk.linalg.eigsh(a, 12, which=which, tol=tol, v0=np.ones(343))
    assert_pairs(a, pairs, wanted(np.linalg.eigvalsh(a.toarray()), 12, which), tol or 1e-11)


@pytest.mark.parametrize("options", [{"which": "SA"}, {"sigma": -0.01}, {"sigma": 1e-13}])
def test_a_laplacian_has_a_zero_for_each_component(options):
    parts = [abs(systems.hermitian(size, seed=size)) for size in range(30, 37)]
    a = systems.laplacian(sp.block_diag(parts, "csr"))
    expected = np.linalg.eigvalsh(a.toarray())[:9]
    assert_pairs(a, sk.linalg.eigsh(a, 9, **options), expected, 1e-9)


@pytest.mark.parametrize("diagonal", [np.zeros(40), np.ones(40), np.arange(40.0) // 10])
def test_few_distinct_values(diagonal):
    a = sp.diags_array(diagonal).tocsr()
    assert_pairs(a, sk.linalg.eigsh(a, 12), diagonal[-12:], 1e-12)


@pytest.mark.parametrize("wrap", [sk.from_scipy, sla.aslinearoperator])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize(("sigma", "which"), [(None, "LA"), (0.3, "LM"), (0.3, "SA")])
def test_with_a_mass_matrix(wrap, dtype, sigma, which):
    a, mass = systems.indefinite(30, dtype), systems.definite(30, dtype, 1)
    every = scipy.linalg.eigvalsh(a.toarray(), mass.toarray())
    expected = wanted(every, 3, which, sigma and 1 / (every - sigma))
    assert_pairs(a, sk.linalg.eigsh(wrap(a), 3, wrap(mass), sigma, which), expected, 1e-9, mass)


@pytest.mark.parametrize("mode", ["normal", "buckling", "cayley"])
def test_the_modes_are_scipys(mode):
    a, mass = systems.definite(50), systems.definite(50, seed=1)
    inverse = np.linalg.inv((a - 0.9 * mass).toarray())
    ours = sk.linalg.eigsh(a, 4, mass, 0.9, mode=mode, OPinv=inverse, return_eigenvectors=False)
    assert_close(ours, np.sort(sla.eigsh(a, 4, mass, 0.9, mode=mode)[0]), 1e-10)


def test_a_mass_matrix_may_be_singular_with_a_shift():
    a, mass = systems.diffusion(12), sp.diags_array(np.arange(144.0) % 2).tocsr()
    expected = np.sort(1 / scipy.linalg.eigvalsh(mass.toarray(), a.toarray())[-4:])
    assert_pairs(a, sk.linalg.eigsh(a, 4, mass, sigma=0), expected, 1e-10, mass)


def test_the_lowest_modes_of_a_dam(shared_data):
    a = sk.load(shared_data / "matrices/bcsstk16.mtx.gz")
    fixed = np.count_nonzero(a.diagonal().to_numpy() == 1)  # each has the eigenvalue 1
    values, vectors = sk.linalg.eigsh(a, 8, sigma=0)
    assert fixed > 8
    assert_close(values, np.ones(8), 1e-9)
    assert_close(vectors.T @ vectors, np.eye(8), 1e-9)


def test_too_few_restarts_raise_scipys_error():
    with pytest.raises(sla.ArpackNoConvergence, match=r"^eigsh: 0 of 3 eigenpairs") as caught:
        sk.linalg.eigsh(systems.diffusion(30), 3, maxiter=1)
    assert caught.value.eigenvectors.shape == (900, 0)


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        (np.tri(9), {}, "A is not symmetric"),
        (np.eye(9) * np.nan, {}, "A contains NaN"),
        (np.eye(9), {"k": 10}, "k must be from 1 to 9"),
        (np.zeros((9, 9)), {"sigma": 1, "M": np.zeros((9, 9))}, "share no null vector"),
        (np.eye(9), {"M": -np.eye(9)}, "M is not positive definite"),
        (np.eye(9), {"v0": np.zeros(9)}, "v0 must be finite and not all zero"),
        (np.eye(9), {"mode": "cayley"}, "only with sigma"),
        (np.ones((9, 8)), {}, "must be a square matrix"),
    ],
)
def test_bad_arguments_are_named(a, options, message):
    with pytest.raises(ValueError, match=message):
        sk.linalg.eigsh(a, **options)


@pytest.mark.parametrize(("penalty", "dtype"), [(1e12, "d"), (1e20, "d"), (1e8, "d"), (1e6, "f")])
@pytest.mark.parametrize("which", ["SA", "SM", "LA", "BE"])
@pytest.mark.parametrize("held", [1, 30])
def test_a_penalty_does_not_blur_the_other_values(penalty, dtype, which, held):
    line = 2 * np.eye(100) - np.eye(100, k=1) - np.eye(100, k=-1)
    free = np.linalg.eigvalsh(line[held:, held:])
    values = np.concatenate([free, np.full(held, penalty)])
    line[range(held), range(held)] = penalty
    expected = {"LA": values[-4:], "BE": values[[0, 1, -2, -1]]}.get(which, values[:4])
    found = sk.linalg.eigsh(sk.from_dense(line.astype(dtype)), 4, which=which)[0]
    np.testing.assert_allclose(found, expected, rtol=1e-3 if dtype == "f" else 1e-6)


@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA", "BE"])
def test_values_alone_come_in_scipys_order(which):
    a, options = np.diag(np.arange(60) - 29.7), {"which": which, "return_eigenvectors": False}
    expected = scipy.sparse.linalg.eigsh(a, 4, **options)
    np.testing.assert_allclose(sk.linalg.eigsh(a, 4, **options), expected)


@given(seeds, st.sampled_from(["LM", "SM", "LA", "SA", "BE"]), st.sampled_from(["d", "f"]))
def test_spectra_with_repeats_zeros_and_outliers(seed, which, dtype):
    a, values = systems.with_awkward_spectrum(seed, largest=1e18)
    k = 1 + seed % min(len(values), 14)
    found, vectors = sk.linalg.eigsh(a.astype(dtype), k, which=which)
    expected, error = wanted(values, k, which), 1e-4 if dtype == "f" else 1e-8
    if which[1] == "M":  # opposite values may tie
        found, expected = np.sort(np.abs(found)), np.sort(np.abs(expected))
    np.testing.assert_allclose(found, expected, rtol=error, atol=error)
    assert_close(vectors.T @ vectors, np.eye(k), error)


def test_no_value_is_skipped_beside_repeated_zeros():
    diagonal = np.repeat([0.0, 1, 2], [5, 10, 10])
    a = sp.diags_array(diagonal).tocsr()
    assert_pairs(a, sk.linalg.eigsh(a, 13, which="SA"), diagonal[:13], 1e-12)


def test_both_ends_of_a_star():
    star = np.zeros((50, 50))
    star[0, 1:] = star[1:, 0] = 1
    assert_pairs(star, sk.linalg.eigsh(star, 6, which="BE"), [-7, 0, 0, 0, 0, 7], 1e-12)


def test_a_pair_that_rounding_has_spoilt_is_never_returned():
    a = systems.line(100) + sp.diags_array(1e30 * np.isin(np.arange(100), [0, 99]))
    expected = np.linalg.eigvalsh(systems.line(98).toarray())[:2]
    assert_close(sk.linalg.eigsh(a, 2, which="SA")[0], expected, 1e-10)
    with pytest.raises(sla.ArpackNoConvergence, match=r"0 of 2 .* accurate.*pass a sigma"):
        sk.linalg.eigsh(sla.aslinearoperator(a), 2, which="SA")


def test_the_lowest_modes_of_a_beam_in_single_precision():
    line = systems.line(1000).astype("float32")
    values, vectors = sk.linalg.eigsh(line @ line, 4, sigma=0)
    assert values.dtype == vectors.dtype == np.float32
    np.testing.assert_allclose(values, (2 * np.sin(np.arange(1, 5) * np.pi / 2002)) ** 4, 1e-5)


def test_both_ends_of_a_singular_matrix_with_a_tolerance():
    a = systems.free_grid(12)
    expected = wanted(np.linalg.eigvalsh(a.toarray()), 7, "BE")
    values, _ = sk.linalg.eigsh(a, 7, which="BE", tol=1e-3)
    np.testing.assert_allclose(values, expected, rtol=1e-3, atol=1e-12)


def test_single_precision_gives_way_to_double():
    a = (systems.line(60) + sp.diags_array(1e6 * np.eye(1, 60)[0])).astype("float32")
    values, _ = sk.linalg.eigsh(sla.aslinearoperator(a), 2, which="SA")
    assert values.dtype == np.float32
    assert_close(values, np.linalg.eigvalsh(a.toarray().astype(float))[:2], 1e-6)


@pytest.mark.parametrize("has_mass", [False, True])
@pytest.mark.parametrize("k", [4, 9])
def test_a_free_body_has_six_rigid_motions(has_mass, k):
    points = np.random.default_rng(0).random((30, 3))
    first, second = np.triu_indices(30, 1)
    strain = np.zeros((len(first), 30, 3))
    strain[range(len(first)), first] = points[first] - points[second]
    strain[range(len(first)), second] = points[second] - points[first]
    a = 2e11 * strain.reshape(-1, 90).T @ strain.reshape(-1, 90)
    mass = np.diag(np.linspace(1, 2, 90)) if has_mass else None
    expected = scipy.linalg.eigvalsh(a, mass)[:k]
    assert_pairs(a, sk.linalg.eigsh(a, k, mass, sigma=0), expected, 1e-12, mass)


def test_sigma_may_be_an_eigenvalue():
    a = sp.diags_array(np.arange(40.0)).tocsr()
    assert_pairs(a, sk.linalg.eigsh(a, 3, sigma=7), [6, 7, 8], 1e-12)


def test_the_values_farthest_from_sigma():
    a, mass = systems.line(80), sp.diags_array(np.linspace(1, 3, 80)).tocsr()
    expected = scipy.linalg.eigvalsh(a.toarray(), mass.toarray())[-3:]
    assert_pairs(a, sk.linalg.eigsh(a, 3, mass, 0.01, "SM"), expected, 1e-10, mass)


def test_a_matrix_that_was_normalised_in_single_precision():
    graph = (abs(systems.hermitian(200)) + sp.eye_array(200)).astype("float32")
    scales = sp.diags_array(1 / np.sqrt(graph.sum(axis=1)))
    a = (scales @ graph @ scales).astype(float)
    assert (a != a.T).nnz
    expected = np.linalg.eigvalsh((a + a.T).toarray() / 2)[-3:]
    assert_pairs((a + a.T) / 2, sk.linalg.eigsh(a, 3, which="LA"), expected, 1e-12)
    assert_pairs(a, sk.linalg.eigsh(sla.aslinearoperator(a), 3, which="LA"), expected, 1e-6)


@pytest.mark.parametrize(("name", "sigma"), [("Minv", None), ("OPinv", 0.5)])
def test_a_given_inverse_is_used_and_its_results_are_checked(name, sigma):
    a, mass, calls = systems.definite(40), systems.definite(40, seed=1), []
    inverse = np.linalg.inv((mass if sigma is None else a - sigma * mass).toarray())
    counted = sla.LinearOperator(a.shape, lambda x: calls.append(1) or inverse @ x, dtype=float)
    values, _ = sk.linalg.eigsh(a, 2, mass, sigma, **{name: counted})
    assert calls
    assert_close(values, sk.linalg.eigsh(a, 2, mass, sigma)[0], 1e-12)
    with pytest.raises(sla.ArpackNoConvergence, match="0 of 2 eigenpairs are accurate"):
        sk.linalg.eigsh(a, 2, mass, sigma, **{name: np.linalg.inv(a.toarray() + np.eye(40))})


def test_the_lowest_modes_beside_a_penalty_with_a_mass_matrix():
    a = systems.line(100) + sp.diags_array(1e14 * np.isin(np.arange(100), [0, 99]))
    masses = np.linspace(1, 3, 100)
    expected = scipy.linalg.eigvalsh(systems.line(98).toarray(), np.diag(masses[1:-1]))[:3]
    assert_close(sk.linalg.eigsh(a, 3, sp.diags_array(masses), which="SA")[0], expected, 1e-10)


@pytest.mark.parametrize("k", [6, 10, 16])
def test_k_may_end_among_many_copies_of_an_inner_eigenvalue(k):
    line, along = systems.line(14), 2 - 2 * np.cos(np.arange(1, 15) * np.pi / 15)
    a = sp.kronsum(sp.kronsum(line, line), line, "csr")
    mass = sp.eye_array(14**3) + a / 20
    exact = np.add.outer(np.add.outer(along, along), along).ravel()
    exact /= 1 + exact / 20
    values, vectors = sk.linalg.eigsh(a, k, mass, sigma=3, maxiter=40)
    assert np.abs(values - np.sort(exact[np.argsort(np.abs(exact - 3))[:k]])).max() < 1e-12
    assert np.abs(a @ vectors - mass @ vectors * values).max() < 1e-11
    assert np.abs(vectors.T @ mass @ vectors - np.eye(k)).max() < 1e-12
