"""Whatever PyTorch lets users do to a module works on a `torch_module`, or is refused."""

import copy
import io
import pickle
import weakref
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import sparsekit as sk
from tests.processes import needs_fork, passes_in_a_fork

torch = pytest.importorskip("torch")
prune = pytest.importorskip("torch.nn.utils.prune")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
utils = torch.nn.utils
pytestmark = pytest.mark.filterwarnings("ignore:Sparse", "ignore:.*weight_norm.*:FutureWarning")

CELLS = np.float32([[0, 2, 0], [3, 0, 0], [1, 0, 5]])
IS_STORED = torch.tensor(CELLS != 0)
X = torch.linspace(-1, 1, 6).reshape(3, 2)


class Model(sk.nn.Layer):
    def __init__(self):
        self.graph = sk.from_dense(CELLS, "csr")
        self.graph.stop_gradient = False
        self.register_buffer("back", sk.from_dense(CELLS))
        self.linear = sk.nn.Linear(2, 2)
        self.linear.set_state_dict({"weight": [[0.1, -0.2], [0.3, 0.4]], "bias": [0.5, -0.6]})

    def forward(self, x):
        return self.back.T @ sk.tanh(self.graph @ self.linear(x))


class Peer(torch.nn.Module):
    """`Model`, written in PyTorch alone."""

    def __init__(self):
        super().__init__()
        self.graph = torch.nn.Parameter(torch.tensor(CELLS)[IS_STORED])
        self.register_buffer("back", torch.tensor(CELLS)[IS_STORED])
        self.linear = torch.nn.Linear(2, 2)
        self.linear.weight.data = torch.tensor([[0.1, -0.2], [0.3, 0.4]])
        self.linear.bias.data = torch.tensor([0.5, -0.6])
        self.linear.forward = lambda x: x @ self.linear.weight + self.linear.bias

    def forward(self, x):
        graph, back = (
            torch.zeros(3, 3, dtype=x.dtype).masked_scatter(IS_STORED, values)
            for values in (self.graph, self.back)
        )
        return back.T @ torch.tanh(graph @ self.linear(x))


def step(module, x=X):
    module.zero_grad()
    module(x).square().sum().backward()
    torch.optim.SGD(module.parameters(), 1e-3).step()


def assert_computes(layer, expected, x=X):
    torch.testing.assert_close(sk.to_torch(layer(x.numpy())), expected.detach())


def assign_data(module):
    for one in module.parameters():
        one.data = one.data * 0.5


def assign_a_vector_and_write_to_it(module):
    vector = torch.linspace(-1, 1, 10)
    utils.vector_to_parameters(vector, module.parameters())
    module(X)
    vector.mul_(0.5)


def write_uncounted(module):
    for one in (*module.parameters(), *module.buffers()):
        one.data.mul_(0.5)


def set_storage(module):
    with torch.no_grad():
        module.linear.weight.set_(torch.tensor([[1.0, 0.5], [0.25, -1]]).T)
        module.back.set_(torch.arange(8.0)[::2])


def swap(module):
    torch.utils.swap_tensors(module.linear.bias, torch.nn.Parameter(torch.ones(2)))


def replace_tensors(module):
    module.linear.weight = torch.nn.Parameter(torch.eye(2))
    module.graph, module.back = torch.nn.Parameter(torch.ones(4)), torch.arange(4.0)


def load_by_assignment(module):
    module.load_state_dict({k: 0.5 * v for k, v in module.state_dict().items()}, assign=True)


def share_each_storage(module):
    assign_data(module)
    module(X)
    for one in module.parameters():
        one.untyped_storage().share_memory_()


def pruned_for_good(module):
    prune.l1_unstructured(module.linear, "weight", 2)
    prune.remove(module.linear, "weight")


CHANGES = {
    **{
        one.__name__: one
        for one in (
            assign_data,
            assign_a_vector_and_write_to_it,
            write_uncounted,
            set_storage,
            swap,
            replace_tensors,
            load_by_assignment,
            share_each_storage,
            pruned_for_good,
        )
    },
    "share_memory": lambda m: m.share_memory(),
    "double and share": lambda m: m.double().share_memory(),
    "through bfloat16": lambda m: m.bfloat16().float(),
    "a sublayer's own method": lambda m: m.linear.double().float().share_memory(),
    "prune": lambda m: prune.l1_unstructured(m.linear, "weight", 2),
    "prune sparse values": lambda m: prune.l1_unstructured(m, "graph", 1),
    "weight_norm": lambda m: utils.weight_norm(m.linear),
    "spectral_norm": lambda m: utils.spectral_norm(m.linear),
    "parametrised weight_norm": lambda m: utils.parametrizations.weight_norm(m.linear),
    "parametrised root": lambda m: utils.parametrize.register_parametrization(
        m, "graph", torch.nn.Tanh()
    ),
    "a hook on a parameter": lambda m: m.linear.weight.register_hook(lambda grad: 2 * grad),
}


