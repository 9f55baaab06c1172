import collections
import functools
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.io.npz import MAX_NESTING
from tests.io.samples import assert_same, awkward_values, rewrite, round_trip
from tests.memory import peak_bytes
from tests.strategies import DTYPES, assert_matches, shapes, sparse_with_dense


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.npz"


def nested(levels, innermost=1j):
    return functools.reduce(lambda inner, _: [inner], range(levels), innermost)


def version_1_contents():
    """What version_1.npz holds. That file is never written again: users have others like it."""
    nn = sk.nn
    shared = nn.Linear(2, 2, name="shared")
    shared.set_state_dict({"weight": [[1, -2], [3, 4]], "bias": [0.5, 0]})
    shared.bias.stop_gradient = True
    others = [
        nn.ReLU6(),
        nn.LeakyReLU(0.25),
        nn.Softmax(0),
        nn.Conv2D(1, 2, (1, 2), stride=2, padding="SAME", bias_attr=False),
        nn.Conv3D(1, 1, 1, padding=[0, 1, 0], dilation=2, bias_attr=False),
        nn.SubmConv2D(2, 1, 1, bias_attr=False),
        nn.SubmConv3D(1, 1, 1),
        nn.BatchNorm(2, 0.5, 0.25, False, False, "NHWC", use_global_stats=True),
        nn.SyncBatchNorm(1),
        nn.MaxPool3D(2, 1, 1, return_mask=True, ceil_mode=True),
    ]
    for layer in others:
        state = layer.state_dict().items()
        layer.set_state_dict({key: np.arange(x.size).reshape(x.shape) + 2 for key, x in state})
    return {
        "coo": sk.sparse_coo_tensor(
            [[1, 0, 1], [2**40, 0, 2**40]], [1.5, 0, -2], (2, 2**41), stop_gradient=False
        ),
        "hybrid": sk.sparse_coo_tensor(np.int32([[2]]), [[1j, 2]], (3, 2), fill_value=np.nan),
        "csr": sk.sparse_csr_tensor([0, 1, 0, 2], [2, 0, 1], np.int8([1, 2, 3]), fill_value=-1),
        "dense": (sk.to_tensor([[1, 2]], "float16"), np.array(True)),
        "numbers": [None, True, -3, -(2**70), 0.1, -0.0, -np.inf, 1 - 2j, np.float32(0.1)],
        7: {(0, "a"): "é\n", None: []},
        "model": nn.Sequential(shared, nn.ReLU(), ("drop", nn.Dropout(0.5)), shared).eval(),
        "layers": others,
    }


def version_2_contents():
    """What version_2.npz holds: the COO tensors, whose indices are now one member."""
    return {key: version_1_contents()[key] for key in ("coo", "hybrid")}


def test_version_2_still_opens():
    assert_same(sk.load(Path(__file__).with_name("version_2.npz")), version_2_contents())


@pytest.mark.parametrize(("obj", "version"), [(sk.eye(2), 1), ([sk.eye(2, layout="coo")], 2)])
def test_a_file_states_the_oldest_version_that_holds_it(path, obj, version):
    sk.save(path, obj)
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("sparsekit.json"))["version"] == version


def test_a_key_picks_an_item_of_a_dict(path):
    sk.save(path, {"graph": sk.eye(2), "epoch": 3})
    assert_same(sk.load(path, key="graph"), sk.eye(2))
    with pytest.raises(ValueError, match="no matrix 'x'; pass key= with one of 'graph', 'epoch'"):
        sk.load(path, key="x")
    sk.save(path, sk.eye(2))
    with pytest.raises(ValueError, match="only a dict takes a key"):
        sk.load(path, key="graph")


def test_version_1_still_opens():
    loaded = sk.load(Path(__file__).with_name("version_1.npz"))
    assert_same(loaded, version_1_contents())
    assert loaded["model"][0] is loaded["model"][3]
    assert_matches(loaded["model"](np.float32([[1, 1]])), np.float32([[11, -1]]))


