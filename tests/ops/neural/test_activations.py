import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.nn import functional as F
from tests.gradients.numeric import check_gradients
from tests.gradients.strategies import operands, rngs
from tests.op_table.table import OPS
from tests.strategies import assert_matches, shapes, sparse_with_dense, stored_cells

ACTIVATIONS = [
    *(
        (op.function, op.reference)
        for op in (OPS["nn.functional.relu"], OPS["nn.functional.relu6"])
    ),
    (lambda x: F.leaky_relu(x, 0.25), lambda x: np.where(x < 0, x * 0.25, x)),
]


def softmax_of_stored(cells, stored, axis):
    with np.errstate(all="ignore"):
        powers = np.where(stored, np.exp(cells), 0)
        return np.where(stored, powers / powers.sum(axis, keepdims=True), 0)


@pytest.mark.parametrize(("ours", "reference"), ACTIVATIONS)
@given(sparse_with_dense(dtypes=["int8", "float16", "float32", "float64"], fills=(0, -2, 7)))
def test_values(ours, reference, pair):
    x, dense = pair
    assert_matches(ours(x), reference(dense))
    assert_matches(ours(dense), reference(dense))
    np.testing.assert_array_equal(stored_cells(ours(x)), stored_cells(x))


@pytest.mark.parametrize(("ours", "reference"), ACTIVATIONS)
@given(st.data(), rngs, shapes(0), st.booleans())
def test_gradients(ours, reference, data, rng, shape, is_sparse):
    x = data.draw(operands(rng, shape, "float64", is_sparse, low=-5, high=9))
    check_gradients(rng, ours, reference, x)


@pytest.mark.parametrize(("ours", "reference"), ACTIVATIONS)
def test_values_that_are_not_finite(ours, reference):
    x = np.array([np.nan, np.inf, -np.inf])
    assert_matches(ours(x), reference(x))


def test_slopes_at_the_kinks_are_zero_whatever_comes_back():
    x = sk.to_tensor([0.0, 6.0, 1.0], stop_gradient=False)
    F.relu6(x).backward([np.inf, np.nan, -2.0])
    assert_matches(x.grad, [0.0, 0.0, -2.0])


@given(st.data(), sparse_with_dense(dtypes=["int8", "float16", "float32", "float64"]))
def test_softmax(both_paths, data, pair):
    x, dense = pair
    axis, dtype = data.draw(st.integers(-x.ndim, x.ndim - 1)), np.result_type(x.dtype, 1.0)
    for operand, stored in [(x, stored_cells(x)), (sk.to_tensor(dense), True)]:
        result = F.softmax(operand, axis)
        expected = softmax_of_stored(dense.astype(float), stored, axis).astype(dtype)
        assert result.layout == operand.layout
        np.testing.assert_allclose(
            result.to_numpy(), expected, 8 * np.finfo(dtype).eps, np.finfo(dtype).tiny, strict=True
        )


@given(st.data(), rngs, shapes(), st.booleans())
def test_softmax_gradient(data, rng, shape, is_sparse):
    x = data.draw(operands(rng, shape, "float64", is_sparse))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    stored = stored_cells(x) if is_sparse else True
    check_gradients(
        rng, lambda x: F.softmax(x, axis), lambda x: softmax_of_stored(x, stored, axis), x
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_softmax_is_stable_on_rows_of_any_length_with_any_threads(set_threads, dtype):
    rng = np.random.default_rng(0)
    lengths = np.array([*range(70), 3000, 0, 1025] * 4)
    stored = np.arange(3000) < lengths[:, None]
    cells = (rng.integers(1, 20, stored.shape) + 2000 * (rng.random(stored.shape) < 0.05)) * stored
    x = sk.from_dense(cells.astype(dtype), "csr")
    expected = scipy.special.softmax(np.where(stored, cells, -1e9), 1) * stored
    set_threads(1)
    alone = F.softmax(x).to_numpy()
    assert_matches(alone, expected.astype(dtype), rtol=8 * np.finfo(dtype).eps)
    set_threads(3)
    assert_matches(F.softmax(x), alone)


@pytest.mark.parametrize("width", [2, 40])
def test_softmax_of_values_that_are_not_finite(width):
    x = np.zeros((4, width))
    x[0, 1], x[1, 1], x[2, 1], x[3] = np.nan, np.inf, -np.inf, -np.inf
    with np.errstate(all="ignore"):
        assert_matches(F.softmax(x), scipy.special.softmax(x, 1), rtol=1e-15)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_a_vast_tensor(axis):
    x = sk.sparse_coo_tensor([[5, 5, 9, 9], [0, 2**50, 0, 2**50]], np.ones(4), (2**60, 2**60))
    assert_matches(F.softmax(x, axis).values(), [0.5] * 4)


def test_refusals():
    for function in (F.relu, F.relu6, F.leaky_relu, F.softmax):
        with pytest.raises(TypeError, match="must be real"):
            function(np.array([1j]))
    with pytest.raises(TypeError, match="negative_slope"):
        F.leaky_relu([1.0], "steep")
    with pytest.raises(ValueError, match="axis 1"):
        F.softmax([1.0], 1)
    with pytest.raises(ValueError, match="with_fill"):
        F.softmax(sk.eye(2) + 1)


@pytest.mark.parametrize("name", ["sigmoid", "log_sigmoid", "elu"])
def test_smooth_ones_are_torchs_far_from_zero_too(name):
    torch, cells = pytest.importorskip("torch"), np.array([-800, -40, -1e-9, 0.5, 40, 800])
    ours, theirs = sk.to_tensor(cells, stop_gradient=False), torch.tensor(cells, requires_grad=True)
    found, expected = (
        getattr(F, name)(ours),
        getattr(torch.nn.functional, name.replace("_", ""))(theirs),
    )
    found.backward()
    expected.sum().backward()
    np.testing.assert_allclose(found.numpy(), expected.detach(), rtol=1e-14)
    np.testing.assert_allclose(ours.grad.numpy(), theirs.grad, rtol=1e-14, atol=1e-16)


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_heads_share_one_pattern_from_scores_to_product(both_paths, layout):
    rng = np.random.default_rng(0)
    linked, (q, k, v) = rng.random((5, 5)) < 0.5, rng.random((3, 5, 2, 3))
    edges = sk.from_dense(linked, layout)

    def ours(q, k, v):
        scores = sk.einsum("ij,ihd,jhd->ijh", edges, q, k)
        assert scores._storage.pattern is edges._storage.pattern
        weights = F.softmax(edges.with_values(2 * scores.values()), axis=1)
        assert weights.values().shape == (edges.nnz(), 2)
        return sk.einsum("ijh,jhd->ihd", weights, v)

    def reference(q, k, v):
        weights = softmax_of_stored(2 * np.einsum("ihd,jhd->ijh", q, k), linked[..., None], 1)
        return np.einsum("ijh,jhd->ihd", weights, v)

    np.testing.assert_allclose(ours(q, k, v), reference(q, k, v))
    check_gradients(rng, ours, reference, q, k, v)
    with pytest.raises(ValueError, match="other axes after the first"):
        edges.with_values(np.ones((2, edges.nnz())))
