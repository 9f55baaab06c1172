"""Ways in which sparse libraries have failed their users, each with its right result.

These are single examples. test_pitfall_kinds.py and test_vast_shapes.py try each kind on every op.
"""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

import sparsekit as sk
from tests.memory import peak_bytes
from tests.strategies import assert_matches

INF, NAN = np.inf, np.nan
_ = None  # an unstored cell


@pytest.fixture(params=["coo", "csr"])
def layout(request):
    return request.param


@pytest.fixture
def listed(layout):
    """A matrix of these entries, from the layout's own constructor."""

    def make(coords, values, shape, dtype=float):
        (rows, cols), values = np.asarray(coords), np.asarray(values, dtype)
        if layout == "coo":
            return sk.sparse_coo_tensor(coords, values, shape)
        order = np.argsort(rows, kind="stable")
        crows = np.searchsorted(rows[order], np.arange(shape[0] + 1)).astype(cols.dtype)
        return sk.sparse_csr_tensor(crows, cols[order], values[order], shape)

    return make


@pytest.fixture
def matrix(listed):
    """A matrix that stores the cells that are not ``_``."""

    def make(rows, dtype=float):
        cells = np.array(rows, object)
        coords = np.nonzero(np.not_equal(cells, _))
        return listed(coords, cells[coords], cells.shape, dtype)

    return make


@pytest.fixture
def quotient(matrix):
    return matrix([[6, _], [_, _]]) / matrix([[3, _], [_, _]])


def entries(x):
    cells = map(tuple, x.to_sparse_coo().indices().numpy().T.tolist())
    return dict(zip(cells, x.values().tolist(), strict=True))


def from_arrays(layout, cols, values):
    """One row, whose constructor is given these very arrays."""
    if layout == "csr":
        return sk.sparse_csr_tensor([0, len(cols)], cols, values, (1, 2))
    return sk.sparse_coo_tensor(cols[None], values, (2,))[None]


