import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sparsekit_kernels.cpu.structure.select import take_columns
from sparsekit_kernels.cpu.structure.sort_rows import sort_rows
from sparsekit_kernels.csr import CsrMatrix, starts_of
from sparsekit_kernels.runtime import index_dtype
from tests.strategies import seeds

row_lengths = st.lists(st.sampled_from([0, 1, 2, 16, 17, 127, 128, 129, 700]), max_size=5)
widths = st.sampled_from([1, 5, 256, 257, 2**24 - 1, 2**24, 2**31 - 1, 2**56 - 1, 2**56, 2**63 - 1])


def unsorted_rows(rng, lengths, width):
    """A matrix with repeated columns, whose values number its entries; and each entry's row."""
    cols = rng.choice([0, width - 1, *rng.integers(width, size=200)], sum(lengths))
    values = np.arange(len(cols), dtype=float)
    matrix = CsrMatrix(starts_of(np.array(lengths, int)), cols.astype(index_dtype(width)), width)
    return matrix._replace(values=values), np.repeat(np.arange(len(lengths)), lengths)


@given(seeds, row_lengths, widths)
def test_rows_are_sorted_stably(both_paths, seed, lengths, width):
    matrix, rows = unsorted_rows(np.random.default_rng(seed), lengths, width)
    order = np.lexsort((matrix.indices, rows))
    expected = matrix.indices[order]
    sort_rows(matrix)
    np.testing.assert_array_equal(matrix.indices, expected)
    np.testing.assert_array_equal(matrix.values, order)


@given(seeds, row_lengths, st.sampled_from([1, 5, 300]), st.data())
def test_columns_of_unsorted_rows_with_duplicates(both_paths, seed, lengths, width, data):
    rng = np.random.default_rng(seed)
    matrix, rows = unsorted_rows(rng, lengths, width)
    order, before = rng.permutation(width), matrix.indices.copy()
    choices = [order, order[::2], np.sort(order[::2]), np.arange(width), order.repeat(2), order[:0]]
    columns = data.draw(st.sampled_from([*choices, rng.integers(width, size=width)]))
    taken = take_columns(matrix, np.ascontiguousarray(columns))
    entries, places = np.nonzero(before[:, None] == columns)
    taken_rows = np.repeat(np.arange(len(lengths)), np.diff(taken.indptr))
    found = zip(taken_rows, taken.indices, taken.values, strict=True)
    assert sorted(found) == sorted(zip(rows[entries], places, entries, strict=True))
    np.testing.assert_array_equal(matrix.indices, before)
