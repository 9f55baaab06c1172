import numpy as np
import pytest
from hypothesis import given

import sparsekit as sk
from sparsekit.nn import functional as F
from tests.strategies import assert_matches, sparse_with_dense, stored_cells

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

CELLS = np.array([[0, 2.0, 0, -1], [3, 0, 0, 0], [0, 0, 0, 0], [1, 0, 5, 0]])


def leaves(*shapes):
    rng = np.random.default_rng(0)
    return [torch.tensor(rng.standard_normal(shape), requires_grad=True) for shape in shapes]


@given(sparse_with_dense())
def test_round_trip(pair):
    x, dense = pair
    if x.layout == "csr" and x.ndim == 3 and len(set(stored_cells(x).sum((1, 2)))) > 1:
        with pytest.raises(ValueError, match="to_sparse_coo"):
            sk.to_torch(x)
        x = x.to_sparse_coo()
    t = sk.to_torch(x)
    if dense.size:
        assert_matches(t.to_dense().numpy(), dense)
    back = sk.from_torch(t)
    assert (back.layout, back.dense_dim()) == (x.layout, x.dense_dim())
    assert_matches(back, dense)
    assert_matches(sk.from_torch(sk.to_torch(dense[::-1])), dense[::-1])


@pytest.mark.parametrize(
    "t",
    [
        lambda t: t.T,
        lambda t: (t * 1j).conj(),
        lambda t: t.to_sparse_csc(),
        lambda t: t.to_sparse_bsr((2, 2)),
        lambda t: torch.stack([t, -t]).to_sparse_csr(),
        lambda t: torch.stack([t, -t])[None].to_sparse_csr(),
        lambda t: torch.stack([t, -t], -1).to_sparse_csr(dense_dim=1),
        lambda t: torch.sparse_coo_tensor([[1, 0, 1]], t[:3], (2, 4)),
    ],
)
def test_every_form_arrives(t):
    t = t(torch.tensor(CELLS))
    assert_matches(sk.from_torch(t).to_numpy(), t.to_dense().numpy(force=True))


def test_both_directions_copy():
    t = torch.tensor(CELLS).to_sparse()
    x = sk.from_torch(t)
    t.values().zero_()
    sk.to_torch(x).values().zero_()
    assert_matches(x, CELLS)


def test_refusals():
    with pytest.raises(TypeError, match="ndarray"):
        sk.from_torch(CELLS)
    with pytest.raises(TypeError, match="bfloat16"):
        sk.from_torch(torch.ones(1, dtype=torch.bfloat16))
    with pytest.raises(TypeError, match="cpu"):
        sk.from_torch(torch.ones(1, device="meta"))
    with pytest.raises(ValueError, match="with_fill"):
        sk.to_torch(sk.eye(2) + 1)


def test_gradcheck_of_dense_arguments():
    graph = sk.from_dense(CELLS, "csr")
    layer = sk.torch_function(lambda values, x: F.softmax(graph.with_values(values)) @ x)
    assert torch.autograd.gradcheck(lambda v, x: layer(v, x=x), leaves(5, (4, 3)))
    attention = sk.torch_function(lambda qkv: F.attention(*qkv, graph[None]))
    assert torch.autograd.gradcheck(lambda *qkv: attention(qkv), leaves(*[(1, 1, 4, 2)] * 3))


def test_gradcheck_of_complex_and_several_results():
    function = sk.torch_function(lambda x, unused: (sk.sin(x), x * x, sk.argmax(abs(x))))
    x = torch.tensor([1 + 2j, -0.5j], dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(function, [x, *leaves(2)])


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_gradcheck_of_sparse_arguments_and_results(layout):
    a = sk.to_torch(sk.from_dense(CELLS, layout)).requires_grad_()
    assert torch.autograd.gradcheck(sk.torch_function(sk.matmul), [a, *leaves(4)], masked=True)
    softmax = sk.torch_function(F.softmax)
    assert torch.autograd.gradcheck(lambda a: softmax(a).to_dense(), [a], masked=True)


def test_losses_and_grids_agree_with_pytorch():
    x, theta, weight = (one.detach() for one in leaves((5, 3), (2, 2, 3), 3))
    label, theirs = torch.tensor([0, 2, -100, 1, 1]), torch.nn.functional
    loss = sk.torch_function(F.cross_entropy)
    torch.testing.assert_close(loss(x, label, weight), theirs.cross_entropy(x, label, weight))
    smooth = theirs.cross_entropy(x, label, label_smoothing=0.1)
    torch.testing.assert_close(loss(x, label, label_smoothing=0.1), smooth)
    grid = sk.torch_function(F.affine_grid)(theta, (2, 1, 1, 4), False)
    torch.testing.assert_close(grid, theirs.affine_grid(theta, (2, 1, 1, 4), False))


def test_a_layer_gets_gradients_though_its_input_needs_none():
    layer = sk.nn.Linear(2, 1)
    sk.torch_function(layer)(torch.ones(3, 2)).sum().backward()
    assert_matches(layer.weight.grad, np.float32([[3], [3]]))
    assert not sk.torch_function(sk.sin)(torch.ones(2)).requires_grad


def test_gradcheck_of_a_dict_argument_and_a_list_result():
    function = sk.torch_function(lambda given: [sk.sin(given["x"]), given["x"] * 2])
    assert torch.autograd.gradcheck(lambda x: function({"x": x}), leaves(2))


def test_a_tensor_that_is_no_argument_cannot_lose_its_gradient():
    x, hidden = leaves(2, 2)
    function = sk.torch_function(lambda x: sk.add(x, hidden))
    with pytest.raises(RuntimeError, match="requires grad"):
        function(x)
    with torch.no_grad():
        torch.testing.assert_close(function(x), x + hidden)
