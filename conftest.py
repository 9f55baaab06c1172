"""Settings and fixtures for the tests, and the names that documented examples take for granted."""

import importlib
from pathlib import Path

import numba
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

# These modules import PyTorch, which is optional, and have no examples.
collect_ignore = ["sparsekit/interop/torch_bridge"]

# Each size below which a simpler path is taken, and the value that sends tiny inputs the other way.
THRESHOLDS = {
    "sparsekit.linalg.preconditioners.multigrid.MAX_COARSEST_SIZE": 8,
    "sparsekit.linalg.systems.strategy.MAX_ALWAYS_DIRECT": 0,
    "sparsekit.linalg.systems.forecast.ITERATION_FLOPS_PER_ENTRY": 1e-9,
    "sparsekit.linalg.direct.ordering.DISSECTION_FLOPS_PER_EDGE": 0,
    "sparsekit.linalg.direct.singletons.MIN_SHARE": 0,
    "sparsekit_kernels.cpu.ordering.dissection.MIN_PART": 6,
    "sparsekit_kernels.cpu.ordering.minimum_degree.SPARE_ROOM": 0,
    "sparsekit_kernels.cpu.factors.multifrontal.MIN_SHARED_COST": 1500,
    "sparsekit_kernels.cpu.factors.multifrontal.MAX_SUBTREE_COST": 1000,
    "sparsekit_kernels.cpu.factors.multifrontal.MIN_PACKED_SIZE": 100,
    "sparsekit_kernels.cpu.factors.schedule.MAX_TASK_COST": 20_000,
    "sparsekit.acceleration.hooks.MIN_ENTRIES": 0,
    "sparsekit.acceleration.routines.fill.MIN_COUPLED_SHARE": 0,
    "sparsekit.acceleration.routines.fill.MIN_ENTRIES_PER_ROW": 0,
    "sparsekit.acceleration.routines.fill.MIN_WIDTH": 0,
    "sparsekit.acceleration.routines.products.MIN_COLUMNS_TO_COMPRESS": 0,
    "sparsekit.acceleration.routines.products.MIN_USES_TO_SORT": 0,
    "sparsekit.ops.elementwise.routes.MIN_FUSED_ENTRIES": 0,
    "sparsekit_kernels.cpu.products.contract.MIN_ENTRIES_PER_PARTIAL": 0,
    "sparsekit_kernels.cpu.products.contract.MIN_WORK_PER_PART": 4,
    "sparsekit_kernels.cpu.semirings.by_dense.MIN_VECTORISED_WIDTH": 2,
    "sparsekit_kernels.cpu.products.dot.MIN_THREADED_DOT": 0,
    "sparsekit.ops.products.neighbors.points.BLOCK_ITEMS": 64,
    "sparsekit.ops.products.neighbors.euclidean.SPARE_CANDIDATES": 0,
    "sparsekit.ops.products.neighbors.euclidean.MIN_QUERIES": 0,
    "sparsekit.ops.products.neighbors.euclidean.MIN_POINTS_PER_CANDIDATE": 1,
    "sparsekit.ops.products.neighbors.euclidean.MIN_TREE_POINTS": {1: 0, 2: 0},
    "sparsekit.ops.products.neighbors.euclidean.MIN_PROBED_POINTS": 0,
    "sparsekit_kernels.cpu.reduce.by_label.MIN_ENTRIES_PER_PIECE": 0,
    "sparsekit_kernels.cpu.reduce.ranks.MAX_COUNTED_LENGTH": 2,
    "sparsekit.ops.products.topk.MAX_REPEATED_ENTRIES": 0,
    "sparsekit.ops.products.topk_tiles.TILE_CELLS": 100,
    "sparsekit.ops.products.topk_tiles.MIN_TILE_WIDTH": 3,
    "sparsekit.ops.products.topk_tiles.MIN_FUSED_HEIGHT": 2,
    "sparsekit_kernels.cpu.reduce.dense_topk.MAX_GROUPS_PER_BLOCK": 1,
    "sparsekit.ops.products.sparse_sparse.MAX_DIRECT_WIDTH": 0,
    "sparsekit_kernels.cpu.reduce.fold.MIN_ENTRIES_PER_PART": 2,
    "sparsekit.ops.index.take.MIN_ENTRIES_PER_SEARCH": 1,
    "sparsekit.ops.elementwise.updates.MIN_AXPY_CELLS": 0,
    "sparsekit.storage.histogram.ENTRIES_PER_PASS": 3,
    "sparsekit_kernels.runtime.buffers.MIN_RECYCLED_BYTES": 1,
    "sparsekit_kernels.cpu.structure.assemble.MIN_PLANNED_ENTRIES": 1,
    "sparsekit_kernels.cpu.structure.assemble.MIN_DEALT_ENTRIES": 0,
    "sparsekit_kernels.cpu.structure.assemble.MIN_WINDOW_BITS": 1,
    "sparsekit_kernels.cpu.products.spgemm.MAX_INSERTED_TERMS": 0,
    "sparsekit_kernels.cpu.products.topk.MIN_BLOCK_SLOTS": 0,
    "sparsekit_kernels.cpu.products.masked_spgemm.STEPS_PER_SEARCH": 1,
    "sparsekit_kernels.cpu.structure.copying.MIN_THREADED_BYTES": 17,
    "sparsekit_kernels.cpu.products.plan.USES_BEFORE_TUNING": 1,
    "sparsekit_kernels.cpu.products.plan.MIN_UNCONVERTED_VALUES": 0,
    "sparsekit_kernels.cpu.products.plan.MIN_TUNED_ENTRIES": 0,
    "sparsekit_kernels.cpu.products.interleave.WINDOW_WORK": 8,
    "sparsekit_kernels.cpu.products.interleave.WINDOW_ROWS": 8,
    "sparsekit_kernels.cpu.products.long_rows.MIN_SPLIT_ENTRIES": 16,
    "sparsekit_kernels.cpu.products.transposed_plan.MIN_WORK_PER_PART": 2,
    "sparsekit_kernels.cpu.products.transposed_plan.USES_BEFORE_TRANSPOSING": 2,
    "sparsekit_kernels.runtime.threads.team.MIN_WORK_PER_THREAD": 1,
    "sparsekit_kernels.cpu.structure.select.BLOCK_ENTRIES": 3,
    "sparsekit_kernels.cpu.structure.sort.MIN_RADIX_ENTRIES": 1,
    "sparsekit_kernels.cpu.structure.checks.ENTRIES_PER_CHECK": 3,
    "sparsekit_kernels.cpu.structure.checks.MIN_COMPARED_IN_PLACE": 0,
    "sparsekit_kernels.cpu.structure.gather.MIN_KERNEL_ITEMS": 0,
    "sparsekit_kernels.cpu.structure.sort_rows.MAX_RANKED_LENGTH": 3,
    "sparsekit.io.single_cell.stored.ENTRIES_PER_READ": 3,
    "sparsekit_kernels.cpu.structure.sort._BUCKET_SIZE_BITS": 0,
    "sparsekit_kernels.cpu.structure.transpose.ENTRIES_PER_WORK": 1,
    "sparsekit_kernels.cpu.structure.transpose.MIN_PREFETCHED_ENTRIES": 0,
    "sparsekit.storage.rows._KEYS_PER_ROW": 2,
    "sparsekit.storage.sparse.MIN_READ_CELLS": 1,
    "sparsekit.storage.sparse.MIN_READ_WIDTH": 1,
}
# These would have `both_paths` compile a kernel for every ufunc, dtype and width that it meets.
COSTLY_THRESHOLDS = {
    "sparsekit.ops.index.take._SMALL_TABLE": 0,
    "sparsekit_kernels.cpu.elementwise.dispatch.MIN_EXACT_SIZE": 0,
    "sparsekit_kernels.cpu.products.plan.MIN_STREAMED_ENTRIES": 0,
    "sparsekit_kernels.cpu.products.locality.NEAR_CACHE_BYTES": 0,
}


