import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import DTYPES, assert_matches, dense_arrays, shapes, sparse_with_dense

INDEX_DTYPES = [*"bBhHiIqQ", ">i2", ">i4", ">u8"]


def test_coo_keeps_its_entries_as_given_and_means_their_sum():
    x = sk.sparse_coo_tensor([[1, 0, 1], [2, 1, 2]], [9.0, 0.0, 16.0])
    assert (x.shape, x.nnz(), x.is_coalesced(), x.layout) == ((2, 3), 3, False, "coo")
    assert_matches(x.to_dense(), [[0.0, 0, 0], [0, 0, 25]])
    assert_matches(x.indices(), [[1, 0, 1], [2, 1, 2]])
    assert_matches(x.values(), [9.0, 0, 16])


@pytest.mark.parametrize(
    ("indices", "is_coalesced"),
    [
        ([[0, 0, 1], [0, 2, 1]], True),
        ([[0, 0, 1], [2, 0, 1]], False),
        ([[0, 1, 1], [0, 1, 1]], False),
    ],
)
def test_is_coalesced_tells_the_truth(indices, is_coalesced):
    assert sk.sparse_coo_tensor(indices, [1, 2, 3]).is_coalesced() is is_coalesced


def test_disorder_at_the_end_of_a_long_list_is_noticed():
    assert not sk.sparse_coo_tensor([[*range(500), 499]], np.ones(501)).is_coalesced()


def test_hybrid_shape_is_inferred_from_indices_and_blocks():
    x = sk.sparse_coo_tensor([[3, 0]], np.ones((2, 5, 2)))
    assert (x.shape, x.sparse_dim(), x.dense_dim(), x.nnz()) == ((4, 5, 2), 1, 2, 2)


def test_no_entries():
    assert sk.sparse_coo_tensor([[], []], []).shape == (0, 0)
    assert_matches(sk.sparse_coo_tensor([[], []], [], (2, 3)), np.zeros((2, 3)))
    assert_matches(sk.sparse_csr_tensor([0, 0, 0], [], [], (2, 3)), np.zeros((2, 3)))
    assert_matches(sk.sparse_csr_tensor([0], [], []), np.zeros((0, 0)))
    assert_matches(sk.sparse_csr_tensor([], [], [], (0, 2, 3)), np.zeros((0, 2, 3)))


def test_csr_is_sorted_and_summed():
    x = sk.sparse_csr_tensor([0, 5, 6], [3, 0, 2, 1, 0, 0], [4, 1, 3, 2, 10, 7])
    assert_matches(x, [[11, 2, 3, 4], [7, 0, 0, 0]])
    assert_matches(x.crows(), [0, 4, 5])
    assert_matches(x.cols(), [0, 1, 2, 3, 0])


@pytest.mark.parametrize(
    ("crows", "count", "leading"),
    [
        ([0, 1, 2, 0, 0, 0, 0, 1, 3], 5, (3, 2)),
        ([0, 0, 0, 0, 1, 2, 0, 1, 1], 3, (3, 2)),
        ([0, 1, 2, 0, 0, 0], 2, (2, 2)),
        ([0, 2, 0, 0, 0, 0, 0, 1], 3, (4, 1)),
        ([0, 0, 0, 0, 1, 2], 2, (5,)),
    ],
)
def test_csr_batches_are_inferred_across_empty_ones(crows, count, leading):
    x = sk.sparse_csr_tensor(crows, range(count), np.ones(count))
    assert x.shape == (*leading, count)
    assert_matches(x.crows(), crows)


@given(shapes(2, 3).flatmap(lambda shape: sparse_with_dense(shape, layouts=["csr"])))
def test_csr_accessors_rebuild_the_tensor(pair):
    x, dense = pair
    assert_matches(sk.sparse_csr_tensor(x.crows(), x.cols(), x.values(), x.shape), dense)


def test_batched_pointers_may_add_up_past_their_dtype():
    cols = np.tile(np.arange(100, dtype=np.int8), 3)
    x = sk.sparse_csr_tensor(np.int8([0, 100] * 3), cols, np.arange(300))
    assert_matches(x, np.arange(300).reshape(3, 1, 100))


