import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.processes import PATIENCE, output_of

SCRIPT = """
import sys, numpy as np, scipy.sparse, neighbour
y = scipy.sparse.eye_array(200_000, format="csr") @ np.ones(200_000)
print(__name__, sys.argv[1:], y.sum())
sys.exit(3)
"""


def command(*arguments, cwd=None):
    line = [sys.executable, "-m", "sparsekit", *arguments]
    return subprocess.run(line, cwd=cwd, capture_output=True, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("program", [["folder/job.py"], ["-m", "job"]])
def test_a_program_runs_as_python_would_run_it(tmp_path, program):
    (folder := tmp_path / "folder").mkdir()
    (folder / "job.py").write_text(SCRIPT)
    (folder / "neighbour.py").touch()
    arguments = ["--report", "-m", "--", "-h"]
    done = command("run", "--report", *program, *arguments, cwd=folder if program[1:] else tmp_path)
    assert (done.returncode, done.stdout) == (3, f"__main__ {arguments} 200000.0\n"), done.stderr
    assert "product with a vector" in done.stderr.partition("Left to SciPy")[0]


@pytest.mark.parametrize("program", ["__main__.py", "."])
def test_a_script_knows_its_file_and_stays_the_main_module(tmp_path, program):
    (tmp_path / "__main__.py").write_text(
        "import atexit, os, pickle\nclass Own: pass\nos.chdir(os.sep)\n"
        "atexit.register(lambda: print(os.path.exists(__file__), bool(pickle.dumps(Own()))))"
    )
    assert command("run", program, cwd=tmp_path).stdout == "True True\n"


PROGRAM = """
import sys
print(sys.argv, sys.path[0], sorted(globals()), globals().get("__file__"), type(__loader__))
"""
NEIGHBOURS = "import ast, secrets, threadpoolctl; print(ast.OWN, secrets.OWN, threadpoolctl.OWN)"
FAILING = """
import numpy as np, scipy.sparse as sp
def job():
    sp.eye_array(3, format="csr").multiply(np.ones((2, 2)))
job()
"""
INTERRUPTED = "raise KeyboardInterrupt"


@pytest.mark.parametrize("form", ["script", "-c", "-"])
@pytest.mark.parametrize("text", [PROGRAM, FAILING, INTERRUPTED, "1 +", "exit('no')"])
def test_output_errors_and_status_are_pythons(tmp_path, form, text):
    (tmp_path / "job.py").write_text(text)
    program = {"script": ["job.py"], "-c": ["-c", text], "-": ["-"]}[form]

    def outcome(*launcher):
        line = [sys.executable, *launcher, *program, "-x", "--", "y"]
        done = subprocess.run(
            line, cwd=tmp_path, input=text, capture_output=True, text=True, timeout=PATIENCE
        )
        return (
            done.returncode,
            done.stdout,
            re.findall(r'File "(.*)"|^(\w+Error)', done.stderr, re.M),
        )

    assert outcome("-m", "sparsekit", "run") == outcome()


WARNING = """
import numpy as np, scipy.sparse as sp
sp.csgraph.dijkstra(-sp.eye_array(3, k=1, format="csr"))
sp.linalg.spsolve(sp.csc_array((3, 3)), np.ones(3))
sp.eye_array(3, format="csr") == 0
"""


@pytest.mark.parametrize("options", [[], ["--report"]])
def test_warnings_name_the_programs_own_line(options):
    errors = command("run", *options, "-c", WARNING).stderr
    assert re.findall(r"^(.*): \w+Warning", errors, re.M) == [f"<string>:{at}" for at in (3, 4, 5)]


def test_a_package_sees_pythons_arguments_while_its_main_module_is_looked_for(tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "__init__.py").write_text("import sys; print(*sys.argv)")
    (tmp_path / "job" / "__main__.py").touch()
    assert command("run", "-m", "job", "x", cwd=tmp_path).stdout == "-m x\n"


def test_a_scripts_neighbours_come_before_modules_that_we_import(tmp_path):
    for name in ("ast", "secrets", "threadpoolctl"):
        (tmp_path / f"{name}.py").write_text("OWN = 1")
    (tmp_path / "job.py").write_text(NEIGHBOURS)
    assert command("run", tmp_path / "job.py").stdout == "1 1 1\n"


def test_a_script_may_set_its_thread_variables_at_the_top():
    code = (
        "import os; os.environ.pop('SPARSEKIT_NUM_THREADS', None)\n"
        "os.environ.update(OMP_NUM_THREADS='1', NUMBA_NUM_THREADS='7')\n"
        "import threading, numba, numpy as np, scipy.sparse as sp\n"
        "sp.eye_array(200_000, format='csr') @ np.ones(200_000)\n"
        "print(threading.active_count(), numba.config.NUMBA_NUM_THREADS)"
    )
    assert command("run", "-c", code).stdout == "1 7\n"


def test_the_report_times_every_routine_that_is_not_served():
    code = "import scipy.sparse as sp; sp.hstack([sp.eye_array(300_000, format='lil')] * 2).todok()"
    left = command("run", "--report", "-c", code).stderr.partition("Left to SciPy")[2]
    assert "hstack" in left
    assert "method todok" in left


def test_a_missing_script_is_named():
    done = command("run", "absent.py")
    assert done.returncode == 2
    assert "there is no script 'absent.py'" in done.stderr


def test_after_compile_no_example_needs_another_kernel(tmp_path):
    code = """
        import contextlib, io, os, runpy, sys
        from sparsekit import __main__
        from sparsekit_kernels.runtime.compile import cache

        class Entry(cache.Entry):
            def __init__(self, function, types):
                super().__init__(function, types)
                if function.__name__ != "contract":  # which is generated for each formula
                    needed.append(f"{name}:{function.__qualname__}{types}".replace(" ", ""))

        sys.argv[1:] = ["compile"]
        __main__.main()
        cache.Entry, needed = Entry, []
        for name, *sys.argv[1:] in [
            ["gcn", "--seeds=1"], ["pagerank"], ["point_cloud"], ["poisson"], ["single_cell"],
            ["tfidf"], ["unchanged_scipy"], ["conductivity", os.environ["PICTURE"]],
            ["graph_search"], ["cp_als"],
        ]:
            with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
                runpy.run_path(f"examples/{name}.py", run_name="__main__")
        print(*needed)
    """
    root, picture = Path(__file__).parents[1], str(tmp_path / "field.png")
    needed = output_of(code, root, patience=900, PICTURE=picture)
    assert not needed, "\n".join(needed)
