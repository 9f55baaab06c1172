"""Each argument of each public callable, spoiled in turn."""

import copy
import itertools
import operator
import re
from fractions import Fraction

import numpy as np
import pytest

import sparsekit as sk
from tests.op_table.samples import CELLS, dense, sparse
from tests.trust.valid_calls import public_calls

ERRORS = (ValueError, TypeError, IndexError, MemoryError)

# No parameter has a use for these.
NONSENSE = {
    "object": object(),
    "text": "text",
    "digits": "1",
    "ragged list": [[1, 2], [3]],
    "object array": CELLS.astype(object),
    "datetime array": CELLS.astype("datetime64[s]"),
    "string array": CELLS.astype(str),
    "masked array": np.ma.masked_equal(CELLS, 0),
}
if np.dtype(np.longdouble).itemsize > 8:
    NONSENSE["longdouble array"] = CELLS.astype(np.longdouble)

NOT_AN_AXIS = {
    "True": True,
    "[True]": [True],
    "1.0": 1.0,
    "NaN": np.nan,
    "99": 99,
    "-99": -99,
    "2**62": 2**62,
    "2**70": 2**70,
    "-2**70": -(2**70),
    "(0, 0)": (0, 0),
}

# Right for some parameters, and wrong for others.
DOUBTFUL = {
    **NOT_AN_AXIS,
    "None": None,
    "-1": -1,
    "inf": np.inf,
    "[]": [],
    "(2**62, 2**62)": (2**62, 2**62),
    "0-d array": np.array(2.0),
    "short vector": np.ones(2),
    "wide matrix": np.ones((2, 7)),
    "rank 6": np.ones((1,) * 6),
    "sparse vector": sparse((9,)),
    "dense tensor": dense(),
}

AXIS_PARAMETERS = {"axis", "axis1", "axis2", "axes", "perm"}
BAD = NONSENSE | DOUBTFUL

# The exceptions, by parameter or by function and parameter.
LEGITIMATE = {
    **dict.fromkeys(["name", "key"], ("text", "digits")),
    **dict.fromkeys(
        ["seed", "rng", "random_state", "inputs", ("concatenate", "x")], ("ragged list",)
    ),
    **dict.fromkeys([("is_same_shape", "x"), ("is_same_shape", "y")], tuple(NONSENSE)),
    ("save", "obj"): ("text", "digits", "ragged list"),
    ("from_buffer", "buffer"): ("masked array",),
    ("tensordot", "axes"): ("(0, 0)",),
    # A layer learns the rank of its input only when it is called.
    **dict.fromkeys(
        [("Dropout", "axis"), ("Softmax", "axis")],
        ("99", "-99", "2**62", "2**70", "-2**70", "(0, 0)"),
    ),
}

# Methods whose errors are those of the public op that they call.
DELEGATES = {
    **dict.fromkeys(["matvec", "matmat", "rmatvec", "rmatmat"], ("matvec", "matmul")),
    "forward": ["BatchNorm"],
}

CALLS = public_calls()

# What may stand between the op and the reason, as in "add: y: ...". A private name may not.
PREFIXES = {
    *(name for call in CALLS for name in call.names),
    *(parameter.name for call in CALLS for parameter in call.parameters),
    *(bad for bad in BAD.values() if isinstance(bad, str)),  # as a path
    "memoryview",
}

NEVER_SUCCEED = {"COOTensor", "CSRTensor", "SparseTensor", "Tensor", "forward", "cuda"}

# Valid, but one never ends and the other opens a figure.
LEFT_OUT = {("niter", "2**62"), ("niter", "2**70"), ("ax", "None")}
# Valid, but no eigenvalue can be told from there, which SciPy's own exception reports.
LEFT_OUT |= {("sigma", "2**62"), ("sigma", "2**70"), ("sigma", "-2**70")}


def must_refuse(call, parameter, label):
    if label in LEGITIMATE.get((call.name, parameter), LEGITIMATE.get(parameter, ())):
        return False
    return label in NONSENSE or (parameter in AXIS_PARAMETERS and label in NOT_AN_AXIS)


def state_of(value):
    if isinstance(value, list | tuple):
        return [state_of(item) for item in value]
    if isinstance(value, sk.SparseTensor | sk.DenseTensor):
        value = value.to_numpy()
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else None


def outcome(call, arguments):
    """The error of a call, or None."""
    try:
        call(arguments)
    except Exception as error:
        return error
    return None


def fault_in(error, names):
    """What is wrong with a refusal, if anything."""
    if isinstance(error, FileNotFoundError):  # it names the path
        return None
    if not isinstance(error, ERRORS):
        return f"raised {error!r}"
    first, *later = re.match(r"(\w+: )*", str(error)).group().removesuffix(": ").split(": ")
    if first not in names or not set(later) <= PREFIXES:
        return f"is not named in {str(error)!r}"
    return None