@pytest.mark.parametrize("dtype", INDEX_DTYPES)
def test_any_index_dtype_is_taken_and_only_int32_is_kept(dtype):
    kept = np.int32 if np.dtype(dtype).name == "int32" else np.int64
    coo = sk.sparse_coo_tensor(np.array([[1, 0], [127, 2]], dtype), [5, 6], (2, 300))
    csr = sk.sparse_csr_tensor(
        np.array([0, 1, 2], dtype), np.array([2, 127], dtype), [6, 5], (2, 300)
    )
    assert_matches(coo.indices(), kept([[1, 0], [127, 2]]))
    assert_matches(csr.crows(), kept([0, 1, 2]))
    assert_matches(csr.cols(), kept([2, 127]))
    assert_matches(csr, coo.to_numpy())
    assert coo.T.indices().dtype == coo.to_sparse_csr().cols().dtype == kept


def test_int32_gives_way_where_the_shape_does_not_fit():
    one = np.int32([[1]])
    assert sk.sparse_coo_tensor(one, [1], [2**31]).indices().dtype == np.int32
    assert sk.sparse_coo_tensor(one, [1], [2**31 + 1]).indices().dtype == np.int64


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_values_keep_their_dtype_in_native_byte_order(dtype):
    values = np.array([1, 0, 1], dtype.newbyteorder())[::2]
    expected = np.array([[1, 0, 1]], dtype)
    assert_matches(sk.sparse_coo_tensor([[0, 0], [0, 2]], values), expected)
    assert_matches(sk.sparse_csr_tensor([0, 2], [0, 2], [1, 1], dtype=dtype), expected)
    assert_matches(sk.from_dense(expected.astype(values.dtype)), expected)


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        (([[0], [3]], [1], (2, 3)), ValueError, r"indices\[1, 0\] is 3, but axis 1 .* 0 to 2"),
        (([[0, 1], [0, -1]], [1, 2], (2, 3)), ValueError, r"indices\[1, 1\] is -1"),
        (([[-1]], [1]), ValueError, "is -1"),
        ((np.int8([[-1]]), [1], [1000]), ValueError, "is -1"),
        ((np.uint64([[2**64 - 1]]), [1], [5]), ValueError, f"is {2**64 - 1}"),
        ((np.uint64([[2**63]]), [1]), ValueError, "must have lengths from 0"),
        (([[2**32]], [1], [5]), ValueError, f"is {2**32}"),
        (([[0]], [1], [0]), ValueError, "no index"),
        (([[0.5], [1.7]], [1]), TypeError, "must be integers, not float64"),
        (([[True]], [1]), TypeError, "must be integers, not bool"),
        (([0, 1], [1, 2]), ValueError, "must be 2-D"),
        (([[0, 1], [0]], [1, 2]), ValueError, "inhomogeneous"),
        ((np.empty((0, 1), int), [1]), ValueError, "at least one axis"),
        (([[0, 1]], [1, 2, 3]), ValueError, r"2 entries, but values has shape \(3,\)"),
        (([[0], [0]], [1], [4]), ValueError, "does not fit"),
        (([[0]], [1], (4, 4)), ValueError, "does not fit"),
        (([[0]], [[1, 2]], (4, 3)), ValueError, "does not fit"),
        (([[0]], [1], [-1]), ValueError, "must have lengths from 0"),
        (([[0]], [1], [2.0]), TypeError, "sequence of integers"),
        (([[0]] * 65, [1]), ValueError, "65 axes"),
        (([[0]], ["a"]), TypeError, "not supported"),
        (([[0]], None), TypeError, "NoneType"),
        (([[0]], [1], None, "datetime64[s]"), TypeError, "not supported"),
        (([[0]], np.ma.array([1], mask=True)), TypeError, "mask"),
        (([[0]], [1], None, None, "tpu"), ValueError, "no place 'tpu'"),
    ],
)
def test_bad_coo_input_is_refused(args, error, message):
    with pytest.raises(error, match=f"^sparse_coo_tensor: .*{message}"):
        sk.sparse_coo_tensor(*args)


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        (([0, 1, 1], [10**9], [1], (2, 3)), ValueError, r"cols\[0\] is 1000000000, but axis 1"),
        (([0, 1], [-1], [1], (1, 3)), ValueError, r"cols\[0\] is -1"),
        (([0, 2, 1, 2], [0, 1], [1, 2], (3, 3)), ValueError, r"crows\[2\] is 1"),
        (([0, 2, 1, 2], [0, 1], [1, 2]), ValueError, r"crows\[2\] is 1"),
        (([1, 2], [0, 1], [1, 2]), ValueError, r"crows\[0\] is 1"),
        (([0, -1, 1], [0], [1], (2, 2)), ValueError, r"crows\[1\] is -1"),
        (([0, 1, 1, 2], [0, 1], [1, 2], (2, 1, 2)), ValueError, r"crows\[2\] is 1"),
        (([0, 3], [0, 1], [1, 2]), ValueError, "3 entries, but cols has 2"),
        (([0, 1], [0, 1], [1, 2]), ValueError, "1 entries, but cols has 2"),
        ((np.uint64([0, 2**63] * 2), [], [], (2, 1, 1)), ValueError, "but cols has 0"),
        (([0, 1], [0], [1], (2, 2)), ValueError, "needs 3 row pointers"),
        (([], [], []), ValueError, "needs 1 row pointers"),
        (([0, 1], [0], [1, 2]), ValueError, r"values has shape \(2,\)"),
        (([0, 1], [0], [[1, 2]]), ValueError, r"values has shape \(1, 2\)"),
        (([0, 1], [0], [1], [1]), ValueError, "2 or 3 axes"),
        (([0, 1], [0], [1], (1, 1, 1, 1)), ValueError, "2 or 3 axes"),
        (([[0, 1]], [0], [1]), ValueError, "crows must be 1-D"),
        (([0.0, 1.0], [0], [1]), TypeError, "crows must be integers"),
        (([0, 1], [0.5], [1]), TypeError, "cols must be integers"),
    ],
)
def test_bad_csr_input_is_refused(args, error, message):
    with pytest.raises(error, match=f"^sparse_csr_tensor: .*{message}"):
        sk.sparse_csr_tensor(*args)


