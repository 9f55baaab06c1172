import os
import subprocess
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

pytest.importorskip("numba_cuda")


class Producer:
    """Another library's array: one of ours, with parts of its interface replaced."""

    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


@pytest.mark.parametrize(
    "host", [np.array(2.5), np.zeros((0, 3), bool), np.eye(3, 4).T, np.arange(6, dtype=">i4")[::-2]]
)
def test_round_trip(gpu, host):
    native = host.astype(host.dtype.newbyteorder("="))
    assert_array_equal(gpu.download(gpu.borrow(gpu.upload(host))), native, strict=True)


def test_interface_describes_a_view(gpu):
    x = gpu.empty((2, 3), np.float32).T
    x.setflags(write=False)
    assert x.__cuda_array_interface__ == {
        "version": 3,
        "shape": (3, 2),
        "typestr": "<f4",
        "data": (x.address, True),
        "strides": (4, 12),
        "stream": 1,
    }
    assert not gpu.borrow(x).writeable


def test_borrow_shares_memory_and_follows_strides(gpu):
    x = gpu.upload(np.arange(5.0))
    view = gpu.borrow(Producer(x, shape=(3,), strides=(-16,), data=(x.address + 32, False)))
    view -= gpu.upload(np.array([10.0, 20.0, 30.0]))
    assert_array_equal(gpu.download(x), [-30, 1, -18, 3, -6])


def test_borrow_keeps_the_owner_alive(gpu):
    producer = Producer(gpu.empty(3, np.float32))
    reference, view = weakref.ref(producer), gpu.borrow(producer).T
    del producer
    assert reference() is not None
    del view
    assert reference() is None


@pytest.mark.parametrize(("stream", "waits"), [(None, 0), (1, 0), (2, 1)])
def test_an_array_of_another_stream_outlives_our_work_on_it(gpu, monkeypatch, stream, waits):
    producer = Producer(gpu.empty(3, np.float32), stream=stream)
    reference, was_alive = weakref.ref(producer), []
    monkeypatch.setattr(
        gpu.target.runtime, "synchronize", lambda: was_alive.append(bool(reference()))
    )
    view = gpu.borrow(producer).T
    del producer
    assert was_alive == []
    del view
    assert was_alive == [True] * waits
    assert reference() is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"mask": object()}, "masked"), ({"strides": (6,)}, "aligned"), ({"stream": 0}, "stream 0")],
)
def test_borrow_refuses(gpu, changes, message):
    with pytest.raises(ValueError, match=message):
        gpu.borrow(Producer(gpu.empty(2, np.float32), **changes))


def test_borrow_refuses_host_memory(device):
    host = np.zeros(2)
    with pytest.raises(ValueError, match="first visible GPU"):
        device.borrow(Producer(device.upload(host), data=(host.ctypes.data, False)))


def test_borrow_waits_for_the_producers_stream(device):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.zeros(2**26, np.float32)
        for _ in range(200):
            theirs += 1
        ours = device.borrow(theirs)
    assert (device.download(ours) == 200).all()


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_other_libraries_share_our_memory(device, library):
    ours = device.full((2, 3), 1, np.float32)
    module = pytest.importorskip(library)
    theirs = (
        module.asarray(ours.T) if library == "cupy" else module.as_tensor(ours.T, device="cuda")
    )
    theirs += 1
    assert (device.download(ours + device.borrow(theirs).T) == 4).all()


def test_without_a_device_import_works_and_allocation_explains():
    script = "from sparsekit_kernels import cuda; cuda.empty(1, 'float32')"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": "0"}
    child = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert "ValueError: no GPU is available" in child.stderr
