import numpy as np
import pytest

import sparsekit as sk


def leaf(values):
    return sk.to_tensor(values, stop_gradient=False)


@sk.custom_gradient
def product(a, x, scale=1):
    def backward(grad):
        calls.append(grad)
        return scale * np.outer(grad, x), scale * (a.T @ grad)

    return scale * (a.tocsr() @ np.asarray(x)), backward


calls = []


def test_each_argument_gets_its_gradient_from_one_call_of_backward():
    a = sk.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], [1.0, 2.0, 3.0], stop_gradient=False)
    x, before = leaf([1.0, 10.0]), len(calls)
    y = product(a, x, scale=2)
    y.backward([1.0, 100.0])
    assert (y.tolist(), x.grad.tolist()) == ([40, 8], [800, 4])
    assert a.grad.to_numpy().tolist() == [[0, 20], [200, 0]]
    assert len(calls) == before + 1
    assert type(product(a.detach(), x.detach())) is np.ndarray


def test_later_changes_are_harmless_or_refused():
    a, x = sk.from_dense([[2.0]]), np.array([3.0])
    a.stop_gradient = False
    y, z = product(a, x), product(a, tensor := sk.to_tensor(x))
    x[0] = tensor[0] = 7
    y.sum().backward()
    assert a.grad.values().tolist() == [3]
    with pytest.raises(ValueError, match="changed in place"):
        z.sum().backward()


def test_a_sparse_result_and_a_gradient_of_none():
    double = sk.custom_gradient(lambda a, b: (2 * a, lambda grad: (2 * grad, None)))
    a, b = sk.sparse_coo_tensor([[1]], [5.0], stop_gradient=False), leaf([1.0])
    double(a, b).sum().backward()
    assert (a.grad.values().tolist(), b.grad.tolist()) == ([2], [0])


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x, TypeError, r"must return \(result, backward\)"),
        (lambda x: (x * leaf([1.0]), abs), ValueError, "is no argument"),
        (lambda x: (x, lambda grad: (grad, grad)), ValueError, "returned 2 gradients"),
        (lambda x: (x, lambda grad: np.ones(3)), ValueError, r"argument 0.*shape \(3,\)"),
    ],
)
def test_mistakes_are_named(function, error, message):
    with pytest.raises(error, match=message):
        sk.custom_gradient(function)(leaf([1.0])).backward()


def test_a_gradient_that_it_could_not_carry_is_refused():
    with pytest.raises(ValueError, match="by position"):
        product(sk.eye(1), x=leaf([1.0]))
    with pytest.raises(ValueError, match="not inside a list"):
        product(sk.eye(1), [leaf(1.0)])