class TestValues:
    def test_duplicates_under_a_non_linear_function(self, listed):
        x = listed([[0, 0], [1, 1]], [9, 16], (1, 2))
        assert_matches(x.to_dense(), [[0.0, 25]])
        assert_matches(sk.sqrt(x), [[0.0, 5]])
        assert_matches(sk.multiply(x, x), [[0.0, 625]])

    @pytest.mark.parametrize("through_scipy", [False, True])
    def test_unsorted_csr_columns(self, through_scipy):
        crows, cols, values = [0, 4], [3, 0, 2, 1], [4.0, 1, 3, 2]
        if through_scipy:
            x = sk.from_scipy(scipy.sparse.csr_array((values, cols, crows), (1, 4)))
        else:
            x = sk.sparse_csr_tensor(crows, cols, values, (1, 4))
        assert_matches(x, [[1.0, 2, 3, 4]])
        assert_matches(sk.slice(x, [1], [1], [3]), [[2.0, 3]])

    def test_a_sorted_flag_that_outlives_the_order(self, matrix):
        x = matrix([[1, 2], [3, _]]).coalesce()
        assert_matches(sk.add(x, sk.transpose(x)), [[2.0, 5], [5, 0]])

    def test_a_path_taken_only_by_large_inputs(self, listed, rng):
        coords, values = rng.integers(0, 400, (2, 200_000)), rng.integers(-9, 9, 200_000)
        dense = np.zeros((400, 400))
        np.add.at(dense, tuple(coords), values)
        assert_matches(listed(coords, values, dense.shape).to_sparse_csr(), dense)

    def test_no_stored_entries(self, matrix):
        x = matrix([[_, _, _], [_, _, _]])
        np.full((2, 4), NAN)  # leaves NaN in the memory that the product gets next
        assert_matches(x @ np.ones((3, 4)), np.zeros((2, 4)))
        assert_matches(x.sum(0), np.zeros(3))

    def test_an_axis_of_length_zero(self, layout):
        x = sk.zeros((0, 3), layout=layout)
        assert_matches(x.T, np.zeros((3, 0)))
        assert_matches(x.sum(0), np.zeros(3))

    def test_stored_zeros(self, matrix):
        total = matrix([[_, 0], [0, _]]).sum()
        assert (total.item(), float(total), total.numpy().shape) == (0, 0, ())

    @pytest.mark.parametrize("form", ["coo", "csr", "dense"])
    @pytest.mark.parametrize(("second", "expected"), [(_, 0.0), (0, NAN)])
    def test_zero_times_inf(self, matrix, form, second, expected):
        x, y = matrix([[2, second]]), np.array([[3, INF]])
        y = y if form == "dense" else sk.from_dense(y, form)
        assert_matches(x * y, [[6, expected]])
        assert_matches(y * x, [[6, expected]])

    def test_zero_times_inf_in_a_product(self, matrix):
        assert_matches(matrix([[2, _]]) @ [3, INF], [6.0])

    def test_division_by_unstored_cells(self, matrix):
        result = matrix([[6, 1, _]]) / matrix([[3, _, _]])
        assert_matches(result, [[2, INF, NAN]])
        assert np.isnan(result.fill_value)

    def test_fill_value_dropped_by_a_later_operation(self, quotient):
        assert np.isnan(quotient.T.fill_value)
        assert np.isnan(quotient.reshape(4).fill_value)
        assert_matches(quotient.sum(1), [NAN, NAN])

    def test_fill_value_lost_on_export(self, quotient, tmp_path):
        with pytest.raises(ValueError, match="fill_value is nan"):
            quotient.to_scipy()
        with pytest.raises(ValueError, match="fill_value is nan"):
            sk.save(tmp_path / "q.mtx", quotient)
        assert not list(tmp_path.iterdir())

    def test_small_integers_in_a_sum(self, matrix):
        assert_matches(matrix([[200, 100]], np.uint8).sum(), np.uint64(300))

    def test_promotion(self, matrix):
        assert_matches(matrix([[1]], np.int32) + matrix([[1]], np.float32), [[2.0]])
        assert_matches(matrix([[1]], np.float32) * 2.5, np.float32([[2.5]]))
        assert_matches(matrix([[100]], np.int8) + matrix([[100]], np.int8), np.int8([[-56]]))

    def test_float32_accumulation(self, listed):
        tenths, zeros = np.full(10**6, 0.1), np.zeros(10**6, int)
        cell = listed([zeros, zeros], tenths, (1, 1), np.float32)
        assert_matches(cell.coalesce(), np.float32([[100_000]]), rtol=1e-6)
        row = listed([zeros, np.arange(10**6)], tenths, (1, 10**6), np.float32)
        for x, axis in [(row, 1), (row, None), (row.T, 0)]:
            for op, expected in [(sk.sum, 100_000), (sk.mean, 0.1), (sk.norm, 100)]:
                assert_matches(op(x, axis=axis).reshape(()), np.float32(expected), rtol=1e-6)
            assert x.std(axis).item() < 1e-7

    def test_broadcasting_the_sparse_side(self, matrix):
        assert_matches(matrix([[_, 2]]) * np.ones((3, 2)), [[0.0, 2]] * 3)


class TestSizeAndStructure:
    def test_linear_index_past_int32(self, listed):
        x = listed(np.int32([[99_999], [99_999]]), [1], (100_000, 100_000))
        assert entries(x.reshape(20_000, 500_000)) == {(19_999, 499_999): 1}

    @pytest.mark.parametrize("order", [[0, 1], [1, 0]])
    def test_linear_index_past_int64(self, order):
        coords, values = np.array([[0, 2**20], [0, 0], [7, 7]]), np.array([1.0, 2])
        x = sk.sparse_coo_tensor(coords[:, order], values[order], (2**22,) * 3)
        assert entries(x.coalesce()) == {(0, 0, 7): 1, (2**20, 0, 7): 2}

    def test_densifying_inside_an_operation(self, listed):
        x = listed([[5], [7]], [3], (100_000, 100_000))
        assert entries(x / x) == {(5, 7): 1}
        assert np.isnan((x / x).fill_value)
        assert peak_bytes(lambda: x / x) < 20_000

    def test_densifying_through_numpy(self, matrix):
        x, dense = matrix([[1, _], [3, 2]]), np.array([[1.0, 2], [3, 4]])
        with pytest.raises(TypeError):
            np.linalg.inv(x)
        expected = [[7.0, 4], [15, 8]]
        assert_matches(np.dot(dense, x), expected)
        assert_matches(dense @ x, expected)
        product = scipy.sparse.csr_array(dense) @ x
        assert isinstance(product, sk.SparseTensor)
        assert_matches(product, expected)

    @pytest.mark.parametrize(("row", "col"), [(0, 3), (1, -1), (1, 10**9)])
    def test_index_out_of_range(self, listed, row, col):
        with pytest.raises(ValueError, match=f"is {col}, but axis 1"):
            listed([[row], [col]], [1], (2, 3))

    def test_malformed_structure(self):
        with pytest.raises(TypeError, match="indices must be integers"):
            sk.sparse_coo_tensor([[0.5], [1.7]], [1.0], (2, 3))
        with pytest.raises(TypeError, match="cols must be integers"):
            sk.sparse_csr_tensor([0, 1], [1.7], [1.0], (1, 3))
        with pytest.raises(ValueError, match=r"crows\[2\] is 1"):
            sk.sparse_csr_tensor([0, 2, 1, 2], [0, 1], [1.0, 2], (3, 3))
        with pytest.raises(ValueError, match=r"2 entries, but values has shape \(3,\)"):
            sk.sparse_coo_tensor([[0, 1], [0, 1]], [1.0, 2, 3], (2, 3))
        with pytest.raises(ValueError, match=r"\(2,\), but values has shape \(3,\)"):
            sk.sparse_csr_tensor([0, 1, 2], [0, 1], [1.0, 2, 3], (2, 3))


