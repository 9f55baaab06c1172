import json

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import sparsekit as sk
from tests.io.samples import assert_same, awkward_values, round_trip
from tests.strategies import DTYPES, assert_matches, shapes, sparse_with_dense

h5py = pytest.importorskip("h5py")
binsparse = pytest.importorskip("binsparse")
theirs = pytest.importorskip("binsparse.tensor")
conversions = pytest.importorskip("binsparse.conversions")

DENSE = np.array([[0.0, 1, 2], [0, 0, 0], [3, 0, 0], [0, 4, 5]])
LOWER = {"pointers_to_1": [0, 0, 2], "indices_1": [0, 1], "values": [2.0, 0.0]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.bsp.h5"


@pytest.fixture
def load_parts(path):
    """Load a file with the arrays of `LOWER`, after changes to them and to the header."""

    def load(arrays=None, types=None, **keys):
        arrays = {name: np.asarray(one) for name, one in (LOWER | (arrays or {})).items()}
        types = {name: one.dtype.name for name, one in arrays.items()} | (types or {})
        header = {"version": "0.1.0", "format": "CSR", "shape": [2, 2], "data_types": types}
        header |= {"number_of_stored_values": 2, **keys}
        header = {key: value for key, value in header.items() if value is not None}
        with h5py.File(path, "w") as file:
            file.attrs["binsparse"] = json.dumps({"binsparse": header})
            file.update(arrays)
        return sk.load(path)

    return load


def levels_of(array, kinds):
    """The reference package's levels for an array, one (kind, rank) pair after another."""

    def below(slices, shape, kinds):
        if not kinds:
            return theirs.ElementLevel(np.array(slices, array.dtype))
        (kind, rank), *rest = kinds
        cells = [*np.ndindex(shape[:rank])]
        runs = [[at for at in cells if kind == "dense" or one[at].any()] for one in slices]
        inner = [one[at] for one, run in zip(slices, runs, strict=True) for at in run]
        level = below(inner, shape[rank:], rest)
        if kind == "dense":
            return theirs.DenseLevel(rank, level)
        indices = np.array([at for run in runs for at in run], np.uint16).reshape(-1, rank)
        return theirs.SparseLevel(rank, level, tuple(indices.T), np.cumsum([0, *map(len, runs)]))

    return below([array], array.shape, kinds)


def save_levels(path, array, kinds, order, alias):
    innermost = level = levels_of(array.transpose(order), kinds)
    while not isinstance(innermost, theirs.ElementLevel):
        innermost = innermost.level
    order = None if [*order] == sorted(order) else tuple(order)
    tensor = theirs.CustomTensor(array.shape, innermost.values.size, level=level, transpose=order)
    binsparse.save_binsparse(tensor, path, alias=alias)


@given(sparse_with_dense(dtypes=[float, bool, complex], fills=(0, 1, np.nan)))
def test_sparse_tensors_come_back_coalesced(path, drawn):
    x = drawn[0] if drawn[0].is_sparse_csr() else drawn[0].coalesce()
    loaded = round_trip(path, drawn[0])
    if x.dtype == bool and not x.fill_value and not x.values().numpy().all():  # False is no entry
        assert loaded.layout == x.layout
    else:
        assert_same(loaded, x)
    binsparse.save_binsparse(binsparse.load_binsparse(path), path)
    assert_matches(sk.load(path), drawn[1])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_exact(path, dtype):
    values = awkward_values(dtype)
    for array in (values.T, values[0, 0], values[0], values[None], values[:0]):
        expected = np.asarray(array, np.float32 if dtype == np.float16 else dtype)
        assert_matches(round_trip(path, np.asarray(array, dtype.newbyteorder())), expected)
        reference = conversions.to_numpy(binsparse.load_binsparse(path))
        assert_array_equal(reference, expected, strict=True)


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_the_reference_package_reads_our_matrices(path, layout):
    sk.save(path, sk.from_dense(DENSE * 1j, layout))
    matrix = conversions.to_scipy(binsparse.load_binsparse(path))
    assert matrix.format == layout
    assert_array_equal(matrix.toarray(), DENSE * 1j, strict=True)


@given(st.data())
def test_any_levels_in_any_order_of_axes(path, data):
    kinds = st.tuples(st.sampled_from(["dense", "sparse"]), st.sampled_from([1, 1, 2]))
    kinds = data.draw(st.lists(kinds, min_size=1, max_size=3))
    rank = sum(rank for _, rank in kinds)
    shape = tuple(min(length, 3) for length in data.draw(shapes(rank, rank)))
    _, dense = data.draw(sparse_with_dense(shape, [float], layouts=["coo"]))
    save_levels(path, dense, kinds, data.draw(st.permutations(range(rank))), alias=False)
    assert_matches(sk.load(path), dense)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=["rows", "columns"])
