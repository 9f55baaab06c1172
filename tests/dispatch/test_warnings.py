import warnings

import numpy as np

import sparsekit as sk
from sparsekit.ops.elementwise import engine


def warned(call):
    """What a script would show if it made the call three times in a loop."""
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        for _ in range(3):
            call()
    ours = [one for one in shown if one.category is sk.SparsekitWarning]
    assert all(one.filename == __file__ for one in ours)
    return [str(one.message) for one in ours]


def test_a_far_larger_dense_result_warns(monkeypatch):
    a, column, dense = sk.eye(100), np.arange(1.0, 101)[:, None], np.ones((100, 100)).cumsum(0)
    large = [
        lambda: a * 2.2 / (a + column),
        lambda: np.subtract(column.T, a),
        lambda: a + sk.from_dense(column),
        lambda: sk.addcmul(column, a, a),
        lambda: a + sk.to_tensor(np.zeros(100), stop_gradient=False),
    ]
    expected = [
        lambda: a * column,
        lambda: a + dense,
        lambda: a.to_dense() + column,
        lambda: a + sk.mask_as(column, a),
        lambda: a + np.ones((100, 1)),
        lambda: sk.from_dense(dense) + column,
    ]
    monkeypatch.setattr(engine, "MAX_QUIET_DENSE_BYTES", dense.nbytes)
    assert [warned(call) for call in large] == [[]] * len(large)
    monkeypatch.setattr(engine, "MAX_QUIET_DENSE_BYTES", dense.nbytes - 1)
    for call in large:
        (message,) = warned(call)
        assert "mask_as" in message
    assert [warned(call) for call in expected] == [[]] * len(expected)
