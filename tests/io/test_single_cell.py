import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from tests.memory import peak_bytes
from tests.strategies import assert_matches

h5py = pytest.importorskip("h5py")
dask = pytest.importorskip("dask")

COUNTS = np.int32([[0, 3, 0, 1], [0, 0, 0, 0], [2, 0, 5, 7]])  # cells by features
TYPES = ["Gene Expression", "Antibody Capture", "Gene Expression", "Gene Expression"]


def put(file, key, cells, encoding="csr"):
    if encoding == "dense":
        return file.create_dataset(key, data=cells)
    matrix, group = scipy.sparse.coo_array(cells).asformat(encoding), file.create_group(key)
    group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
    group.attrs.update({"encoding-type": f"{encoding}_matrix", "shape": matrix.shape})
    return group


def anndata(path, encoding="csr", **matrices):
    with h5py.File(path, "w") as file:
        file.create_group("obs")
        file.create_group("var")
        for key, cells in matrices.items():
            put(file, key.replace("_", "/"), cells, encoding)
    return path


def cell_ranger(path, types=TYPES, **groups):
    with h5py.File(path, "w") as file:
        for name, cells in groups.items():
            group = put(file, name, cells.T, "csc")
            group.attrs.clear()
            group.update(shape=cells.T.shape, barcodes=np.zeros(len(cells), "S18"))
            if name == "matrix":
                group["features/feature_type"] = np.array(types, "S")
    return path


def text_folder(folder, cells=COUNTS, prefix="", features="features.tsv", suffix="", end="\n"):
    folder.mkdir(exist_ok=True)
    scipy.io.mmwrite(folder / "draft.mtx", scipy.sparse.coo_array(cells.T))
    columns = 2 if features == "genes.tsv" else 3
    texts = {
        "matrix.mtx": (folder / "draft.mtx").read_text(),
        features: "".join("\t".join(["id", "name", one][:columns]) + "\n" for one in TYPES),
        "barcodes.tsv": "AAAC-1\n" * len(COUNTS),
    }
    for name, text in texts.items():
        contents = text.replace("\n", end).encode()
        (folder / f"{prefix}{name}{suffix}").write_bytes(
            gzip.compress(contents) if suffix else contents
        )
    return folder


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5ad"


@pytest.mark.parametrize("encoding", ["csr", "csc", "dense"])
@settings(max_examples=8)
@given(st.data())
def test_an_h5ad_gives_its_cells_whole_and_in_blocks(path, both_paths, encoding, data):
    shape = data.draw(st.tuples(st.integers(0, 9), st.integers(0, 5)))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    cells = rng.poisson(0.7, shape).astype(data.draw(st.sampled_from(["f4", "i8"])))
    whole = sk.load(anndata(path, encoding, X=cells))
    assert whole.layout == ("dense" if encoding == "dense" else "csr")
    assert_matches(whole, cells)
    with dask.config.set({"array.chunk-size": data.draw(st.integers(1, 200))}):
        lazy = sk.load_dask(path)
    assert_matches(lazy.compute(), cells)
    assert lazy.blocks[0].compute().layout == "csr"


def test_a_key_picks_a_matrix_and_errors_list_them(path):
    anndata(path, X=COUNTS, layers_counts=2 * COUNTS, obsp_knn=np.eye(3), raw_X=3 * COUNTS)
    for key, factor in {None: 1, "X": 1, "layers/counts": 2, "raw": 3, "raw/X": 3}.items():
        assert_matches(sk.load(path, key=key), factor * COUNTS)
    both = sk.load_dask([path, path], key="obsp/knn")
    assert_matches(both.compute(), np.tile(np.eye(3), (2, 1)))
    keys = "'X', 'layers/counts', 'obsp/knn', 'raw/X'$"
    for load in (sk.load, sk.load_dask):
        with pytest.raises(ValueError, match=rf"a\.h5ad: there is no matrix 'counts'; .*{keys}"):
            load(path, key="counts")
    with pytest.raises(ValueError, match=r"no matrix 'X'; .* 'layers/counts'$"):
        sk.load(anndata(path, layers_counts=COUNTS))
    with pytest.raises(ValueError, match="no matrix 'X', nor any other"):
        sk.load(anndata(path))


def test_older_and_unusual_h5ad(tmp_path):
    path = anndata(tmp_path / "a.h5")
    with h5py.File(path, "a") as file:
        group = file.create_group("raw.X")
        group.update(data=np.array([1, 2, 4], ">f4"), indices=np.uint64([1, 0, 1]), indptr=[0, 3])
        group.attrs.update(h5sparse_format=np.bytes_("csr"), h5sparse_shape=[1, 2])
    assert_matches(sk.load(path, key="raw"), np.float32([[2, 5]]))


