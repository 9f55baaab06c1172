import threading

import numpy as np
import pytest

import sparsekit as sk
from tests.strategies import assert_matches


def leaf(data):
    return sk.to_tensor(data, stop_gradient=False)


def test_gradients_add_up_over_uses_and_calls_until_cleared():
    x = leaf([1.0, 2.0])
    y = x * x + x
    y.backward()
    y.backward([1.0, 0.0])
    assert_matches(x.grad, [6.0, 5.0])
    x.clear_grad()
    assert x.grad is None


def test_leaves_share_no_gradient_with_each_other_or_the_seed():
    x, y, seed = leaf([1.0]), leaf([2.0]), np.ones(1)
    (x + y).backward(seed)
    x.grad.numpy()[0] = 7
    assert y.grad.tolist() == seed.tolist() == [1.0]


def test_detach_and_no_grad_stop_recording_on_this_thread_only():
    x, seen = leaf([1.0]), []
    assert (x.detach() * 2).stop_gradient
    with sk.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).stop_gradient))
        thread.start()
        thread.join()
        seen.append((x * 2).stop_gradient)
    assert seen == [False, True]
    assert not (x * 2).stop_gradient


def test_a_long_chain_needs_no_recursion():
    x = y = leaf(1.0)
    for _ in range(20_000):
        y = -y
    y.backward()
    del y
    assert x.grad.item() == 1


def test_a_result_with_a_gradient_is_a_read_only_tensor():
    a = sk.sparse_coo_tensor([[0], [0]], [2.0], stop_gradient=False)
    result = a @ np.ones(1)
    assert isinstance(result, sk.DenseTensor)
    assert not result.numpy().flags.writeable
    assert (a > 0).stop_gradient


def test_an_ndarray_that_the_tape_keeps_is_copied():
    x, factor = leaf([1.0]), np.array([3.0])
    y = x * factor
    factor[0] = 100
    y.backward()
    assert_matches(x.grad, [3.0])


def test_overwriting_a_kept_value_is_an_error_that_changes_no_gradient():
    x, kept, unneeded = leaf([[1.0]]), sk.to_tensor([[3.0]]), sk.to_tensor([[4.0]])
    y = x * kept + unneeded + x
    sk.add(unneeded, 1, out=unneeded)
    y.backward()
    sk.add(kept, 1, out=kept.T)
    with pytest.raises(ValueError, match="multiply needs was changed in place"):
        y.backward()
    assert_matches(x.grad, [[4.0]])


def test_misuse_is_refused():
    x = leaf([1.0, 2.0])
    with pytest.raises(TypeError, match="int64 cannot have a gradient"):
        leaf([1, 2])
    with pytest.raises(ValueError, match="no gradient flows"):
        sk.to_tensor([1.0]).backward()
    with pytest.raises(ValueError, match=r"grad has shape \(3,\)"):
        x.backward(np.ones(3))
    with pytest.raises(TypeError, match="grad is complex128"):
        x.backward(np.ones(2, complex))
    with pytest.raises(ValueError, match="out= cannot record"):
        sk.sin(x, out=np.empty(2))
    with pytest.raises(TypeError, match="would drop a gradient"):
        np.cumsum(x)
