import warnings
from operator import getitem

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from tests.oracles.invariants import checked_cells
from tests.strategies import (
    assert_matches,
    dense_arrays,
    seeds,
    shapes,
    sparse_with_dense,
    whole_numbers,
)

DTYPES = ["float64", "int64"]
FILLS = (0, 1, np.nan)
VAST = 2**40


def random_slice(rng, length):
    start, stop = (
        rng.choice([None, None, int(rng.integers(-length - 1, length + 2))]) for _ in "ab"
    )
    return slice(start, stop, rng.choice([None, None, None, 2, -1, -2, 10**30]))


def set_at(x, index, value):
    return x.at[index].set(value)


def add_at(x, index, value):
    return x.at[index].add(value)


def random_index(rng, shape):
    """Any kind of index, and now and then a wrong one."""
    items, axis = [], 0
    while axis < len(shape) and rng.random() < 0.9:
        length, kind = shape[axis], rng.integers(14)
        if kind < 4:
            items.append(random_slice(rng, length))
        elif kind < 6:
            items.append(int(rng.integers(-length, length + (rng.random() < 0.1 or not length))))
        elif kind < 10:
            size = [(3,), (3,), (2, 1), (1,), (2, 3), (0,), (2, 1, 1), ()][rng.integers(8)]
            items.append(rng.integers(-length, max(length, 1), size))
        elif kind < 12:
            items.append(rng.random(shape[axis : axis + rng.integers(1, 3)]) < 0.6)
            axis += items[-1].ndim - 1
        elif kind == 12:
            items.append([None, None, True, False][rng.integers(4)])
            axis -= 1
        else:
            items.append(...)
            axis += rng.integers(-1, 2)
        axis += 1
    return tuple(items)


def disguised(rng, index):
    """The index with lists, dense tensors or sparse ones for its arrays."""
    forms = [
        np.asarray,
        lambda array: array.tolist() if array.size else array,
        sk.to_tensor,
        sk.from_dense,
        lambda array: sk.from_dense(array, fill_value=1),
    ]
    return tuple(forms[rng.integers(5)](item) if np.ndim(item) else item for item in index)


@settings(max_examples=150)
@given(shapes(1, 4).flatmap(lambda shape: sparse_with_dense(shape, DTYPES, FILLS)), seeds)
def test_getitem_matches_numpy(both_paths, pair, seed):
    (x, dense), rng = pair, np.random.default_rng(seed)
    for _ in range(5):
        index = random_index(rng, x.shape)
        try:
            with warnings.catch_warnings(action="error"):
                expected = dense[index]
        except (IndexError, DeprecationWarning):  # older NumPy only warns if the result is empty
            with pytest.raises(IndexError):
                getitem(x, index)
            continue
        result = getitem(x, disguised(rng, index))
        assert_matches(result, expected)
        assert result.is_sparse() == bool(expected.ndim)
        assert result.is_sparse_csr() == (x.is_sparse_csr() and expected.ndim in (2, 3))
        assert_matches(getitem(sk.to_tensor(dense), disguised(rng, index)), expected)


@pytest.mark.parametrize("make", [sk.to_tensor, sk.from_dense])
def test_added_values_broadcast_against_a_matrix_of_positions(make):
    x, positions = make(np.zeros(3)), np.array([[0, 1], [2, 0], [1, 2]])
    assert_matches(x.at[positions].add(np.array([1.0, 10.0])), np.full(3, 11.0))


def test_numpys_at_broadcasts_rightly_into_a_dense_tensor():
    x = sk.to_tensor(np.zeros(3))
    np.add.at(x, np.array([[0, 1], [2, 0], [1, 2]]), np.array([1.0, 10.0]))
    np.negative.at(x, [0])
    assert_matches(x, np.array([-11.0, 11.0, 11.0]))


