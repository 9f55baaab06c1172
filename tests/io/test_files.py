import errno
import gc
import os
import re
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sparsekit as sk
from sparsekit.io import streams
from sparsekit.io.files import FORMATS
from sparsekit.support import progress
from tests.memory import scattered
from tests.terminal import terminal

DENSE = np.random.default_rng(0).random((30, 30))


@pytest.fixture(params=FORMATS)
def path(request, tmp_path):
    if "5" in request.param:
        pytest.importorskip("h5py")
    return tmp_path / f"é.1{request.param}"


def test_a_path_may_be_a_string_in_any_case(path):
    name = str(path.with_name(path.name.upper()))
    sk.save(name, sk.from_dense(DENSE))
    assert_array_equal(sk.load(name).to_numpy(), DENSE, strict=True)
    assert [*map(str, path.parent.iterdir())] == [name]


def test_missing_truncated_and_foreign_files(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        sk.load(path)
    sk.save(path, sk.from_dense(DENSE))
    whole = path.read_bytes()
    for damaged in (b"", whole[:9], whole[: len(whole) // 2], whole[:-40], b"plain text"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"load: .*{path.name}: "):
            sk.load(path)


@pytest.mark.parametrize("suffix", [".npz", ".mtx.gz", ".mtx.bz2", ".tns.gz", ".h5"])
def test_a_changed_byte_is_refused_or_harmless(tmp_path, suffix):
    if suffix == ".h5":
        pytest.importorskip("h5py")
    path = tmp_path / f"a{suffix}"
    sk.save(path, sk.from_dense(DENSE[:2, :2], "csr"))
    whole = path.read_bytes()
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :])
        try:
            loaded = sk.load(path)
        except (MemoryError, ValueError) as error:
            loaded = str(error)
        if isinstance(loaded, str):
            assert path.name in loaded
        else:
            assert_array_equal(loaded.to_numpy(), DENSE[:2, :2], strict=True)


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"])
@pytest.mark.parametrize("suffix", [".mtx", ".tns"])
def test_text_may_have_any_line_ends(tmp_path, suffix, line_end):
    path = tmp_path / f"a{suffix}"
    sk.save(path, sk.from_dense(DENSE))
    path.write_bytes(path.read_bytes().replace(b"\n", line_end))
    assert_array_equal(sk.load(path).to_numpy(), DENSE, strict=True)


def test_a_path_of_another_type():
    with pytest.raises(TypeError, match=r"^load: .*not '?int"):
        sk.load(1)


def test_unknown_suffix(tmp_path):
    with pytest.raises(ValueError, match=r"load: .*a\.gz: .*\.mtx\.bz2"):
        sk.load(tmp_path / "a.gz")
    with pytest.raises(ValueError, match=r"save: .*a\.txt: .*\.mtx\.bz2"):
        sk.save(tmp_path / "a.txt", [[1]])


def test_a_refused_save_keeps_the_old_file(path):
    sk.save(path, sk.eye(2))
    before = path.read_bytes()
    with pytest.raises(TypeError, match=f"save: .*{path.name}: .*set"):
        sk.save(path, {1})
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_full_disk_keeps_the_old_file(path):
    resource = pytest.importorskip("resource")
    tensor = sk.from_dense(DENSE)
    sk.save(path, tensor)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Errno {errno.EFBIG}"):
            sk.save(path, tensor)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_saving_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "a.mtx", tmp_path / "link.mtx"
    target.touch(0o600)
    link.symlink_to(target)
    sk.save(link, [[7]])
    assert sk.load(target).tolist() == [[7]]
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_draft_is_an_ordinary_neighbour_that_says_what_it_is(tmp_path, monkeypatch):
    path, plain, seen = tmp_path / "a.npz", tmp_path / "plain", []
    plain.touch()

    def look(file):
        (draft,) = set(tmp_path.iterdir()) - {path, plain}
        seen.append((draft.name[:6], draft.suffix, draft.stat().st_mode))

    monkeypatch.setattr(os, "fsync", look)
    sk.save(path, 1)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    sk.save(path, 2)
    assert seen == [("a.npz.", ".unfinished", one.stat().st_mode) for one in (plain, path)]


def test_the_longest_name_can_be_saved(tmp_path):
    path = tmp_path / ("a" * 251 + ".npz")
    sk.save(path, 1)
    assert sk.load(path) == 1


def test_gzip_records_the_final_name(tmp_path):
    sk.save(tmp_path / "a.mtx.gz", [[1]])
    assert (tmp_path / "a.mtx.gz").read_bytes()[10:16] == b"a.mtx\0"


def test_a_write_protected_file_is_kept(tmp_path):
    path = tmp_path / "a.npz"
    sk.save(path, "old")
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write to any file")
    with pytest.raises(PermissionError, match=r"a\.npz"):
        sk.save(path, "new")
    assert sk.load(path) == "old"


def test_a_folder_is_refused_before_anything_is_written(path):
    path.mkdir()
    with pytest.raises(IsADirectoryError) as raised:
        sk.save(path, sk.eye(2))
    assert raised.value.filename == str(path.resolve())


def test_a_missing_h5py_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    path = tmp_path / "a.h5"
    path.write_bytes(b"old")
    for call in (lambda: sk.load(path), lambda: sk.save(path, sk.eye(2))):
        with pytest.raises(ImportError, match="pip install h5py"):
            call()
    assert path.read_bytes() == b"old"


def test_an_option_that_the_format_lacks_is_refused(tmp_path):
    for suffix in (".mtx", ".h5"):
        sk.save(path := tmp_path / f"a{suffix}", sk.eye(2))
        with pytest.raises(ValueError, match="takes no key"):
            sk.load(path, key="X")
        with pytest.raises(ValueError, match=r"mmap=True needs an \.npz"):
            sk.load(path, mmap=True)
    with pytest.raises(TypeError, match="key must be a string"):
        sk.load(path, key=0)


def test_a_quick_load_or_save_shows_nothing(path):
    with pytest.MonkeyPatch.context() as patch, terminal() as screen:
        patch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 600)
        sk.save(path, sk.eye(2))
        sk.load(path)
    assert screen.getvalue() == ""


