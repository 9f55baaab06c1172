"""The limits of docs/limits.md: what is just inside works, and what is outside is refused."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sparsekit as sk
from tests.trust.huge_requests import corner, requests

LONGEST = 2**63 - 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_huge_results_are_refused_before_they_are_filled():
    sides = [2**15, 2**20]  # results past the cap only, and past any machine
    command = [sys.executable, "-m", "tests.trust.huge_requests", *map(str, sides)]
    environment = os.environ | {"SPARSEKIT_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    root = Path(__file__).parents[2]
    run = subprocess.run(
        command, cwd=root, env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    assert run.returncode == 0, run.stderr
    endings = [json.loads(line) for line in run.stdout.splitlines()]
    assert [name for name, *_ in endings] == [*requests(2)] * len(sides)
    for name, kind, message, growth in endings:
        assert kind == "MemoryError", (name, message)
        assert message.startswith(f"{name.partition('/')[0]}: ")
        assert "iB" in message, message
        assert growth < 2**28, name


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x + np.arange(3.0),
        lambda x: x + np.ones(x.shape),
        lambda x: x * np.arange(3.0),
        lambda x: x.sum(0),
        lambda x: x[[1, 0]],
        lambda x: x @ np.ones((3, 2)),
        lambda x: np.concatenate([x, x]),
    ],
)
def test_a_tensor_may_have_64_axes(use):
    cells = np.array([[0.0, 0, 1], [0, 0, 0]]).reshape(2, *[1] * 62, 3)
    result = use(sk.from_dense(cells))
    result = result if isinstance(result, np.ndarray) else result.to_numpy()
    assert np.array_equal(result, use(cells))


@pytest.mark.parametrize(
    "use",
    [
        lambda x: sk.zeros((1,) * 65),
        lambda x: x.reshape((1,) * 65),
        lambda x: x.broadcast_to((1,) * 65),
        lambda x: x.unsqueeze(0),
        lambda x: x[None],
        lambda x: sk.stack([x, x]),
        lambda x: sk.tensordot(x, corner(1), 0),
        lambda x: sk.sparse_coo_tensor([[0]] * 65, [1.0]),
    ],
)
def test_65_axes_are_refused(use):
    with pytest.raises((ValueError, IndexError), match="65 axes; the limit is 64"):
        use(corner(*[1] * 64))


def test_kron_takes_32_axes():
    assert sk.kron(corner(*[2] * 32), corner(*[2] * 32)).shape == (4,) * 32
    with pytest.raises(ValueError, match=r"^kron: .*64"):
        sk.kron(np.ones((1,) * 33), corner(2))


def test_argmax_counts_no_further_than_int64():
    assert corner(LONGEST).argmin().item() == 1
    with pytest.raises(ValueError, match="more cells than int64 can count"):
        corner(LONGEST, 2).argmax()


def test_every_axis_may_have_the_longest_length():
    x = sk.sparse_coo_tensor([[LONGEST - 1], [5]], [2.0], (LONGEST, LONGEST))
    assert (x + x.T).indices().tolist() == [[5, LONGEST - 1], [LONGEST - 1, 5]]
    assert (x @ x.T)[-1, -1].item() == 4


@pytest.mark.parametrize(
    "use",
    [
        lambda x: sk.zeros(LONGEST + 1),
        lambda x: sk.eye(LONGEST + 1),
        lambda x: sk.concatenate([x, x]),
        lambda x: sk.block_diag([x, x]),
        lambda x: sk.kron(x, x),
        lambda x: x.reshape(-1),
    ],
)
def test_a_longer_axis_is_refused(use):
    with pytest.raises(ValueError, match=r"from 0 to 2\*\*63 - 1"):
        use(corner(LONGEST, 2))
