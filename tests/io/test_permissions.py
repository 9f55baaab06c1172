"""Saving over a file lets nobody in who was kept out."""

import os
import struct
import sys

import pytest

import sparsekit as sk
from sparsekit.io import streams

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's access lists")

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
STRANGER = 54321


def allow_stranger(path, attribute=ACCESS, others=0):
    """Let one more user read, and the file's own group nothing."""
    entries = [(1, 6, -1), (2, 4, STRANGER), (4, 0, -1), (16, 4, -1), (32, others, -1)]
    packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *one) for one in entries)
    try:
        os.setxattr(path, attribute, packed)
    except OSError:
        pytest.skip("this file system has no access lists")


def give_away(path):
    try:
        os.chown(path, STRANGER, STRANGER)
    except OSError:
        pytest.skip("this user cannot give a file away")


def access(path):
    status = path.stat()
    entries = os.getxattr(path, ACCESS) if ACCESS in os.listxattr(path) else None
    return status.st_uid, status.st_gid, status.st_mode & 0o777, entries


@pytest.fixture
def path(tmp_path):
    sk.save(path := tmp_path / "a.npz", "old")
    path.chmod(0o640)
    return path


@pytest.mark.parametrize(
    "change", [allow_stranger, give_away, lambda path: allow_stranger(path.parent, DEFAULT)]
)
def test_access_is_kept_and_the_draft_is_private(path, change):
    change(path)
    before = access(path)
    with streams.writing(path):
        (draft,) = set(path.parent.iterdir()) - {path}
        assert draft.stat().st_mode & 0o077 == 0  # the group's bits also cap an access list
    assert access(path) == before


@pytest.mark.parametrize(
    ("mode", "has_list", "kept"),
    [(0o640, False, 0o600), (0o664, False, 0o644), (0o604, False, 0o600), (0o644, True, 0o600)],
)
def test_a_group_that_cannot_be_kept_gets_what_everyone_had(
    path, monkeypatch, mode, has_list, kept
):
    def refuse(*_):
        raise PermissionError

    give_away(path)
    path.chmod(mode)
    if has_list:
        allow_stranger(path, others=4)
    monkeypatch.setattr(os, "fchown", refuse)
    sk.save(path, "new")
    assert (access(path)[2:], sk.load(path)) == ((kept, None), "new")
