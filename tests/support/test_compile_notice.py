import pytest

from sparsekit.support import compile_notice
from sparsekit_kernels.runtime.compile import compiler
from tests.terminal import terminal


@pytest.fixture(autouse=True)
def _fresh_process(monkeypatch):
    monkeypatch.setattr(compiler, "OBSERVERS", [])
    monkeypatch.setattr(compile_notice, "_seconds", 0.0)
    compile_notice.register()


def compile_for(seconds):
    for observer in compiler.OBSERVERS:
        observer(seconds)


def test_it_is_said_once_when_compiling_has_taken_two_seconds():
    with terminal() as screen:
        compile_for(1.5)
        assert not screen.getvalue()
        for _ in range(5):
            compile_for(1.5)
    assert screen.getvalue().count("python -m sparsekit compile") == 1


def test_a_log_stays_clean(capsys):
    compile_for(3)
    assert capsys.readouterr().err == ""
