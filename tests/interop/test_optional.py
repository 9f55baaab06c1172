import subprocess
import sys

import pytest

import sparsekit as sk


def test_importing_sparsekit_leaves_torch_alone():
    code = "import sys, sparsekit; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_missing_torch_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for function in (sk.from_torch, sk.to_torch):
        with pytest.raises(ImportError, match="needs torch"):
            function([1.0])
