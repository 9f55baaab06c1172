import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

pytest.importorskip("numba_cuda")

from sparsekit_kernels.cuda.target import WARP

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("method", "is_view"),
    [
        (lambda x: x.T, True),
        (lambda x: x.transpose(1, 0, -1), True),
        (lambda x: x.transpose((2, 0, 1)), True),
        (lambda x: x.swapaxes(-1, 1), True),
        (lambda x: x.reshape(-1, 4), True),
        (lambda x: x.T.reshape((4, 6)), False),
        (lambda x: x.astype(np.float32, copy=False), True),
        (lambda x: x.astype(np.int32), False),
        (lambda x: x.astype(bool), False),
        (lambda x: x.copy(), False),
    ],
)
def test_methods_match_numpy(gpu, method, is_view):
    x = gpu.upload(CUBE)
    result, expected = method(x), method(CUBE)
    assert_array_equal(gpu.download(result), expected, strict=True)
    assert np.may_share_memory(result, x) == is_view
    for name in ("shape", "dtype", "ndim", "size", "nbytes", "strides"):
        assert getattr(result, name) == getattr(expected, name)


def test_contiguous_copies_only_if_it_must(gpu):
    x = gpu.upload(CUBE)
    assert gpu.contiguous(x, np.float32) is x
    assert gpu.contiguous(x, np.float64).dtype == np.float64
    assert gpu.contiguous(x.T, np.float32).strides == CUBE.T.copy().strides


@pytest.mark.parametrize("dtype", [np.float32, bool])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [np.array([[1, 0], [-1, 1]], np.int32), np.zeros(0, np.int64)])
def test_take(gpu, indices, axis, dtype):
    host = CUBE.astype(dtype).T
    result = gpu.upload(host.T).T.take(gpu.upload(indices), axis)
    assert_array_equal(gpu.download(result), host.take(indices, axis), strict=True)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, (), 0, 1, -1, (0, 2), (2, 1)])
def test_sum_over_any_axes(gpu, axis, keepdims):
    result = gpu.upload(CUBE).T.sum(axis, keepdims=keepdims)
    assert_array_equal(gpu.download(result), CUBE.T.sum(axis, keepdims=keepdims), strict=True)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, bool])
@pytest.mark.parametrize("length", [0, 1, WARP, WARP + 1, WARP**2 + 1])
def test_sum_of_any_length(gpu, rng, length, dtype):
    host = rng.integers(3, size=(2, length)).astype(dtype)
    assert_array_equal(gpu.download(gpu.upload(host).sum(1)), host.sum(1), strict=True)


def test_sum_accumulates_float32_in_float64(gpu):
    host = np.array([2**25, *[1] * (2 * WARP + 1), -(2**25)], np.float32)
    assert gpu.download(gpu.upload(host).sum()) == 2 * WARP + 1


def test_assignment_broadcasts_through_a_view(gpu):
    x = gpu.full((2, 3), 7, np.float32)
    x.T[...] = gpu.upload(np.array([1, 2]))
    assert_array_equal(gpu.download(x), [[1, 1, 1], [2, 2, 2]])


def test_views_of_a_read_only_array_are_read_only(gpu):
    x = gpu.upload(CUBE)
    x.setflags(write=False)
    with pytest.raises(ValueError, match="read-only"):
        x.T[...] = 0
    with pytest.raises(ValueError, match="read-only"):
        x.setflags(write=True)


@pytest.mark.parametrize("leak", [np.asarray, bool, pickle.dumps])
def test_nothing_reaches_the_host_implicitly(gpu, leak):
    with pytest.raises(TypeError, match=r"\.cpu\(\)"):
        leak(gpu.upload(CUBE))


@pytest.mark.parametrize("dtype", [np.float16, np.complex64, np.uint8])
def test_other_dtypes_are_refused(gpu, dtype):
    with pytest.raises(TypeError, match=f"not {np.dtype(dtype)}"):
        gpu.upload(np.zeros(1, dtype))


def test_threads_may_share_a_kernel(gpu):
    def fill(value):
        return gpu.download(gpu.full((), value, np.int64))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fill, range(32))) == list(range(32))


def test_exhausted_memory(device):
    with pytest.raises(MemoryError, match="4,398,046,511,104 bytes"):
        device.empty(2**40, np.float32)
    assert device.download(device.full((), 1, np.float32)) == 1
