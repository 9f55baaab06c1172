import numpy as np
import pytest

import sparsekit as sk
from sparsekit_kernels.cpu.products import interleave, long_rows
from sparsekit_kernels.cpu.products.plan import USES_BEFORE_TUNING
from sparsekit_kernels.cpu.products.transposed_plan import USES_BEFORE_TRANSPOSING
from tests.strategies import assert_matches, whole_numbers

HEIGHT, WIDTH = 2307, 400


def uneven(rng):
    """Short rows, some of every length, one far longer than its neighbours, and many empty ones."""
    lengths = rng.integers(0, 8, (HEIGHT, 1))
    lengths[:140, 0], lengths[2000], lengths[600:1200] = np.arange(140), WIDTH, 0
    return rng.random((HEIGHT, WIDTH)).argsort() < lengths


def banded(rng, diagonals=7):
    """Diagonals, from which a few cells are missing."""
    offsets = rng.choice(np.arange(-40, 40), diagonals, replace=False)
    stored = sum(np.eye(HEIGHT, k=offset, dtype=np.int8) for offset in offsets) > 0
    stored[rng.integers(HEIGHT, size=30)] &= rng.random(HEIGHT) < 0.8
    return stored


def blocked(rng):
    """From one to eight rows in turn have the same columns."""
    return (rng.random((200, WIDTH)) < 0.03).repeat(np.arange(200) % 8 + 1, axis=0)


def wide(rng):
    """Columns that 16 bits cannot hold."""
    return rng.random((90, 70_000)) < 0.002


def launch_of(tensor):
    return tensor._storage.product_plan().tuned


def kinds_in(tensor):
    starts, _, codes, *_ = launch_of(tensor)[-1]
    kinds, placed = set(), 0
    for group, end in zip(starts[:-1, 0], starts[1:, 0], strict=True):
        while placed < end:
            kinds.add(kind := codes[group] % (1 << interleave.KIND_BITS))
            placed, group = placed + interleave.group_size(kind), group + 1
    return kinds


