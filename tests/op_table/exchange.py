"""The rows of the functions that pass tensors to and from files and other libraries."""

import functools
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import sparsekit as sk
from tests.op_table.create import round_trip
from tests.op_table.op import Op
from tests.op_table.samples import CELLS, needing, sparse
from tests.oracles.trial import Expected, require_zero_fill


def through_file(name):
    def through(tensor, source):
        sk.save(source.folder / name, tensor)
        return sk.load(source.folder / name)

    return through


def matrix_market(x, source):
    def oracle():
        if x.ndim != 2:
            raise ValueError
        require_zero_fill(x)
        wide = {"f": float, "c": complex}.get(x.dtype.kind, np.int64)
        return Expected(x.dense.astype(wide), "coo", x.edges)

    return lambda: through_file("x.mtx")(x.value, source).coalesce(), oracle


def through_scipy(x, source):
    shares = source.chance(0.5)

    def oracle():
        require_zero_fill(x)
        if x.dtype == np.float16:
            raise TypeError
        return Expected(x.dense, x.value.layout if x.ndim == 2 else "coo", x.edges)

    return lambda: sk.from_scipy(x.value.to_scipy(copy=not shares), copy=not shares), oracle


def pickled(x):
    return pickle.loads(pickle.dumps(x))


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()  # removed when the process ends


def path_of(name):
    return str(Path(_folder().name, name))


def saved():
    sk.save(path_of("saved.npz"), sparse())
    return path_of("saved.npz")


def edge_list():
    Path(path_of("edges.txt")).write_text("1 2\n2 3\n")
    return path_of("edges.txt")


Function = functools.partial(Op, methods=())

ROWS = [
    Function("load", sample=lambda: {"path": saved()}, trial=round_trip(through_file("x.npz"))),
    Function("load_edges", sample=lambda: {"path": edge_list()}),
    Function("save", sample=lambda: {"path": path_of("new.npz")}, trial=matrix_market),
    Function(
        "pickled(x)",
        function=pickled,
        trial=round_trip(lambda x, _: pickled(x)),
        vast=lambda x, y: pickled(x),
    ),
    Function(
        "from_scipy",
        sample=lambda: {"m": scipy.sparse.csr_array(CELLS)},
        trial=through_scipy,
        vast=lambda x, y: sk.from_scipy(x.to_scipy()),
    ),
    Function("from_dlpack", sample=lambda: {"x": CELLS.copy()}),
    Function("from_torch", sample=needing("torch", lambda: {"t": sk.to_torch(sparse())})),
    Function("to_torch", sample=needing("torch")),
    Function("torch_function", sample=needing("torch", lambda: {"fn": sk.sin})),
    Function("torch_module", sample=needing("torch", lambda: {"layer": sk.nn.ReLU()})),
    Function("custom_gradient", sample=lambda: {"function": sk.sin}),
    Function("to_dask", sample=needing("dask")),
    Function("load_dask", sample=needing("dask", lambda: {"paths": [saved()]})),
    Function(
        "spy", sample=lambda: {"ax": pytest.importorskip("matplotlib.figure").Figure().subplots()}
    ),
]
