"""Checking and timing one case in every installed library."""

import statistics
import sys
import time

import numpy as np
import scipy.sparse

from asv_benchmarks.libraries import OURS, SCIPY, installed

MIN_SAMPLES = 3
# OpenMP threads spin for 0.2 s after their work, and would slow the next library down.
SPIN_SECONDS = 0.21


class WrongResultError(Exception):
    pass


def measure(case, budget):
    """Median seconds for a call, by library's name. A peer whose result is wrong is left out."""
    expected, times = _right_answer(case), {}
    for library in (each for each in installed() if each in case.calls):
        arguments = case.arguments(library)
        result = case.checked(case.calls[library](*arguments))  # also compiles and warms up
        is_right = expected is None or _agrees(library, result, expected, case.tolerance)
        del result  # so that its memory can serve the timed calls
        if is_right:
            if not case.fresh:  # a loop tunes its matrix after some calls, which may compile
                _median_seconds(case, library, arguments, budget / 4)
            times[library.name] = _median_seconds(case, library, arguments, budget)
        elif library is OURS:
            raise WrongResultError("sparsekit's result differs from SciPy's")
        else:
            print(f"{library.name} is left out: its result differs from SciPy's", file=sys.stderr)
        if library.uses_openmp and budget:
            time.sleep(SPIN_SECONDS)
    return times


def _right_answer(case):
    """None for a case that only sparsekit can do. A race must have one."""
    if case.expected is not None or list(case.calls) == [OURS]:
        return case.expected
    return case.checked(case.calls[SCIPY](*case.arguments(SCIPY)))


def _median_seconds(case, library, arguments, budget):
    call, samples = case.calls[library], []
    deadline = time.perf_counter() + budget
    while len(samples) < MIN_SAMPLES or time.perf_counter() < deadline:
        if case.fresh and library is OURS:
            arguments = case.arguments(library)
        start = time.perf_counter()
        for _ in range(case.calls_per_sample):
            call(*arguments)
        samples.append((time.perf_counter() - start) / case.calls_per_sample)
    return statistics.median(samples)


def _agrees(library, result, expected, tolerance):
    if isinstance(expected, tuple):
        pairs = zip(result, expected, strict=True)
        return all(_agrees(library, *pair, tolerance) for pair in pairs)
    result, expected = _array(library.export(result)), _array(expected)
    if result.shape != expected.shape or result.dtype != expected.dtype:
        return False
    if scipy.sparse.issparse(result) and scipy.sparse.issparse(expected):
        error, scale = (result.tocsr() - expected.tocsr()).data, expected.data
    else:
        error, scale = _dense(result) - _dense(expected), _dense(expected)
    if expected.dtype.kind in "iu":
        return not error.any()
    tolerance = tolerance or (1e-4 if expected.dtype == np.float32 else 1e-11)
    return np.abs(error).max(initial=0) <= tolerance * np.abs(scale).max(initial=0)


def _array(value):
    return value if scipy.sparse.issparse(value) else np.asarray(value)


def _dense(array):
    return array.toarray() if scipy.sparse.issparse(array) else array