@given(st.data())
def test_any_sparse_tensor_comes_back_as_it_was(path, data):
    shape = data.draw(shapes(max_rank=4))
    x, _ = data.draw(sparse_with_dense(shape, [float, bool, complex], fills=(0, 1, np.nan)))
    x.stop_gradient = x.dtype == bool or data.draw(st.booleans())
    assert_same(round_trip(path, x), x)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_keeps_its_extremes(path, dtype):
    values = awkward_values(np.dtype(dtype.name))
    tensors = [sk.from_dense(values, "csr", fill_value=fill) for fill in values.flat]
    obj = [values, values.T, values[:0], sk.to_tensor(values), *values.flat, *tensors]
    obj += [np.array(values[0, 0]), values.astype(dtype.newbyteorder())]
    assert_same(round_trip(path, obj), obj)


def test_index_dtypes_and_huge_shapes_survive(path):
    obj = [sk.cast(sk.eye(3), "uint8"), sk.sparse_coo_tensor([[2**63 - 2]] * 3, [1.0])]
    assert_same(round_trip(path, obj), obj)


TEXT = st.sampled_from(["", "nan", "ref", '"é\n'])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | TEXT
KEYS = TEXT | st.integers() | st.none() | st.tuples(st.booleans(), st.floats(allow_nan=False))


@settings(max_examples=25)
@given(
    st.recursive(
        SCALARS,
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner),
        max_leaves=8,
    )
)
def test_nested_values_come_back_as_they_were(path, obj):
    assert_same(round_trip(path, obj), obj)


def test_text_and_numbers_that_json_or_zip_would_change(path):
    obj = {"ref": 0, "../a\0\ud800": np.ones(1), 1: 10**5000, "1": {"ref": 0}, 1.5: 2**53 + 1}
    assert_same(round_trip(path, obj), obj)


def test_subclasses_come_back_as_their_bases(path):
    pair = collections.namedtuple("pair", "a b")
    obj = collections.OrderedDict(b=pair(1, np.str_("x")), a=scipy.sparse.csc_matrix([[2.0]]))
    loaded = round_trip(path, obj)
    assert_matches(loaded.pop("a"), [[2.0]])
    assert_same(loaded, {"b": (1, "x")})


def test_what_is_shared_is_stored_once_and_stays_shared(path):
    doubling = functools.reduce(lambda inner, _: [inner, inner], range(MAX_NESTING), sk.eye(2))
    loaded = round_trip(path, doubling)
    for _ in range(MAX_NESTING):
        assert loaded[0] is loaded[1]
        loaded = loaded[0]
    assert_same(loaded, sk.eye(2))


def test_the_nesting_limit(path):
    deepest = nested(MAX_NESTING)
    for obj in (nested(MAX_NESTING + 1), nested(5000), [deepest[0], deepest]):
        with pytest.raises(ValueError, match="more than 64 deep"):
            sk.save(path, obj)
    assert round_trip(path, deepest) == deepest
    one_more = {"type": "list", "items": [{"ref": MAX_NESTING}]}
    rewrite(path, lambda manifest: manifest["objects"].append(one_more))
    with pytest.raises(ValueError, match="more than 64 deep"):
        sk.load(path)


def test_a_cycle_is_refused(path):
    obj = {"inner": []}
    obj["inner"].append(obj)
    with pytest.raises(ValueError, match="a dict contains itself"):
        sk.save(path, obj)


@pytest.mark.parametrize(
    ("obj", "cause"),
    [
        ([b"bytes"], "cannot save a bytes"),
        ({frozenset(): 1}, "a dict key must be"),
        ({((1,),): 1}, "flat tuple"),
        (np.array([{}]), "dtype object"),
        (np.array(["a"]), "dtype <U1"),
        (np.datetime64(1, "s"), "dtype datetime64"),
        (np.ma.array([1], mask=[True]), "mask"),
    ],
)
def test_what_cannot_come_back_is_refused(path, obj, cause):
    with pytest.raises(TypeError, match=cause):
        sk.save(path, obj)
    assert not path.exists()


