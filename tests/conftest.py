import numpy as np
import pytest


@pytest.fixture(scope="session")
def gpu():
    """The CUDA package, on the simulator or a device."""
    pytest.importorskip("numba_cuda")
    from sparsekit_kernels import cuda

    try:
        cuda.synchronize()
    except ValueError:
        pytest.skip("needs a GPU, or NUMBA_ENABLE_CUDASIM=1")
    return cuda


@pytest.fixture(scope="session")
def device(gpu):
    """The CUDA package, on a real device."""
    if gpu.target.SIMULATED:
        pytest.skip("needs a GPU")
    return gpu


@pytest.fixture
def rng():
    return np.random.default_rng(0)
