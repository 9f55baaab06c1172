"""Any argument of any op may be changed after the call, in any form that the op accepts.

`backward` then gives the gradient of the call as it was. It may refuse instead only if what
changed is the memory of a tensor, which the tape does not copy.
"""

import array
import contextlib
import inspect
import numbers
from collections import deque

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import sparsekit as sk
from tests.op_table import exchange
from tests.op_table.table import OPS

REFUSALS = (TypeError, ValueError, IndexError, AttributeError, sk.SparsekitWarning)
ROWS = [op for op in OPS.values() if op not in exchange.ROWS]

# What is tried for a parameter whose default is None.
OPTIONAL = {"axis": 0, "perm": (1, 0), "ord": 1, "min": 1.5, "max": 3.5, "stride": 1, "step": 1.0}
OPTIONAL |= {"weight": np.array([1.0, 2.0, 3.0]), "bias": np.array([1.0, 2.0])}


def other(cells):
    """Different in every cell, and still valid as most axes, indices, lengths and rates."""
    return np.asarray(cells / 2 + 0.125 if cells.dtype.kind == "f" else cells == 0, cells.dtype)


def overwrite(target, cells):
    with sk.no_grad():
        target[...] = other(cells)


class Count:
    """Whatever has ``__index__`` is an integer."""

    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


class Interface:
    def __init__(self, cells):
        self.cells, self.__array_interface__ = cells, cells.__array_interface__


def on_own_memory(make):
    def form(cells):
        memory = cells.copy()
        return make(memory), lambda: overwrite(memory, cells)

    return form


def written_through(handle):
    def form(cells):
        tensor = sk.to_tensor(cells)
        return tensor, lambda: overwrite(handle(tensor), cells)

    return form


def item_by_item(make):
    def form(cells):
        items = make(cells.tolist())
        return items, lambda: [
            items.__setitem__(*pair) for pair in enumerate(other(cells).tolist())
        ]

    return form


def of_parts(form):
    def nested(cells):
        parts, changes = zip(*(form(cells[at, ...]) for at in range(len(cells))), strict=True)
        return parts, lambda: [change() for change in changes]

    return nested


def count(cells):
    number = Count(cells.__index__())
    return number, lambda: setattr(number, "value", int(other(cells)))


def in_scipy(kind):
    def form(cells):
        matrix = kind(cells)
        return matrix, lambda: [part.fill(0) for part in (matrix.data, *index_arrays(matrix))]

    def index_arrays(matrix):
        return matrix.coords if matrix.format == "coo" else (matrix.indices,)

    return form


def in_pandas(memory):
    return (pd.Series if memory.ndim == 1 else pd.DataFrame)(memory, copy=False)


# Each makes an argument from cells, and a function that changes it. First, the ranks that it holds.
ANY, SOME = range(9), range(1, 9)
COPIED = {
    "ndarray": (ANY, on_own_memory(np.asarray)),
    "memoryview": (SOME, on_own_memory(memoryview)),
    "array interface": (ANY, on_own_memory(Interface)),
    "ctypes": ([1], on_own_memory(np.ctypeslib.as_ctypes)),
    "pandas": ([1, 2], on_own_memory(in_pandas)),
    "list": (SOME, item_by_item(list)),
    "deque": (SOME, item_by_item(deque)),
    "array.array": ([1], item_by_item(lambda x: array.array("dq"[isinstance(x[0], int)], x))),
    "iterator": ([1], lambda cells: (iter(cells.tolist()), lambda: None)),
    "tuple of ndarrays": (SOME, of_parts(on_own_memory(np.asarray))),
    "tuple of lists": (range(2, 9), of_parts(item_by_item(list))),
    "tuple of tensors": (SOME, of_parts(written_through(lambda tensor: tensor))),
    "__index__": ([0], count),
    "CSR": ([2], in_scipy(scipy.sparse.csr_array)),
    "COO": ([2], in_scipy(scipy.sparse.coo_array)),
}
WATCHED = {
    "tensor": (ANY, written_through(lambda tensor: tensor)),
    "tensor, through NumPy": (ANY, written_through(np.asarray)),
    "tensor, through DLPack": (ANY, written_through(lambda x: sk.from_dlpack(np.from_dlpack(x)))),
    "view of an ndarray": (ANY, on_own_memory(sk.DenseTensor)),
}
if not np.from_dlpack(np.ones(1)).flags.writeable:  # as in NumPy 2.1
    del WATCHED["tensor, through DLPack"]


def cells_of(value):
    """As an ndarray, or None if the argument is not made of numbers."""
    if isinstance(value, sk.Tensor):
        return value.to_numpy()
    if isinstance(value, list | tuple) and not all(isinstance(v, numbers.Real) for v in value):
        return None
    is_numeric = isinstance(value, np.ndarray | numbers.Real | list | tuple)
    return np.array(value) if is_numeric and np.size(value) else None


