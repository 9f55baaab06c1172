import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.ops.neural import rulebook
from tests.gradients.numeric import check_gradients, generic
from tests.sites import geometries, occupied, random_sites, rngs
from tests.strategies import assert_matches, whole_numbers

LAYERS = {2: sk.nn.Conv2DTranspose, 3: sk.nn.Conv3DTranspose}


def spread(array, weight, lengths, stride, margins, dilation):
    """Each tap adds the whole input to a strided view of the padded result."""
    padded = [n + sum(pair) for n, pair in zip(lengths, margins, strict=True)]
    out = np.zeros((len(array), *padded, weight.shape[-1]))
    for tap in np.ndindex(weight.shape[:-2]):
        steps = zip(tap, dilation, array.shape[1:-1], stride, strict=True)
        out[:, *(slice(t * d, t * d + n * s, s) for t, d, n, s in steps)] += array @ weight[tap]
    return out[:, *(slice(pair[0], pair[0] + n) for n, pair in zip(lengths, margins, strict=True))]


@settings(max_examples=50)
@given(st.data(), rngs, st.sampled_from([2, 3]), st.sampled_from(["free", "sites", "same sites"]))
def test_values_and_gradients(both_paths, data, rng, rank, kind):
    lengths, kernel, stride, margins, dilation = data.draw(geometries(rank))
    fine = random_sites(rng, lengths, 1)
    down = getattr(sk.nn.functional, f"conv{rank}d")
    x = down(fine, whole_numbers(rng, (*kernel, 1, 3), float), None, stride, margins, dilation)
    if kind != "same sites":
        x = sk.to_tensor(generic(rng, x.shape, float) * (rng.random((*x.shape[:-1], 1)) < 0.4))
        x = x.to_sparse_coo(rank + 1)
    layer = LAYERS[rank](3, 2, kernel, stride, margins, dilation=dilation)
    geometry = lengths, stride, margins, dilation
    sites = spread(occupied(x), np.ones((*kernel, 1, 1)), *geometry) > 0
    sites = sites if kind == "free" else occupied(fine)

    def ours(x, weight, bias):
        layer.weight, layer.bias = weight, bias
        return layer(x, lengths) if kind == "free" else layer(x, sites=fine)

    def reference(array, weight, bias):
        return (spread(array, weight, *geometry) + bias) * sites

    given = generic(rng, (*kernel, 3, 2), float, 0, 0.1), np.ones(2)
    result = ours(x, *map(sk.to_tensor, given))
    np.testing.assert_allclose(result.to_numpy(), reference(x.to_numpy(), *given), atol=1e-12)
    assert_matches(occupied(result), sites)
    check_gradients(rng, ours, reference, x, *given)


@pytest.mark.parametrize("rank", [2, 3])
def test_it_is_torchs_layer(rank):
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(0)
    options = {"stride": 3, "padding": 1, "output_padding": 2, "dilation": 2}
    layer, x = LAYERS[rank](2, 4, 3, **options), random_sites(rng, [3] * rank, 2, "float32")
    x = x.coalesce()
    weight = torch.tensor(np.moveaxis(layer.weight.numpy(), (-2, -1), (0, 1)), requires_grad=True)
    dense = torch.from_numpy(np.moveaxis(x.to_numpy(), -1, 1))
    theirs = getattr(torch.nn.functional, f"conv_transpose{rank}d")(dense, weight, **options)
    ours = layer(x)
    theirs.square().sum().backward()
    (ours * ours).sum().backward()
    np.testing.assert_allclose(ours.to_numpy(), theirs.detach().movedim(1, -1), atol=1e-4)
    expected = weight.grad.movedim((0, 1), (-2, -1))
    np.testing.assert_allclose(layer.weight.grad.numpy(), expected, rtol=1e-4, atol=1e-3)


def test_the_way_back_reuses_the_table_and_the_pattern(monkeypatch):
    fine = sk.sparse_coo_tensor([[0, 0], [1, 8], [4, 2]], np.ones((2, 1)), (1, 10**9, 10**9, 1))
    coarse = sk.nn.Conv2D(1, 2, 3, 2, "SAME")(fine)
    layer = sk.nn.Conv2DTranspose(2, 1, 3, 2, "SAME")
    assert layer(coarse).shape == fine.shape
    monkeypatch.setattr(rulebook, "build_rulebook", None)
    result = layer(coarse, sites=fine)
    result.backward()
    assert result._storage.pattern is fine._storage.pattern


def test_grids_that_do_not_fit_are_named():
    x, layer = sk.to_tensor(np.ones((1, 2, 2, 1))).to_sparse_coo(3), LAYERS[2](1, 1, 2, 2)
    for options in ({"sites": x}, {"output_size": 9}):
        with pytest.raises(ValueError, match=r"^Conv2DTranspose: .*cannot have the grid"):
            layer(x, **options)
    with pytest.raises(ValueError, match="less than stride"):
        LAYERS[2](1, 1, 2, output_padding=1)


def test_a_linear_layer_can_keep_the_sites():
    n, rng = 10**5, np.random.default_rng(0)
    x = sk.sparse_coo_tensor(
        [[0, 0, 0], [7, 3, 7], [1, 2, 1], [5, 5, 5]], rng.random((3, 4)), (1, n, n, n, 4)
    )
    layer = sk.nn.Linear(4, 2, keep_sparse=True)
    layer.bias.set_value(np.float32([1, 2]))
    result = layer(x)
    expected = x.coalesce().data @ layer.weight.numpy() + [1, 2]
    np.testing.assert_allclose(result.values().numpy(), expected)
    result.backward()
    assert (result.shape, layer.bias.grad.tolist()) == ((1, n, n, n, 2), [2, 2])
    assert x.inverse_indices().tolist() == [1, 0, 1]
    assert result.inverse_indices().tolist() == [0, 1]
    with pytest.raises(MemoryError, match=r"keep_sparse=True"):
        sk.nn.Linear(4, 2)(x)
    with pytest.raises(ValueError, match="last axis is dense"):
        layer(sk.eye(4))