def spoiled(call):
    """Each parameter and bad value, with the error if any, and whether an argument changed."""
    valid = call.arguments()
    for parameter, (label, bad) in itertools.product(call.parameters, BAD.items()):
        if (parameter.name, label) not in LEFT_OUT:
            arguments = valid | {parameter.name: copy.copy(bad)}
            before = state_of([*arguments.values()])
            error = outcome(call, arguments)
            yield parameter.name, label, error, state_of([*arguments.values()]) != before


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch, set_threads):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.function.__qualname__)
def test_spoiled_arguments_are_refused_by_name(call):
    if call.name not in NEVER_SUCCEED:
        call(call.arguments())
    names = {name.removesuffix("_") for name in call.names}
    names.update(*(DELEGATES.get(name, ()) for name in call.names))
    faults = []
    for parameter, label, error, has_changed in spoiled(call):
        is_written = error is None and (parameter == "out" or call.name.endswith("_"))
        if has_changed and not is_written:
            faults.append(f"{parameter}={label} changed an argument")
        if error is None and must_refuse(call, parameter, label):
            faults.append(f"{parameter}={label} was accepted")
        if error is not None and (fault := fault_in(error, names)):
            faults.append(f"{parameter}={label} {fault}")
    assert not faults, "\n".join(faults)


def subtract_from(x, value):
    return value - x


@pytest.mark.parametrize("label", BAD)
def test_operators_and_indexing_refuse_in_the_same_way(label):
    uses = [operator.getitem, operator.contains, operator.matmul, operator.pow, operator.and_]
    uses += [subtract_from, lambda x, v: x.at[v].set(1), lambda x, v: x.at[0].add(v)]
    uses += [lambda x, v: x.reshape(v, v), lambda x, v: x.transpose(v, v)]
    uses += [lambda x, v: x.__setitem__(v, 1), lambda x, v: x.__setitem__(0, v), operator.iadd]
    for x, use in itertools.product([sparse, dense], uses):
        x = x()
        try:
            use(x, BAD[label])
        except ERRORS:
            np.testing.assert_array_equal(x.to_numpy(), CELLS)
        else:
            # NumPy computes these itself: a masked array's operators never ask the other operand.
            is_numpys = use is subtract_from and (
                label == "masked array" or (x.is_dense() and label.endswith("array"))
            )
            assert label not in NONSENSE or use is operator.contains or is_numpys, uses.index(use)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (
            lambda: sk.sqrt(CELLS, np.empty((3, 3))),
            r"sqrt: name must be .* shape \(3, 3\); .*keyword",
        ),
        (lambda: sk.add(sparse(), CELLS, dense()), "add: name must be a string"),
        (lambda: sk.amax(sparse(), 0, "False"), "amax: keepdim must be True or False, not 'False'"),
        (lambda: sk.amax(sparse(), 0, 2), "amax: keepdim must be True or False, not 2"),
        (lambda: sk.tril(sparse(), 1.0), "tril: diagonal must be an integer, not 1.0"),
        (lambda: sk.random(3, "0.5"), "random: density must be a real number, not '0.5'"),
        (
            lambda: sk.add(sparse(), "text"),
            "add: y: expected a tensor, an array or a number, not str",
        ),
        (lambda: sk.exp(None), "exp: x: expected a tensor"),
        (lambda: sk.zeros(3, "real"), "zeros: dtype 'real' is not supported; use bool"),
        (lambda: sk.to_tensor([2**70]), "to_tensor: .* past 64 bits need a float dtype"),
        (lambda: sk.nn.Conv2D(2, 2, 1.5), "Conv2D: kernel_size must be"),
        (lambda: sk.nn.BatchNorm(2)(dense()), "BatchNorm: x must be sparse"),
        (lambda: sk.nn.Sequential(sk.sin), "Sequential: item 0 must be a Layer"),
    ],
)
def test_the_message_names_the_op_and_the_argument(use, message):
    with pytest.raises(TypeError, match=f"^{message}"):
        use()


def test_settings_may_be_numpy_scalars_or_tensors_of_one_cell():
    for one in (np.int8(1), np.array(1), sk.to_tensor(1)):
        np.testing.assert_array_equal(sk.tril(sparse(), one).to_numpy(), np.tril(CELLS, 1))
        assert sk.sum(sparse(), one, keepdim=one).shape == (3, 1)
        assert sk.prune(sparse(), one).nnz() == 4
    assert sk.sum(sparse(), 0, keepdim=np.True_, name=np.str_("total")).shape == (1, 3)
    assert sk.random(8, Fraction(1, 4)).nnz() == 2
