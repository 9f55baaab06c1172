"""The parameter grid and the measurements that all operations share."""

import abc
import functools
import os
import tracemalloc

import sparsekit as sk

from . import matrices

# The quick profile shows that every benchmark runs. Its figures mean nothing.
QUICK = bool(os.environ.get("SPARSEKIT_BENCH_QUICK"))
ENTRIES = 2_000 if QUICK else 1_000_000
KINDS = ["power_law"] if QUICK else list(matrices.KINDS)
DTYPES = ["float64"] if QUICK else ["float32", "float64", "complex128"]
THREADS = ["all"] if QUICK else ["one", "all"]
DEFAULT_THREADS = sk.get_num_threads()


def grid(operations):
    return [list(operations), KINDS, DTYPES, THREADS]


def on_tensor(function):
    """The operation that applies ``function`` to the matrix as a CSR tensor."""
    return lambda matrix: functools.partial(function, sk.from_scipy(matrix))


@functools.cache
def _matrix(kind, dtype, entries):
    return matrices.KINDS[kind](entries).astype(dtype)


class Operations(abc.ABC):
    """One call of each operation, on new tensors, so that nothing they have cached can help."""

    param_names = ("operation", "kind", "dtype", "threads")
    entries = ENTRIES
    # asv runs `setup` before each sample, so with these settings it runs before each call.
    number = 1
    warmup_time = 0
    repeat = (5, 20, 1.0)
    timeout = 180

    @property
    @abc.abstractmethod
    def operations(self):
        """By name, functions that take a SciPy matrix and return the call to measure."""

    def setup(self, operation, kind, dtype, threads):
        sk.set_num_threads(1 if threads == "one" else DEFAULT_THREADS)
        prepare, matrix = self.operations[operation], _matrix(kind, dtype, self.entries)
        prepare(matrix)()  # compiles the kernels and starts the threads
        self.call = prepare(matrix)

    def time_call(self, *params):
        self.call()

    def track_peak_memory(self, *params):
        """The most that the call holds at once. asv's own ``peakmem`` would count the set-up."""
        tracemalloc.start()
        self.call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    track_peak_memory.unit = "bytes"
