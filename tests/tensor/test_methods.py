import operator

import numpy as np
import pytest
import scipy.sparse

import sparsekit as sk
from tests.strategies import assert_matches

CELLS = np.array([[0, 2, -1], [3, 0, 0]])


@pytest.fixture(params=["coo", "csr", "dense"])
def x(request):
    return sk.to_tensor(CELLS) if request.param == "dense" else sk.from_dense(CELLS, request.param)


def test_lengths_and_axes_come_together_or_apart(x):
    for result in (
        x.reshape(3, 2),
        x.reshape([3, 2]),
        x.reshape(shape=(-1, 2)),
        x.reshape([3, 2], "name"),
    ):
        assert_matches(result, CELLS.reshape(3, 2))
    assert_matches(x.reshape(-1), CELLS.ravel())
    for result in (x.transpose(), x.transpose(1, 0), x.transpose([1, 0]), x.transpose(perm=[1, 0])):
        assert_matches(result, CELLS.T)
    assert_matches(x[0].transpose(0), CELLS[0])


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


def test_assignment_to_a_sparse_tensor_names_at():
    with pytest.raises(TypeError, match=r"x\.at\[index\]\.set\(v\)"):
        sk.from_dense(CELLS)[0, 0] = 1


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_numpy_and_scipy_cannot_densify(layout):
    x = sk.from_dense(CELLS, layout)
    assert not hasattr(x, "__array__")
    assert not hasattr(x, "__len__")
    assert np.asarray(x).shape == ()
    for op, left in ((operator.matmul, CELLS.T), (operator.mul, CELLS), (operator.add, CELLS)):
        result = op(scipy.sparse.csr_array(left), x)
        assert isinstance(result, sk.SparseTensor)
        assert_matches(result, op(left, CELLS))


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