def changing(**fields):
    return lambda manifest: manifest["objects"][0].update(fields)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda manifest: manifest.update(version=3, objects=0), "version 3.*upgrade sparsekit"),
        (lambda manifest: manifest.pop("root"), "lacks 'root'"),
        (lambda manifest: manifest.update(root={"ref": -1}), "object -1"),
        (lambda manifest: manifest["objects"].extend(manifest["objects"]), "uses it twice"),
        (changing(type="list", items=[{"ref": 0}]), "object 0, which does not come earlier"),
        (changing(type="pickle"), "unknown type 'pickle'"),
        (changing(shape=[2, 1]), r"cols\[1\] is 1"),
        (changing(shape=[2, 2.5]), "integers"),
        (changing(shape=None), "'shape' in the header must be of type list"),
        (changing(fill_value="nan"), "str in place of a number"),
        (changing(fill_value=1e300), "cannot hold fill_value"),
        (changing(index_dtype="float32"), "integer type"),
        (changing(values="elsewhere.npy"), "lacks the member 'elsewhere.npy'"),
    ],
)
def test_a_bad_manifest_is_refused(path, edit, cause):
    sk.save(path, sk.from_dense(np.eye(2, dtype=np.float32), "csr"))
    rewrite(path, edit)
    with pytest.raises(ValueError, match=rf"a\.npz: .*{cause}"):
        sk.load(path)


def header_of(shape):
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("layout", "members", "cause"),
    [
        ("coo", {"row": [0, -1]}, r"indices\[0, 1\] is -1"),
        ("coo", {"row": [True, False]}, "must hold integers"),
        ("coo", {"data": [1.0]}, "list 2 entries"),
        ("csr", {"indptr": [0, 2, 1]}, "never decrease"),
        ("csr", {"indices": [0.0, 1.0]}, "must be integers"),
        ("csr", {"data": np.array([{}, {}])}, "pickled objects"),
        ("csr", {"data": ["a", "b"]}, "not supported"),
        ("csr", {"data": b"text"}, "not a .npy array"),
        ("csr", {"data": header_of((10**15,))}, "promises 8,000,000,000,000,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays_are_refused(path, layout, members, cause):
    sk.save(path, sk.from_dense(np.eye(2), layout))
    rewrite(path, **members)
    with pytest.raises(ValueError, match=rf"a\.npz: .*{cause}"):
        sk.load(path)


def test_unsorted_rows_in_a_file_are_sorted(path):
    sk.save(path, sk.from_dense([[1.0, 2.0]], "csr"))
    rewrite(path, indices=[1, 0])
    assert_matches(sk.load(path), [[2.0, 1.0]])


def test_a_directory_that_promises_too_much_is_refused_at_once(path):
    sk.save(path, sk.eye(2))
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("huge.npy", header_of((10**15,)))
        archive.getinfo("huge.npy").file_size += 8 * 10**15

    def load():
        with pytest.raises(MemoryError, match=r"load: .*a\.npz: the archive needs"):
            sk.load(path)

    assert peak_bytes(load) < 1 << 20


def test_other_archives_point_to_numpy(path):
    np.savez(path, a=np.ones(2))
    with pytest.raises(ValueError, match=r"numpy\.load"):
        sk.load(path)


@pytest.mark.parametrize("fill", [np.nan, -np.nan, np.inf, -np.inf])
def test_a_fill_keeps_its_sign(path, fill):
    x = sk.from_dense([1.0, 0.0]).with_fill(fill)
    sk.save(path, x)
    assert sk.load(path).fill_value.tobytes() == np.float64(fill).tobytes()
