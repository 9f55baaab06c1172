import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from tests.autograd.cases import (
    REAL_UNARY,
    UNARY,
    bounds_for,
    factor_shapes,
    operands,
    stretched_from,
)
from tests.autograd.numeric import check_gradients, generic
from tests.strategies import assert_matches, seeds, shapes, stored_cells

rngs = seeds.map(np.random.default_rng)
dtypes = st.sampled_from(["float64", "complex128"])
one_is_sparse = st.sampled_from([(True, False), (False, True), (True, True), (False, False)])


@pytest.mark.parametrize("op", [*UNARY, *REAL_UNARY, sk.angle], ids=lambda op: op.__name__)
@settings(max_examples=8)
@given(st.data(), rngs, shapes(), dtypes, st.booleans())
def test_unary(op, data, rng, shape, dtype, is_sparse):
    dtype = "float64" if op in REAL_UNARY else dtype
    x = data.draw(operands(rng, shape, dtype, is_sparse, **bounds_for(op)))
    check_gradients(rng, op, (UNARY | REAL_UNARY).get(op, np.angle), x)


@pytest.mark.parametrize(
    "name", ["add", "subtract", "multiply", "divide", "pow", "maximum", "minimum"]
)
@given(st.data(), rngs, shapes(), dtypes, dtypes, st.booleans())
def test_binary_with_equal_kinds(name, data, rng, shape, x_dtype, y_dtype, is_sparse):
    if name in ("maximum", "minimum"):
        x_dtype = y_dtype = "float64"
    x_fills, y_fills = {"divide": [(0, 2), (3,)], "pow": [(2,), (0, 3)]}.get(name, [(0, 2), (0, 3)])
    x_shape, y_shape = (data.draw(stretched_from(shape)) or shape for _ in range(2))
    x = data.draw(operands(rng, x_shape, x_dtype, is_sparse, x_fills))
    y = data.draw(operands(rng, y_shape, y_dtype, is_sparse, y_fills))
    check_gradients(rng, getattr(sk, name), getattr(np, name), x, y)


@pytest.mark.parametrize("name", ["multiply", "divide"])
@given(st.data(), rngs, shapes(), dtypes)
def test_scaling_by_dense(name, data, rng, shape, dtype):
    x = data.draw(operands(rng, data.draw(stretched_from(shape)) or shape, "float64", True))
    y = generic(rng, data.draw(stretched_from(shape)), dtype)
    check_gradients(rng, getattr(sk, name), getattr(np, name), x, y)


def test_dense_result_of_sparse_and_dense():
    rng = np.random.default_rng(0)
    x = sk.from_dense([[0.3, 0, 0], [0, 0, 0.6]])
    check_gradients(rng, sk.subtract, np.subtract, x, generic(rng, (4, 1, 3), float))
    check_gradients(rng, sk.maximum, np.maximum, generic(rng, (2, 3), float), x)


def test_a_fill_cannot_depend_on_an_operand_that_needs_a_gradient():
    x, scalar = sk.from_dense([0.0, 2.0]), sk.to_tensor(3.0, stop_gradient=False)
    for call in (lambda: x + scalar, lambda: (x + 1) * scalar, lambda: scalar / x):
        with pytest.raises(ValueError, match="fill_value would depend"):
            call()
    (x**scalar).backward()
    assert_matches(scalar.grad, np.array(8 * np.log(2)), rtol=1e-14)


def test_choices():
    rng = np.random.default_rng(0)
    x, y, z = (generic(rng, (4, 5), float) for _ in range(3))
    a, b = sk.from_dense(x * (y > 0.5)), sk.from_dense(y * (z > 0.5), "csr")
    keep = sk.from_dense(z < 0.4)
    check_gradients(rng, keep.where, lambda x, y: np.where(z < 0.4, x, y), a, b)
    check_gradients(rng, sk.clip, np.clip, x, y[0], z)
    check_gradients(rng, lambda x: x.clip(max=0.5), lambda x: x.clip(max=0.5), a)
    for operand in (x, x[0], a, np.float64(2)):
        check_gradients(rng, lambda x: sk.mask_as(x, b), lambda x: x, operand)


