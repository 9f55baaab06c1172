"""Statistics by group, ranks and covariances, against dense NumPy and `scipy.stats`."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.memory import peak_bytes

FORMS = {
    "coo": lambda cells, fill: sk.from_dense(cells, fill_value=fill),
    "transposed": lambda cells, fill: sk.from_dense(cells.T.copy(), fill_value=fill).T,
    "hybrid": lambda cells, fill: sk.to_tensor(cells).to_sparse_coo(1),
    "dense": lambda cells, fill: cells,
}
shapes = st.lists(st.integers(0, 7), min_size=1, max_size=3).map(tuple)


def cells_of(seed, shape, dtype, fill=0):
    """Return small whole numbers with many ties, half of them ``fill``, and a few special ones."""
    rng = np.random.default_rng(seed)
    cells = np.where(rng.random(shape) < 0.5, rng.integers(-3, 9, shape), fill).astype(dtype)
    if cells.dtype.kind == "f" and seed % 4 == 0:
        cells = np.where(rng.random(shape) < 0.1, rng.choice([np.nan, np.inf, -0.0]), cells)
    return (cells + 1j * np.roll(cells, 1) if dtype == "D" else cells).astype(dtype)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "min", "max", "count_nonzero"])
@given(st.integers(0, 999), shapes, st.sampled_from(["d", "f", "q"]), st.sampled_from([*FORMS]))
def test_group_reduce_is_numpys_on_each_group(both_paths, name, seed, shape, dtype, form):
    axis, fill = seed % len(shape), 2 * (seed % 3 == 0)
    cells = cells_of(seed, shape, dtype, fill)
    labels = np.random.default_rng(seed).integers(-1, 3, shape[axis])
    options = {"ddof": seed % 2} if name in ("var", "std") else {}
    parts = [cells.compress(labels == one, axis) for one in range(labels.max(initial=-1) + 1)]
    x = FORMS[form](cells, fill)
    if name in ("min", "max") and not all(part.shape[axis] for part in parts):
        with pytest.raises(ValueError, match="has the label"):
            sk.group_reduce(x, labels, name, axis=axis)
        return
    found = np.asarray(sk.group_reduce(x, labels, name, axis=axis, **options))
    assert found.shape == (*shape[:axis], len(parts), *shape[axis + 1 :])
    with warnings.catch_warnings(action="ignore"):
        for label, part in enumerate(parts):
            expected = np.asarray(getattr(np, name)(part, axis=axis, **options))
            assert found.dtype == expected.dtype
            np.testing.assert_allclose(found.take(label, axis), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "name"), [("D", "var"), ("D", "mean"), ("?", "sum"), ("e", "max")]
)
def test_group_reduce_takes_other_dtypes(dtype, name):
    cells, labels = cells_of(1, (6, 4), dtype), np.arange(6) % 2
    expected = np.array([getattr(np, name)(cells[one::2], axis=0) for one in range(2)])
    found = sk.group_reduce(sk.from_dense(cells), labels, name).numpy()
    np.testing.assert_allclose(found, expected, strict=True)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("order", "CF")
def test_a_dense_matrix_is_grouped_without_a_copy(axis, order):
    rng = np.random.default_rng(0)
    cells = np.asarray(rng.integers(9, size=(3000, 200)).swapaxes(0, axis), float, order)
    labels = rng.integers(-1, 5, 3000)
    expected = np.stack([cells.compress(labels == one, axis).sum(axis) for one in range(5)], axis)
    np.testing.assert_array_equal(sk.group_reduce(cells, labels, axis=axis), expected)
    assert peak_bytes(lambda: sk.group_reduce(cells, labels, axis=axis)) < cells.nbytes / 4


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array, sp.coo_matrix])
def test_a_large_mean_does_not_swamp_a_groups_variance(kind):
    spread = np.random.default_rng(0).standard_normal((400, 3))
    found = sk.group_reduce(kind(1e9 + spread), np.arange(400) % 2, "var", ddof=1)
    np.testing.assert_allclose(found, [spread[at::2].var(0, ddof=1) for at in range(2)], rtol=1e-6)


@pytest.mark.parametrize(
    ("groups", "error", "message"),
    [
        ([0, 1], ValueError, "each of the 3 indices"),
        ([[0, 1, 2]], ValueError, r"has shape \(1, 3\)"),
        ([0, -2, 1], ValueError, r"groups\[1\] is -2"),
        (np.array([0, 2**64 - 1, 1], np.uint64), ValueError, r"groups\[1\] is 1844"),
        ([0.0, 1.0, np.nan], TypeError, "not float64"),
        (["a", "b", "a"], TypeError, "np.unique"),
        ([0, 1, 2**60], MemoryError, "needs"),
    ],
)
def test_wrong_labels_are_named(groups, error, message):
    with pytest.raises(error, match=message):
        sk.group_reduce(sk.eye(3), groups)


def test_only_sums_and_means_of_groups_are_recorded():
    x = sk.to_tensor(np.ones((2, 2)), stop_gradient=False)
    with pytest.raises(ValueError, match="'max' has no gradient"):
        sk.group_reduce(x, [0, 0], "max")


@given(st.integers(0, 999), shapes, st.sampled_from("dfqQ?"), st.sampled_from([*FORMS][:3]))
def test_ranks_are_scipys(both_paths, seed, shape, dtype, form):
    axis, fill = seed % len(shape), 1 * (seed % 3 == 0)
    cells = cells_of(seed, shape, dtype, fill)
    x = FORMS[form](cells, np.dtype(dtype).type(fill))
    ranks, offsets = sk.rankdata(x, axis)
    assert offsets.shape == (*shape[:axis], 1, *shape[axis + 1 :])
    assert form == "hybrid" or np.array_equal(ranks.indices(), x.indices())
    if cells.size:
        expected = scipy.stats.rankdata(cells, axis=axis)
        np.testing.assert_array_equal(ranks.to_numpy() + offsets.numpy(), expected)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_long_fibres_of_any_size_and_sign_are_ranked(scale):
    rng = np.random.default_rng(0)
    cells = rng.standard_normal((700, 3)).round(2) * (rng.random((700, 3)) < 0.6) * scale
    ranks, offsets = sk.rankdata(sp.csr_array(cells))
    np.testing.assert_array_equal(ranks.to_numpy() + offsets, scipy.stats.rankdata(cells, axis=0))


@given(st.integers(0, 999), st.booleans(), st.sampled_from("dqD"), st.sampled_from([0, 1e9]))
def test_covariances_and_correlations_are_numpys(seed, rowvar, dtype, origin):
    fill = 2 * (seed % 3 == 0)
    cells, more = (cells_of(seed + at, (5, 6), dtype, fill) for at in (0, 1))
    cells[0] += int(origin)
    cells[:, 0] += int(origin)
    given = [cells, more][: 1 + seed % 2]
    ours = [sk.from_dense(cells, fill_value=fill), more][: len(given)]
    with np.errstate(all="ignore"):
        deviations = np.sqrt(np.abs(np.cov(*given, rowvar=rowvar).diagonal()))
        scales = np.nan_to_num(np.outer(deviations, deviations)) + 1
        for function, scale in [(np.cov, scales), (np.corrcoef, 1)]:
            found, expected = function(*ours, rowvar=rowvar), function(*given, rowvar=rowvar)
            np.testing.assert_allclose(found / scale, expected / scale, atol=1e-6)


def test_the_covariance_of_a_vector_is_a_number():
    assert np.cov(sk.from_dense([0.0, 2.0, 4.0]), bias=True) == pytest.approx(8 / 3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(5, 4), (5, 4, 3)])
def test_topk_runs_along_any_axis(form, shape):
    cells = np.random.default_rng(0).random(shape) + 1
    x = sk.to_tensor(FORMS[form](cells, 0), stop_gradient=False)
    order = np.argsort(-cells, 0)[:2]
    is_kept = cells >= np.sort(cells, 0)[-2]
    values, indices = sk.topk(x, 2, axis=0, ranked=True)
    np.testing.assert_array_equal(indices, order)
    kept = sk.topk(x, 2, 0)
    np.testing.assert_array_equal(kept.detach().to_numpy(), cells * is_kept)
    ((values * values).sum() + kept.sum()).backward()
    np.testing.assert_allclose(x.grad.to_numpy(), (2 * cells + 1) * is_kept)
