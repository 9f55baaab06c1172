import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

from sparsekit_kernels.runtime import kernel, run, run_rows
from sparsekit_kernels.runtime.threads import native, team
from tests.memory import peak_bytes
from tests.processes import PATIENCE, needs_fork, output_of, passes_in_a_fork

MUCH = 10**9
MAX_WAITS = 10**7


@pytest.fixture(autouse=True)
def _three_threads(set_threads):
    set_threads(3)


@kernel
def visit(start, stop, visits):
    for item in range(start, stop):
        native.atomic_add(visits, item, 1)


@kernel
def visit_rows(start, stop, indptr, ends):
    for row in range(start, stop):
        ends[row] = stop


@kernel
def ignore(start, stop, arguments, scratch):
    pass


@kernel
def meet(start, stop, counters, expected):
    """Wait for ``expected`` arrivals in ``counters[0]``, and count in ``[1]`` who saw them all."""
    if start == stop:
        return
    native.atomic_add(counters, 0, 1)
    for _ in range(MAX_WAITS):
        if native.atomic_load(counters, 0) >= expected:
            native.atomic_add(counters, 1, 1)
            return
        native.yield_core()


def check_each_item_is_visited_once(count=1000, **options):
    visits = np.zeros(count, np.int64)
    run(visit, count, MUCH, visits, **options)
    assert (visits == 1).all()


def check_three_threads_work_at_once():
    counters = np.zeros(2, np.int64)
    run(meet, 3, MUCH, counters, 3)
    assert counters[1] == 3


@given(st.lists(st.sampled_from([0, 0, 1, 7, 10**6]), max_size=200), st.integers(1, 7))
def test_ranges_cover_every_item_once(set_threads, weights, threads):
    set_threads(threads)
    check_each_item_is_visited_once(len(weights))
    check_each_item_is_visited_once(len(weights), offsets=np.cumsum([0, *weights]))


def test_an_empty_range_is_fine_however_much_work_is_claimed():
    check_each_item_is_visited_once(0)
    check_each_item_is_visited_once(0, offsets=np.zeros(1, np.int64))


def test_rows_are_split_by_their_entries():
    indptr, ends = np.cumsum([0, *[10**6] * 10, *[1] * 990]), np.zeros(1000, np.int64)
    run_rows(visit_rows, indptr, 1, ends)
    assert ends[:9].tolist() == list(range(1, 10))


@pytest.mark.real_thresholds
def test_a_small_job_stays_in_one_piece():
    ends = np.zeros(1000, np.int64)
    run_rows(visit_rows, np.arange(1001), 1, ends)
    assert (ends == 1000).all()


def test_no_job_is_missed_by_workers_that_spin_doze_or_sleep():
    for pause in np.geomspace(1e-5, 0.03, 40):
        check_three_threads_work_at_once()
        time.sleep(pause)


def test_each_thread_keeps_its_own_zeroed_scratch():
    @kernel
    def count_privately(start, stop, seen, tally, other):
        for item in range(start, stop):
            before = tally[0]
            native.yield_core()
            seen[item] = (
                before if len(tally) == 2 and len(other) == 5 and tally[0] == before else -1
            )
            tally[0] = before + 1

    seen = np.empty(200, np.int64)
    run(count_privately, 200, MUCH, seen, scratch=[(2, np.int64), (5, np.int8)])
    assert seen.min() == 0
    threads_by_step = np.bincount(seen)
    assert threads_by_step[0] <= 3
    assert (np.diff(threads_by_step) <= 0).all()


@pytest.mark.parametrize(
    ("scratch_mb", "argument_mb", "threads"), [(1, 0, 8), (2, 0, 4), (9, 0, 2), (4, 40, 5)]
)
def test_fewer_threads_take_part_where_their_scratch_is_large(
    set_threads, scratch_mb, argument_mb, threads
):
    def call():
        run(ignore, 100, MUCH, (argument,), scratch=[(scratch_mb << 20, np.int8)])

    set_threads(8)
    argument = np.empty(argument_mb << 20, np.int8)
    call()
    assert peak_bytes(call) >> 20 == threads * scratch_mb


@kernel
def fail_at(start, stop, counters, bad):
    if start == stop:
        return
    native.atomic_add(counters, 0, 1)
    while native.atomic_load(counters, 0) < 3:
        native.yield_core()
    if start <= bad < stop:
        raise ValueError("bad item")


