"""A valid call of every public function, class and method."""

import inspect

import numpy as np
import pytest
import scipy.sparse

import sparsekit as sk

CELLS = np.array([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0], [4.0, 0.0, 5.0]])


def sparse(shape=(3, 3)):
    return sk.from_dense(CELLS.reshape(shape))


def dense(shape=(3, 3)):
    return sk.to_tensor(CELLS.reshape(shape))


def sites(rank):
    return sk.to_tensor(np.ones((1, *[3] * rank, 2))).to_sparse_coo(rank + 1)


def leaf():
    return sk.to_tensor(CELLS, stop_gradient=False)


def saved():
    sk.save("saved.npz", sparse())
    return "saved.npz"


def _convolution(rank):
    return lambda: {"x": sites(rank), "weight": np.ones((*[3] * rank, 2, 2))}


def _pooling(rank):
    return lambda: {"x": sites(rank), "output_size": 2}


# What a required parameter is given, unless the function has an entry in `ARGUMENTS`.
BY_PARAMETER = {
    **dict.fromkeys(["x", "input", "mask", "other", "obj"], sparse),
    **dict.fromkeys(["y", "a", "b", "array", "data", "tensor", "tensor1", "tensor2"], CELLS.copy),
    **dict.fromkeys(["vec", "vec1", "vec2", "diagonals"], lambda: np.ones(3)),
    **dict.fromkeys(["axis", "axis1", "axis2", "index", "fill_value", "seed"], lambda: 0),
    **dict.fromkeys(["factor", "value", "n", "k", "num_rows", "kernel_size"], lambda: 2),
    **dict.fromkeys(["in_channels", "out_channels", "num_features"], lambda: 2),
    **dict.fromkeys(["in_features", "out_features"], lambda: 3),
    "condition": lambda: CELLS > 0,
    "dtype": lambda: "float64",
    "inputs": lambda: [sparse(), sparse()],
    "place": lambda: "cpu",
    "shape": lambda: (3, 3),
}

ARGUMENTS = {
    "addbmm": lambda: {"x": sparse((1, 3, 3)), "y": np.ones((1, 3, 3))},
    "addmv": lambda: {"input": dense()[0]},
    "affine_grid": lambda: {"theta": np.ones((1, 2, 3)), "out_shape": (1, 1, 2, 2)},
    "arange": lambda: {"end": 3},
    "argsort": lambda: {"x": dense()},
    "as_strided": lambda: {"x": dense(), "stride": (1, 3)},
    "attention": lambda: {
        **{name: np.ones((1, 1, 3, 2)) for name in ("query", "key", "value")},
        "sparse_mask": sparse((1, 3, 3)),
    },
    "backward": lambda: {"self": sk.to_tensor(sparse(), stop_gradient=False)},
    "clip": lambda: {"min": 0, "max": 2},
    "concatenate": lambda: {"x": [sparse(), sparse()]},
    "convert_sync_batchnorm": lambda: {"layer": sk.nn.BatchNorm(2)},
    "cross_entropy": lambda: {"input": dense(), "label": np.arange(3)},
    "from_buffer": lambda: {"buffer": CELLS.tobytes()},
    "fuse": lambda: {"fn": sk.sin},
    "from_dlpack": lambda: {"x": CELLS.copy()},
    "from_scipy": lambda: {"m": scipy.sparse.csr_array(CELLS)},
    "from_torch": lambda: {"t": sk.to_torch(sparse())},
    **{name: lambda: {"x": np.ones(3)} for name in ("matvec", "rmatvec", "matmat", "rmatmat")},
    "index_select": lambda: {"index": [0, 2]},
    "item": lambda: {"self": dense()[0, 0]},
    "load": lambda: {"path": saved()},
    "load_dask": lambda: {"paths": [saved()]},
    "masked_fill": lambda: {"mask": CELLS > 2},
    "masked_matmul": lambda: {"x": dense()},
    "matmul_topk": lambda: {"a": sparse(), "b": sparse()},
    "max_pool3d": lambda: {"x": sites(3)},
    "register_buffer": lambda: {"name": "buffer"},
    "reshape": lambda: {"x": sparse(), "shape": (9,)},
    "save": lambda: {"path": "new.npz"},
    "set_state_dict": lambda: {"state_dict": sk.nn.Linear(3, 3).state_dict()},
    "slice": lambda: {"axes": [0], "starts": [1], "ends": [2]},
    "sparse_coo_tensor": lambda: {"indices": np.array([[0, 1], [2, 0]]), "values": np.ones(2)},
    "sparse_csr_tensor": lambda: {"crows": [0, 1, 2], "cols": [2, 0], "values": np.ones(2)},
    "spy": lambda: {"ax": pytest.importorskip("matplotlib.figure").Figure().subplots()},
    "stack": lambda: {"x": [sparse(), sparse()]},
    "to_sparse_coo": lambda: {"x": dense()},
    "torch_function": lambda: {"fn": sk.sin},
    "with_values": lambda: {"values": np.ones(5)},
    **{name: lambda: {"parameters": [leaf()]} for name in ("SGD", "Adam")},
    **{f"{kind}conv{n}d": _convolution(n) for kind in ("", "subm_") for n in (2, 3)},
    **{f"adaptive_{kind}_pool{n}d": _pooling(n) for kind in ("avg", "max") for n in (1, 2, 3)},
}


class Call:
    """A public callable. ``owner`` is its class, if it is a method and not a function too."""

    def __init__(self, function, owner):
        self.function, self.name, self.names = function, function.__name__, set()
        self.owner = None if inspect.ismethod(function) else owner
        every = inspect.signature(function).parameters.values()
        self.parameters = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.receiver = self.parameters.pop(0).name if self.owner else None

    def arguments(self):
        """Fresh, valid arguments by name."""
        given = ARGUMENTS.get(self.name.removesuffix("_"), dict)()
        if self.receiver == "self" and all(one.name != "x" for one in self.parameters):
            given.pop("x", None)
        if self.owner and not isinstance(given.get(self.receiver), self.owner):
            given[self.receiver] = INSTANCES[self.owner]()
        for one in self.parameters:
            if one.default is one.empty and one.name not in given:
                given[one.name] = BY_PARAMETER[one.name]()
        return given

    def __call__(self, arguments):
        others = {name: value for name, value in arguments.items() if name != self.receiver}
        return self.function(*([arguments[self.receiver]] if self.owner else []), **others)


INSTANCES = {
    sk.COOTensor: sparse,
    sk.CSRTensor: lambda: sparse().to_sparse_csr(),
    sk.DenseTensor: dense,
    sk.nn.Layer: lambda: sk.nn.Linear(3, 3),
    sk.nn.SyncBatchNorm: lambda: sk.nn.SyncBatchNorm(2),
    sk.optim.SGD: lambda: sk.optim.SGD(parameters=[leaf()]),
}


def public_calls():
    """One `Call` for each distinct callable. A new one fails until it has valid arguments."""
    modules = sk, sk.nn, sk.nn.functional, sk.optim
    members = [(None, name, getattr(one, name)) for one in modules for name in one.__all__]
    members += [(kind, name, getattr(kind, name)) for kind in INSTANCES for name in dir(kind)]
    calls = {}
    for owner, name, member in members:
        if callable(member) and not name.startswith("_"):
            calls.setdefault(member, Call(member, owner)).names.add(name)
    return list(calls.values())