@pytest.mark.parametrize(
    ("dtype", "x_dtype"),
    [("?", "?"), ("int8", "int8"), ("float16", "float32"), ("D", "D"), ("float32", "D")],
)
def test_planned_products_match_numpy(rng, dtype, x_dtype):
    stored = np.vstack([uneven(rng), blocked(rng), np.eye(WIDTH, dtype=bool)])
    dense = whole_numbers(rng, stored.shape, dtype) * stored
    a, x = (
        sk.from_dense(stored, "csr").with_values(dense[stored]),
        whole_numbers(rng, WIDTH, x_dtype),
    )
    expected = dense @ x
    for _ in range(USES_BEFORE_TUNING + 1):
        assert_matches(a @ x, expected)
    assert kinds_in(a) == set(range(7))


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("equal_values", [False, True])
@pytest.mark.parametrize("pattern", [uneven, banded, blocked, wide])
def test_a_plan_changes_no_bit(rng, set_threads, pattern, equal_values, is_lazy):
    stored = pattern(rng)
    values = np.full(stored.sum(), 0.1) if equal_values else rng.standard_normal(stored.sum())
    a = sk.from_dense(stored.T if is_lazy else stored).with_values(values)
    a = a.T if is_lazy else a
    x, addend = rng.standard_normal(a.shape[1]), rng.standard_normal(a.shape[0])
    x[:4] = np.inf  # lanes that a row does not reach must not touch these
    first, scaled = a @ x, sk.addmv(addend, a, x, 0.3, -1.7)
    np.testing.assert_allclose(first, a.to_scipy() @ x, atol=1e-12)
    for threads in [1, 2, 7] * (USES_BEFORE_TUNING // 4):
        set_threads(threads)
        assert_matches(a @ x, first)
        assert_matches(sk.addmv(addend, a, x, 0.3, -1.7), scaled)
    assert (interleave.BAND in kinds_in(a)) >= (pattern is banded)
    assert sum(np.asarray(part).nbytes for part in launch_of(a)[-1]) < 1.2 * a.nbytes


@pytest.mark.parametrize("odd_one", [0, 5000, -1])
def test_values_count_as_equal_only_if_all_are(rng, odd_one):
    stored = rng.random((HEIGHT, 20)) < 0.5
    values = np.ones(stored.sum())
    values[odd_one] = 2
    a, x = sk.from_dense(stored, "csr").with_values(values), whole_numbers(rng, 20, "float64")
    for _ in range(USES_BEFORE_TUNING + 1):
        assert_matches(a @ x, a.to_numpy() @ x)


@pytest.mark.real_thresholds
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_matrix_is_tuned_by_its_own_use_alone(rng, is_lazy):
    dense = rng.standard_normal((300, 300)) * (rng.random((300, 300)) < 0.3)
    x = rng.standard_normal(300)
    for wait in [USES_BEFORE_TRANSPOSING if is_lazy else USES_BEFORE_TUNING] * 2:
        a = sk.from_dense(dense.T, "csr").T if is_lazy else sk.from_dense(dense, "csr")
        products = [a @ x for _ in range(wait - 1)]
        assert not launch_of(a)
        assert_matches(a @ x, products[0])
        assert launch_of(a)


@pytest.mark.parametrize("columns", [(), (3,), (40,)])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_tuning_changes_no_bit_of_a_scaled_transposed_product(rng, both_paths, columns, dtype):
    dense = (rng.standard_normal((300, 300)) * (rng.random((300, 300)) < 0.1)).astype(dtype)
    a = sk.from_dense(dense, "csr").T
    x, addend = rng.standard_normal((2, 300, *columns)).astype(dtype)
    first = sk.addmm(addend, a, x, beta=0.3, alpha=1.7)
    np.testing.assert_allclose(first, 0.3 * addend + 1.7 * (dense.T @ x), atol=1e-4)
    for _ in range(2 * USES_BEFORE_TRANSPOSING + 2):
        assert_matches(sk.addmm(addend, a, x, beta=0.3, alpha=1.7), first)


def test_other_values_on_the_pattern_get_their_own_plan(rng):
    a, x = sk.from_dense(uneven(rng) * 1.0, "csr"), np.ones(WIDTH)
    b = a * 2
    for _ in range(USES_BEFORE_TUNING + 1):
        assert_matches(b @ x, 2 * (a @ x))
    assert launch_of(a)
    assert launch_of(b)


@pytest.mark.parametrize("height", [7, 8, 9, 500])
def test_runs_of_empty_rows_give_zeros(rng, both_paths, height):
    dense = whole_numbers(rng, (height, 6), "float64") * (rng.random((height, 1)) < 0.05)
    x, out = whole_numbers(rng, 6, "float64"), np.full(height, np.nan)
    assert_matches(sk.mv(sk.from_dense(dense), x, out=out), dense @ x)


@pytest.mark.parametrize("columns", [(), (3,)])
@pytest.mark.parametrize("full_rows", [[0], [8], [3, 4], [0, 5, 8]])
def test_a_row_with_much_of_the_matrix_is_summed_in_pieces(rng, monkeypatch, full_rows, columns):
    monkeypatch.setattr(long_rows, "MIN_SPLIT_ENTRIES", 100)
    dense = whole_numbers(rng, (9, 500), "float64") * (rng.random((9, 500)) < 0.01)
    dense[full_rows] = 2
    a, x = sk.from_dense(dense, "csr"), whole_numbers(rng, (500, *columns), "float64")
    for _ in range(3):
        assert_matches(a @ x, dense @ x)
    assert_matches(sk.addmm(dense @ x, a, x, 2, 3), 5 * (dense @ x) + 0)
    assert a._storage.product_plan().matrix.height > 30