def test_a_slow_load_or_save_shows_progress_and_erases_it(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(streams, "progress_bar", partial(progress.progress_bar, interval=0))
    path = tmp_path / "a.npz"
    with terminal() as screen:
        sk.save(path, np.zeros(250_000))
        assert re.search(r"Saving a.npz: [\d:]+, 2 MB", screen.getvalue())
        with streams.reading(path) as stream:
            stream.read(1_010_000)
            assert screen.screen().startswith("Loading a.npz:  5")
    assert screen.screen() == ""


@pytest.mark.parametrize("fault", ["cut", "word"])
def test_a_failed_load_keeps_no_memory(path, fault):
    sk.save(path, scattered((1000, 1000), 20_000, seed=0) / 7)
    whole = path.read_bytes()
    at = len(whole) * 3 // 4
    path.write_bytes(whole[:at] + (b"" if fault == "cut" else b"word" + whole[at + 4 :]))

    def bytes_kept():
        with pytest.raises(ValueError, match=path.name):
            sk.load(path)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    bytes_kept()
    tracemalloc.start()
    try:
        assert bytes_kept() < 50_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_only_npz_keeps_a_stored_false(path, layout):
    mask = sk.from_dense(np.ones((2, 2)), layout=layout).with_values(np.array([1, 0, 0, 1], bool))
    sk.save(path, mask)
    loaded = sk.load(path)
    assert loaded.nnz == (4 if path.suffix == ".npz" else 2)
    assert_array_equal(loaded.to_numpy(), np.eye(2))


def test_a_stored_zero_that_is_no_bool_is_kept(path):
    sk.save(path, sk.from_dense(np.ones((1, 2))).with_values(np.array([0.0, 3.0])))
    assert sk.load(path).values().tolist() == [0, 3]


def test_a_tensor_that_needs_a_gradient_is_saved(path):
    leaves = [sk.from_dense(DENSE)] + [sk.to_tensor(DENSE)] * (".tns" not in path.name)
    for leaf in leaves:
        leaf.stop_gradient = False
        for tensor, expected in ((leaf, DENSE), (2 * leaf, 2 * DENSE)):
            sk.save(path, tensor)
            assert_array_equal(sk.load(path).detach().to_numpy(), expected, strict=True)
