"""A container's limits, read from folders that are laid out as Linux lays out its own."""

import os
import sys

import pytest

import sparsekit as sk
from sparsekit_kernels.limits import container, threads
from sparsekit_kernels.runtime import buffers

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="mount points are POSIX paths")

GIB = 1 << 30
V2 = "cgroup2 cgroup2 rw,nsdelegate"
V1_CPU, V1_MEMORY = "cgroup cgroup rw,cpu,cpuacct", "cgroup cgroup rw,memory"


@pytest.fixture
def system(tmp_path, monkeypatch):
    def lay_out(membership, mounts, files):
        """Write the process's groups, the mounts as (top group, folder, type), and the files."""
        lines = ["20 1 8:1 / / rw,relatime - ext4 /dev/sda1 rw"]
        for top, folder, kind in mounts:
            mount_point = str(tmp_path / folder).replace(" ", r"\040")
            lines.append(f"30 20 0:26 {top} {mount_point} ro,nosuid shared:4 master:1 - {kind}")
        files = files | {"proc/cgroup": membership, "proc/mountinfo": "\n".join(lines)}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(container, "PROC", tmp_path / "proc")
    return lay_out


def limits():
    return container.cpu_limit(), container.memory_limit()


@pytest.mark.parametrize(
    ("quota", "cpus"),
    [
        ("200000 100000", 2),
        ("250000 100000", 3),
        ("1000 100000", 1),
        ("200000 50000", 4),
        ("max 100000", None),
        ("100000 0", None),
        ("100000", None),
        ("", None),
    ],
)
def test_a_quota_is_rounded_up_to_whole_cpus(system, quota, cpus):
    system("0::/", [("/", "fs", V2)], {"fs/cpu.max": quota, "fs/memory.max": "max"})
    assert limits() == (cpus, None)


def test_the_tightest_ancestor_counts_and_no_sibling_does(system):
    files = {
        "my fs/pods/cpu.max": "300000 100000",
        "my fs/pods/memory.max": 8 * GIB,
        "my fs/pods/a:b/cpu.max": "max 100000",
        "my fs/pods/a:b/memory.max": 2 * GIB,
        "my fs/pods/a:b/job/cpu.max": "600000 100000",
        "my fs/pods/a:b/job/memory.max": "max",
        "my fs/pods/other/cpu.max": "100000 100000",
        "cpu.max": "100000 100000",
    }
    system("0::/pods/a:b/job", [("/", "my fs", V2)], files)
    assert limits() == (3, 2 * GIB)


@pytest.mark.parametrize(
    ("group", "top", "folder"),
    [
        ("/docker/abc", "/", "/docker/abc"),
        ("/docker/abc", "/", "/docker"),
        ("/docker/abc", "/docker/abc", ""),
        ("/docker/abc/job", "/docker/abc", "/job"),
        ("/docker/abc", "/", ""),
        ("/", "/", ""),
    ],
    ids=["host", "ancestor", "bind mount", "below a bind mount", "hidden path", "namespace"],
)
def test_version_1_beside_an_empty_version_2(system, group, top, folder):
    files = {
        f"cpu{folder}/cpu.cfs_quota_us": 150000,
        f"cpu{folder}/cpu.cfs_period_us": 100000,
        f"memory{folder}/memory.limit_in_bytes": GIB,
    }
    mounts = [(top, "cpu", V1_CPU), (top, "memory", V1_MEMORY), ("/", "unified", V2)]
    system(f"5:cpu,cpuacct:{group}\n4:memory:{group}\n3:cpuset:/other\n0::/", mounts, files)
    assert limits() == (2, GIB)


def test_version_1_tells_of_the_memory_limit_of_a_hidden_ancestor(system):
    files = {
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": 2**63 - 4096,
        "memory/memory.stat": f"cache 5\nhierarchical_memory_limit {GIB}\ntotal_rss 7",
    }
    mounts = [("/pod/a", "cpu", V1_CPU), ("/pod/a", "memory", V1_MEMORY)]
    system("5:cpu,cpuacct:/pod/a\n4:memory:/pod/a", mounts, files)
    assert limits() == (None, GIB)


@pytest.mark.parametrize(("group", "top"), [("/docker/abcd", "/docker/abc"), ("/../other", "/")])
def test_a_mount_of_another_group_sets_no_limit(system, group, top):
    system(f"0::{group}", [(top, "fs", V2)], {"fs/cpu.max": "1 1", "fs/memory.max": GIB})
    assert limits() == (None, None)


def test_a_system_without_control_groups_has_no_limits(system):
    assert limits() == (None, None)


@pytest.mark.parametrize(("cpus", "setting", "size"), [(64, "", 3), (2, "", 2), (64, "5", 5)])
def test_the_quota_is_the_default_thread_limit(system, monkeypatch, cpus, setting, size):
    system("0::/", [("/", "fs", V2)], {"fs/cpu.max": "300000 100000"})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cpus)), raising=False)
    monkeypatch.setenv("SPARSEKIT_NUM_THREADS", setting)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.default_size() == size


def test_a_result_beyond_the_memory_limit_is_refused(system):
    system("0::/", [("/", "fs", V2)], {"fs/memory.max": GIB // 4})
    assert sk.zeros((2**25,)).to_numpy().nbytes == GIB // 4
    with pytest.raises(MemoryError, match="more memory than there is"):
        sk.zeros((2**25 + 1,)).to_numpy()


@pytest.mark.parametrize(
    ("limit", "setting", "mib"),
    [(GIB, "", 128), (64 * GIB, "", 512), ("max", "", 512), (GIB, "300", 300), (GIB, "0", 0)],
)
def test_recycling_leaves_a_small_container_its_memory(system, monkeypatch, limit, setting, mib):
    system("0::/", [("/", "fs", V2)], {"fs/memory.max": limit})
    monkeypatch.setenv("SPARSEKIT_RECYCLED_MB", setting)
    assert buffers.default_capacity() == mib << 20
