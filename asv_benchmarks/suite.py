"""The table as asv wants it: a class for each benchmark, with its time and its peak memory."""

import os
import tracemalloc

import sparsekit as sk

from .cases import TABLE
from .libraries import OURS
from .table import MATRICES

# The quick profile shows that the suite runs. Its figures mean nothing.
QUICK = bool(os.environ.get("SPARSEKIT_BENCH_QUICK"))
ENTRIES = 2_000 if QUICK else 1_000_000
DEFAULT_THREADS = sk.get_num_threads()
WARM_UP_CALLS = 50  # after these, a tensor has built all that it keeps for repeated use


class _Time:
    param_names = ("input", "dtype", "threads")
    # asv runs `setup` before each sample, so with these settings a fresh case is always fresh.
    number = 1
    warmup_time = 0
    repeat = (5, 20, 1.0)
    timeout = 180
    case = None  # built once, since asv gives each set of parameters a process of its own

    def setup(self, name, dtype, threads):
        if self.case is None:
            sk.set_num_threads(1 if threads == "one" else DEFAULT_THREADS)
            self.case = self.benchmark.case(self.benchmark.generate(name, ENTRIES), dtype)
            self.call, self.arguments = self.case.calls[OURS], self.case.arguments(OURS)
            for _ in range(1 if self.case.fresh else WARM_UP_CALLS):  # the first compiles
                self.call(*self.arguments)
        if self.case.fresh:
            self.arguments = self.case.arguments(OURS)

    def time_call(self, *params):
        for _ in range(self.case.calls_per_sample):
            self.call(*self.arguments)


class _TimeAndMemory(_Time):
    def track_peak_memory(self, *params):
        """The most that the call holds at once. asv's own ``peakmem`` would count the set-up."""
        tracemalloc.start()
        self.call(*self.arguments)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    track_peak_memory.unit = "bytes"


def _classes():
    """Each figure costs a process, and each dtype a compilation, so the quick profile has few."""
    areas = set()
    for name, benchmark in TABLE.items():
        base = _TimeAndMemory
        params = [list(benchmark.inputs.generators), benchmark.dtypes or [None], ["one", "all"]]
        if QUICK:
            if benchmark.inputs is not MATRICES:
                continue
            base = _Time if benchmark.area in areas else _TimeAndMemory
            params = [["power_law"], ["float64"], ["all"]]
            areas.add(benchmark.area)
        yield type(f"{benchmark.area}_{name}", (base,), {"benchmark": benchmark, "params": params})


globals().update({each.__name__: each for each in _classes()})
