"""A valid call of every public function, class and method. Those of ops come from their table."""

import inspect

import numpy as np

import sparsekit as sk
from tests.op_table import samples
from tests.op_table.samples import CELLS, dense, sparse
from tests.op_table.table import OPS


def leaf():
    return sk.to_tensor(CELLS, stop_gradient=False)


def definite():
    return sk.diags([-1.0, 3.0, -1.0], [-1, 0, 1], (3, 3))


# What a required parameter is given, unless `ARGUMENTS` has a value for it.
BY_PARAMETER = {
    **samples.BY_PARAMETER,
    "other": sparse,
    **dict.fromkeys(["array", "tensor"], CELLS.copy),
    **dict.fromkeys(["axis1", "axis2", "seed"], lambda: 0),
    **dict.fromkeys(["n", "in_channels", "out_channels", "num_features"], lambda: 2),
    **dict.fromkeys(["in_features", "out_features"], lambda: 3),
    **dict.fromkeys(["num_embeddings", "embedding_dim"], lambda: 3),
    "formula": lambda: "ij->i",
    "dtype": lambda: "float64",
    "place": lambda: "cpu",
}

ARGUMENTS = {
    **{op.function.__name__: op.sample for op in OPS.values() if op.public_names},
    "backward": lambda: {"self": sk.to_tensor(sparse(), stop_gradient=False)},
    "convert_sync_batchnorm": lambda: {"layer": sk.nn.BatchNorm(2)},
    "from_buffer": lambda: {"buffer": CELLS.tobytes()},
    **{name: lambda: {"x": np.ones(3)} for name in ("matvec", "rmatvec", "matmat", "rmatmat")},
    "item": lambda: {"self": dense()[0, 0]},
    "register_buffer": lambda: {"name": "buffer"},
    "set_state_dict": lambda: {"state_dict": sk.nn.Linear(3, 3).state_dict()},
    "set_value": lambda: {"value": CELLS},
    "retain_grads": lambda: {"self": sk.to_tensor(sparse(), stop_gradient=False)},
    "to_sparse_coo": lambda: {"x": dense()},
    **{
        name: lambda: {"A": definite(), "b": np.ones(3)}
        for name in ("cg", "minres", "gmres", "bicgstab", "lsmr")
    },
    **{name: lambda: {"a": definite(), "b": np.ones(3)} for name in ("solve", "solve_triangular")},
    **{
        name: lambda: {"a": definite()}
        for name in ("jacobi", "ilu", "amg", "factorize", "refactor")
    },
    **{name: lambda: {"A": definite(), "k": 1} for name in ("eigsh", "svds")},
    "expm_multiply": lambda: {"A": definite(), "B": np.ones(3)},
    **{
        name: lambda: {"A": definite(), "b": np.ones(3)}
        for name in ("spsolve", "spsolve_triangular", "lsqr")
    },
    **{name: lambda: {"A": definite()} for name in ("splu", "factorized", "aslinearoperator")},
    "eigs": lambda: {"A": sk.kronsum(definite(), definite()), "k": 1, "v0": np.ones(9)},
    "lobpcg": lambda: {"A": sk.eye(9), "X": np.ones((9, 1))},
    **{name: lambda: {"parameters": [leaf()]} for name in ("SGD", "Adam")},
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
        if self.owner is sk.optim.SGD and "state_dict" in given:
            given["state_dict"] = {}
        if self.owner is sk.linalg.Factorization and "b" in (one.name for one in self.parameters):
            given = {"b": np.ones(3)}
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
        if self.function is sk.einsum:
            return self.function(others.pop("formula"), sparse(), **others)
        return self.function(*([arguments[self.receiver]] if self.owner else []), **others)


INSTANCES = {
    sk.COOTensor: sparse,
    sk.CSRTensor: lambda: sparse().to_sparse_csr(),
    sk.DenseTensor: dense,
    sk.linalg.Factorization: lambda: sk.linalg.factorize(definite()),
    sk.nn.Layer: lambda: sk.nn.Linear(3, 3),
    sk.nn.SyncBatchNorm: lambda: sk.nn.SyncBatchNorm(2),
    sk.optim.SGD: lambda: sk.optim.SGD(parameters=[leaf()]),
}


NOT_CALLED = sk.SparsekitWarning, sk.linalg.Factorization  # only the library makes these


def public_calls():
    """One `Call` for each distinct callable. A new one fails until it has valid arguments."""
    modules = sk, sk.linalg, sk.nn, sk.nn.functional, sk.optim
    members = [(None, name, getattr(one, name)) for one in modules for name in one.__all__]
    members += [(kind, name, getattr(kind, name)) for kind in INSTANCES for name in dir(kind)]
    calls = {}
    for owner, name, member in members:
        if callable(member) and not name.startswith("_") and member not in NOT_CALLED:
            calls.setdefault(member, Call(member, owner)).names.add(name)
    return list(calls.values())