@pytest.mark.parametrize("encoding", ["csr", "csc"])
@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("indices", [0, 9], "/X.* 9"),
        ("indices", [-1, 0], "/X.* -1"),
        ("indices", [0.0, 1.0], "must hold integers"),
        ("indices", [0], "as many indices as values"),
        ("indptr", [0, 3, 2], "never decrease"),
        ("indptr", [0, 1, 1], "end at 2"),
        ("indptr", [0, 2], "must have 3 pointers"),
        ("data", np.array(["a", "b"], "S"), "not supported"),
        ("data", h5py.ExternalLink("other.h5ad", "X/data"), "itself holds no 1-D dataset 'data'"),
    ],
)
def test_a_malformed_h5ad_is_refused(path, encoding, name, array, cause):
    anndata(path.with_name("other.h5ad"), X=np.eye(2))
    with h5py.File(anndata(path, encoding, X=np.eye(2)), "a") as file:
        del file["X"][name]
        file["X"][name] = array
    for load in (sk.load, lambda path: sk.load_dask(path).compute()):
        with pytest.raises(ValueError, match=rf"a\.h5ad: .*{cause}"):
            load(path)


def test_a_vast_or_truncated_h5ad_is_refused(path):
    with h5py.File(anndata(path), "a") as file:
        file.create_dataset("X", (10**7, 10**7), "f4", chunks=(10, 10))
    with pytest.raises(MemoryError, match="/X needs"):
        sk.load(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match="truncated or damaged"):
        sk.load(path)
    with pytest.raises(ValueError, match=r"save: .*read-only .* anndata"):
        sk.save(path, sk.eye(2))


@pytest.mark.real_thresholds
def test_blocks_keep_within_the_chunk_size_and_notice_a_change(path):
    anndata(path, X=np.ones((1000, 500), np.float32))
    with dask.config.set({"array.chunk-size": "200kB"}, scheduler="sync"):
        lazy = sk.load_dask(path)
        assert lazy.chunks[0] == (49,) * 20 + (20,)
        assert lazy.sum().compute() == 500_000
        assert peak_bytes(lazy.sum().compute) < path.stat().st_size / 3
        anndata(path, X=COUNTS)
        with pytest.raises(ValueError, match="has changed since"):
            lazy.compute()


@pytest.mark.parametrize("is_folder", [False, True])
def test_10x_gives_cells_by_genes_and_other_features_by_key(tmp_path, is_folder):
    path = text_folder(tmp_path) if is_folder else cell_ranger(tmp_path / "a.h5", matrix=COUNTS)
    counts = COUNTS.astype(np.int64 if is_folder else np.int32)
    assert sk.load(path).layout == "csr"
    assert_matches(sk.load(path), counts[:, [0, 2, 3]])
    assert_matches(sk.load(path, key="Antibody Capture"), counts[:, [1]])
    assert_matches(sk.load_dask([path], key="matrix").compute(), counts)
    with pytest.raises(ValueError, match="'Gene Expression', 'Antibody Capture', 'matrix'"):
        sk.load(path, key="Peaks")


def test_10x_without_genes(tmp_path):
    path = tmp_path / "a.h5"
    assert_matches(sk.load(cell_ranger(path, ["Peaks"] * 4, matrix=COUNTS)), COUNTS)
    with pytest.raises(ValueError, match=r"several matrices; .* 'a', 'b', 'matrix'"):
        sk.load(cell_ranger(path, list("abab"), matrix=COUNTS))
    with pytest.raises(ValueError, match="lists 2 features, but the matrix has 4"):
        sk.load(cell_ranger(path, list("ab"), matrix=COUNTS))


def test_10x_genomes(tmp_path):
    assert_matches(sk.load(cell_ranger(tmp_path / "a.h5", hg19=COUNTS)), COUNTS)
    path = cell_ranger(tmp_path / "a.h5", hg19=COUNTS, mm10=2 * COUNTS)
    assert_matches(sk.load(path, key="mm10"), 2 * COUNTS)
    with pytest.raises(ValueError, match=r"several matrices; .* 'hg19', 'mm10'"):
        sk.load(path)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("end", ["\r\n", " \n\n"])
def test_a_folder_as_people_save_it(tmp_path, suffix, end):
    text_folder(tmp_path, prefix="GSM1_", features="genes.tsv", suffix=suffix, end=end)
    (tmp_path / "._GSM1_matrix.mtx").write_bytes(b"\0\5\26\7")  # as macOS leaves them
    assert_matches(sk.load(tmp_path), COUNTS.astype(np.int64))


def test_a_folder_of_several_samples(tmp_path):
    counts = COUNTS.astype(np.int64)
    for name, factor in {"filtered": 1, "raw": 2}.items():
        text_folder(tmp_path / name, factor * COUNTS)
        text_folder(tmp_path / "geo", factor * COUNTS, prefix=f"{name}_")
    for folder in (tmp_path, tmp_path / "geo"):
        assert_matches(sk.load(folder, key="raw"), 2 * counts[:, [0, 2, 3]])
        assert_matches(sk.load(folder, key="filtered/matrix"), counts)
        with pytest.raises(ValueError, match=r"several matrices; .* 'filtered', .*'raw'"):
            sk.load(folder)


