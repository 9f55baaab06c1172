import numpy as np
import pytest

import sparsekit as sk
from tests.strategies import assert_matches

CELLS = np.array([[0, 2, -1], [3, 0, 0]])


@pytest.fixture(params=["coo", "csr", "dense"])
def x(request):
    return sk.to_tensor(CELLS) if request.param == "dense" else sk.from_dense(CELLS, request.param)


def test_iteration_and_membership_are_numpys(x):
    assert [row.to_numpy().tolist() for row in x] == CELLS.tolist()
    assert [int(cell) for cell in x[0]] == CELLS[0].tolist()
    assert [value in x for value in (0, 3, 7, None)] == [True, True, False, False]
    assert not np.iterable(x[0, 0])


def test_at_returns_a_new_tensor(x):
    assert_matches(x.at[0].set(7), np.array([[7, 7, 7], [3, 0, 0]]))
    assert_matches(x.at[[1, 1], [2, 2]].add(4), np.array([[0, 2, -1], [3, 0, 8]]))
    assert_matches(x, CELLS)
    assert not np.iterable(x.at)


@pytest.mark.parametrize("make", [sk.from_dense, sk.to_tensor])
def test_the_methods_of_an_ndarray(make):
    cells = np.stack([CELLS, -CELLS])
    for call in (
        lambda z: z.mT,
        lambda z: z.swapaxes(0, -1),
        lambda z: z.ravel(),
        lambda z: z.copy(),
        lambda z: z.dot(cells.mT),
    ):
        assert_matches(call(make(cells)), call(cells))
    with pytest.raises(ValueError, match=r"mT: .*\(3,\)"):
        _ = make(CELLS[0]).mT


def test_truth_needs_exactly_one_cell():
    assert sk.from_dense([[2]])
    assert not sk.from_dense([0])
    assert sk.from_dense([0]) + 1
    assert not sk.sparse_coo_tensor([[0, 0]], [1, -1])
    for shape in [(2,), (0,), (2**40, 2**40)]:
        empty = sk.sparse_coo_tensor(np.empty((len(shape), 0), int), [], shape)
        with pytest.raises(ValueError, match="ambiguous"):
            bool(empty)
