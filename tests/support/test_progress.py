import contextlib
import io
import re

import pytest

from sparsekit.support.progress import progress_bar
from tests.processes import output_of
from tests.terminal import terminal


def test_the_bar_follows_the_work_and_is_erased():
    with terminal() as shown, progress_bar("reading", 8, delay=0, interval=0) as update:
        update(2, "a rather long status")
        assert re.fullmatch(r"reading:  25%\|.*, a rather long status", shown.screen())
        update(9, "short")
        assert re.fullmatch(r"reading: 100%\|.*, short", shown.screen())
    assert shown.screen() == ""


def test_a_kept_line_ends_in_its_last_state():
    with terminal() as shown, progress_bar("cg", None, delay=0, keep=True) as update:
        update(status="iteration 7")
    assert re.fullmatch(r"cg: [\d:]+, iteration 7\n", shown.screen())


def test_work_that_ends_before_the_delay_shows_nothing():
    with terminal() as shown, progress_bar("reading", delay=600, keep=True, interval=0) as update:
        update(0.5)
    assert shown.getvalue() == ""


def test_the_bar_appears_with_the_first_update_after_the_delay():
    with terminal() as shown, progress_bar("factorising", delay=0.01, interval=0) as update:
        while not shown.getvalue():
            update(0.5)
        assert shown.screen().startswith("factorising:  50%")


def test_an_error_erases_the_bar():
    with terminal() as shown, pytest.raises(KeyboardInterrupt), progress_bar("first", delay=0):
        raise KeyboardInterrupt
    assert shown.screen() == ""


@pytest.mark.parametrize("stream", [io.StringIO(), None])
def test_a_log_gets_nothing(stream):
    with contextlib.redirect_stderr(stream), progress_bar("reading", delay=0, keep=True) as update:
        update(1)
    assert stream is None or stream.getvalue() == ""


def test_a_notebook_gets_the_bar():
    notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    with contextlib.redirect_stderr(notebook), progress_bar("reading", delay=0):
        pass
    assert "reading" in notebook.getvalue()


def test_tqdm_is_imported_late_and_leaves_threads_and_multiprocessing_alone():
    code = """
        import multiprocessing, sys, threading
        from sparsekit.support.progress import progress_bar
        from tests.terminal import terminal
        print("tqdm" in sys.modules)
        with terminal(), progress_bar("reading", delay=0):
            print(threading.active_count(), multiprocessing.get_start_method(allow_none=True))
    """
    assert " ".join(output_of(code)) == "False 1 None"