@pytest.mark.parametrize(
    ("kinds", "layout"),
    [
        ([("dense", 1), ("dense", 1)], "dense"),
        ([("dense", 1), ("sparse", 1)], "csr"),
        ([("sparse", 1), ("sparse", 1)], "coo"),
        ([("sparse", 2)], "coo"),
    ],
)
def test_every_named_matrix_format(path, kinds, layout, order):
    save_levels(path, DENSE, kinds, order, alias=True)
    assert binsparse.load_binsparse(path).format != "custom"
    loaded = sk.load(path)
    assert loaded.layout == layout
    assert_matches(loaded, DENSE)


@pytest.mark.parametrize("side", ["lower", "upper"])
@pytest.mark.parametrize(
    ("symmetry", "mirrored", "diagonal"),
    [("symmetric", 1 + 2j, 5), ("hermitian", 1 - 2j, 5), ("skew_symmetric", -1 - 2j, 0)],
)
def test_structure_gives_the_whole_matrix(load_parts, symmetry, mirrored, diagonal, side):
    loaded = load_parts(
        {"values": [1.0, 2, diagonal, 0]},
        {"values": "complex[float64]"},
        format="CSR" if side == "lower" else "CSC",
        structure=f"{symmetry}_{side}",
    )
    expected = np.array([[0, mirrored], [1 + 2j, diagonal]])
    assert_matches(loaded, expected if side == "lower" else expected.T)


def test_a_header_as_the_c_reference_writes_it(load_parts):
    below = {"level_desc": "sparse", "rank": 1, "level": {"level_desc": "element"}}
    custom = {"transpose": [0, 1], "level": {"level_desc": "dense", "rank": 1, "level": below}}
    assert_matches(load_parts(format=None, custom=custom), [[0.0, 0], [2, 0]])
    assert load_parts(format=None, custom=custom, shape=[2, 1e15]).shape == (2, 10**15)
    with pytest.raises(ValueError, match="custom does not cover"):
        load_parts(format=None, custom=custom, shape=[2])


def test_every_chunk_of_a_long_array_has_a_checksum(path):
    values = np.arange(300_001.0)
    assert_matches(round_trip(path, values), values)
    whole = bytearray(path.read_bytes())
    assert len(whole) < 1.01 * values.nbytes
    whole[whole.index(values[-2:].tobytes())] ^= 1
    path.write_bytes(whole)
    with pytest.raises(ValueError, match="damaged"):
        sk.load(path)