class TestMemoryAndFiles:
    def test_sorting_the_callers_arrays(self, layout):
        cols, values = np.array([1, 0]), np.array([9.0, 4])
        assert_matches(from_arrays(layout, cols, values).to_sparse_csr(), [[4.0, 9]])
        assert (cols.tolist(), values.tolist()) == ([1, 0], [9, 4])
        assert (cols.flags.writeable, values.flags.writeable) == (True, True)

    @pytest.mark.parametrize("dtype", [np.int32, np.int64])
    def test_structure_changed_after_the_check(self, layout, dtype):
        cols = np.array([0, 1], dtype)
        x = from_arrays(layout, cols, np.array([4.0, 9]))
        cols[:] = 10**9
        for accessor in [x.indices] if layout == "coo" else [x.crows, x.cols]:
            for returned in (accessor(), accessor().numpy(), np.asarray(accessor())):
                with pytest.raises(ValueError, match="read-only"):
                    returned[...] = 10**9
        assert_matches(x @ np.ones(2), [13.0])

    def test_read_only_or_memory_mapped_input(self, layout, tmp_path):
        np.save(tmp_path / "cols.npy", [1, 0])
        np.save(tmp_path / "values.npy", [9.0, 4])
        arrays = [np.load(tmp_path / name, mmap_mode="r") for name in ("cols.npy", "values.npy")]
        assert_matches(sk.sqrt(from_arrays(layout, *arrays)), [[2.0, 3]])

    def test_foreign_byte_order(self, layout):
        x = from_arrays(layout, np.array([1, 0], ">i4"), np.array([9, 4], ">f8"))
        assert_matches(x, [[4.0, 9]])
        assert_matches(x @ np.array([1, 10], ">f8"), [94.0])

    def test_strided_or_fortran_order_input(self, matrix):
        x, strided = matrix([[_, 2], [3, _]]), np.arange(8.0).reshape(2, 4)[:, ::2]
        for dense in (strided, np.asfortranarray(strided)):
            assert_matches(x @ dense, [[8.0, 12], [0, 6]])

    def test_state_lost_in_a_copy(self, quotient, tmp_path):
        sk.save(tmp_path / "q.npz", quotient)
        loaded = sk.load(tmp_path / "q.npz")
        for copied in (pickle.loads(pickle.dumps(quotient)), copy.deepcopy(quotient), loaded):
            assert (copied.layout, entries(copied)) == (quotient.layout, {(0, 0): 2})
            assert_matches(copied, [[2, NAN], [NAN, NAN]])

    def test_loose_matrix_market_text(self, tmp_path):
        (tmp_path / "x.mtx").write_text(
            "%%MatrixMarket MATRIX Coordinate Real Symmetric\n%\n\n  2  2   2\n\n"
            " 1 1   4.  \n\n2\t1 -1.5E1\n\n"
        )
        assert_matches(sk.load(tmp_path / "x.mtx").coalesce(), [[4.0, -15], [-15, 0]])
