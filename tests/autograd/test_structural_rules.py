"""Reductions, moves and contractions, against central differences."""

import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.autograd.primitive import PRIMITIVES
from sparsekit.autograd.recording import COMPOSITES, RULES
from tests.autograd.cases import factor_shapes, operands
from tests.autograd.numeric import check_gradients, generic
from tests.strategies import assert_matches, seeds, shapes

rngs = seeds.map(np.random.default_rng)
dtypes = st.sampled_from(["float64", "complex128"])
MASK = np.array([True, False, True, False])


def leaf(data):
    return sk.to_tensor(data, stop_gradient=False)


def test_every_operand_of_every_op_has_a_rule_or_a_declaration():
    undecided = [
        f"{op.__name__}({name})"
        for op, names in PRIMITIVES.items()
        for name in names
        if op not in COMPOSITES and name not in RULES.get(op, {})
    ]
    assert not undecided


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "amax", "amin"])
@settings(max_examples=25)
@given(st.data(), rngs, shapes(), dtypes, st.booleans(), st.booleans())
def test_reductions(name, data, rng, shape, dtype, is_sparse, keepdims):
    if name != "sum":
        shape = tuple(length or 2 for length in shape)
    dtype = "float64" if name in ("amax", "amin") else dtype
    x = data.draw(operands(rng, shape, dtype, is_sparse, (0, 2), low=-1))
    axes = tuple(data.draw(st.sets(st.sampled_from(range(len(shape))))))
    options = {"axis": axes, "keepdims": keepdims}
    ours, reference = getattr(sk, name), getattr(np, name)
    check_gradients(rng, lambda x: ours(x, **options), lambda x: reference(x, **options), x)


@pytest.mark.parametrize("order", [None, 1, -1, 2, -2, np.inf, -np.inf, 0, 3, "fro", "nuc"])
@settings(max_examples=12)
@given(st.data(), rngs, dtypes, st.booleans(), st.sampled_from([1, (0, 2), (2, 1)]))
def test_norms(order, data, rng, dtype, is_sparse, axis):
    axis = (2, 0) if isinstance(order, str) else 1 if order in (0, 3) else axis
    is_sparse &= axis == 1 or order not in (2, -2, "nuc")
    x = data.draw(operands(rng, (2, 3, 4), dtype, is_sparse, (0.5,) if order in (-1, -2) else (0,)))
    check_gradients(
        rng, lambda x: sk.norm(x, order, axis), lambda x: np.linalg.norm(x, order, axis), x
    )


def test_ties_share_evenly_with_unstored_cells_too():
    x = leaf(sk.sparse_coo_tensor([[0, 0, 1, 1], [0, 1, 0, 1]], [2.0, 2.0, 0.0, -1.0], (2, 5)))
    low, high = sk.aminmax(x, 1)
    (high + 10 * low).backward()
    assert_matches(x.grad.values(), [0.5, 0.5, 0.25, 10.0])


def test_the_mean_of_more_cells_than_float16_can_count():
    x = leaf(np.ones(2**17, np.float16))
    x.mean().backward(np.float16(1024))
    assert_matches(x.grad, np.full(2**17, 2**-7, np.float16))


def assigned(x, index, value):
    x = x.copy()
    x[index] = value
    return x


def added(x, index, value):
    x = x.copy()
    np.add.at(x, index, value)
    return x


def case(ours, reference, *operand_shapes):
    return ours, reference or ours, operand_shapes


