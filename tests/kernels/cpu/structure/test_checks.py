import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit_kernels.cpu.structure.checks import (
    Check,
    are_identical,
    coords_failure,
    first_failure,
)
from sparsekit_kernels.csr import CsrMatrix
from tests.strategies import seeds

index_dtypes = st.sampled_from(["int32", "int64", "int8", "uint8", "uint64", ">i4"])
counts = st.sampled_from([1, 2, 7, 2049, 5000])
WIDTH = 100


def spoil(rng, array, data):
    """Change one item, which is often at the edge of a block, or leave the array as it is."""
    change = data.draw(st.sampled_from(["none", "repeat", "random", -1, WIDTH]))
    at = data.draw(st.sampled_from([0, -1, 2047, 2048, 2049, rng.integers(2**20)])) % len(array)
    if change != "none":
        array[at] = {"repeat": array[at - 1], "random": rng.integers(WIDTH)}.get(change, change)


@given(seeds, counts, index_dtypes, st.booleans(), st.data())
def test_coordinates_fail_the_first_check_that_they_should(
    both_paths, seed, count, dtype, strictly, data
):
    rng, shape = np.random.default_rng(seed), (WIDTH,) * data.draw(st.integers(1, 3))
    coords = np.unique(rng.integers(WIDTH, size=(len(shape), count)), axis=1)
    spoil(rng, coords[-1], data)
    cells = list(zip(*coords.tolist(), strict=True))
    expected = None if cells == sorted(set(cells) if strictly else cells) else Check.ORDER
    if coords.min() < 0 or coords.max() >= WIDTH:
        expected = Check.RANGE
    assert coords_failure(coords.astype(dtype), shape, strictly) is expected


@given(seeds, counts, index_dtypes, st.booleans(), st.data())
def test_rows_fail_the_first_check_that_they_should(
    both_paths, seed, count, dtype, spoils_pointers, data
):
    rng = np.random.default_rng(seed)
    rows, cols = np.unique(rng.integers(WIDTH, size=(2, count)), axis=1)
    indptr = rows.searchsorted(np.arange(WIDTH + 1))
    spoil(rng, indptr[1:-1] if spoils_pointers else cols, data)
    if (np.diff(indptr) < 0).any():
        expected = Check.POINTERS
    elif cols.min() < 0 or cols.max() >= WIDTH:
        expected = Check.RANGE
    else:
        is_sorted = all((np.diff(row) > 0).all() for row in np.split(cols, indptr))
        expected = None if is_sorted else Check.ORDER
    assert first_failure(CsrMatrix(indptr, cols.astype(dtype), WIDTH), Check.ORDER) is expected


@pytest.mark.parametrize("index", [2**63, 2**64 - 1])
def test_an_index_beyond_int64_is_refused(index):
    indices, length = np.array([0, index], np.uint64), 2**63 - 1
    with pytest.raises(ValueError, match=f"is {index}"):
        sk.sparse_coo_tensor(indices[None], [1, 2], (length,))
    with pytest.raises(ValueError, match=f"is {index}"):
        sk.sparse_csr_tensor([0, 2], indices, [1, 2], (1, length))
    with pytest.raises(ValueError, match="never decrease"):
        sk.sparse_csr_tensor(np.array([0, index, 2], np.uint64), [0, 1], [1, 2], (2, 2))


@pytest.mark.parametrize("at", [0, 2047, 2048, -1])
def test_arrays_that_differ_in_one_item_are_not_identical(both_paths, at):
    a, b = np.arange(20_000), np.arange(20_000)
    assert are_identical(a, b)
    b[at] += 1
    assert not are_identical(a, b)
