import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.linalg import systems
from tests.linalg.systems import DTYPES, assert_close, numbers, scattered, tolerance
from tests.strategies import seeds


def assert_decomposes(dense, triplets, expected, error):
    u, s, vh = triplets
    atol = error * max(np.linalg.norm(dense, 2), 1e-3)
    np.testing.assert_allclose(s, expected, atol=atol, rtol=0)
    np.testing.assert_allclose(dense @ vh.conj().T, u * s, atol=atol, rtol=0)
    np.testing.assert_allclose(u.conj().T @ dense, s[:, None] * vh, atol=atol, rtol=0)
    for gram in (u.conj().T @ u, vh @ vh.conj().T):
        assert_close(gram, np.eye(len(s)), error)


@given(st.data(), st.sampled_from(DTYPES), st.booleans(), st.integers(0, 99))
def test_it_matches_the_dense_decomposition(data, dtype, center, seed):
    shape = data.draw(st.tuples(st.integers(1, 70), st.integers(1, 70)))
    k = data.draw(st.integers(1, min(*shape, 12)))
    a = scattered(shape, dtype, seed)
    dense = a.toarray() - center * a.toarray().mean(axis=0)
    u, s, vh = triplets = sk.linalg.svds(sk.from_scipy(a), k, center=center)
    assert (u.dtype, s.dtype, vh.dtype) == (a.dtype, a.real.dtype, a.dtype)
    expected = np.linalg.svd(dense, compute_uv=False)[:k][::-1]
    assert_decomposes(dense, triplets, expected, 10 * tolerance(dtype))


def test_the_smallest_values_of_an_operator():
    a = scattered((60, 30))
    triplets = sk.linalg.svds(sla.aslinearoperator(a), 3, which="SM")
    assert_decomposes(a.toarray(), triplets, np.linalg.svdvals(a.toarray())[::-1][:3], 1e-10)


def test_repeated_values_are_all_found():
    block = scattered((90, 60))
    expected = np.linalg.svdvals(block.toarray())[:2].repeat(3)[::-1]
    values = sk.linalg.svds(sp.block_diag([block] * 3), 6, return_singular_vectors=False)
    assert_close(values, expected, 1e-12)


@pytest.mark.parametrize(("dtype", "ratio"), [("float64", 1e9), ("float32", 1e4)])
def test_one_huge_column_does_not_drown_the_others(dtype, ratio):
    a = (scattered((200, 80)) * np.r_[ratio, np.ones(79)]).astype(dtype)
    expected = np.linalg.svdvals(a.toarray().astype(float))[:4][::-1]
    np.testing.assert_allclose(sk.linalg.svds(a, 4)[1], expected, rtol=1e-4)


@pytest.mark.parametrize("scale", [0, 1e-25, 1e25])
def test_low_rank_at_any_scale(scale):
    dense = (numbers((50, 2)) @ numbers((2, 40)) * scale).astype(np.float32)
    u, s, _ = sk.linalg.svds(dense, 5)
    assert_close(s, np.linalg.svdvals(dense.astype(float))[:5][::-1], 1e-5)
    assert_close(u.T @ u, np.eye(5), 1e-5)


def test_counts_are_decomposed_in_double_precision_with_fixed_signs():
    counts = np.random.default_rng(0).poisson(0.3, (80, 50))
    _, s, vh = sk.linalg.svds(sk.from_dense(counts), 4, center=True)
    assert_close(s, np.linalg.svdvals(counts - counts.mean(axis=0))[:4][::-1], 1e-12)
    assert_close(sk.linalg.svds(counts, 4, center=True, rng=5)[2], vh, 1e-9)


def test_one_factor_can_be_left_out():
    a = scattered((20, 10))
    assert sk.linalg.svds(a, 2, return_singular_vectors="u")[2] is None
    assert sk.linalg.svds(a, 2, return_singular_vectors="vh")[0] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k": 11}, "k must be from 1 to 10"), ({"which": "LA"}, "which must be one of")],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=f"svds: {message}"):
        sk.linalg.svds(scattered((20, 10)), **options)


@given(seeds, st.sampled_from(["LM", "SM"]))
def test_values_with_repeats_zeros_and_outliers(seed, which):
    a, values = systems.with_awkward_spectrum(seed, largest=1e6)
    k, rising = 1 + seed % min(len(values), 12), np.sort(np.abs(values))
    triplets, expected = (
        sk.linalg.svds(a, k, which=which),
        rising[:k] if which == "SM" else rising[-k:],
    )
    np.testing.assert_allclose(triplets[1], expected, rtol=1e-7, atol=1e-7)
    assert_decomposes(a, triplets, expected, 1e-7)


@pytest.mark.parametrize("form", [sp.csr_array, sla.aslinearoperator])
def test_null_vectors_come_in_true_pairs(form):
    cliques = sp.block_diag([size * np.eye(size) - 1 for size in range(3, 14)]).toarray()
    path, steps = systems.free_grid(20, 1).toarray(), np.eye(19, 20) - np.eye(19, 20, 1)
    tall = np.vstack([steps, steps[:5]])
    for dense, k in ((cliques, 14), (path, 1), (tall, 3), (tall.T, 3)):
        expected = np.linalg.svdvals(dense)[::-1][:k]
        assert_decomposes(dense, sk.linalg.svds(form(dense), k, which="SM"), expected, 1e-9)


def test_single_precision_gives_way_to_double_and_that_to_an_error():
    rest = np.linspace(1, 2, 200)
    u, s, _ = sk.linalg.svds(sp.diags_array(np.r_[1e8, rest].astype("float32")), 3)
    assert u.dtype == s.dtype == np.float32
    np.testing.assert_allclose(s, [*rest[-2:], 1e8], rtol=1e-6)
    a = systems.line(100) + sp.diags_array(1e30 * np.isin(np.arange(100), [0, 99]))
    with pytest.raises(sla.ArpackNoConvergence, match="only 2 of 4 singular values are accurate"):
        sk.linalg.svds(a, 4)


def test_scipys_spellings():
    a = scattered((30, 20))
    expected = np.linalg.svdvals(a.toarray())[:2][::-1]
    for options in ({"solver": "ARPACK"}, {"solver": "propack", "v0": np.ones(30)}):
        assert_close(sk.linalg.svds(a, 2, **options)[1], expected, 1e-12)
