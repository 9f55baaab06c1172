"""SciPy's names on our tensors: each works as it does there, or its error gives our spelling."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from hypothesis import given
from sklearn.utils import extmath, safe_mask

import sparsekit as sk
from sparsekit.support.scipy_spellings import ATTRIBUTES, FUNCTIONS
from tests.memory import peak_bytes
from tests.strategies import assert_matches, shapes, sparse_with_dense

CELLS = np.array([[0.0, 2.0, -1.0], [3.0, 5.0, 0.0], [0.0, 0.0, 0.0], [0.5, 4.0, 0.0]])
FORMATS = ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"]
layouts = pytest.mark.parametrize("layout", ["coo", "csr"])


def test_nnz_is_a_number_and_a_method():
    a = sk.from_dense(CELLS)
    assert (a.nnz, a.nnz(), sk.COOTensor.nnz(a), a.nnz / 2, f"{a.nnz:d}") == (6, 6, 6, 3, "6")
    assert (repr(a.nnz), json.dumps(a.nnz), np.zeros(a.nnz).shape) == ("6", "6", (6,))
    assert type(a.nnz()) is type(pickle.loads(pickle.dumps(a.nnz))) is int
    assert not sk.zeros(3).nnz


@pytest.mark.parametrize(
    ("layout", "shape", "names"),
    [
        ("csr", (4, 3), "data indices indptr"),
        *[("coo", shape, "data row col coords") for shape in [(12,), (4, 3), (2, 2, 3)]],
    ],
)
def test_the_arrays_are_scipys_and_read_only(layout, shape, names):
    cells = CELLS.reshape(shape)
    a, m = sk.from_dense(cells, layout), getattr(scipy.sparse, f"{layout}_array")(cells)
    for name in names.split():
        np.testing.assert_array_equal(getattr(a, name), getattr(m, name))
        for array in a.coords if name == "coords" else [getattr(a, name)]:
            assert type(array) is np.ndarray
            assert not array.flags.writeable
    with pytest.raises(AttributeError, match="with_values"):
        a.data = m.data


@layouts
def test_the_arrays_are_not_copied(layout):
    a = sk.eye(50_000, layout=layout)
    names = ["indices", "indptr"] if layout == "csr" else ["row", "col", "coords"]
    read = [getattr(a, name) for name in ["data", *names]]
    assert peak_bytes(lambda: [getattr(a, name) for name in ["data", *names]]) < 10_000
    assert len(read[0]) == a.nnz


def test_coo_lists_its_entries_as_given():
    a = sk.sparse_coo_tensor([[1, 0, 1], [2, 0, 2]], [1, 2, 3])
    np.testing.assert_array_equal([a.row, a.col, a.data], [[1, 0, 1], [2, 0, 2], [1, 2, 3]])


def test_a_batch_is_one_tall_matrix():
    a = sk.from_dense(CELLS.reshape(2, 2, 3), "csr")
    assert_matches(scipy.sparse.csr_array((a.data, a.indices, a.indptr)).toarray(), CELLS)


def test_whole_rows_have_no_columns():
    a = sk.to_tensor(CELLS).to_sparse_coo(1)
    assert_matches(a.data, CELLS[a.coords])
    assert not hasattr(a, "row")
    assert not hasattr(a, "col")


@given(shapes(2, 2).flatmap(lambda shape: sparse_with_dense(shape, ["float64", "int8"])))
def test_conversions_give_scipys_arrays_to_edit(pair):
    a, cells = pair
    for name in ("csr", "csc", "coo"):
        m = getattr(a, f"to{name}")()
        assert type(m) is getattr(scipy.sparse, f"{name}_array")
        assert_matches(m.toarray(), cells)
        m.data[:] = 0
        m.eliminate_zeros()
    assert_matches(a.toarray(), cells)
    assert_matches(a.toarray("F"), cells)
    assert a.toarray("F").flags.f_contiguous
    assert_matches(a.trace(1), cells.trace(1))
    assert_matches(a.flatten(), cells.flatten())


def test_conversions_of_other_ranks_and_fills():
    assert_matches(sk.from_dense(CELLS[0]).tocsr().toarray(), CELLS[0])
    cube = sk.from_dense(CELLS.reshape(2, 2, 3), "csr")
    assert_matches(cube.tocoo().toarray(), CELLS.reshape(2, 2, 3))
    for name in ("tocsr", "tocsc"):
        with pytest.raises(ValueError, match=rf"^{name}: .*tocoo\(\)"):
            getattr(cube, name)()
    for name in ("tocsr", "tocsc", "tocoo"):
        with pytest.raises(ValueError, match=rf"^{name}: .*with_fill"):
            getattr(sk.eye(2) + 1, name)()


def test_flatten_copies_a_dense_tensor():
    x = sk.to_tensor(CELLS)
    x.flatten()[:] = 0
    assert_matches(x, CELLS)


@layouts
def test_every_attribute_of_scipys_is_there_or_names_ours(layout):
    a = sk.from_dense(CELLS, layout)
    kinds = [f"{name}_{kind}" for name in FORMATS for kind in ("array", "matrix")]
    names = {name for kind in kinds for name in dir(getattr(scipy.sparse, kind)(CELLS))}
    for name in (one for one in names if not one.startswith("_") and not hasattr(a, one)):
        with pytest.raises(AttributeError, match=rf"for SciPy's .*`a\.{name}\b.*, use "):
            getattr(a, name)
    with pytest.raises(AttributeError, match=r"Tensor' object has no attribute 'dat'$"):
        _ = a.dat


@pytest.mark.parametrize("name", ["csr_matrix", "coo_array", "hstack", "issparse", "bmat", "find"])
def test_scipys_functions_name_ours(name):
    with pytest.raises(AttributeError, match=f"for SciPy's .*`{name}.*, use "):
        getattr(sk, name)


def test_the_advice_names_what_exists():
    owners = {"sk": [sk], "np": [np], "a": [sk.COOTensor, sk.CSRTensor]}
    for advice in (*ATTRIBUTES.values(), *FUNCTIONS.values()):
        for owner, name in re.findall(r"\b(sk|np|a)\.(\w+)", advice):
            assert any(hasattr(one, name) for one in owners[owner]), advice


@layouts
def test_libraries_that_look_for_scipys_names_get_right_answers(layout):
    a = sk.from_dense(CELLS, layout)
    assert extmath.density(a) == 0.5
    assert_matches(a[safe_mask(a, CELLS[:, 0] > 0)], CELLS[CELLS[:, 0] > 0])
    frame = pd.DataFrame.sparse.from_spmatrix(a).fillna(0)
    np.testing.assert_array_equal(frame.to_numpy(), CELLS)
    labelled = xr.DataArray(CELLS, [("i", list("abcd")), ("j", list("xyz"))])
    assert_matches((labelled * a).data, CELLS * CELLS)
    assert_matches((a * labelled).data, CELLS * CELLS)


def test_one_number_serves_for_every_value():
    assert_matches(sk.sparse_coo_tensor([[0, 2, 2]], 1).coalesce(), np.array([1, 0, 2]))
    assert_matches(sk.sparse_coo_tensor([[]], True, (2,)), np.zeros(2, bool))
    a = sk.sparse_csr_tensor([0, 1, 3], [1, 0, 0], 2, dtype="float32")
    assert_matches(a, np.array([[0, 2], [4, 0]], "float32"))
    assert_matches(a.with_values(True), np.array([[False, True], [True, False]]))


def test_one_number_collects_the_gradient_of_every_entry():
    weight = sk.to_tensor(2.0, stop_gradient=False)
    sk.sparse_coo_tensor([[0, 2, 2]], weight).sum().backward()
    sk.sparse_csr_tensor([0, 1, 3], [1, 0, 0], weight).sum().backward()
    sk.eye(4).with_values(weight).sum().backward()
    assert weight.grad.item() == 10


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([CELLS, CELLS], "list of rows"),
        ([[CELLS], [CELLS, None]], "put None"),
        ([[None]], "at least one block"),
        ([[CELLS, CELLS[0]]], r"blocks\[0\]\[1\] must be a matrix"),
        ([[CELLS, CELLS.T]], r"blocks\[0\]\[1\] .* row has 4 rows"),
        ([[CELLS, None], [CELLS.T, CELLS.T]], r"blocks\[1\]\[0\] .* column has 3 columns"),
    ],
)
def test_block_array_names_the_block_at_fault(blocks, message):
    with pytest.raises((TypeError, ValueError), match=f"^block_array: .*{message}"):
        sk.block_array(blocks)


def test_dense_and_scipy_operands_give_scipys_results():
    square, m = CELLS[:3], scipy.sparse.csr_array(CELLS[1:])
    blocks = np.empty((2, 2), object)
    blocks[0, 1], blocks[1, 0] = square, m
    assert_matches(sk.block_array(blocks), scipy.sparse.block_array(blocks).toarray())
    assert sk.block_array([[square]]).is_sparse_coo()
    assert_matches(sk.kronsum(square, m), scipy.sparse.kronsum(square, m).toarray())
    edited = m.copy()
    edited.setdiag([7, 8, 9], -1)
    assert_matches(sk.set_diagonal(m, [7, 8, 9], -1), edited.toarray())
    assert_matches(sk.set_diagonal(CELLS[1:], [7, 8, 9], -1), edited.toarray())
