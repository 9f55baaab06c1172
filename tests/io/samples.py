"""Values that formats tend to get wrong, and an exact comparison of what was saved and loaded."""

import json
import zipfile

import numpy as np
from numpy.testing import assert_array_equal

import sparsekit as sk


def awkward_values(dtype):
    if dtype.kind == "b":
        return np.array([[True, False], [True, True]])
    if dtype.kind in "iu":
        return np.array([[np.iinfo(dtype).min, 0], [1, np.iinfo(dtype).max]], dtype)
    info = np.finfo(dtype)
    row = [0.1, 0, np.nan, -np.inf, info.max, info.smallest_subnormal]
    values = np.array([row, row[::-1]], dtype)
    if dtype.kind == "c":
        values.imag = 1 / 3
    return values


def round_trip(path, obj):
    sk.save(path, obj)
    return sk.load(path)


def assert_same(found, expected):
    """The same types throughout, and the same state behind every accessor."""
    assert type(found) is type(expected)
    if isinstance(expected, sk.nn.Layer):
        assert_same(*(_state_of(layer) for layer in (found, expected)))
    elif isinstance(expected, sk.SparseTensor | sk.DenseTensor):
        assert_same(*(_accessors_of(tensor) for tensor in (found, expected)))
    elif isinstance(expected, dict):
        assert_same([*found.items()], [*expected.items()])
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray):
        assert_array_equal(found, expected, strict=True)
    elif isinstance(expected, int):
        assert found == expected
    else:
        assert repr(found) == repr(expected)  # NaN equals NaN, and -0.0 is not 0.0


def rewrite(path, edit=lambda manifest: None, **members):
    """Edit the manifest of an archive in place, and replace arrays by their names' stems."""
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(contents["sparsekit.json"])
    edit(manifest)
    contents["sparsekit.json"] = json.dumps(manifest).encode()
    contents |= {f"{stem}.npy": member for stem, member in members.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, member in contents.items():
            with archive.open(name, "w") as stream:
                stream.write(member) if isinstance(member, bytes) else np.save(stream, member)


def _accessors_of(x):
    if x.is_dense():
        return [x.stop_gradient, x.to_numpy()]
    arrays = [x.crows(), x.cols()] if x.is_sparse_csr() else [x.indices()]
    state = [x.stop_gradient, x.shape, x.fill_value, x.is_coalesced()]
    return state + [one.to_numpy() for one in (*arrays, x.values())]


def _state_of(layer):
    attributes = vars(layer) | {"training": layer.training}
    public = sorted(item for item in attributes.items() if item[0][0] != "_")
    names = [[name for name, _ in one] for one in (layer.named_parameters(), layer.named_buffers())]
    return [public, names, layer.state_dict()]
