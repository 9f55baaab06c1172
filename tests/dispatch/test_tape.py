import gc
import os
import threading
import weakref

import numpy as np
import pytest

import sparsekit as sk
from sparsekit.dispatch.tape import LOCK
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


@pytest.mark.parametrize(
    "write",
    [
        lambda kept: kept.__setitem__(0, 9),
        lambda kept: kept[1:].__iadd__(1),
        lambda kept: kept.reshape((2, 1)).exp_(),
        lambda kept: kept.as_strided((1,), (1,)).neg_(),
        lambda kept: np.add(kept, 1, out=kept),
        lambda kept: sk.add(kept, 1, out=kept.numpy()),
        lambda kept: sk.DenseTensor.from_buffer(kept.numpy().data, (2,), float).neg_(),
    ],
)
def test_every_way_to_write_is_noticed(write):
    kept = sk.to_tensor([3.0, 4.0])
    y = leaf([1.0, 2.0]) @ kept
    write(kept)
    with pytest.raises(ValueError, match="changed in place"):
        y.backward()
    sk.sparse_coo_tensor([[0, 1]], kept, copy=False)
    with pytest.raises(ValueError, match="read-only"):
        write(kept)


@pytest.mark.parametrize("kind", [list, np.array, sk.to_tensor])
def test_an_index_may_change_afterwards(kind):
    x, index = leaf([[1.0, 2.0]]), kind([0, 0])
    y = x[0, index]
    index[0] = 1
    y.backward()
    assert_matches(x.grad, [[2.0, 0.0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: sk.to_tensor([w, w]), "stack"),
        (lambda w: sk.eye(2) @ [[1.0, 2.0], (3.0, w)], "stack"),
        (lambda w: sk.eye(2).at[0].set([w, 1]), "stack"),
        (lambda w: sk.eye(2).with_fill(w), "fill_value is a constant"),
        (lambda w: sk.from_dense([1.0], fill_value=w), "fill_value is a constant"),
        (lambda w: sk.pca_lowrank(sk.eye(3) * w), "no gradient for x"),
    ],
)
def test_no_gradient_is_dropped_silently(call, message):
    with pytest.raises(ValueError, match=message):
        call(leaf(2.0))
    with sk.no_grad():
        call(leaf(2.0))


def test_a_graph_is_freed_without_the_cycle_collector():
    x = leaf(sk.eye(3))
    gc.disable()
    try:
        hidden = sk.exp((x @ x.T) @ sk.to_tensor(np.ones((3, 2))))
        loss, array = (hidden * hidden)[0].sum(), weakref.ref(hidden._storage)
        loss.backward()
        del hidden, loss
        assert array() is None
    finally:
        gc.enable()


def test_threads_add_to_one_leaf():
    x = leaf(np.ones(5000))
    threads = [
        threading.Thread(target=lambda: [(x * x).backward() for _ in range(50)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_matches(x.grad, np.full(5000, 400.0))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_does_not_inherit_the_lock_from_another_thread():
    LOCK.acquire()
    threading.Timer(0.05, LOCK.release).start()
    if not (child := os.fork()):
        os._exit(LOCK.locked())
    assert os.waitpid(child, 0)[1] == 0


def test_a_tuple_of_results_from_plain_arrays_is_plain():
    assert [type(one) for one in sk.nonzero(np.eye(2))] == [np.ndarray] * 2


def test_an_optimizer_step_is_a_write():
    x = leaf([1.0])
    loss = x * x
    loss.backward()
    sk.optim.SGD(0.1, parameters=[x]).step()
    with pytest.raises(ValueError, match="changed in place"):
        loss.backward()


def test_a_loss_may_be_added_up_in_place_but_a_leaf_may_not():
    x, loss = leaf(3.0), sk.to_tensor(0.0)
    loss += x * x
    first = loss
    loss += x
    loss /= 2
    loss.backward()
    assert (first.item(), loss.item(), x.grad.item()) == (9, 6, 3.5)
    with pytest.raises(ValueError, match="no_grad"):
        x -= 1


def test_a_computed_tensor_collects_a_gradient_only_on_request():
    x = sk.to_tensor([1.0, 2.0], stop_gradient=False)
    hidden = 3 * x
    with pytest.raises(ValueError, match="retain_grads"):
        _ = hidden.grad
    hidden.retain_grads()
    (hidden * hidden).backward(grad_tensor=[1.0, 10.0], retain_graph=True)
    assert (hidden.grad.tolist(), x.grad.tolist()) == ([6, 120], [18, 360])