@pytest.mark.parametrize("name", CHANGES)
def test_the_module_and_its_layer_follow_a_change_as_pytorchs_own_module_does(name, tmp_path):
    layer, peer = Model(), Peer()
    module = sk.torch_module(layer)
    for one in (module, peer):
        with torch.no_grad():
            for _ in range(20):  # so that plans are kept
                one(X)
        torch.manual_seed(0)
        CHANGES[name](one)
    x = X.to(peer.back.dtype)
    for _ in range(3):
        assert_computes(layer.eval(), peer.eval()(x), x)
        step(module.train(), x), step(peer.train(), x)
    expected = peer.eval()(x)
    sk.save(tmp_path / "state.npz", layer.state_dict())
    loaded = sk.torch_module(Model()).to(x.dtype).sparsekit_layer
    loaded.set_state_dict(sk.load(tmp_path / "state.npz"))
    for one in (loaded, copy.deepcopy(layer), module.sparsekit_layer):
        assert_computes(one, expected, x)
    torch.testing.assert_close(module.eval()(x), expected)


def test_a_kept_tensor_follows_its_parameter_after_the_module_is_gone():
    layer = Model()
    bias, module = layer.linear.bias, sk.torch_module(layer)
    parameter, gone = module.linear.bias, weakref.ref(module)
    del module
    assert gone() is None
    parameter.data = torch.tensor([7.0, 8])
    assert bias.tolist() == bias.alias().tolist() == [7, 8]
    assert type(pickle.loads(pickle.dumps(bias))) is type(bias.alias()) is sk.DenseTensor
    assert sk.torch_module(layer).linear.bias.tolist() == [7, 8]


def test_what_was_derived_from_a_sparse_tensor_keeps_its_values():
    layer = Model()
    module, transposed = sk.torch_module(layer), layer.back.T
    module.back.data.mul_(2)
    np.testing.assert_array_equal(transposed.to_numpy(), CELLS.T)
    np.testing.assert_array_equal(layer.back.T.to_numpy(), 2 * CELLS.T)


def test_a_sparse_buffer_keeps_its_plans_while_it_is_unchanged():
    layer = Model()
    module, data = sk.torch_module(layer), layer.back._storage
    step(module)
    assert layer.back._storage is data


def assign_a_vector(module):
    vector = utils.parameters_to_vector(module.parameters()).detach()
    utils.vector_to_parameters(vector, module.parameters())
    return module


@pytest.mark.parametrize("renew", [lambda m: m.double(), copy.deepcopy, assign_a_vector])
def test_a_view_of_a_weight_outlasts_its_move_to_shared_memory(renew):
    module = renew(sk.torch_module(sk.nn.Linear(3000, 3000)))  # so large that freeing unmaps it
    state, view = module.state_dict(), module.sparsekit_layer.weight.T
    expected = view.numpy().copy()
    module.share_memory()
    assert np.array_equal(view.numpy(), expected)
    assert state["weight"].is_shared()


def test_memory_that_nothing_views_any_more_is_freed():
    layer = sk.nn.Linear(2, 2)
    module = sk.torch_module(layer).double()
    memory = weakref.ref(layer.weight.numpy().base)
    assert memory() is not None
    module.share_memory()
    assert memory() is None


def test_backward_refuses_an_argument_that_has_moved():
    x = X.clone().requires_grad_()
    y = sk.torch_function(sk.sin)(x)
    x.share_memory_()
    with pytest.raises(RuntimeError, match="has moved an argument"):
        y.sum().backward()


def test_our_own_backward_outlasts_a_move_of_the_weights():
    layer, x = sk.nn.Linear(2, 2), sk.to_tensor(X.numpy(), stop_gradient=False)
    module = sk.torch_module(layer)
    utils.vector_to_parameters(torch.ones(6), module.parameters())
    y = layer(x)
    module.share_memory()
    y.backward()
    np.testing.assert_array_equal(x.grad.numpy(), np.full((3, 2), 2))


def test_assigned_weights_keep_their_dtype_and_can_fill_a_module_on_the_meta_device():
    state = sk.torch_module(Model()).double().state_dict()
    module = sk.torch_module(Model()).to("meta")
    module.load_state_dict(state, assign=True)
    torch.testing.assert_close(module(X.double()), Peer().double()(X.double()))
    assert {one.dtype for one in module.state_dict().values()} == {torch.float64}


