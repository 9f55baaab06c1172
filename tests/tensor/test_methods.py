import numpy as np
import pytest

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
