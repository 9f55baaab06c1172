import os

import pytest

from sparsekit_kernels.limits import container
from sparsekit_kernels.limits.threads import MAX_THREADS, default_size


@pytest.mark.parametrize(
    ("ours", "openmp", "size"),
    [
        ("5", "3", 5),
        ("", "3", 3),
        ("", " 7,2", 7),
        ("0", "3", 3),
        ("many", "3", 3),
        ("-2", "", None),
        ("", "", None),
        ("99999", "", MAX_THREADS),
    ],
)
def test_the_environment_sets_the_size(monkeypatch, ours, openmp, size):
    monkeypatch.setenv("SPARSEKIT_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(11)), raising=False)
    monkeypatch.setattr(container, "cpu_limit", lambda: None)
    assert default_size() == (size or 11)
