"""The approximated ufuncs: their accuracy, their special values, and the sameness of their bits."""

import os
import subprocess
import sys

import numpy as np
import pytest

from sparsekit_kernels.cpu.elementwise import apply, coefficients
from sparsekit_kernels.cpu.elementwise.transcendental import FORMULAS
from sparsekit_kernels.limits.threads import LIMIT
from tools import derive_coefficients, measure_accuracy

pytestmark = pytest.mark.filterwarnings("error")

MAX_ULP = 4
every_ufunc = pytest.mark.parametrize("ufunc", FORMULAS)
both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@both_dtypes
@every_ufunc
def test_accuracy(ufunc, dtype):
    assert measure_accuracy.worst_error(ufunc, measure_accuracy.sample(dtype, 10_000)) <= MAX_ULP


def test_accuracy_without_fused_multiply_add():
    command = [sys.executable, measure_accuracy.__file__, "10000"]
    table = subprocess.check_output(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"})
    errors = [float(error) for row in table.splitlines() for error in row.split()[1:]]
    assert len(errors) == 2 * len(FORMULAS)
    assert max(errors) <= MAX_ULP


@pytest.mark.parametrize("ufunc", [np.sin, np.cos, np.tan])
@both_dtypes
def test_accuracy_on_the_way_to_multiples_of_half_pi(ufunc, dtype):
    """The distances straddle the point at which the C library takes over."""
    multiples = np.arange(1, 2000)[:, None] * 2 * np.arctan(np.longdouble(1))
    distances = multiples**2 * np.finfo(dtype).eps * np.array([0, 0.25, 0.9, 1.1, 4])
    x = np.concatenate([multiples - distances, multiples + distances]).astype(dtype).ravel()
    assert measure_accuracy.worst_error(ufunc, x) <= MAX_ULP


@both_dtypes
@every_ufunc
def test_special_values_are_numpys(ufunc, dtype):
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, limits.smallest_normal, np.inf, np.nan], dtype)
    x = np.concatenate([sizes, -sizes])
    if ufunc is np.log:  # the one function whose values at tiny arguments are not special
        x = np.delete(x, [1, 2])
    with np.errstate(all="ignore"):
        expected = ufunc(x.astype(np.float64)).astype(dtype)
    assert_same_bits(apply(ufunc, x), expected)


@both_dtypes
@pytest.mark.parametrize(
    "ufunc", [np.log, np.log1p, np.arcsin, np.arccos, np.arctan, np.arccosh, np.arctanh]
)
def test_landmarks_at_one(ufunc, dtype):
    x = np.array([-1, 1], dtype)
    with np.errstate(all="ignore"):
        expected = ufunc(x.astype(np.float64)).astype(dtype)
    assert_same_bits(apply(ufunc, x), expected)


@both_dtypes
@pytest.mark.parametrize("ufunc", [np.sin, np.cos, np.tanh])
def test_bounded_functions_stay_bounded(ufunc, dtype):
    assert np.nanmax(abs(apply(ufunc, measure_accuracy.sample(dtype, 10_000)))) == 1


@both_dtypes
@every_ufunc
def test_bits_do_not_depend_on_neighbours_or_layout(ufunc, dtype):
    x = np.random.default_rng(0).choice(measure_accuracy.sample(dtype, 1000), 150)
    whole = apply(ufunc, x)
    assert_same_bits(np.array([apply(ufunc, one) for one in x]), whole)
    assert_same_bits(apply(ufunc, x[::-3]), whole[::-3])
    assert_same_bits(apply(ufunc, x.reshape(10, 15).T), whole.reshape(10, 15).T)
    assert_same_bits(apply(ufunc, x.astype(x.dtype.newbyteorder())), whole)


@both_dtypes
def test_bits_do_not_depend_on_the_thread_count(dtype, monkeypatch):
    x = measure_accuracy.sample(dtype, 10_001)
    monkeypatch.setattr(LIMIT, "size", 1)
    alone = apply(np.sin, x)
    monkeypatch.setattr(LIMIT, "size", 3)
    assert_same_bits(apply(np.sin, x), alone)


@pytest.mark.parametrize("given", [np.bool_, np.int8, np.uint16, np.int32, np.uint64, np.float16])
def test_other_real_dtypes_are_computed_in_float32_or_wider(given):
    x = np.arange(100).astype(given)
    dtype = np.sin(x).dtype
    with np.errstate(over="ignore"):
        expected = apply(np.exp, x.astype(np.promote_types(dtype, np.float32))).astype(dtype)
    assert_same_bits(apply(np.exp, x), expected)


@pytest.mark.parametrize("name", derive_coefficients.CORES)
def test_coefficients_are_the_derived_ones(name):
    for table, bits in (coefficients.SINGLE, 24), (coefficients.DOUBLE, 53):
        derived, _ = derive_coefficients.minimax(derive_coefficients.CORES[name], len(table[name]))
        assert tuple(float(derive_coefficients.rounded(c, bits)) for c in derived) == table[name]
