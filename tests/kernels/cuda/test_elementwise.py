import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("numba_cuda")

from sparsekit_kernels.cuda.formulas import FORMULAS
from sparsekit_kernels.cuda.target import BLOCK

AWKWARD = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.75, -2.5, 1e-40, 1e30]


def check(gpu, function, *operands):
    """Compare `function` on the GPU with NumPy, to a few units in the last place."""
    moved = [gpu.upload(x) if isinstance(x, np.ndarray) and x.ndim else x for x in operands]
    result = gpu.download(function(*moved))
    with np.errstate(all="ignore"):
        expected = function(*operands)
    if expected.dtype.kind == "f":
        info = np.finfo(expected.dtype)
        assert_allclose(result, expected, 8 * info.eps, info.smallest_subnormal, strict=True)
    else:
        assert_array_equal(result, expected, strict=True)
    return result, expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", FORMULAS, ids=lambda ufunc: ufunc.__name__)
def test_ufuncs_match_numpy(gpu, ufunc, dtype):
    x = np.array(AWKWARD, dtype)
    result, expected = check(gpu, ufunc, *(x, x[:, None])[: ufunc.nin])
    # Which of two zeros is the larger depends on the processor in NumPy itself.
    if ufunc not in (np.maximum, np.minimum):
        assert_array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("size", [0, 1, BLOCK + 1, 4 * BLOCK, 4 * BLOCK + 1])
def test_sizes_around_a_block(gpu, rng, size):
    check(gpu, np.subtract, rng.random(size), rng.random(size))


@pytest.mark.parametrize(
    ("left", "right"), [((2, 3, 4), (2, 3, 4)), ((2, 1, 4), (3, 1)), ((1, 1), (1,)), ((0, 3), (3,))]
)
def test_broadcasting(gpu, rng, left, right):
    check(gpu, lambda x, y: x - y, rng.random(left), rng.random(right))
    check(gpu, lambda x, y: (x - y).T * 2, rng.random(left), rng.random(right))


@pytest.mark.parametrize("dtype", [np.float32, np.int32, bool])
@pytest.mark.parametrize("other", [True, 3, 0.1, np.float64(0.1), np.array(0.1), np.ones(3, "f4")])
def test_promotion(gpu, dtype, other):
    check(gpu, lambda x, y: y * x, np.array([0, 1, 7]).astype(dtype), other)


@pytest.mark.parametrize("dtype", [bool, np.int64])
@pytest.mark.parametrize("ufunc", [np.add, np.absolute, np.maximum, np.less, np.isfinite])
def test_masks_and_integers(gpu, ufunc, dtype):
    x = np.array([0, -3, 2]).astype(dtype)
    check(gpu, ufunc, *(x, x[:, None])[: ufunc.nin])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x**2,
        lambda x: x**0.5,
        lambda x: x**3,
        lambda x: ~(x > 0) & (x > -2) | (x == 1),
        lambda x: np.where(x > 0, x, 0),
        lambda x: np.where(x, 1, -0.5),
        lambda x: np.clip(x, -1, 0.75),
        lambda x: np.clip(x, None, 0),
        lambda x: np.nan_to_num(x),
        lambda x: np.nan_to_num(x, nan=1, posinf=2, neginf=3),
        lambda x: np.real(x) + np.imag(x),
        lambda x: np.broadcast_to(x, (2, len(x))),
    ],
)
def test_operators_and_functions(gpu, function):
    check(gpu, function, np.array(AWKWARD, np.float32))


def test_out_may_overlap_an_operand(gpu, rng):
    host = rng.random((BLOCK + 2, BLOCK + 2))
    x = gpu.upload(host)
    x += x.T
    assert_array_equal(gpu.download(x), host + host.T)


def test_out_of_another_dtype_gets_the_rounded_result(gpu):
    out = gpu.empty(1, np.float64)
    assert gpu.apply(np.add, gpu.full(1, True, bool), True, out=out) is out
    assert gpu.download(out) == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x + np.ones(3), ValueError, "add: mixed places"),
        (lambda x: np.ones(3) * x, ValueError, "multiply: mixed places"),
        (lambda x: np.sin(x, out=np.ones(3)), ValueError, "mixed places"),
        (lambda x: np.where(x > 0, x, [1, 2, 3]), ValueError, "where: mixed places"),
        (lambda x: x.take(x), TypeError, "integers"),
        (lambda x: x + "one", TypeError, "not str"),
        (lambda x: x * 1j, TypeError, "complex128"),
        (lambda x: np.cbrt(x), TypeError, r"cbrt has no GPU kernel.*\.cpu\(\)"),
        (lambda x: np.modf(x), TypeError, "modf has no GPU kernel"),
        (lambda x: x.astype(int) ** 3, TypeError, "power has no GPU kernel for int64"),
        (lambda x: np.add.reduce(x), TypeError, r"add\.reduce"),
        (lambda x: np.sort(x), TypeError, r"sort has no GPU kernel.*\.cpu\(\)"),
        (lambda x: np.sin(x, out=x.astype(int)), TypeError, "cannot store"),
        (lambda x: np.sin(x, out=np.broadcast_to(x, 3)), ValueError, "read-only"),
        (lambda x: np.sin(x, out=x.reshape(3, 1)), ValueError, "cannot broadcast"),
    ],
)
def test_errors(gpu, call, error, message):
    with pytest.raises(error, match=message):
        call(gpu.full(3, 1, np.float64))
