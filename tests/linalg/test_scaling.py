from fractions import Fraction

import numpy as np
import scipy.optimize
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.linalg.direct.scaling import equilibrated
from sparsekit.linalg.operators import Matrix
from sparsekit_kernels.cpu.solvers.matching import SLACK
from sparsekit_kernels.cpu.solvers.residual import residual_and_sizes
from tests.linalg import systems
from tests.strategies import seeds


def storage(a):
    return sk.from_dense(a, "csr")._storage


@given(st.integers(1, 40), seeds, st.booleans(), st.sampled_from([0.05, 0.2, 0.9]))
def test_a_scaled_matrix_has_a_transversal_of_its_largest_entries(
    size, seed, is_hermitian, density
):
    rng = np.random.default_rng(seed)
    a = 10 ** rng.uniform(-12, 12, (size, size)) * (rng.random((size, size)) < density)
    a = a + a.T if is_hermitian else a
    system = equilibrated(storage(a), "hermitian" if is_hermitian else None)
    scaled = system.matrix.to_array()
    np.testing.assert_array_equal(scaled, system.rows[:, None] * a * system.columns)
    assert system.is_structurally_singular == (sp.csgraph.structural_rank(sp.csr_array(a)) < size)
    if not system.is_structurally_singular:
        with np.errstate(divide="ignore"):
            best = scipy.optimize.linear_sum_assignment(-np.log(scaled))
        assert scaled.max() <= 4
        assert np.log2(scaled[best]).mean() >= -2 - SLACK
        assert not is_hermitian or (scaled == scaled.T).all()


@given(st.integers(2, 30), seeds)
def test_no_scaling_hides_an_unsymmetric_entry(size, seed):
    rng, a = np.random.default_rng(seed), systems.definite(size, "complex128", seed % 99).toarray()
    a[np.diag_indices(size)] *= np.where(np.arange(size) > 0, 10 ** rng.uniform(0, 30, size), 1)
    assert Matrix(storage(a)).is_hermitian()
    a[1, 0] += 0.01
    assert not Matrix(storage(a)).is_hermitian()


@given(st.integers(1, 12), seeds, st.sampled_from(["float64", "complex128"]))
def test_the_residual_is_accurate_where_its_terms_cancel(size, seed, dtype):
    a, x = systems.numbers((size, size), dtype, seed), systems.numbers((2, size), dtype, 1)
    residual, sizes = residual_and_sizes(storage(a).rows(), x, b := x @ a.T)
    exact = np.vectorize(Fraction)
    real = exact(b.real) - exact(x.real) @ exact(a.real).T + exact(x.imag) @ exact(a.imag).T
    imag = exact(b.imag) - exact(x.real) @ exact(a.imag).T - exact(x.imag) @ exact(a.real).T
    assert (np.abs(residual - real.astype(float) - 1j * imag.astype(float)) <= 1e-22 * sizes).all()
    assert (sizes >= (1 - 1e-12) * (np.abs(b) + np.abs(x) @ np.abs(a).T)).all()
