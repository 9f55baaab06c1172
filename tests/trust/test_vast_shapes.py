"""Every op on a few entries in a vast shape, where densifying or a wrapped index would show.

The entries are those of a small tensor, spread out. Most ops must give the spread-out form of what
they give for that tensor, which the other tests here compare with NumPy. For the rest, the right
entries are worked out with Python's integers.
"""

import math

import numpy as np
import pytest

import sparsekit as sk
from tests.memory import peak_bytes
from tests.op_table.table import OPS, WITH_TRIAL
from tests.strategies import assert_canonical

SMALL = 5  # position 1 of each axis stays empty, so every row has an unstored cell
CASES = {
    "past int32, coo": (100_000, 2, "coo"),
    "past int32, csr": (100_000, 2, "csr"),
    "the longest int32 axes": (2**31 - 1, 2, "coo"),
    "just past them": (2**31 + 1, 3, "coo"),
    "past int64": (2**22, 3, "coo"),
    "axes that can just be joined": (2**62 - 1, 2, "coo"),
}


def spread_positions(length):
    """Where the small tensor's positions go."""
    return np.array([0, 1, length // 2, length - 2, length - 1])


def operands(length, rank, layout):
    rng, made = np.random.default_rng(rank), []
    for _ in range(2):
        coords = spread_positions(length)[rng.choice([0, 2, 3, 4], (rank, 2 * 3**rank))]
        coords = coords.astype(np.int32 if length < 2**31 else np.int64)
        values = rng.integers(-3, 4, coords.shape[1]).astype(float)
        x = sk.sparse_coo_tensor(coords, values, (length,) * rank)
        made.append(x.to_sparse_csr() if layout == "csr" else x)
    return made


def entries(x):
    x = x.coalesce()
    assert_canonical(x)
    cells = map(tuple, x.to_sparse_coo().indices().numpy().T.tolist())
    return dict(zip(cells, x.values().tolist(), strict=True))


def frugally(op, length, rank, layout):
    """The result of ``op``, which may allocate some row pointers but nothing larger."""
    result = op(*operands(length, rank, layout))
    fresh = operands(length, rank, layout)
    assert peak_bytes(lambda: op(*fresh)) < 200_000 + (100 * length if layout == "csr" else 0)
    return result


def of_one(op):
    return lambda x, y: op(x)


@pytest.mark.real_thresholds
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_results_are_those_of_the_small_tensor_spread_out(case):
    length, rank, layout = case
    for name, op in ((op.name, op.vast) for op in OPS.values() if op.vast):
        small, vast = op(*operands(SMALL, rank, layout)), frugally(op, *case)
        assert type(vast) is type(small), name
        if not isinstance(small, sk.SparseTensor):
            np.testing.assert_array_equal(vast, small, name, strict=True)
            continue
        assert vast.shape == tuple(length if n == SMALL else n for n in small.shape), name
        axes = [spread_positions(length).tolist() if n == SMALL else range(n) for n in small.shape]
        spread = {
            tuple(axis[at] for axis, at in zip(axes, cell, strict=True)): value
            for cell, value in entries(small).items()
        }
        np.testing.assert_equal((entries(vast), vast.fill_value), (spread, small.fill_value), name)


def position(cell, length):
    return sum(at * length**power for power, at in enumerate(reversed(cell)))


def shifted(cells, *offsets):
    return {tuple(map(sum, zip(cell, offsets, strict=True))): v for cell, v in cells.items()}


@pytest.mark.real_thresholds
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
class TestOpsThatDependOnTheLengths:
    def test_concatenate(self, case):
        x, y = map(entries, operands(*case))
        length, rank, _ = case
        for axis in range(rank):
            joined = frugally(lambda x, y, axis=axis: sk.concatenate([x, y], axis), *case)
            assert entries(joined) == x | shifted(y, *(length * (n == axis) for n in range(rank)))

    def test_block_diag(self, case):
        matrices = (case[0], 2, case[2])
        x, y = map(entries, operands(*matrices))
        joined = frugally(lambda x, y: sk.block_diag([x, y]), *matrices)
        assert entries(joined) == x | shifted(y, case[0], case[0])

    def test_block_array(self, case):
        matrices = (case[0], 2, case[2])
        x, y = map(entries, operands(*matrices))
        joined = frugally(lambda x, y: sk.block_array([[None, x], [y, None]]), *matrices)
        assert entries(joined) == shifted(x, 0, case[0]) | shifted(y, case[0], 0)

    def test_set_diagonal(self, case):
        matrices = (case[0], 2, case[2])
        x, _ = map(entries, operands(*matrices))
        cleared = frugally(lambda x, y: sk.set_diagonal(x, 0), *matrices)
        assert entries(cleared) == {(i, j): v for (i, j), v in x.items() if i != j}
        begun = frugally(lambda x, y: sk.set_diagonal(x, [7], 1 - case[0]), *matrices)
        assert entries(begun) == x | {(case[0] - 1, 0): 7}

    def test_kron(self, case):
        x, _ = map(entries, operands(*case))
        product = frugally(lambda x, y: sk.kron(x, sk.from_dense([0.0, 1])), *case)
        assert entries(product) == {(*cell[:-1], 2 * cell[-1] + 1): v for cell, v in x.items()}

    def test_reshape(self, case):
        (x, _), (length, rank, _) = map(entries, operands(*case)), case
        factor = next((n for n in (2, 3) if length % n == 0), 1)
        shape = (length // factor, *[length] * (rank - 1), factor)
        moved = entries(frugally(lambda x, y: sk.reshape(x, shape), *case))
        assert list(moved.values()) == list(x.values())
        for old, new in zip(x, moved, strict=True):
            linear = sum(at * math.prod(shape[axis + 1 :]) for axis, at in enumerate(new))
            assert linear == position(old, length)

    def test_reversed_axes(self, case):
        (x, _), last = map(entries, operands(*case)), case[0] - 1
        flipped = frugally(lambda x, y: x[::-1, ..., ::-1], *case)
        assert entries(flipped) == {(last - c[0], *c[1:-1], last - c[-1]): v for c, v in x.items()}

    def test_nonzero(self, case):
        x, _ = map(entries, operands(*case))
        found = zip(*(axis.tolist() for axis in frugally(of_one(sk.nonzero), *case)), strict=True)
        assert list(found) == [cell for cell, value in x.items() if value]

    def test_mean_var_and_std(self, case):
        values, cells = np.array([*entries(operands(*case)[0]).values()]), case[0] ** case[1]
        mean = values.sum() / cells
        variance = (values**2).sum() / cells - mean**2
        for op, expected in [(sk.mean, mean), (sk.var, variance), (sk.std, variance**0.5)]:
            assert frugally(of_one(op), *case).item() == pytest.approx(expected, 1e-12, abs=0)

    @pytest.mark.parametrize(("op", "best"), [(sk.argmax, max), (sk.argmin, min)])
    def test_argmax_and_argmin(self, case, op, best):
        (x, _), (length, rank, _) = map(entries, operands(*case)), case
        if length**rank < 2**63:
            assert frugally(of_one(op), *case).item() == position(best(x, key=x.get), length)
        else:
            with pytest.raises(ValueError, match="more cells than int64"):
                op(operands(*case)[0])

    @pytest.mark.parametrize("name", ["x.mtx", "x.npz"])
    def test_save_and_load(self, case, name, tmp_path):
        x, _ = operands(case[0], 2, case[2])
        sk.save(tmp_path / name, x)
        loaded = sk.load(tmp_path / name)
        assert (loaded.shape, entries(loaded)) == (x.shape, entries(x))


def test_every_op_on_sparse_tensors_is_here():
    by_length = "concatenate block_diag kron reshape nonzero mean var std argmax argmin save load"
    by_length += " block_array set_diagonal matmul_reduce"
    behind_the_operands = [
        "sparse_coo_tensor",
        "sparse_csr_tensor",
        "x.to_sparse_coo()",
        "x.to_sparse_csr()",
    ]
    with_a_dense_axis = [
        "from_dense",
        "diags",
        "kronsum",
        "pca_lowrank",
        "group_reduce",
        "rankdata",
        "nearest_neighbors",
        "as_linear_operator",
        "x.to_dense()",
        "x.T @ vec",
    ]
    others = {op.name for op in WITH_TRIAL if not op.vast}
    assert others == {*by_length.split(), *behind_the_operands, *with_a_dense_axis}
