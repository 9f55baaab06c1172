"""Who may use a file: its owner, its group, its permission bits and its access list."""

import contextlib
import errno
import os
import sys
from pathlib import Path

_POSIX_LIST = "system.posix_acl_access"
_LISTS = (_POSIX_LIST, "system.nfs4_acl")


def copy_permissions(old: Path, descriptor: int) -> None:
    """Give an open, private file the permissions of ``old``, or fewer if the group is lost."""
    if sys.platform == "win32":  # whose one bit, write protection, is not set on a file we replace
        return
    status, lists = old.stat(), _access_lists(old)
    # Only root may give a file away, and only a member may give it to a group.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    mode = status.st_mode & 0o777
    if os.fstat(descriptor).st_gid != status.st_gid:
        # People move between the group and the others, so both get only what everyone had.
        common = 0 if lists else mode & (mode >> 3) & 0o7
        mode, lists = (mode & 0o700) | (common << 3) | common, {}
    if sys.platform == "linux":
        if _POSIX_LIST in _access_lists(descriptor):  # inherited from the folder
            os.removexattr(descriptor, _POSIX_LIST)
        for name, entries in lists.items():
            os.setxattr(descriptor, name, entries)
    if not lists:  # a list sets the bits itself
        os.fchmod(descriptor, mode)


def _access_lists(file: Path | int) -> dict[str, bytes]:
    """Return the extended attributes in which Linux keeps a file's access list."""
    if sys.platform != "linux":
        return {}
    try:
        return {name: os.getxattr(file, name) for name in os.listxattr(file) if name in _LISTS}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
