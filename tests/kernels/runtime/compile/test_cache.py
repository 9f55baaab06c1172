import shutil
from typing import NamedTuple

import numpy as np
import pytest
from numba import config

from sparsekit_kernels.runtime import Kernel, inline, kernel, run
from sparsekit_kernels.runtime.compile import cache
from tests.processes import output_of


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty cache, placed as by NUMBA_CACHE_DIR."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    seen, compile = [], Kernel.compile
    monkeypatch.setattr(Kernel, "compile", lambda *args: seen.append(args) or compile(*args))
    return seen


def double(x):
    return 2 * x


def test_each_specialisation_is_compiled_once(folder, compilations):
    for _ in range(2):
        assert (kernel(double)(4), kernel(double)(0.25)) == (8, 0.5)
    assert len(compilations) == len(list(folder.rglob("*.nbc"))) == 2


class Ends(NamedTuple):
    low: int
    high: int


class Reversed:
    class Ends(NamedTuple):
        """The same name and types, with the fields in another order."""

        high: int
        low: int


class Job(NamedTuple):
    ends: Ends
    scale: float
    out: np.ndarray


def fill(start, stop, job):
    for at in range(start, stop):
        job.out[at] = job.scale * (job.ends.high - job.ends.low)


def test_named_tuples_keep_their_fields_when_called_launched_and_cached(compilations):
    for _ in range(2):
        filler = kernel(fill)
        for ends, expected in ((Ends(1, 4), 1.5), (Reversed.Ends(1, 4), -1.5)):
            called, launched = np.zeros((2, 3))
            filler(0, 3, Job(ends, 0.5, called))
            run(filler, 3, 3, Job(ends, 0.5, launched))
            assert called.tolist() == launched.tolist() == [expected] * 3
    assert sum(one.function.__name__ == "fill" for one, _ in compilations) == 4


def test_kernels_from_one_factory_are_kept_apart(compilations):
    def make(step, sign):
        @inline
        def shifted(x):
            return x + step

        return kernel(lambda x: sign * shifted(x))

    for _ in range(2):
        assert [make(1, 1)(10), make(2, 1)(10), make(1, -1)(10)] == [11, 12, -11]
    assert len(compilations) == 3


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-20], flip_a_bit])
def test_a_damaged_file_is_replaced(folder, compilations, pattern, damage):
    kernel(double)(4)
    (file,) = folder.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert [kernel(double)(4), kernel(double)(4)] == [8, 8]
    assert len(compilations) == 2


def test_another_kernels_code_under_our_name_is_not_run(folder):
    kernel(double)(4)
    kernel(lambda x: 3 * x)(4)
    (ours,), (other,) = folder.rglob("*double*.nbc"), folder.rglob("*lambda*.nbc")
    shutil.copy(other, ours)
    assert kernel(double)(4) == 8


@pytest.fixture
def package(tmp_path):
    """A copy of the runtime, with a kernel that calls a function of another file."""
    root = tmp_path / "sparsekit_kernels"
    for name in ("limits", "runtime"):
        shutil.copytree(
            cache.SOURCES / name, root / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    (root / "__init__.py").touch()
    (root / "inner.py").write_text("from .runtime import inline\n@inline\ndef inner(): return 1\n")
    (root / "outer.py").write_text(
        "from .inner import inner\nfrom .runtime import kernel\n"
        "@kernel\ndef outer(): return inner()\n"
    )
    return root


def test_an_edit_to_another_file_takes_effect_even_if_an_older_process_compiles_after_it(
    package, folder
):
    code = """
        from pathlib import Path
        from numba.core import event
        from sparsekit_kernels.outer import outer

        source = Path("sparsekit_kernels/inner.py")
        source.write_text(source.read_text().replace("return 1", "return 22"))
        with event.install_recorder("numba:compile") as compilations:
            print(outer(), bool(compilations.buffer))
    """
    runs = [output_of(code, package.parent, NUMBA_CACHE_DIR=str(folder)) for _ in range(3)]
    assert runs == [["1", "True"], ["22", "True"], ["22", "False"]]
    assert list(folder.rglob("*.nbc"))
    assert not list(package.rglob("*.nbc"))


def test_checked_and_unchecked_code_are_kept_apart(package, folder):
    (package / "reading.py").write_text(
        "from .runtime import inline, kernel\n"
        "@inline\ndef item(array, at): return array[at]\n"
        "@kernel\ndef read(array, at): return item(array, at)\n"
    )
    code = """
        import numpy as np
        from sparsekit_kernels.reading import read
        try:
            print(read(np.arange(5)[:3], 3))
        except IndexError:
            print("caught")
    """
    runs = [
        output_of(code, package.parent, NUMBA_CACHE_DIR=str(folder), NUMBA_BOUNDSCHECK=setting)
        for setting in "010"
    ]
    assert runs == [["3"], ["caught"], ["3"]]
    assert len(list(folder.rglob("*.nbc"))) == 2
