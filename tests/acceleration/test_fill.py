"""Which systems are served, at the true thresholds."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import sparsekit as sk

pytestmark = pytest.mark.real_thresholds


def chain(size):
    return sp.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(size, size))


def ring(size):
    return sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, size - 1], shape=(size, size))


def shuffled(a):
    order = np.random.default_rng(0).permutation(a.shape[0])
    return a.tocsr()[order][:, order]


def acyclic(size):
    edges = sp.random_array((size, size), density=100 / size, rng=np.random.default_rng(0))
    return sp.tril(edges, -1) + 100 * sp.eye_array(size)


@pytest.mark.parametrize(
    ("build", "reasons"),
    [
        (lambda: sp.kronsum(chain(90), chain(90)), set()),
        (lambda: sp.kronsum(ring(22), sp.kronsum(ring(20), ring(20))), set()),
        (lambda: chain(20_000), {"little fill"}),
        (lambda: sp.kronsum(chain(4), chain(3000)), {"little fill"}),
        (lambda: sp.kron(sp.eye_array(3000), np.eye(4) + 1), {"little fill"}),
        (lambda: acyclic(800), {"little fill", "nearly triangular"}),
    ],
)
def test_only_a_system_that_fills_is_served_in_whatever_order(build, reasons):
    a = shuffled(build())
    with sk.accelerate() as report:
        x = spsolve(a, np.ones(a.shape[0]))
    np.testing.assert_allclose(a @ x, 1)
    assert ("spsolve" in report.served) == (not reasons)
    assert {why for routine, why in report.left if routine == "spsolve"} <= reasons