REPEATS = [2, 0, 2]
CASES = {
    "reshape": case(lambda x: x.reshape((4, 6)), None, (2, 3, 4)),
    "reshape input": case(lambda x: sk.reshape(input=x, shape=[-1]), np.ravel, (2, 3)),
    "squeeze": case(sk.squeeze, np.squeeze, (1, 1)),
    "unsqueeze": case(lambda x: x.unsqueeze(1), lambda x: x[:, None], (2, 3)),
    "broadcast_to": case(lambda x: sk.broadcast_to(x, (2, 3, 4)), lambda x: x, (3, 1)),
    "getitem": case(lambda x: x[::-1, REPEATS, None], None, (2, 3, 4)),
    "getitem cell": case(lambda x: x[1, 2], None, (2, 3)),
    "getitem mask": case(lambda x: x[:, MASK], None, (3, 4)),
    "getitem nothing": case(lambda x: x[:0], None, (3, 4)),
    "slice": case(lambda x: sk.slice(x, [1], [1], [3]), lambda x: x[:, 1:3], (2, 3, 4)),
    "select": case(lambda x: sk.select(x, 1, 2), lambda x: x[:, 2], (2, 3, 4)),
    "index_select": case(lambda x: sk.index_select(x, REPEATS), lambda x: x[REPEATS], (3, 4)),
    "masked_fill": case(
        lambda x, v: sk.masked_fill(x, MASK, v), lambda x, v: np.where(MASK, v, x), (3, 4), ()
    ),
    "set": case(
        lambda x, v: x.at[REPEATS].set(v), lambda x, v: assigned(x, REPEATS, v), (3, 4), (3, 1)
    ),
    "set list": case(lambda x: x.at[0].set([1, 0]), lambda x: assigned(x, 0, [1, 0]), (3, 2)),
    "set cell": case(
        lambda x, v: x.at[1, 1].set(v), lambda x, v: assigned(x, (1, 1), v), (3, 4), ()
    ),
    "add": case(
        lambda x, v: x.at[REPEATS].add(v), lambda x, v: added(x, REPEATS, v), (3, 4), (1, 4)
    ),
    "add cell": case(lambda x, v: x.at[1, 1].add(v), lambda x, v: added(x, (1, 1), v), (3, 4), ()),
    "concatenate": case(lambda *x: np.concatenate(x, -1), None, (2, 3), (2, 0), (2, 2)),
    "concatenate flat": case(
        lambda *x: sk.concatenate(x, None), lambda *x: np.concatenate(x, None), (2, 3), (), (4,)
    ),
    "stack": case(lambda *x: np.stack(x, -2), None, (2, 3), (2, 3)),
    "stack numbers": case(lambda *x: np.stack(x), None, (), ()),
    "block_diag": case(lambda *x: sk.block_diag(x), scipy.linalg.block_diag, (2, 3), (), (3,)),
    "kron": case(sk.kron, np.kron, (2, 3), (2, 1, 2)),
    "tril": case(sk.tril, np.tril, (2, 3, 3)),
    "triu": case(sk.triu, np.triu, (3,)),
    "diagonal": case(lambda x: x.diagonal(1, 2, 0), None, (3, 2, 3)),
    "diags": case(
        lambda a, b: sk.diags([a, b], [0, -1]),
        lambda a, b: np.diag(a) + b * np.eye(3, k=-1),
        (3,),
        (),
    ),
    "tensordot": case(
        lambda x, y: np.tensordot(x, y, ([2, 0], [0, 1])), None, (2, 3, 4), (4, 2, 2)
    ),
    "tensordot outer": case(lambda x, y: np.tensordot(x, y, 0), None, (2, 3), (3, 2)),
    "tensordot inner": case(np.tensordot, None, (2, 3), (2, 3)),
    "addmv": case(
        lambda c, x, v: sk.addmv(c, x, v, 2, 3),
        lambda c, x, v: 2 * c + 3 * x @ v,
        (3,),
        (3, 4),
        (4,),
    ),
    "addbmm": case(
        lambda c, x, y: sk.addbmm(c, x, y, 2, 3),
        lambda c, x, y: 2 * c + 3 * (x @ y).sum(0),
        *[(3, 2), (2, 3, 4), (2, 4, 2)],
    ),
    "addcmul": case(sk.addcmul, lambda c, x, y, v: c + v * x * y, (2, 3), (2, 3), (3,), ()),
    "addr": case(
        sk.addr, lambda c, x, y, b, a: b * c + a * np.outer(x, y), (2, 3), (2,), (3,), (), ()
    ),
}
ALL_OR_NONE_SPARSE = ("addcmul", "addr")  # in a mix, the fill could depend on a dense operand


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=12)
@given(st.data(), rngs, dtypes)
def test_moves_and_contractions(name, data, rng, dtype):
    ours, reference, operand_shapes = CASES[name]
    kinds = st.shared(st.booleans()) if name in ALL_OR_NONE_SPARSE else st.booleans()
    args = [data.draw(operands(rng, shape, dtype, data.draw(kinds))) for shape in operand_shapes]
    check_gradients(rng, ours, reference, *args)


