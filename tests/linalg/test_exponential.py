import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from hypothesis import given
from hypothesis import strategies as st

from sparsekit.linalg import expm_multiply
from tests.linalg import systems
from tests.linalg.systems import DTYPES, assert_close, numbers, tolerance


@given(
    st.integers(1, 25),
    st.sampled_from([(), (3,)]),
    st.sampled_from(DTYPES),
    st.sampled_from([0, 0.01, 1, 8]),
    st.booleans(),
)
def test_it_matches_the_dense_exponential(size, columns, dtype, scale, is_operator):
    a, b = systems.scattered((size, size), dtype, size) * scale, numbers((size, *columns), dtype)
    result = expm_multiply(sla.aslinearoperator(a) if is_operator else a, b)
    assert result.dtype == dtype
    assert_close(result, scipy.linalg.expm(a.toarray().astype(complex)) @ b, 20 * tolerance(dtype))


@pytest.mark.parametrize(("start", "stop"), [(0, 2), (30, 0.5), (-0.3, 1)])
def test_a_grid_of_times(start, stop):
    a, b = -systems.diffusion(4), numbers(16)
    states = expm_multiply(a, b, start, stop, 4, endpoint=False)
    for time, state in zip(np.linspace(start, stop, 4, endpoint=False), states, strict=True):
        assert_close(state, scipy.linalg.expm(time * a.toarray()) @ b, 1e-9)


def test_a_hub_and_a_nilpotent_matrix():
    star = sp.coo_array((np.ones(399), (np.zeros(399, int), np.arange(1, 400))), (400, 400))
    start = sp.eye_array(400, 2)
    assert_close(expm_multiply(star, start), (start + star @ start).toarray(), 1e-11)
    values, vectors = np.linalg.eigh((star + star.T).toarray())
    assert_close(
        expm_multiply(star + star.T, start), vectors * np.exp(values) @ vectors[:2].T, 1e-11
    )


def test_what_would_never_end_is_refused():
    with pytest.raises(ValueError, match="so stiff a problem"):
        expm_multiply(-1e12 * systems.diffusion(3), np.ones(9))
    with pytest.raises(np.linalg.LinAlgError, match="NaN"):
        expm_multiply(np.array([[np.inf]]), np.ones(1))


def test_columns_do_not_affect_each_other():
    a, b = np.diag([0, 1, -1]).astype("float32"), np.array([[1e8, 0], [0, 1], [0, 1]], "float32")
    for first in (1e8, np.nan, np.inf):
        b[0, 0] = first
        assert_close(expm_multiply(a, b)[:, 1], np.array([0, np.e, 1 / np.e]), 1e-6)