@settings(max_examples=150)
@given(shapes().flatmap(lambda shape: sparse_with_dense(shape, DTYPES, FILLS)), seeds)
def test_set_and_add_match_numpy(both_paths, pair, seed):
    (x, dense), rng = pair, np.random.default_rng(seed)
    for _ in range(3):
        index = random_index(rng, x.shape)
        try:
            with warnings.catch_warnings(action="error"):
                shape = dense[index].shape
        except (IndexError, DeprecationWarning):  # old NumPy only warns, if the result is empty
            continue
        own = [length if rng.random() < 0.7 else 1 for length in shape[rng.integers(3) :]]
        value = whole_numbers(rng, own, x.dtype) if rng.random() < 0.8 else np.array(x.fill_value)
        is_sparse = value.ndim and rng.random() < 0.5
        given = sk.from_dense(value, fill_value=rng.integers(2)) if is_sparse else value

        written, summed = dense.copy(), dense.copy()
        cells = np.arange(dense.size).reshape(dense.shape)[index]
        for cell, one in zip(cells.flat, np.broadcast_to(value, shape).flat, strict=True):
            written.flat[cell] = one
            summed.flat[cell] += one
        for tensor in (x, sk.to_tensor(dense)):
            assert_matches(set_at(tensor, disguised(rng, index), given), written)
            assert_matches(add_at(tensor, disguised(rng, index), given), summed)
            assert_matches(tensor.to_numpy(), dense)


@given(shapes(1, 3).flatmap(lambda shape: sparse_with_dense(shape, DTYPES, FILLS)), seeds)
def test_updates_of_stored_cells_keep_the_entries(both_paths, pair, seed):
    (x, dense), rng = pair, np.random.default_rng(seed)
    stored = np.argwhere(checked_cells(x)[1])
    index = tuple(rng.choice(stored, (2, 3)).T) if len(stored) else np.zeros(x.shape, bool)
    value = rng.integers(2, 9, dense[index].shape[-1:])
    written, summed = dense.copy(), dense.copy()
    written[index] = value
    np.add.at(summed, index, np.broadcast_to(value, dense[index].shape).copy())
    for update, expected in ((set_at, written), (add_at, summed)):
        result = update(x, index, value)
        assert_matches(result, expected)
        assert_matches(np.argwhere(checked_cells(result)[1]), stored)
    assert_matches(x.to_numpy(), dense)


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_one_update_may_change_add_and_remove_entries(layout):
    x = sk.from_dense([[1, 2, 0], [0, 3, 0], [4, 0, 0]], layout)
    result = x.at[[0, 1, 2, 0], [0, 1, 2, 0]].set([0, 0, 6, 5]).to_sparse_coo()
    assert_matches(result.indices(), [[0, 0, 2, 2], [0, 1, 0, 2]])
    assert_matches(result.values(), [5, 2, 4, 6])


@given(st.data())
def test_masked_fill_matches_numpy_and_stays_sparse(data):
    x, dense = data.draw(sparse_with_dense(dtypes=DTYPES, fills=FILLS))
    shape = [data.draw(st.sampled_from([n, 1])) for n in x.shape[data.draw(st.integers(0, 1)) :]]
    mask = plain = data.draw(dense_arrays(shape, [bool]))
    if shape and data.draw(st.booleans()):
        mask, plain = data.draw(sparse_with_dense(shape, [bool], (0, 1)))
    value = data.draw(st.sampled_from([0, 1, 7]))
    result = sk.masked_fill(x, mask, value)
    assert result.layout == x.layout
    assert_matches(result, np.where(plain, value, dense))
    assert_matches(sk.masked_fill(dense, mask, value), np.where(plain, value, dense))