def test_division_and_dense_ops():
    rng = np.random.default_rng(0)
    x, y, z = (generic(rng, (2, 3), float) for _ in range(3))
    check_gradients(rng, sk.addcdiv, lambda c, x, y: c + x / y, sk.from_dense(x), sk.eye(2, 3), z)
    check_gradients(rng, lambda x, y: x % y + x // y, lambda x, y: x % y + x // y, 5 * x, y)
    windows = [[1, 2, 3], [2, 3, 4]]
    check_gradients(rng, lambda x: x.as_strided((2, 3), (1, 1), 1), lambda x: x.take(windows), x)
    check_gradients(rng, sk.arange, np.arange, 0.1, 2.0, 0.7)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), rngs, factor_shapes(), dtypes)
def test_sparse_by_sparse(both_paths, data, rng, factors, dtype):
    x, y = (data.draw(operands(rng, shape, dtype, True)) for shape in factors)
    check_gradients(rng, sk.matmul, np.matmul, x, y)


def test_backward_through_vast_shapes():
    n = 2**40
    x = leaf(sk.sparse_coo_tensor([[0, 5], [5, n - 1]], [2.0, 3.0], (n, n)))
    ((x @ x).sum() + x[5:].amax() + sk.norm(x, 1) + sk.stack([x, x]).sum()).backward()
    assert_matches(x.grad.values(), [5.0, 6.0])


def test_sparse_by_sparse_never_builds_the_full_product():
    n = 4000  # the gradient times the transposed factor would have n * n cells
    x, y = leaf(sk.eye(n)), leaf(sk.from_dense(np.ones((n, 1))))
    (x @ y).backward()
    tracemalloc.start()
    (x @ y).backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * n
    assert_matches(x.grad.values(), np.full(n, 2.0))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, v: sk.concatenate([x, v]),
        lambda x, v: sk.stack([v, x]),
        lambda x, v: sk.block_diag([x, v]),
        lambda x, v: x.at[:].set(v),
        lambda x, v: x.at[:].add(v),
        lambda x, v: x.masked_fill([True, False], v[0]),
    ],
)
def test_a_zero_that_needs_a_gradient_is_not_left_unstored(call):
    with pytest.raises(ValueError, match="would leave unstored"):
        call(sk.from_dense([0.0, 1.0]), leaf([0.0, 2.0]))


def test_a_value_that_needs_a_gradient_cannot_become_the_fill():
    x = sk.from_dense([0.0, 1.0])
    for call in (
        x.at[x == 0].set,
        lambda v: x.masked_fill(x == 0, v),
        lambda v: sk.addcmul(x, v, v),
    ):
        with pytest.raises(ValueError, match="fill_value would depend"):
            call(leaf(3.0))


@pytest.mark.parametrize("name", ["getitem", "masked_fill", "set", "add", "stack", "diagonal"])
@settings(max_examples=12)
@given(st.data(), rngs)
def test_moves_with_a_fill(name, data, rng):
    ours, reference, operand_shapes = CASES[name]
    args = [data.draw(operands(rng, shape, "float64", True, (2,))) for shape in operand_shapes]
    check_gradients(rng, ours, reference, *args)


@pytest.mark.parametrize("make", [np.asarray, sk.from_dense])
def test_float16_gets_the_rounded_gradient(make):
    grads = []
    for dtype in ("float16", "float64"):
        x = leaf(make(np.array([[3, 0], [0, 4]], dtype)))
        ((x @ x).sum() + x.amax() + x.var() + sk.norm(x, 1) + x[[0, 0]].mean()).backward()
        grads.append(x.grad.to_numpy())
    assert_matches(grads[0], grads[1].astype("float16"))  # every term is exact in float16
