"""The rows of the reductions, and of sorting."""

import numpy as np
import scipy.stats

import sparsekit as sk
from tests.op_table.op import DENSE, SPARSE, Gradient, Op
from tests.op_table.samples import dense
from tests.oracles.trial import ULPS, Expected, like, require_real, require_zero_fill


def in_double(function):
    """``function`` with NumPy's result dtype, but accumulated in double precision, as ours are."""

    def accurate(cells, **settings):
        wide = cells.astype(np.result_type(cells, 1.0, "f8")) if cells.dtype.kind in "fc" else cells
        return np.asarray(function(wide, **settings), np.asarray(function(cells, **settings)).dtype)

    return accurate


def reduced(x, function, axis, keepdims, ulps=0):
    dense = function(x.dense, axis=axis, keepdims=keepdims)
    if axis is None or x.ndim - np.size(axis) <= 1:
        return Expected(dense, ulps=ulps)
    return like(x, dense, x.stored.any(axis, keepdims=keepdims), ulps)


def reduction_trial(ours, *numpys, ulps=0, takes_several=True):
    def trial(x, source):
        several = source.axes(x.ndim) if takes_several else -1
        axis = source.pick(None, source.axis(x.ndim), source.axis(x.ndim), several)
        keepdims = source.chance(0.4)

        def oracle():
            results = [reduced(x, function, axis, keepdims, ulps) for function in numpys]
            return results if len(results) > 1 else results[0]

        return lambda: ours(x.value, axis, keepdims=keepdims), oracle

    return trial


def norm(x, source):
    axis = source.axes(x.ndim)[:2]
    order = source.pick(None, 1, np.inf, *([0, 3] if len(axis) == 1 else ["fro"]))

    def numpys(cells, **settings):
        if not cells.size:  # older NumPy refuses the largest of no magnitudes
            return np.linalg.norm(cells, None, **settings)
        return np.linalg.norm(cells, order, **settings)

    keepdims = source.chance(0.4)
    return (
        lambda: sk.norm(x.value, order, axis, keepdims=keepdims),
        lambda: reduced(x, in_double(numpys), axis, keepdims, ULPS),
    )


def largest(x, result, count, competing):
    """The ``count`` largest competing cells in each row of a result; ties go to lower columns."""
    ranks = np.unique(result.dense, return_inverse=True)[1].reshape(result.dense.shape)
    order = np.argsort(np.where(competing, -ranks, 1), kind="stable")
    kept = competing & (np.argsort(order) < count)
    return like(x, np.where(kept, result.dense, np.zeros_like(result.dense)), kept)


def topk(x, source):
    count = source.between(0, 3)

    def oracle():
        require_real(x)
        require_zero_fill(x)
        return largest(x, x, count, x.stored)

    return lambda: sk.topk(x.value, count), oracle


def group_reduce(x, source):
    axis, name = source.axis(x.ndim), source.pick("sum", "count_nonzero")
    labels = np.array([source.between(-1, 2) for _ in range(x.dense.shape[axis])], int)
    numpys = in_double(np.sum) if name == "sum" else np.count_nonzero

    def oracle():
        parts = [x.dense.compress(labels == one, axis) for one in range(labels.max(initial=-1) + 1)]
        none = numpys(x.dense, axis=axis, keepdims=True).compress([], axis)
        reduced = [numpys(part, axis=axis, keepdims=True) for part in parts]
        return Expected(np.concatenate([none, *reduced], axis))

    return lambda: sk.group_reduce(x.value, labels, name, axis=axis), oracle


def rankdata(x, source):
    axis = source.axis(x.ndim)

    def call():
        ranks, offsets = sk.rankdata(x.value, axis)
        return ranks.to_dense() + offsets

    def oracle():
        require_real(x)
        levels = np.unique(x.dense, return_inverse=True)[1].reshape(x.dense.shape)
        cells = np.where(x.dense == x.dense, levels, np.nan)  # floats, whatever the dtype
        return Expected(scipy.stats.rankdata(cells, axis=axis) if cells.size else cells)

    return call, oracle


def over_rows(function):
    """A reduction of a vast tensor. Its result must be a number or sparse, not a vast vector."""
    return lambda x, y: function(x, axis=1 if x.ndim == 3 else None)


def reduction(name, reference, **columns):
    """The row of a reduction that is exact, and to which the lengths of the axes do not matter."""
    ours = getattr(sk, name)
    return Op(
        name, reference, trial=reduction_trial(ours, reference), vast=over_rows(ours), **columns
    )


ROWS = [
    Op("sum", np.sum, trial=reduction_trial(sk.sum, in_double(np.sum)), vast=over_rows(sk.sum)),
    Op("mean", np.mean, trial=reduction_trial(sk.mean, in_double(np.mean), ulps=1)),
    Op("var", np.var, trial=reduction_trial(sk.var, in_double(np.var), ulps=4 * ULPS)),
    Op("std", np.std, trial=reduction_trial(sk.std, in_double(np.std), ulps=4 * ULPS)),
    reduction("amax", np.amax, aliases=["max"]),
    reduction("amin", np.amin, aliases=["min"]),
    reduction("any", np.any),
    reduction("all", np.all),
    reduction("count_nonzero", np.count_nonzero),
    Op(
        "aminmax",
        trial=reduction_trial(sk.aminmax, np.amin, np.amax),
        vast=lambda x, y: over_rows(sk.aminmax)(x, y)[1],
    ),
    Op("argmax", np.argmax, trial=reduction_trial(sk.argmax, np.argmax, takes_several=False)),
    Op("argmin", np.argmin, trial=reduction_trial(sk.argmin, np.argmin, takes_several=False)),
    Op("norm", np.linalg.norm, trial=norm, vast=over_rows(sk.norm)),
    Op("topk", trial=topk, vast=lambda x, y: sk.topk(x, 2)),
    Op(
        "group_reduce",
        sample=lambda: {"groups": [0, 1, 0]},
        trial=group_reduce,
        gradients=[
            Gradient(
                [(3, 2)],
                lambda x: sk.group_reduce(x, [1, -1, 1], "sum"),
                lambda x: np.array([0 * x[0], x[0] + x[2]]),
            ),
            Gradient(
                [(2, 3, 2)],
                lambda x: sk.group_reduce(x, [1, 0, 1], "mean", axis=-2),
                lambda x: np.stack([x[:, 1], (x[:, 0] + x[:, 2]) / 2], 1),
            ),
        ],
    ),
    Op("rankdata", methods=SPARSE, trial=rankdata),
    Op("argsort", methods=DENSE, sample=lambda: {"x": dense()}),
]