def test_iso_values_and_fill(load_parts):
    arrays = {"values": np.int8([7]), "fill_value": np.int8([-1])}
    loaded = load_parts(arrays, {"values": "iso[int8]"}, fill=True, structure="symmetric_lower")
    assert_matches(loaded, np.int8([[-1, 7], [7, 7]]))
    loaded = load_parts({"values": np.uint8([2])}, {"values": "iso[bint8]"}, version="0.1")
    assert_matches(loaded, [[False, False], [True, True]])
    loaded = load_parts({"values": np.float32([1, 2])}, {"values": "iso[complex[float32]]"})
    assert_matches(loaded, np.complex64([[0, 0], [1 + 2j, 1 + 2j]]))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": "0.2.0"}, "version '0.2.0'.*upgrade"),
        ({"format": "ELL"}, "no Binsparse format 'ELL'"),
        ({"format": None}, "lacks 'format'"),
        ({"format": "COO"}, "lacks 'indices_0'"),
        ({"format": "custom", "custom": {"level": {"level_desc": "run"}}}, "no 'run' level"),
        ({"shape": [2, 2, 2]}, "does not cover"),
        ({"shape": [2, 1]}, r"indices\[1, 1\] is 1"),
        ({"shape": [10**15, 2]}, "must hold 1000000000000001 numbers"),
        ({"number_of_stored_values": 3}, "promises 3 values"),
        ({"fill": True}, "lacks 'fill_value'"),
        ({"structure": "symmetric_upper"}, "outside its upper triangle"),
        ({"structure": "symmetric_lower", "shape": [2, 3]}, "cannot be symmetric"),
        ({"structure": "banded"}, "no structure 'banded'"),
        ({"structure": "skew_symmetric_lower", "arrays": {"values": [1, 1]}}, "diagonal"),
        (
            {"structure": "skew_symmetric_lower", "fill": True, "arrays": {"fill_value": [1.0]}},
            "cannot have the fill value 1",
        ),
        ({"structure": "skew_symmetric_lower", "arrays": {"values": np.int8([-128, 0])}}, "int8"),
        (
            {
                "structure": "hermitian_lower",
                "arrays": {"values": [1.0, 2, 3, 4]},
                "types": {"values": "complex[float64]"},
            },
            "real diagonal",
        ),
        ({"arrays": {"pointers_to_1": [0, 3, 2]}}, "never decrease"),
        ({"arrays": {"indices_1": [0.0, 1.0]}}, "must hold integers"),
        ({"arrays": {"values": [1.0]}}, "must hold 2 numbers"),
        ({"types": {"values": "int8"}}, "declared as int8, but holds float64"),
        ({"types": {"values": "object"}}, "unknown data type"),
    ],
)
def test_bad_files_are_refused(load_parts, changes, cause):
    with pytest.raises(ValueError, match=rf"a\.bsp\.h5: .*{cause}"):
        load_parts(**changes)


def test_promises_beyond_memory_are_refused(path, load_parts):
    huge = {"format": "DVEC", "shape": [10**15], "number_of_stored_values": 10**15}
    with pytest.raises(MemoryError, match="more memory"):
        load_parts({"values": [1.0]}, {"values": "iso[float64]"}, **huge)
    with h5py.File(path, "r+") as file:
        del file["values"]
        file.create_dataset("values", (10**15,), float, chunks=(8,))
    with pytest.raises(MemoryError, match="the tensor needs"):
        sk.load(path)


def test_no_other_file_is_read(path, tmp_path):
    for one in (path, tmp_path / "other.h5"):
        sk.save(one, np.ones(2))
    with h5py.File(path, "r+") as file:
        del file["values"]
        file["values"] = h5py.ExternalLink(tmp_path / "other.h5", "values")
    with pytest.raises(ValueError, match="itself holds no dataset 'values'"):
        sk.load(path)


def test_other_hdf5_files_are_refused(path):
    h5py.File(path, "w").close()
    with pytest.raises(ValueError, match="no attribute 'binsparse'"):
        sk.load(path)


def test_files_of_other_programs(shared_data):
    paths = sorted((shared_data / "other").glob("*.bsp.h5"))
    assert paths
    for path in paths:
        twin = path.with_name(path.name.rpartition("_")[0] + ".mtx")
        assert_matches(sk.load(path), scipy.io.mmread(twin, spmatrix=False).toarray())
