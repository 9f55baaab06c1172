"""Our functions and layers inside PyTorch's graph."""

import copy
import gc
import io
import pickle
import weakref

import numpy as np
import pytest

import sparsekit as sk
from sparsekit.nn import functional as F
from tests.strategies import assert_matches

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

CELLS = np.float32([[0, 2, 0], [3, 0, 0], [1, 0, 5]])


class Model(sk.nn.Layer):
    def __init__(self):
        self.graph = sk.from_dense(CELLS, "csr")
        self.graph.stop_gradient = False
        self.heads = [sk.nn.Linear(2, 2)]
        self.drop = sk.nn.Dropout(0.0)
        self.register_buffer("shift", np.float32([1, -1]))

    def forward(self, x):
        return self.drop(sk.tanh(self.graph @ self.heads[0](x))) + self.shift


def leaf(*shape):
    return torch.linspace(-1, 1, int(np.prod(shape))).reshape(shape).requires_grad_()


def gradient_of(y, x):
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


@pytest.mark.parametrize(
    "second",
    [
        lambda f, x: (f(x).sum() + gradient_of(f(x), x).square().sum()).backward(),
        lambda f, x: torch.autograd.grad(gradient_of(f(x) + x**3, x).sum(), x),
        lambda f, x: gradient_of(f(2 * x) ** 2, x).sum().backward(),
        lambda f, x: torch.autograd.functional.hessian(lambda x: f(x).sum(), x),
        lambda f, x: torch.autograd.functional.jvp(f, x, x),
    ],
)
def test_every_route_to_a_second_derivative_is_refused(second):
    with pytest.raises(RuntimeError, match="first order"):
        second(sk.torch_function(sk.sin), leaf(3))


def test_a_gradient_with_a_graph_is_still_the_gradient():
    x = leaf(3)
    torch.testing.assert_close(gradient_of(sk.torch_function(sk.sin)(x), x), x.cos())


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("wrap", [sk.torch_function, sk.torch_module])
def test_checkpointing_repeats_the_mask_of_each_dropout(wrap, is_reentrant):
    from torch.utils.checkpoint import checkpoint

    drop, x = wrap(sk.nn.Dropout(0.5)), torch.ones(200, requires_grad=True)
    first, second = (checkpoint(drop, x, use_reentrant=is_reentrant) for _ in range(2))
    assert not torch.equal(first, second)
    (first + 3 * second).sum().backward()
    torch.testing.assert_close(x.grad, (first + 3 * second).detach())


def test_only_backward_adds_to_the_gradients_of_a_captured_layer():
    layer, x = sk.nn.Linear(2, 1), leaf(3, 2)
    y = sk.torch_function(layer)(x).sum()
    torch.autograd.grad(y, x, retain_graph=True)
    assert layer.bias.grad is None
    y.backward()
    assert layer.bias.grad.tolist() == [3]


def test_a_write_to_an_argument_that_the_gradient_needs_is_seen():
    x = leaf(3) * 1
    y = sk.torch_function(sk.sin)(x)
    with torch.no_grad():
        x += 1
    with pytest.raises(ValueError, match="changed in place"):
        y.sum().backward()


def test_dense_arguments_and_results_are_not_copied():
    def double(x):
        result = 2 * x
        arrays.extend([x.numpy(), result.numpy()])
        return result

    arrays, x = [], leaf(3)
    y = sk.torch_function(double)(x)
    assert [one.ctypes.data for one in arrays] == [x.data_ptr(), y.data_ptr()]


@pytest.mark.parametrize("is_recorded", [False, True])
def test_activations_last_no_longer_than_backward_needs_them(is_recorded):
    def function(x):
        hidden = sk.exp(x)
        activations.append(weakref.ref(hidden._storage))
        return sk.sin(hidden).sum()

    activations = []
    with torch.set_grad_enabled(is_recorded):
        y = sk.torch_function(function)(leaf(3))
    assert (activations[0]() is not None) == is_recorded
    if is_recorded:
        y.backward()
    gc.collect()
    assert activations[0]() is None


def test_an_operator_between_the_libraries_names_the_bridge():
    for mixed in (lambda a, x: a @ x, lambda a, x: a * x):
        with pytest.raises(TypeError, match="torch_function"):
            mixed(sk.eye(3), leaf(3))


def test_a_module_trains_as_its_dense_counterpart_does():
    layer, x = Model(), leaf(3, 2)
    module = sk.torch_module(layer)
    dense = [torch.tensor(one.to_numpy(), requires_grad=True) for one in layer.parameters()]
    graph, weight, bias = dense
    optimizer = torch.optim.SGD([*module.parameters(), *dense], lr=0.1)
    for _ in range(12):
        optimizer.zero_grad()
        expected = torch.tanh(graph * torch.tensor(CELLS != 0) @ (x @ weight + bias))
        expected, found = expected + torch.tensor([1, -1]), module(x)
        torch.testing.assert_close(found, expected)
        (found.square().sum() + expected.square().sum()).backward()
        optimizer.step()
    for ours, theirs in zip(layer.parameters(), dense, strict=True):
        np.testing.assert_allclose(ours.to_numpy(), theirs.detach(), atol=1e-5)
        assert ours.grad is None


def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


def with_state_of(module):
    other = sk.torch_module(Model())
    other.load_state_dict(saved_and_loaded(module.state_dict()))
    return other


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, saved_and_loaded, with_state_of, lambda one: pickle.loads(pickle.dumps(one))],
)
def test_a_copy_of_a_module_is_equal_and_trains_on_its_own(duplicate):
    module, x = sk.torch_module(Model()), leaf(3, 2)
    before, other = module(x), duplicate(module)
    torch.testing.assert_close(other(x), before)
    other(x).sum().backward()
    torch.optim.SGD(other.parameters(), lr=1).step()
    assert not torch.allclose(other(x), before)
    torch.testing.assert_close(module(x), before)
    assert_matches(other.sparsekit_layer(x.detach().numpy()).numpy(), other(x).detach().numpy())


def test_a_module_follows_pytorchs_switches():
    layer = Model()
    module = torch.nn.Sequential(sk.torch_module(layer))
    assert set(module[0].state_dict()) == set(layer.state_dict())
    module.eval()
    assert not layer.drop.training
    assert module.double()(leaf(3, 2).double()).dtype == torch.float64
    assert layer.graph.dtype == np.float64
    assert not module.requires_grad_(False)(torch.ones(3, 2)).requires_grad


def test_a_function_pickles_and_survives_compilation():
    relu, x = pickle.loads(pickle.dumps(sk.torch_function(F.relu))), leaf(4)
    torch.compile(lambda x: 3 * relu(x + 0.5), backend="eager")(x).sum().backward()
    assert x.grad.tolist() == [0, 3, 3, 3]


def test_lazy_adam_is_pytorchs_sparse_adam():
    ours = sk.nn.Embedding(9, 3, sparse=True)
    theirs = torch.nn.Embedding.from_pretrained(sk.to_torch(ours.weight), False, sparse=True)
    optimizer = sk.optim.Adam(0.1, epsilon=1e-12, parameters=ours.parameters(), lazy_mode=True)
    peer = torch.optim.SparseAdam(theirs.parameters(), 0.1, eps=1e-12)
    for ids in np.random.default_rng(0).integers(8, size=(6, 4)):
        sk.sin(ours(ids)).sum().backward()
        theirs(torch.tensor(ids)).sin().sum().backward()
        optimizer.step(), optimizer.clear_grad(), peer.step(), peer.zero_grad()
    np.testing.assert_allclose(ours.weight.numpy(), theirs.weight.detach(), atol=1e-5)
