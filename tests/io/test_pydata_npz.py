"""Archives with the members that pydata/sparse writes; its older releases leave out ``format``."""

import numpy as np
import pytest

import sparsekit as sk
from sparsekit.io.files import peek
from tests.strategies import assert_matches

IS_STORED = np.arange(24).reshape(2, 3, 4) % 5 == 1
GCXS = {"shape": (2, 2), "compressed_axes": [0], "indptr": [0, 1, 1], "indices": [0], "data": [2]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.npz"


def cells(ndim, fill):
    return np.where(IS_STORED, np.arange(24.0).reshape(2, 3, 4) + 2, fill)[(0,) * (3 - ndim)]


def assert_loads(path, dense, layout, fill):
    loaded = sk.load(path)
    assert_matches(loaded, dense)
    np.testing.assert_equal((loaded.layout, loaded.fill_value), (layout, fill))
    np.testing.assert_equal(peek(path), (dense.shape, dense.dtype, layout, fill))


@pytest.mark.parametrize("mark", [{}, {"format": "coo"}], ids=["old", "new"])
@pytest.mark.parametrize("fill", [0.0, 1.0, np.nan])
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_coo_keeps_its_fill(path, ndim, fill, mark):
    dense = cells(ndim, fill)
    coords = np.uint8(np.nonzero(dense > 1))
    np.savez(path, **mark, shape=dense.shape, data=dense[dense > 1], coords=coords, fill_value=fill)
    assert_loads(path, dense, "coo", fill)


@pytest.mark.parametrize("fill", [1.0, np.nan])
@pytest.mark.parametrize(
    ("ndim", "axes"), [(1, []), (2, [0]), (2, [1]), (3, [0]), (3, [1]), (3, [0, 2]), (3, [1, 2])]
)
def test_gcxs_keeps_its_fill(path, ndim, axes, fill):
    dense = cells(ndim, fill)
    moved = np.moveaxis(dense, axes, range(len(axes)))
    matrix = moved.reshape(int(np.prod(moved.shape[: len(axes)])), -1)
    np.savez(
        path,
        format="gcxs",
        shape=dense.shape,
        data=matrix[matrix > 1],
        indices=np.nonzero(matrix > 1)[1],
        indptr=np.cumsum([0, *(matrix > 1).sum(axis=1)]),
        compressed_axes=np.intp(axes),
        fill_value=fill,
    )
    assert_loads(path, dense, "csr" if ndim == 2 else "coo", fill)


@pytest.mark.parametrize(("data", "expected"), [([], 7.0), ([2.0], 2.0)])
def test_no_axes_give_a_dense_number(path, data, expected):
    np.savez(path, shape=(), data=data, coords=np.empty((0, len(data)), int), fill_value=7.0)
    assert_matches(sk.load(path), np.array(expected))


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"indices": [2]}, "allows 0 to 1"),
        ({"indices": [-1]}, "from -1"),
        ({"indices": [0.5]}, "must hold integers"),
        ({"indptr": [0, 9, 1]}, "never decrease"),
        ({"indptr": [0, 1]}, "do not make a tensor"),
        ({"compressed_axes": [2]}, "some axes"),
        ({"compressed_axes": [0, 0]}, "some axes"),
        ({"data": [1, 2]}, "list 1 entries"),
        ({"data": [[1]]}, "does not fit"),
        ({"fill_value": np.nan}, "cannot hold fill_value"),
        ({"fill_value": [1, 2]}, "one number"),
    ],
)
def test_bad_archives_are_refused(path, members, cause):
    np.savez(path, **GCXS | {"fill_value": 1} | members)
    with pytest.raises(ValueError, match=rf"a\.npz: .*{cause}"):
        sk.load(path)


def test_damage_to_the_directory_cannot_hide_the_fill(path):
    np.savez(path, format="coo", shape=(2,), data=[2], coords=[[0]], fill_value=1)
    whole = path.read_bytes()
    comment_length = whole.rindex(b"coords.npy") - 14
    for at in (whole.rindex(b"fill_value"), comment_length):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 64]) + whole[at + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            sk.load(path)