def full_arguments(op):
    """The sample call, with the defaults spelled out and each optional argument that fits."""
    arguments = op.arguments()
    for name, parameter in inspect.signature(op.function).parameters.items():
        default = OPTIONAL.get(name) if parameter.default is None else parameter.default
        if name not in arguments and cells_of(default) is not None:
            with contextlib.suppress(*REFUSALS):
                op.function(**arguments, **{name: default})
                arguments[name] = default
    return arguments


def forward(op, arguments, name):
    """The results that depend on the argument ``name``, and the leaves that it was made into."""
    given = arguments[name]
    is_several = isinstance(given, list) and isinstance(given[0], sk.Tensor)
    leaves = [sk.to_tensor(one, stop_gradient=False) for one in (given if is_several else [given])]
    passed = leaves.copy() if is_several else leaves[0]
    sk.seed(0)
    results = op.function(**arguments | {name: passed})
    if is_several:
        passed.clear()
    results = results if isinstance(results, tuple) else [results]
    return [one for one in results if not getattr(one, "stop_gradient", True)], leaves


def gradients(results, leaves):
    for result in results:
        result.backward(np.cos(np.arange(result.size)).reshape(result.shape).astype(result.dtype))
    return [None if leaf.grad is None else leaf.grad.to_numpy() for leaf in leaves]


def differentiable(op, arguments):
    for name in arguments:
        with contextlib.suppress(*REFUSALS):
            if forward(op, arguments, name)[0]:
                yield name


def check(op, arguments, leaf, name, form, may_refuse):
    """Whether the op takes this form of the argument."""
    cells = cells_of(arguments[name])
    try:
        untouched = forward(op, arguments | {name: form(cells)[0]}, leaf)
    except REFUSALS:
        return False
    expected = gradients(*untouched)
    argument, change = form(cells)
    recorded = forward(op, arguments | {name: argument}, leaf)
    change()
    try:
        np.testing.assert_equal(gradients(*recorded), expected)
    except ValueError as error:
        if not (may_refuse and "changed in place" in str(error)):
            raise
    return True


def test_every_argument_of_every_op():
    checked = set()
    for op in ROWS:
        arguments = full_arguments(op)
        for leaf in [*differentiable(op, arguments)]:
            for name, value in arguments.items():
                cells = None if name == leaf else cells_of(value)
                for label, (ranks, form) in (COPIED | WATCHED).items():
                    if cells is None or cells.ndim not in ranks:
                        continue
                    try:
                        if check(op, arguments, leaf, name, form, label in WATCHED):
                            checked |= {label, (op.name, name)}
                    except Exception as error:
                        error.add_note(f"in {op}, for {leaf}, after changing {name}: {label}")
                        raise
    assert checked >= {*COPIED, *WATCHED}
    assert checked >= {("sum", "axis"), ("transpose", "perm"), ("x[index]", "index")}
    assert checked >= {("sparse_csr_tensor", "cols"), ("nn.functional.conv2d", "stride")}


@pytest.mark.parametrize("handle", [lambda x: x, lambda x: x.detach().numpy()])
def test_every_leaf_and_result_of_every_op(handle):
    for op in ROWS:
        sample = full_arguments(op)
        dense = {n: v.to_dense() if isinstance(v, sk.Tensor) else v for n, v in sample.items()}
        for arguments in (sample, dense):
            for name in [*differentiable(op, arguments)]:
                expected = gradients(*forward(op, arguments, name))
                for side in (0, 1):
                    recorded = forward(op, arguments, name)
                    for tensor in recorded[side]:
                        if tensor.is_dense() and tensor._storage.flags.writeable:
                            overwrite(handle(tensor), tensor.numpy())
                    try:
                        np.testing.assert_equal(gradients(*recorded), expected, op.name)
                    except ValueError as error:
                        if "changed in place" not in str(error):
                            raise


@pytest.mark.parametrize("convert", [sk.to_tensor, sk.from_dense])
def test_the_bounds_of_a_slice_may_be_counted_up(convert):
    x = sk.to_tensor(convert(np.ones(6)), stop_gradient=False)
    loss, start = 0, 0
    for weight, length in zip([1, 2, 3], sk.to_tensor([1, 2, 3]), strict=True):
        loss += weight * x[start : start + length].sum()
        start += length
    loss.backward()
    assert x.grad.to_numpy().tolist() == [1, 2, 2, 3, 3, 3]


def test_a_tensor_made_from_a_scalar_array_does_not_view_it():
    x, scalar = sk.to_tensor([1.0, 1.0], stop_gradient=False), np.array(3.0)
    y = x * sk.broadcast_to(scalar, (2,))
    scalar[...] = 7
    y.backward()
    assert x.grad.tolist() == [3, 3]
