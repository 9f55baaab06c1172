import operator

import numpy as np
import pytest
from hypothesis import given

from tests.strategies import assert_matches, sparse_with_dense


@pytest.mark.parametrize("op", [operator.floordiv, operator.mod])
@given(sparse_with_dense(dtypes=["int64", "float32"], fills=(0, 1)))
def test_matches_numpy(op, pair):
    x, cells = pair
    with np.errstate(all="ignore"):
        expected = op(cells, -2), op(5, cells), op(cells, cells + 1)
    for tensor in (x, x.to_dense()):
        results = op(tensor, -2), op(5, tensor), op(tensor, tensor + 1)
        for result, cells in zip(results, expected, strict=True):
            assert_matches(result, cells)