def test_loading_the_same_pattern_writes_in_place():
    module, vector = sk.torch_module(Model()), torch.zeros(10)
    utils.vector_to_parameters(vector, module.parameters())
    module.load_state_dict(sk.torch_module(Model()).state_dict())
    assert vector[:4].tolist() == [2, 3, 1, 5]
    module.sparsekit_layer.set_state_dict(Model().state_dict() | {"graph": -Model().graph})
    assert vector[:4].tolist() == [-2, -3, -1, -5]


def test_loading_another_pattern_drops_the_gradient_of_the_old_one():
    module = sk.torch_module(Model())
    step(module)
    module.load_state_dict({"graph": torch.tensor(CELLS[::-1].copy()).to_sparse()}, strict=False)
    assert module.graph.grad is None
    np.testing.assert_array_equal(module.sparsekit_layer.graph.detach().to_numpy(), CELLS[::-1])


def test_a_tensor_without_its_storage_is_refused():
    module, x = sk.torch_module(Model()), X.clone()
    x.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="0 bytes of storage"):
        module(x)
    module.double().linear.bias.data = torch.ones(2)
    module.linear.bias.untyped_storage().resize_(4)
    with pytest.raises(ValueError, match="4 bytes of storage"):
        module(X)


@needs_fork
def test_a_child_process_trains_a_shared_module():
    layer, peer = Model(), Peer()
    module = sk.torch_module(layer).share_memory()

    def train():
        torch.set_num_threads(1)
        layer(X.numpy()).square().sum().backward()
        sk.optim.SGD(1e-3, parameters=layer.parameters()).step()

    assert passes_in_a_fork(train)
    step(peer)
    torch.testing.assert_close(module(X), peer(X))


def test_a_module_sent_as_multiprocessing_sends_it_shares_its_weights():
    layer, peer = Model(), Peer()
    module = sk.torch_module(layer)
    step(pickle.loads(ForkingPickler.dumps(module))), step(peer)
    assert_computes(layer, peer(X))


def saved_and_loaded(module, **options):
    file = io.BytesIO()
    torch.save(module, file, **options)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    ("name", "duplicate"),
    [
        ("assign_data", copy.deepcopy),
        ("assign_data", lambda m: saved_and_loaded(m, _use_new_zipfile_serialization=False)),
        ("prune", saved_and_loaded),
        ("parametrised weight_norm", copy.deepcopy),
        ("parametrised root", copy.deepcopy),
    ],
)
def test_a_copy_of_a_changed_module_trains_on_its_own(name, duplicate):
    module, peer = sk.torch_module(Model()), Peer()
    CHANGES[name](module), CHANGES[name](peer)
    other, before = duplicate(module), peer(X)
    step(other), step(peer)
    assert_computes(other.sparsekit_layer, peer(X))
    torch.testing.assert_close(module(X), before)


def test_functional_call_uses_other_weights_for_one_call():
    layer, peer = Model(), Peer()
    module, found = sk.torch_module(layer), []
    for one in (module, peer):
        scale = torch.tensor(0.5, requires_grad=True)
        weights = {name: scale * value.detach() for name, value in peer.named_parameters()}
        y = torch.func.functional_call(one, weights, X)
        found.append((y, *torch.autograd.grad(y.sum(), scale)))
    torch.testing.assert_close(*found)
    assert_computes(layer, peer(X))


def test_the_transforms_of_torch_func_are_refused():
    module = sk.torch_module(Model())
    weights = dict(module.named_parameters())
    with pytest.raises(RuntimeError, match=r"torch\.func"):
        torch.func.grad(lambda w: torch.func.functional_call(module, w, X).sum())(weights)
    with pytest.raises(RuntimeError, match=r"torch\.func"):
        torch.vmap(sk.torch_function(sk.sin))(X)


@pytest.mark.parametrize("trace", [lambda m: make_fx(m)(X), lambda m: torch.export.export(m, (X,))])
def test_tracing_is_refused(trace):
    with pytest.raises(RuntimeError, match="cannot be traced"):
        trace(sk.torch_module(Model()))


@pytest.mark.parametrize(
    "kind", ["forward_hook", "forward_pre_hook", "full_backward_hook", "full_backward_pre_hook"]
)
def test_a_hook_runs_on_the_whole_module_and_is_refused_on_a_sublayer(kind):
    module, calls = sk.torch_module(Model()), []
    with (
        getattr(module.linear, f"register_{kind}")(print),
        pytest.raises(RuntimeError, match="hook on 'linear'"),
    ):
        module(X)
    getattr(module, f"register_{kind}")(lambda *_: calls.append(kind))
    step(module, X.clone().requires_grad_())
    assert calls == [kind]


