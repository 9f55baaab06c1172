import subprocess
import sys

import pytest

import sparsekit as sk
from sparsekit.support.extras import require

OPTIONAL = {
    "dask",
    "distributed",
    "h5py",
    "matplotlib",
    "pandas",
    "sklearn",
    "torch",
    "xarray",
}


def test_importing_sparsekit_leaves_optional_packages_alone():
    code = "import sys, sparsekit; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "sparsekit" in loaded
    assert not OPTIONAL & set(loaded)


def test_require_returns_the_submodule():
    assert require("os.path", "joining") is sys.modules["os.path"]


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("h5py", "this needs h5py: pip install h5py"),
        ("matplotlib.pyplot", "this needs matplotlib: pip install matplotlib"),
        ("dask.array", 'this needs dask: pip install "dask[array]"'),
    ],
)
def test_a_missing_package_is_named(monkeypatch, module, message):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError) as raised:
        require(module, "this")
    assert str(raised.value) == message


def test_a_missing_torch_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for function in (sk.from_torch, sk.to_torch):
        with pytest.raises(ImportError, match="needs torch"):
            function([1.0])
