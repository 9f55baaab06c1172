import numpy as np
import pytest


@pytest.fixture(scope="session")
def device(gpu):
    """The CUDA package, on a real device."""
    if gpu.target.SIMULATED:
        pytest.skip("needs a GPU")
    return gpu


@pytest.fixture
def rng():
    return np.random.default_rng(0)