@pytest.mark.parametrize("dtype", ["bool", "float16", "float64", "complex128"])
@pytest.mark.parametrize("density", [0.02, 0.7])
def test_rows_and_columns_of_a_larger_matrix(both_paths, dtype, density):
    rng = np.random.default_rng(0)
    dense = whole_numbers(rng, (150, 120), dtype) * (rng.random((150, 120)) < density)
    x, some = sk.from_dense(dense, "csr"), rng.permutation(120)[:70]
    for picks in (slice(20, 90), slice(None, None, -3), some, np.sort(some), some // 2, 119):
        assert_matches(getitem(x, picks), dense[picks])
        assert_matches(getitem(x, (..., picks)), dense[..., picks])
        assert_matches(getitem(x, (picks, picks)), dense[picks, picks])


@pytest.mark.parametrize("convert", [sk.from_dense, sk.to_tensor])
def test_named_forms(convert):
    dense = np.arange(24).reshape(2, 3, 4) % 5
    x = convert(dense)
    assert_matches(sk.slice(x, [-1, 1], [-3, 2], [99, 1]), dense[:, 2:1, -3:])
    assert_matches(sk.slice(x, sk.to_tensor([2]), [1], [-1]), dense[..., 1:-1])
    assert_matches(sk.select(x, -2, -1), dense[:, -1])
    assert_matches(sk.index_select(x, [[3, 0], [0, -1]], 2), dense.take([[3, 0], [0, -1]], 2))
    assert_matches(sk.index_select(x, [], 1), dense[:, :0])


def test_dense_results_are_views_and_indices_do_not_decide_their_type():
    dense = np.arange(6.0).reshape(2, 3)
    assert np.shares_memory(getitem(sk.DenseTensor(dense), (1, slice(2))).numpy(), dense)
    assert type(sk.index_select(dense, sk.to_tensor([0]))) is np.ndarray
    assert type(getitem(sk.from_dense(dense), (np.array(1), np.array(2)))) is sk.DenseTensor


def test_vast_shapes_cost_only_their_entries():
    x = sk.sparse_coo_tensor([[0, 5, VAST - 1], [7, 5, VAST - 1]], [1.0, 2.0, 3.0], (VAST, VAST))
    flipped = getitem(x, (slice(None, None, -1), None, slice(1, None, 2)))
    assert flipped.shape == (VAST, 1, VAST // 2)
    assert flipped.indices().tolist() == [[0, VAST - 6, VAST - 1], [0] * 3, [VAST // 2 - 1, 2, 3]]
    assert getitem(x, x > 1).to_numpy().tolist() == [2, 3]
    assert getitem(x, (-1, -1)).item() == 3
    many = np.arange(10**5)
    assert getitem(x, np.ix_(many, many)).values().tolist() == [1, 2]
    assert set_at(x, np.ix_(many, many), 0).values().tolist() == [3]
    assert set_at(x, slice(1, None), 0).values().tolist() == [1]
    assert set_at(x, x == 0, 9).fill_value == 9
    assert add_at(x, ..., x).values().tolist() == [2, 4, 6]
    with pytest.raises(MemoryError):
        set_at(x, 0, 1)


@pytest.mark.parametrize("spacing", [1, VAST])
@pytest.mark.parametrize("shape", [(300,), (20, 90), (4, 5, 60)])
def test_listed_cells(both_paths, rng, shape, spacing):
    dense = rng.integers(1, 99, shape) * (rng.random(shape) < rng.random((*shape[:-1], 1)))
    dense[1] = 0
    spread = [length * spacing for length in shape]
    x = sk.sparse_coo_tensor(np.argwhere(dense).T * spacing, dense[dense != 0], spread)
    cells = np.array([rng.integers(-length, length, (50, 40)) for length in shape])
    assert_matches(x[tuple(cells * spacing)], dense[tuple(cells)])
    crossed = [axis[:, :1] if at == 1 else axis for at, axis in enumerate(cells)]
    assert_matches(x[tuple(axis * spacing for axis in crossed)], dense[tuple(crossed)])
    for cell in cells[:, 0].T:
        assert_matches(x[tuple(cell * spacing)], dense[tuple(cell)])


def test_a_mask_that_is_mostly_true_is_not_spelled_out():
    x = sk.sparse_coo_tensor([[0, 1], [7, 5]], [-1.0, 2.0], (10**9, 10**9))
    result = getitem(x, x >= 0)
    assert (result.shape, result.indices().tolist()) == ((10**18 - 1,), [[10**9 + 4]])


def test_untouched_dense_blocks_stay_blocks():
    x = sk.sparse_coo_tensor([[0, 2]], np.ones((2, 3)), (4, 3))
    assert getitem(x, [2, 1]).dense_dim() == set_at(x, 0, 0).dense_dim() == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: getitem(x, (0, 3)), IndexError, r"3 .* \(2, 3\)"),
        (lambda x: getitem(x, [0, -3]), IndexError, r"-3 .* \(2, 3\)"),
        (lambda x: getitem(x, 10**30), IndexError, "getitem"),
        (lambda x: getitem(x, (0, 0, 0)), IndexError, "too many"),
        (lambda x: getitem(x, 1.0), IndexError, "integer"),
        (lambda x: getitem(x, np.timedelta64(1)), IndexError, "integer"),
        (lambda x: getitem(x, (0, slice(np.array([1, 2]), None))), TypeError, "integer"),
        (lambda x: getitem(x, "a"), IndexError, "integer"),
        (lambda x: getitem(x, [True]), IndexError, r"\(2, 3\)"),
        (lambda x: getitem(x, ([0, 1], [0, 1, 2])), IndexError, "broadcast"),
        (lambda x: getitem(x, slice(None, None, 0)), ValueError, "zero"),
        (lambda x: sk.select(x, 2, 0), np.exceptions.AxisError, r"\(2, 3\)"),
        (lambda x: sk.select(x, 0, [0]), TypeError, "must be an integer"),
        (lambda x: sk.index_select(x, [True, False]), TypeError, "integers"),
        (lambda x: sk.slice(x, [0], [0, 1], [1]), ValueError, "equally many"),
        (lambda x: sk.masked_fill(x, [1, 0, 1], 0), TypeError, "bool"),
        (lambda x: sk.masked_fill(x, [[[True]]], 0), ValueError, "broadcast"),
        (lambda x: set_at(x, 0, [1, 2]), ValueError, r"\(2,\)"),
        (lambda x: set_at(x, 0, 300), ValueError, "300"),
        (lambda x: set_at(x, 0, np.nan), ValueError, "NaN"),
        (lambda x: add_at(x, 0, 1j), TypeError, "complex"),
    ],
)
@pytest.mark.parametrize("convert", [sk.from_dense, sk.to_tensor])
def test_bad_input(convert, call, error, message):
    with pytest.raises(error, match=message):
        call(convert(np.eye(2, 3, dtype=np.int8)))


@pytest.mark.parametrize("convert", [sk.from_dense, sk.to_tensor])
def test_assigned_lists_neither_wrap_nor_round(convert):
    largest = 2**64 - 1
    x = convert(np.zeros(2, np.uint64))
    assert x.at[:].set([largest, 1]).to_numpy().tolist() == [largest, 1]
    for value in ([-1, 0], (2**64, 0), [np.nan, 0]):
        with pytest.raises((ValueError, TypeError), match=r"at\[\]\.set"):
            x.at[:].set(value)
    with pytest.raises(ValueError, match="300"):
        convert(np.zeros((1, 1), np.int8)).at[0].set([300])
    with pytest.raises(TypeError, match="complex"):
        x.at[:].set([1j, 0])


@pytest.mark.parametrize("convert", [sk.from_dense, sk.to_tensor])
def test_adding_signed_to_unsigned_integers_is_exact(convert):
    x = convert(np.array([2**64 - 1, 2**60 + 1], np.uint64))
    assert x.at[[0, 1, 1]].add([-1, 1, 1]).to_numpy().tolist() == [2**64 - 2, 2**60 + 3]


@pytest.mark.parametrize("convert", [sk.from_dense, sk.to_tensor])
@pytest.mark.parametrize("update", [set_at, add_at])
def test_updates_show_the_shapes(convert, update):
    x = convert(np.eye(2, 3))
    with pytest.raises(IndexError, match=r"\(2, 3\)"):
        update(x, (5, 0), 1)
    with pytest.raises(ValueError, match=r"\(2,\)"):
        update(x, 0, [1, 2])


@given(st.data())
def test_a_sparse_mask_of_the_whole_shape(data):
    x, dense = data.draw(sparse_with_dense(dtypes=["float64"], fills=(0, 1, np.nan)))
    other, cells = data.draw(sparse_with_dense(x.shape, ["float64"]))
    assert_matches(x[other > 1], dense[cells > 1])
    assert_matches(x[x > 1], dense[dense > 1])


@pytest.mark.parametrize("value", [[5, 6], (5, 6), [[5, 6]]])
def test_gradient_beside_an_assigned_list(value):
    x = sk.to_tensor(np.ones((2, 2)), stop_gradient=False)
    x.at[:1].set(value).sum().backward()
    assert_matches(x.grad, [[0.0, 0], [1, 1]])
