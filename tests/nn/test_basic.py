import numpy as np
import pytest

import sparsekit as sk
from sparsekit import nn
from tests.strategies import assert_matches

X = np.float32([[0, 2, -4], [8, 0, 0]])


@pytest.mark.parametrize("x", [X, sk.from_dense(X), sk.from_dense(X, "csr")])
def test_linear(x):
    layer, weight = nn.Linear(3, 2), np.arange(6, dtype=np.float32).reshape(3, 2)
    layer.set_state_dict({"weight": weight, "bias": [1, 2]})
    result = layer(x)
    assert_matches(result, X @ weight + np.float32([1, 2]))
    result.backward()
    assert_matches(layer.weight.grad, X.T @ np.ones((2, 2), np.float32))
    assert_matches(layer.bias.grad, np.float32([2, 2]))


def test_initial_weights_follow_the_seed_and_fill_their_range():
    weights = []
    for seed in (1, 1, 2):
        sk.seed(seed)
        weights.append(nn.Linear(100, 50).weight.numpy())
    assert_matches(weights[0], weights[1])
    assert (weights[0] != weights[2]).any()
    np.testing.assert_allclose([weights[0].min(), weights[0].max()], [-0.2, 0.2], rtol=0.01)


def test_sequential_runs_in_order_and_follows_the_mode():
    model = nn.Sequential(nn.LeakyReLU(-1.0), nn.ReLU6(), ("drop", nn.Dropout(1)), nn.ReLU())
    assert len(model) == 4
    assert model["drop"] is model[-2]
    assert_matches(model[:1](X), abs(X))
    assert_matches(model(X), 0 * X)
    assert_matches(model.eval()(X), np.minimum(abs(X), 6))


def test_refusals():
    with pytest.raises(TypeError, match="item 0"):
        nn.Sequential(np.tanh)
    with pytest.raises(ValueError, match="taken"):
        nn.Sequential(("a", nn.ReLU()), ("a", nn.ReLU()))
    with pytest.raises(TypeError, match="weight_attr"):
        nn.Linear(2, 2, weight_attr="zeros")
    with pytest.raises(TypeError, match=r"in_features must be an integer, not 2\.0"):
        nn.Linear(2.0, 2)
    with pytest.raises(ValueError, match="3 and 2"):
        nn.Linear(2, 2)(X)


@pytest.mark.parametrize("module", [nn, nn.functional, sk.optim])
def test_every_export_has_an_example(module):
    names = set(module.__all__) - {"functional"}
    assert [name for name in names if ">>>" not in getattr(module, name).__doc__] == []
