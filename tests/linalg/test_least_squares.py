import numpy as np
import pytest
import scipy.sparse.linalg as sla
from hypothesis import given
from hypothesis import strategies as st

from sparsekit.linalg import lsmr
from tests.linalg import systems
from tests.linalg.systems import DTYPES, assert_close, numbers, tolerance

sizes = st.integers(1, 30)


@given(sizes, sizes, st.sampled_from(DTYPES), st.sampled_from([0.3, 2.0]), st.booleans())
def test_it_matches_dense_least_squares(height, width, dtype, damp, has_start):
    a, b = systems.scattered((height, width), dtype, height), numbers(height, dtype, 1)
    x0, limit = numbers(width, dtype, 2) * has_start, tolerance(dtype)
    x, stop, _, normr, *_ = lsmr(a, b, damp, limit, limit, maxiter=500, x0=x0)
    stacked = np.vstack([a.toarray(), damp * np.eye(width)]), np.concatenate([b, damp * x0])
    assert (x.dtype, stop in (0, 1, 2)) == (dtype, True)
    assert np.abs(x - np.linalg.lstsq(*stacked)[0]).max() < 2000 * limit
    assert_close(normr, np.linalg.norm(stacked[0] @ x - stacked[1]), 100 * limit)


@pytest.mark.parametrize("form", [lambda a: a, sla.aslinearoperator])
@pytest.mark.parametrize("options", [{"maxiter": 4}, {"damp": 1.5}, {"conlim": 1.5}, {}])
@pytest.mark.parametrize("shape", [(60, 12), (12, 60)])
def test_every_result_is_scipys(form, options, shape):
    a, b = systems.scattered(shape), numbers(shape[0])
    for ours, theirs in zip(lsmr(form(a), b, **options), sla.lsmr(a, b, **options), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


def test_nan_and_a_zero_load():
    a = systems.scattered((9, 5))
    assert lsmr(a * np.nan, np.ones(9))[1] == lsmr(a, np.full(9, np.inf))[1] == 7
    x, stop, *_ = lsmr(a, np.zeros(9), x0=np.ones(5))
    assert (x.tolist(), stop) == ([0] * 5, 0)


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1e170, "d"), (1e-170, "d"), (1e-24, "f"), (1e24, "f")]
)
def test_any_scale_of_the_matrix_and_the_load(scale, dtype):
    a, b = systems.scattered((60, 12)), numbers(60)
    expected = np.linalg.lstsq(a.toarray(), b)[0]
    for of_b in (1, scale):
        x, stop, *_ = lsmr((a * scale).astype(dtype), (b * of_b).astype(dtype), maxiter=99)
        assert stop == 2
        assert_close(x * (scale / of_b), expected, 1e-4)
    assert lsmr((a * scale).astype(dtype), (b / scale).astype(dtype))[1] == 7


def test_success_is_judged_by_the_true_residual():
    """Products that are rounded coarsely make the recurrence's estimates wrong."""
    a, b = systems.scattered((60, 12)), numbers(60)
    rounded = sla.LinearOperator(a.shape, lambda x: (a @ x).astype("float16"), a.T.dot, dtype=float)
    assert lsmr(rounded, a @ b[:12], atol=1e-9, btol=1e-9, maxiter=200)[1] not in (1, 2)


def test_a_scalar_load_and_an_infinite_tolerance():
    assert_close(lsmr(np.array([[2.0, 0.0]]), 3)[0], [1.5, 0], 1e-15)
    assert lsmr(np.eye(2), [1.0, 2.0], atol=np.inf)[1] == 1
