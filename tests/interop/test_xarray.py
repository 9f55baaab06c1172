import numpy as np
import pytest
import xarray as xr

import sparsekit as sk
from tests.strategies import assert_matches, whole_numbers

WEIGHTS = xr.DataArray([3.0, 1.0, 2.0], {"gene": list("cab")})

SPARSE = {
    "arithmetic": lambda a: (2 * a - a * a + 1) / 4,
    "ufunc": np.abs,
    "axes by name": lambda a: a + a.T,
    "labels by name": lambda a: a[1:] * a[:-1, ::-1],
    "sel one": lambda a: a.sel(gene="b"),
    "sel lists": lambda a: a.sel(cell=[30, 10], gene=["c", "a"]),
    "sel range": lambda a: a.sel(cell=slice(20, 30)),
    "transpose": lambda a: a.transpose("gene", ...),
    "where": lambda a: a.where(a > 0),
    "concat": lambda a: xr.concat([a, a], "run"),
    "chunked": lambda a: (a.chunk(2) * a).compute(),
}
PRODUCTS = {
    "dense": lambda a: a.dot(WEIGHTS),
    "itself": lambda a: a @ a,
    "by cell": lambda a: xr.dot(a, a, dim="gene"),
    "pairs": lambda a: xr.dot(a, a.rename(cell="other"), dim="gene"),
    "weighted": lambda a: a * WEIGHTS,
    "chunked": lambda a: a.chunk(2).dot(WEIGHTS).compute(),
}
FORMS = [("csr", 0, 2), ("coo", np.nan, 2), ("coo", 0, 3), ("csr", 2, 3)]


def labelled(layout, fill, rank):
    """The same array on a sparse tensor and on an ndarray."""
    rng, shape = np.random.default_rng(0), (4, 3, 2)[:rank]
    cells = np.where(rng.random(shape) < 0.4, whole_numbers(rng, shape, float), fill)
    coords = [("cell", [10, 20, 30, 40]), ("gene", list("abc")), ("day", [1, 2])][:rank]
    x = sk.from_dense(cells, layout, fill_value=fill)
    return xr.DataArray(x, coords), xr.DataArray(cells, coords)


def assert_same(result, expected, rtol=0):
    assert result.dims == expected.dims
    assert result.coords.equals(expected.coords)
    assert_matches(result.data, expected.data, rtol)


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("name", SPARSE)
def test_a_result_stays_sparse(name, form):
    result, expected = map(SPARSE[name], labelled(*form))
    assert isinstance(result.data, sk.SparseTensor)
    assert_same(result, expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:numpy", "ignore:Degrees of freedom")
@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("name", ["sum", "mean", "std", "max", "count"])
@pytest.mark.parametrize("dim", [None, "gene"])
def test_a_reduction_skips_nan(name, dim, form):
    result, expected = (getattr(one, name)(dim) for one in labelled(*form))
    assert isinstance(result.data, sk.SparseTensor) == (result.ndim > 1)
    assert_same(result, expected, rtol=1e-15 if name == "std" else 0)


@pytest.mark.parametrize("form", [("csr", 0, 2), ("coo", 0, 2), ("coo", 0, 3)], ids=str)
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_aligns_by_name(name, form):
    assert_same(*map(PRODUCTS[name], labelled(*form)))


def test_cells_are_given_only_on_request():
    array = xr.DataArray(sk.eye(10**6, layout="csr"), dims=("i", "j"))
    assert "nnz=1000000" in repr(array)
    assert (array + array.T).mean("i")[0] == 2e-6
    assert_matches(array[:2, :2].to_numpy(), np.eye(2))


def test_the_namespace_that_xarray_needs_claims_no_standard():
    assert sk.eye(2).__array_namespace__() is np
    with pytest.raises(ValueError, match=r"2023\.12.*to_numpy"):
        sk.eye(2).__array_namespace__(api_version="2023.12")