def test_a_folder_that_does_not_add_up_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        sk.load(tmp_path / "absent")
    with pytest.raises(ValueError, match=r"has no matrix\.mtx"):
        sk.load(tmp_path)
    with pytest.raises(ValueError, match=r"4 features by 3 barcodes, .* is \(3, 4\)"):
        sk.load(text_folder(tmp_path, COUNTS.T))
    (text_folder(tmp_path) / "features.tsv").write_text("a\tb\tc\n" * 3 + "a\tb\n")
    with pytest.raises(ValueError, match=r"features\.tsv: line 4"):
        sk.load(tmp_path)
    (tmp_path / "features.tsv").unlink()
    with pytest.raises(ValueError, match=r"no features\.tsv or genes\.tsv .* beside"):
        sk.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("peaks.bed", "chr1\t{0}00\t{0}50"),
        ("motifs.tsv", "Motif{0}_HUMAN\tMotif{0}"),
        ("features.tsv", "chr1\t{0}00\t{0}50"),
        ("features.tsv", "id\tname\tchr1:{0}00-{0}50"),
        ("features.tsv", "id\tname\tchr{0}\t100\t200"),
    ],
)
def test_features_without_types_are_all_read(tmp_path, name, line):
    (text_folder(tmp_path) / "features.tsv").unlink()
    (tmp_path / name).write_text("".join(line.format(at) + "\n" for at in range(1, 5)))
    assert_matches(sk.load(tmp_path), COUNTS.astype(np.int64))


@pytest.mark.parametrize("shared", ["features.tsv", "GSE9_features.tsv"])
@pytest.mark.parametrize("in_folders", [False, True])
def test_samples_may_share_their_features(tmp_path, shared, in_folders):
    for factor in (1, 2):
        name = f"GSM{factor}"
        folder, prefix = (tmp_path / name, "") if in_folders else (tmp_path, f"{name}_")
        text_folder(folder, factor * COUNTS, prefix)
        (folder / f"{prefix}features.tsv").replace(tmp_path / shared)
    assert_matches(sk.load(tmp_path, key="GSM2"), 2 * COUNTS[:, [0, 2, 3]].astype(np.int64))


def test_a_sample_does_not_borrow_the_features_of_another(tmp_path):
    for prefix in ("a_", "b_"):
        text_folder(tmp_path, prefix=prefix)
    (tmp_path / "b_features.tsv").unlink()
    with pytest.raises(ValueError, match=r"no b_features\.tsv"):
        sk.load(tmp_path, key="b")


@pytest.mark.parametrize("encoding", ["csr", "dense"])
def test_a_compression_that_h5py_lacks_is_named(path, encoding):
    with h5py.File(anndata(path, encoding, X=np.eye(2)), "a") as file:
        name = "X" if encoding == "dense" else "X/data"
        shape = file.pop(name).shape
        # HDF5 keeps the codes from 256 to 511 for tests, so no plugin has this one.
        file.create_dataset(name, shape, "f8", compression=300, allow_unknown_filter=True)
    for load in (sk.load, sk.load_dask):
        with pytest.raises(ValueError, match=r"filter 300 .* import hdf5plugin"):
            load(path)


@pytest.mark.parametrize(
    ("name", "member"), [("a.zarr", "X"), ("a", ".zgroup"), ("a", "zarr.json")]
)
def test_a_zarr_store_is_named(tmp_path, name, member):
    (tmp_path / name).mkdir()
    (tmp_path / name / member).touch()
    for load in (sk.load, lambda path: sk.load_dask([path])):
        with pytest.raises(ValueError, match=r"zarr store .*anndata\.read_zarr"):
            load(tmp_path / name)


def test_files_from_cell_ranger(shared_data):
    folder = shared_data / "single-cell"
    expected = scipy.io.mmread(folder / "10x_v3/matrix.mtx.gz", spmatrix=False).toarray().T
    assert_matches(sk.load(folder / "10x_v3"), expected)
    assert_matches(sk.load(folder / "10x_v3.h5"), expected.astype(np.int32))
    one = sk.load(folder / "10x_v1.h5")
    assert (one.shape, one.nnz(), one[0, 200]) == ((12, 343), 12, 1)
    assert_matches(sk.load(folder / "10x_v1_two_genomes.h5", key="hg19_chr21"), one.to_numpy())


def test_files_from_anndata(shared_data):
    path = shared_data / "single-cell/anndata_0.7.h5ad"
    with h5py.File(path) as file:
        for key in ("X", "layers/sparse", "obsp/sparse", "raw/X"):
            arrays = (file[key][name][()] for name in ("data", "indices", "indptr"))
            expected = scipy.sparse.csr_array(tuple(arrays), tuple(file[key].attrs["shape"]))
            assert_matches(sk.load(path, key=key), expected.toarray())
        assert_matches(sk.load(path, key="layers/array"), file["layers/array"][()])
    with pytest.raises(ValueError, match="no matrix 'X', nor any other"):
        sk.load(path.with_name("anndata_0.11_no_x.h5ad"))