@pytest.mark.parametrize("bad", [0, 1, 2])
def test_an_error_on_any_thread_reaches_the_caller(bad):
    check_three_threads_work_at_once()
    with pytest.raises(ValueError, match="bad item"):
        run(fail_at, 3, MUCH, np.zeros(1, np.int64), bad)
    check_three_threads_work_at_once()


def test_python_threads_share_the_team():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_each_item_is_visited_once, range(1000, 1400)))
    check_three_threads_work_at_once()


@pytest.fixture
def job_under_way():
    """Another Python thread holds the team, with every worker inside a chunk."""
    counters = np.zeros(2, np.int64)
    caller = threading.Thread(target=run, args=(meet, 3, MUCH, counters, 4))
    check_three_threads_work_at_once()
    check_each_item_is_visited_once()
    caller.start()
    while counters[0] < 3 and caller.is_alive():
        time.sleep(0.001)
    yield
    counters[0] = 4
    caller.join()


def test_a_caller_that_finds_the_team_taken_works_alone(job_under_way):
    check_each_item_is_visited_once()


def test_work_goes_on_when_no_thread_can_be_started(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(team, "TEAM", team.Team())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    team.LIMIT.size = 3
    check_each_item_is_visited_once()


@needs_fork
def test_a_fork_after_a_job_gets_its_own_workers():
    check_three_threads_work_at_once()
    assert passes_in_a_fork(check_three_threads_work_at_once)
    check_three_threads_work_at_once()


@needs_fork
def test_a_fork_during_a_job_gets_its_own_workers(job_under_way):
    assert passes_in_a_fork(check_three_threads_work_at_once)


@needs_fork
@pytest.mark.parametrize("lock", [global_compiler_lock, ffi.lib._lock], ids=["numba", "llvm"])
def test_a_fork_while_another_thread_compiles_can_compile(lock):
    is_compiling = threading.Event()

    def compile_slowly():
        with lock:
            is_compiling.set()
            time.sleep(0.3)

    def compile_in_child():
        assert kernel(lambda n: n + 1)(1) == 2

    compiler = threading.Thread(target=compile_slowly)
    compiler.start()
    is_compiling.wait()
    assert passes_in_a_fork(compile_in_child)
    compiler.join()


@needs_fork
def test_ctrl_c_loses_neither_the_team_nor_a_worker():
    def interrupt_often():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in np.linspace(1e-5, 2e-3, 100):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    run(visit, len(visits), MUCH, visits)
            except KeyboardInterrupt:
                pass
        assert (visits == visits[0]).all()  # no job stopped half-way
        check_three_threads_work_at_once()

    def start_workers_and_interrupt():
        check_three_threads_work_at_once()
        interrupt_often()

    visits = np.zeros(5000, np.int64)
    check_each_item_is_visited_once()
    assert passes_in_a_fork(start_workers_and_interrupt)


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="reads thread states from /proc")
def test_idle_workers_fall_asleep():
    def states():
        workers = [one for one in threading.enumerate() if one.name == "sparsekit"]
        files = [Path(f"/proc/self/task/{one.native_id}/stat") for one in workers]
        return {file.read_text().rpartition(")")[2].split()[0] for file in files}

    check_three_threads_work_at_once()
    deadline = time.monotonic() + PATIENCE
    while states() != {"S"} and time.monotonic() < deadline:
        time.sleep(0.01)
    for _ in range(20):
        assert states() == {"S"}
        time.sleep(0.002)


def test_a_process_starts_with_no_work_done_and_exits_with_work_under_way():
    code = """
        import atexit, threading, time

        @atexit.register
        def at_exit():
            total, deadline = (x @ ones).sum(), time.monotonic() + 10
            while threading.active_count() > 2 and time.monotonic() < deadline:
                time.sleep(0.01)  # a worker is listed for a moment after its loop has ended
            print(total, threading.active_count())

        import numpy as np
        from numba.core import event
        with event.install_recorder("numba:compile") as compilations:
            import sparsekit as sk
        print(len(compilations.buffer), threading.active_count(), sk.get_num_threads())

        x, ones = sk.from_dense(np.ones((300, 300)), "csr"), np.ones(300)
        x @ ones
        print(threading.active_count())

        def keep_busy():
            while True:
                x @ ones
        threading.Thread(target=keep_busy, daemon=True).start()
        x @ ones
    """
    assert output_of(code, SPARSEKIT_NUM_THREADS="3") == ["0", "1", "3", "3", "90000.0", "2"]