def test_sparse_arrays_are_refused_as_parts():
    x = sk.from_dense([[1]])
    with pytest.raises(TypeError, match="must be dense"):
        sk.sparse_coo_tensor(x, [1])
    with pytest.raises(TypeError, match="values must be dense"):
        sk.sparse_coo_tensor([[0]], x)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("i4", 0.5),
        ("i4", np.nan),
        ("u1", -1),
        ("i1", 300),
        ("?", 2),
        ("?", 1j),
        ("f4", 1e300),
        ("f8", 1j),
        ("i8", 1 + 1j),
        ("f8", [0, 0]),
    ],
)
def test_a_fill_that_the_dtype_cannot_hold_is_refused_without_a_warning(dtype, fill):
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match="fill_value"):
        sk.sparse_coo_tensor([[0]], [1], dtype=dtype, fill_value=fill)


@pytest.mark.parametrize(("dtype", "fill"), [("f4", 0.1), ("f2", np.inf), ("i1", 2.0), ("c8", 1j)])
def test_fill_takes_the_dtype_of_the_values(dtype, fill):
    x = sk.sparse_coo_tensor([[0]], [1], [2], dtype, fill_value=fill)
    assert_matches(x, np.array([1, fill], dtype))


@pytest.mark.parametrize(
    ("dtype", "order"), list(itertools.product([np.int32, np.int64], [[0, 1], [1, 0]]))
)
def test_the_callers_arrays_are_neither_changed_nor_kept(dtype, order):
    crows, indices, values = dtype([0, 2]), dtype([[0, 0], order]), np.array([9.0, 4.0])
    expected = values[None, order]
    tensors = sk.sparse_coo_tensor(indices, values), sk.sparse_csr_tensor(crows, indices[1], values)
    tensors[0].coalesce()
    assert (indices[1].tolist(), values.tolist()) == (order, [9, 4])
    crows[:] = indices[:] = values[:] = 10**9
    for x in tensors:
        assert_matches(x.to_dense(), expected)


