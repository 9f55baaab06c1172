"""The CPU time and memory that Linux's control groups, v1 or v2, allow this process.

A limit on a group binds every group below it, so the tightest one up the tree counts.
"""

import os
import re
from pathlib import Path, PurePosixPath

PROC = Path("/proc/self")


def cpu_limit() -> int | None:
    """Return the CPU quota in CPUs, rounded up, or None if there is no quota."""
    limits = []
    for group in _groups("cpu"):
        words = _read(group / "cpu.max").split() or [
            _read(group / name).strip() for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        ]
        if len(words) == 2 and all(map(_is_positive, words)):  # no quota is "max" or -1
            quota, period = map(int, words)
            limits.append(-(-quota // period))
    return min(limits, default=None)


def memory_limit() -> int | None:
    """Return the memory limit in bytes. If there is none, v2 gives None and v1 a huge number."""
    words = []
    for group in _groups("memory"):
        words += _read(group / "memory.max").split()
        words += _read(group / "memory.limit_in_bytes").split()
        # Here v1 also tells of the groups above, which a container cannot see.
        words += re.findall(r"hierarchical_memory_limit (\d+)", _read(group / "memory.stat"))
    return min(map(int, filter(_is_positive, words)), default=None)


def _groups(controller: str) -> list[Path]:
    """Return the folders of the process's group and of its ancestors, as far as any is mounted."""
    own = {}  # by the type of file system
    for controllers, path in re.findall(r"^\d+:([^:\n]*):(.*)$", _read(PROC / "cgroup"), re.M):
        if not controllers:
            own["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            own["cgroup"] = PurePosixPath(path)
    folders = []
    for kind, top, mount_point in _mounts(controller):
        # In a container, the top of a mount is often the container's own group.
        if kind in own and own[kind].is_relative_to(top):
            below = own[kind].relative_to(top)
            if ".." not in below.parts:  # as for a group outside the process's namespace
                folders += [Path(mount_point, one) for one in (below, *below.parents)]
    return folders


def _mounts(controller: str) -> list[tuple[str, str, str]]:
    """Return the type, top group and mount point of each mount that may have the controller."""
    mounts = []
    for line in _read(PROC / "mountinfo").splitlines():
        if " - cgroup" in line:
            mount, _, system = (part.split(" ") for part in line.partition(" - "))
            if system[0] == "cgroup2" or controller in system[-1].split(","):
                mounts.append((system[0], _unescaped(mount[3]), _unescaped(mount[4])))
    return mounts


def _unescaped(path: str) -> str:
    """Decode the octal escapes that the table of mounts has for spaces and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)


def _is_positive(word: str) -> bool:
    return word.isdecimal() and int(word) > 0


def _read(path: Path) -> str:
    """Return the text of a file, or an empty string if it is missing or unreadable."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