@settings(max_examples=200)
@given(st.data(), rngs, factor_shapes(), dtypes, dtypes, one_is_sparse)
def test_matmul(data, rng, factors, x_dtype, y_dtype, sparse):
    x = data.draw(operands(rng, factors[0], x_dtype, sparse[0]))
    y = data.draw(operands(rng, factors[1], y_dtype, sparse[1]))
    op = sk.mv if x.ndim > 1 and y.ndim == 1 else sk.matmul
    check_gradients(rng, op, np.matmul, x, y)


@given(st.data(), rngs, factor_shapes(vectors=False), dtypes)
def test_masked_matmul(data, rng, factors, dtype):
    x, y = (generic(rng, shape, dtype) for shape in factors)
    shape = (x @ y).shape
    batch = data.draw(st.sampled_from([shape[:-2], (), (2, *shape[:-2])]))
    mask = data.draw(operands(rng, batch + shape[-2:], dtype, True))
    check_gradients(rng, lambda x, y: sk.masked_matmul(x, y, mask), np.matmul, x, y)


@settings(max_examples=120)
@given(st.data(), rngs, factor_shapes(vectors=False), dtypes, one_is_sparse, st.booleans())
def test_addmm(data, rng, factors, dtype, sparse, addend_is_sparse):
    x, y = (
        data.draw(operands(rng, *args)) for args in zip(factors, [dtype] * 2, sparse, strict=True)
    )
    shape = data.draw(stretched_from((2, *sk.matmul(x, y).shape)))
    addend = data.draw(operands(rng, shape, dtype, addend_is_sparse))
    beta, alpha = generic(rng, 2, dtype)
    check_gradients(
        rng,
        lambda *a: sk.addmm(*a, beta, alpha),
        lambda c, x, y: beta * c + alpha * x @ y,
        addend,
        x,
        y,
    )


@given(st.data(), rngs, shapes(2, 3), dtypes, st.booleans())
def test_transpose_and_conversions(data, rng, shape, dtype, is_sparse):
    x = data.draw(operands(rng, shape, dtype, is_sparse))
    perm = data.draw(st.permutations(range(len(shape))))
    check_gradients(rng, lambda x: x.transpose(perm), lambda x: x.transpose(perm), x)
    conversions = ["to_dense", "to_sparse_csr", "to_sparse_coo", "cpu"]
    for name in conversions + ["coalesce", "prune"] * is_sparse:
        check_gradients(rng, lambda x, name=name: getattr(x, name)(), lambda x: x, x)
    check_gradients(rng, lambda x: x.astype("complex128"), lambda x: x, x)


@pytest.mark.parametrize(
    "build",
    [
        lambda v: sk.sparse_coo_tensor([[0, 0, 0, 1], [2, 0, 2, 1]], v),
        lambda v: sk.sparse_coo_tensor([[0, 0, 0, 1], [2, 0, 2, 1]], v).to_sparse_csr(),
        lambda v: sk.sparse_coo_tensor([[0, 0, 0, 1], [2, 0, 2, 1]], [0] * 4).with_values(v),
        lambda v: sk.sparse_csr_tensor([0, 3, 4], [2, 0, 2, 1], v, dtype="float32"),
    ],
)
def test_each_duplicate_gets_the_gradient_of_its_cell(build):
    values = sk.to_tensor([1.0, 2.0, 3.0, 4.0], stop_gradient=False)
    sk.square(build(values)).backward()
    assert_matches(values.grad, [8.0, 4.0, 8.0, 8.0])


def test_a_leaf_with_duplicates_has_a_coalesced_gradient():
    leaf = sk.sparse_coo_tensor([[2, 0, 2]], [1.0, 2.0, 3.0], stop_gradient=False)
    sk.square(leaf).backward()
    leaf.values().backward()
    assert_matches(leaf.grad, [5.0, 0.0, 9.0])
    assert stored_cells(leaf.grad).tolist() == [True, False, True]