def test_memory_mapped_input(tmp_path):
    parts = {"crows": [0, 2], "cols": [1, 0], "values": [9.0, 4.0]}
    for name, part in parts.items():
        np.save(tmp_path / name, part)
    mapped = [np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in parts]
    x = sk.sparse_csr_tensor(*mapped, copy=False)
    assert_matches(x, [[4.0, 9.0]])
    assert_matches(x @ mapped[2], [72.0])


def test_copy_false_shares_the_values_and_makes_them_read_only():
    values = np.array([1.0, 2.0])
    coo = sk.sparse_coo_tensor([[0, 1]], values, copy=False)
    csr = sk.sparse_csr_tensor([0, 2], [0, 1], values, copy=False)
    assert all(np.shares_memory(x.values().numpy(), values) for x in (coo, csr))
    assert not values.flags.writeable


def test_values_that_are_shared_cannot_be_changed_behind_a_tensor():
    values, matrix = np.ones(4), sk.eye(2, layout="csr").to_scipy()
    sk.eye(2).with_values(values[:2], copy=False)
    sk.from_scipy(matrix, copy=False)
    for shared in (values, matrix.data):
        with pytest.raises(ValueError, match="read-only"):
            shared *= 2


@given(shapes().flatmap(lambda shape: dense_arrays(shape, DTYPES)), st.sampled_from([0, 1]))
def test_from_dense_stores_what_differs_from_the_fill(dense, fill):
    for layout in ["coo", "csr"][: 1 + (dense.ndim > 1)]:
        x = sk.from_dense(dense.T, layout, fill_value=fill)
        assert_matches(x, dense.T)
        assert (x.layout, x.nnz()) == (layout, np.count_nonzero(dense != fill))


def test_from_dense_stores_nan_but_not_negative_zero():
    assert_matches(sk.from_dense([np.nan, -0.0, 1]).indices(), [[0, 2]])
    assert_matches(sk.from_dense([np.nan, -0.0, 1], fill_value=np.nan).indices(), [[1, 2]])


@pytest.mark.parametrize(
    ("args", "message"),
    [((3,), "from 1 to all"), (([1], "csr"), "2 or 3 axes"), (([1], "csc"), "'csc'")],
)
def test_from_dense_refuses(args, message):
    with pytest.raises(ValueError, match=message):
        sk.from_dense(*args)


@pytest.mark.parametrize(
    "make",
    [
        sk.to_tensor,
        lambda values, dtype: sk.sparse_coo_tensor([[0, 1]], values, dtype=dtype).values(),
        lambda values, dtype: sk.sparse_csr_tensor([0, 2], [0, 1], values, dtype=dtype).values(),
    ],
)
def test_python_integers_are_neither_rounded_nor_wrapped(make):
    assert make([2**63 + 1, 1], "uint64").tolist() == [2**63 + 1, 1]
    with pytest.raises(ValueError, match="300 out of bounds for int8"):
        make([300, 1], "int8")


def test_to_tensor_copies_and_dense_tensor_shares():
    array = np.zeros(2)
    copied, shared = sk.to_tensor(array), sk.DenseTensor(array)
    array[0] = 7
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [7, 0])
    assert_matches(sk.to_tensor(3, "float32"), np.float32(3))
    assert sk.to_tensor(sk.from_dense([1, 0]), "int8").is_sparse_coo()


def test_integers_past_64_bits_fit_a_float_dtype():
    assert sk.to_tensor([2**70, 0.5], "float64").tolist() == [2.0**70, 0.5]
    assert sk.to_tensor([[2**70, 1j]], "complex64").tolist() == [[2.0**70, 1j]]
    x = sk.sparse_coo_tensor([[0]], [2**70], (3,), "float32", fill_value=-(2**80))
    assert x.at[[1]].set([2**90]).to_numpy().tolist() == [2.0**70, 2.0**90, -(2.0**80)]
    for data, dtype in ([2**70], "int64"), ([2**70, "1"], "float64"), ([2**9999], "float64"):
        with pytest.raises((TypeError, ValueError), match=r"^to_tensor: "):
            sk.to_tensor(data, dtype)