def pytest_configure(config):
    config.addinivalue_line("markers", "real_thresholds: `make check-bounds` lowers none for it")


def _lower(thresholds, monkeypatch):
    for name, value in thresholds.items():
        module, _, constant = name.rpartition(".")
        monkeypatch.setattr(importlib.import_module(module), constant, value)


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace, request):
    if isinstance(request.node, pytest.DoctestItem) and "torch" in request.node.name:
        pytest.importorskip("torch")
    if request.node.name == "gpu.md":
        request.getfixturevalue("gpu")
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
        _lower(THRESHOLDS, monkeypatch)


@pytest.fixture
def lowest_thresholds(monkeypatch, set_threads):
    """Send the smallest input down every path that is meant for large ones."""
    set_threads(3)
    _lower(THRESHOLDS | COSTLY_THRESHOLDS, monkeypatch)


@pytest.fixture(autouse=True)
def _lower_thresholds_under_bounds_checks(request):
    """The small half of `both_paths` stays small, so that its paths are checked too."""
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    is_exempt = parameters.get("both_paths") == "small" or "real_thresholds" in request.keywords
    is_exempt |= request.node.name == "accelerate.md"  # which shows what is left to SciPy
    if numba.config.BOUNDSCHECK and not is_exempt:
        request.getfixturevalue("lowest_thresholds")


@pytest.fixture(scope="session")
def gpu():
    """The CUDA package, on the simulator or a device."""
    pytest.importorskip("numba_cuda")
    from sparsekit_kernels import cuda

    try:
        cuda.synchronize()
    except ValueError:
        pytest.skip("needs a GPU, or NUMBA_ENABLE_CUDASIM=1")
    return cuda


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real matrices and recorded results, which is not part of the repository."""
    folder = Path(__file__).parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