@pytest.mark.parametrize(
    "change",
    [
        lambda m: setattr(m, "linear", torch.nn.Linear(2, 2)),
        lambda m: setattr(m, "linear", None),
        lambda m: m.set_submodule("linear", sk.torch_module(sk.nn.Linear(2, 2))),
        lambda m: m.add_module("linear", torch.nn.Identity()),
        lambda m: delattr(m, "linear"),
        lambda m: setattr(m.linear, "in_features", 5),
        lambda m: setattr(m.linear, "forward", torch.sin),
    ],
)
def test_a_change_that_the_layer_would_not_see_is_refused(change):
    module = sk.torch_module(Model())
    with pytest.raises(TypeError, match="sparsekit_layer"):
        change(module)
    torch.testing.assert_close(module(X), Peer()(X))


def test_a_parameter_that_the_layer_lacks_is_refused():
    module = sk.torch_module(sk.nn.Linear(2, 2, bias_attr=False))
    with pytest.raises(TypeError, match="sparsekit_layer"):
        module.register_parameter("bias", torch.nn.Parameter(torch.ones(2)))


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda m: delattr(m.linear, "bias"), ValueError, "'linear.bias' was removed"),
        (lambda m: setattr(m.linear, "bias", None), ValueError, "'linear.bias' was removed"),
        (lambda m: setattr(m.linear.bias, "data", torch.ones(3)), ValueError, r"shape \(2,\)"),
        (lambda m: m.to("meta"), TypeError, "is on meta"),
        (lambda m: m.bfloat16(), TypeError, "bfloat16"),
    ],
)
def test_neither_the_module_nor_the_layer_computes_without_its_weights(change, error, words):
    layer = Model()
    module = sk.torch_module(layer)
    change(module)
    for one, x in ((module, X), (layer, X.numpy())):
        with pytest.raises(error, match=words):
            one(x)


def test_a_computed_weight_cannot_be_written_to():
    layer = Model()
    module = sk.torch_module(layer)
    prune.l1_unstructured(module.linear, "weight", 2)
    with pytest.raises(ValueError, match="read-only"):
        layer.set_state_dict(Model().state_dict())


def test_an_optimiser_goes_on_after_the_layer_gets_new_tensors():
    layer, peer = Model(), Peer()
    module, old = sk.torch_module(layer), layer.linear.bias
    optimizer = torch.optim.SGD(module.parameters(), 1e-3)
    layer.linear = Model().linear
    module(X).square().sum().backward()
    optimizer.step(), step(peer)
    assert_computes(layer, peer(X))
    assert old.tolist() == Model().linear.bias.tolist()
    layer.linear.bias = None
    assert "linear.bias" not in module.state_dict()


def test_parameters_stay_with_their_tensors_when_sublayers_change_places():
    class Stack(sk.nn.Layer):
        def __init__(self):
            self.layers = [sk.nn.Linear(2, 2), sk.nn.Linear(2, 2)]

    module = sk.torch_module(Stack())
    before = [*module.parameters()]
    module.sparsekit_layer.layers.reverse()
    assert [*map(id, module.state_dict(keep_vars=True).values())] == [
        *map(id, before[2:] + before[:2])
    ]


def test_buffers_that_the_call_assigns_to_are_followed():
    class Delay(sk.nn.Layer):
        def __init__(self):
            self.register_buffer("last", np.float32([0]))
            self.register_buffer("before", np.float32([0]))

        def forward(self, x):
            result, self.before, self.last = self.before, self.last, x
            return result

    module = sk.torch_module(Delay())
    assert [module(torch.tensor([n + 1.0])).item() for n in range(4)] == [0, 0, 1, 2]
    assert (module.before.item(), module.last.item()) == (3, 4)


def test_tied_tensors_stay_tied():
    layer = Model()
    layer.again = layer.linear
    module = sk.torch_module(layer)
    load_by_assignment(module)
    assert module.again.weight is module.linear.weight
    module.again.weight = torch.nn.Parameter(torch.eye(2))
    for use in (lambda: module(X), module.double):
        with pytest.raises(ValueError, match="one tensor in the layer"):
            use()


def test_two_modules_of_one_layer_share_their_parameters():
    layer = Model()
    whole, linear = sk.torch_module(layer), sk.torch_module(layer.linear)
    assert linear.weight is whole.linear.weight
    with pytest.raises(TypeError, match="torch_module of its own"):
        whole.linear(X)
