"""Settings and fixtures for the tests, and the names that documented examples take for granted."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import sparsekit as sk

# Kernels compile on first use, so no example can be held to a deadline.
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")

# Each size below which a simpler path is taken, and the value that sends tiny inputs the other way.
THRESHOLDS = {
    "sparsekit.ops.engine.elementwise.MIN_FUSED_ENTRIES": 0,
    "sparsekit.ops.engine.product.MIN_THREADED_DOT": 0,
    "sparsekit.ops.engine.sparse_product.MAX_DIRECT_WIDTH": 0,
    "sparsekit_kernels.fold.MIN_ENTRIES_PER_PART": 2,
    "sparsekit.ops.engine.take.MIN_ENTRIES_PER_SEARCH": 1,
    "sparsekit.ops.updates.MIN_AXPY_CELLS": 0,
    "sparsekit_kernels.duplicate.MIN_THREADED_BYTES": 17,
    "sparsekit_kernels.matrix.USES_BEFORE_PLANNING": 1,
    "sparsekit_kernels.host.MIN_UNCONVERTED_VALUES": 0,
    "sparsekit_kernels.matrix.MIN_PLANNED_ROWS": 0,
    "sparsekit_kernels.runtime.team.MIN_WORK_PER_THREAD": 1,
    "sparsekit_kernels.select.BLOCK_ENTRIES": 3,
    "sparsekit_kernels.sort.MIN_RADIX_ENTRIES": 1,
}


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace, request):
    if isinstance(request.node, pytest.DoctestItem) and "torch" in request.node.name:
        pytest.importorskip("torch")
    doctest_namespace.update(np=np, sk=sk)


@pytest.fixture
def set_threads():
    """`sk.set_num_threads`, undone after the test."""
    before = sk.get_num_threads()
    yield sk.set_num_threads
    sk.set_num_threads(before)


@pytest.fixture(params=["small", "large"])
def both_paths(request, monkeypatch, set_threads):
    """Run a test as it is, and again on the threaded and tuned paths that large inputs take."""
    if request.param == "large":
        set_threads(3)
        for name, value in THRESHOLDS.items():
            module, _, constant = name.rpartition(".")
            monkeypatch.setattr(importlib.import_module(module), constant, value)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real matrices and recorded results, which is not part of the repository."""
    folder = Path(__file__).parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
