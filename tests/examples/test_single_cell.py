import numpy as np
import pytest

import sparsekit as sk
from examples import single_cell


def assert_agrees(counts, leading, **options):
    """Scores past the ``leading`` ones belong to singular values too close to tell apart."""
    pytest.importorskip("sklearn")
    genes, values, scores = single_cell.run(counts, **options)
    their_genes, their_values, theirs = single_cell.run_with_scipy(counts.to_scipy(), **options)
    np.testing.assert_array_equal(genes, their_genes)
    np.testing.assert_allclose(values, their_values, rtol=1e-4)
    cosines = (scores * theirs).sum(axis=0) / (values * their_values)
    np.testing.assert_allclose(np.abs(cosines[:leading]), 1, atol=1e-4)


def test_generated_cells_agree_with_scikit_learn():
    assert_agrees(single_cell.generate(4000, 300, 4), leading=3, genes=500, components=3)


def test_real_cells_agree_with_scikit_learn(shared_data):
    counts = sk.load(shared_data / "matrices/visium_mouse.mtx.gz").to_sparse_csr()
    assert_agrees(counts, leading=5)


def test_a_file_with_an_empty_cell_is_read(tmp_path, capsys):
    counts = single_cell.generate(300, 40).at[:, 0].set(0)
    sk.save(tmp_path / "counts.mtx", counts)
    single_cell.main(tmp_path / "counts.mtx")
    report = capsys.readouterr().out
    assert report.startswith("40 cells, 300 genes kept")
    assert "nan" not in report


def test_the_clusters_are_the_simulated_types():
    points = np.random.default_rng(0).standard_normal((90, 2)) + 20 * (np.arange(90) % 3)[:, None]
    labels = single_cell.cluster(points, 3)
    assert len({*zip(labels, np.arange(90) % 3, strict=True)}) == len({*labels}) == 3


@pytest.mark.filterwarnings("ignore")
def test_scanpy_finds_the_same_markers():
    sc = pytest.importorskip("scanpy")
    counts, labels = single_cell.generate(500, 200, 4), np.arange(200) % 3
    scores, means = single_cell.markers(single_cell.normalised(counts), labels)
    cells = sc.AnnData(
        counts.T.astype(float).to_scipy(matrix=True), {"cluster": labels.astype(str)}
    )
    sc.pp.normalize_total(cells, target_sum=single_cell.DEPTH)
    sc.pp.log1p(cells)
    sc.tl.rank_genes_groups(cells, "cluster", method="wilcoxon")
    for label in range(3):
        table = sc.get.rank_genes_groups_df(cells, str(label))
        # Levels that are equal but for rounding tie in one and not in the other.
        np.testing.assert_allclose(scores[table.names.astype(int), label], table.scores, atol=0.02)
    np.testing.assert_allclose(means.T, sc.get.aggregate(cells, "cluster", "mean").layers["mean"])
