"""The rows of the ops that select or replace cells."""

import operator

import numpy as np

import sparsekit as sk
from tests.op_table.op import Gradient, Op
from tests.op_table.samples import CELLS
from tests.oracles.trial import Expected, like, require_zero_fill


def rearrangement(ours, numpys, draw):
    """The trial of an op that only copies cells, so that ``numpys`` also tells which are stored.

    ``draw(shape, source)`` gives the arguments that follow the tensor.
    """

    def trial(x, source):
        args = draw(x.shape, source)
        return (
            lambda: ours(x.value, *(_given(one, source) for one in args)),
            lambda: like(x, numpys(x.dense, *args), numpys(x.stored, *args)),
        )

    return trial


def _given(argument, source):
    if isinstance(argument, tuple):
        return tuple(_given(one, source) for one in argument)
    return source.array(argument) if isinstance(argument, np.ndarray) else argument


def any_slice(length, source):
    start, stop = (source.pick(None, source.between(-length - 1, length + 1)) for _ in range(2))
    return slice(start, stop, source.pick(None, None, None, 2, -1, -2))


def positions(length, source, shape):
    return source.rng.integers(-length, max(length, 1), shape)


def any_index(shape, source):
    """Slices, integers, arrays, masks, new axes and an ellipsis."""
    if source.chance(0.15):
        return source.rng.random(shape[: source.between(1, len(shape))]) < 0.5
    count, items = source.between(0, 4), []
    is_trailing = source.chance(0.2)
    used = source.between(1, len(shape))
    for length in shape[-used:] if is_trailing else shape[:used]:
        options = [slice(None), any_slice(length, source), any_slice(length, source)]
        if length:
            array_shape = source.pick((count,), (count,), (2, 1))
            options += [source.axis(length), positions(length, source, array_shape)]
        items += [source.pick(*options), *[None] * source.chance(0.1)]
    return (..., *items) if is_trailing else tuple(items)


def any_window(shape, source):
    axes = source.axes(len(shape))
    return axes, *([source.between(low, 4) for _ in axes] for low in (-4, -1))


def window(cells, axes, starts, ends):
    windows = dict(zip(axes, map(slice, starts, ends), strict=True))
    return cells[tuple(windows.get(axis, slice(None)) for axis in range(cells.ndim))]


def any_take(index_shape):
    def draw(shape, source):
        axis = source.axis(len(shape))
        return positions(shape[axis], source, index_shape), axis

    return draw


def take(cells, index, axis):
    return cells[(*[slice(None)] * (axis % cells.ndim), index, ...)]


def any_diagonal(shape, source):
    axes = [*source.rng.permutation(len(shape)).tolist(), 0]
    return source.between(-2, 2), *axes[:2]


def triangle(ours, numpys):
    def trial(x, source):
        call, oracle = rearrangement(ours, numpys, lambda *_: [source.between(-2, 2)])(x, source)
        return call, lambda: require_zero_fill(x) or oracle()

    return trial


def nonzero(x, source):
    return lambda: sk.nonzero(x.value), lambda: [Expected(one) for one in np.nonzero(x.dense)]


def masked_read(x, source):
    mask = source.sparse(x.shape, bool)
    return (
        lambda: x.value[mask.value],
        lambda: like(x, x.dense[mask.dense], x.stored[mask.dense]),
    )


def masked_fill(x, source):
    make = source.pick(source.sparse, source.dense)
    mask = make(source.pick(x.shape, source.narrower(x.shape)), bool)
    value = source.pick(x.fill, source.numbers((), x.dtype)[()])
    return (
        lambda: sk.masked_fill(x.value, mask.value, value),
        lambda: like(x, np.where(mask.dense, value, x.dense)),
    )


def update(method, write):
    def trial(x, source):
        index = any_index(x.shape, source)
        shape = x.dense[index].shape
        shape = source.pick((), shape, source.narrower(shape))
        value = (source.pick(source.sparse, source.dense) if shape else source.dense)(
            shape, x.dtype
        )

        def oracle():
            dense = x.dense.copy()
            cells = np.arange(dense.size).reshape(x.shape)[index]
            write(
                dense.reshape(-1), cells.ravel(), np.broadcast_to(value.dense, cells.shape).ravel()
            )
            return like(x, dense)

        return lambda: getattr(x.value.at[_given(index, source)], method)(value.value), oracle

    return trial


def mask_as(x, source):
    y = source.operand(source.pick(x.shape, source.narrower(x.shape)))
    read, mask = source.pick((y, x), (x, y)) if y.is_sparse and y.shape == x.shape else (y, x)

    def oracle():
        if mask.dtype == bool and mask.fill:
            raise ValueError
        return like(mask, np.where(mask.edges, read.dense, np.zeros((), read.dtype)), mask.edges)

    return lambda: sk.mask_as(read.value, mask.value), oracle


def assigned(x, index, value):
    x = x.copy()
    x[index] = value
    return x


def added(x, index, value):
    x = x.copy()
    np.add.at(x, index, value)
    return x


def written(method, reference, index, *shapes):
    """The gradients of ``x.at[index].set(value)`` or ``.add(value)``."""
    return Gradient(
        shapes, lambda x, v: getattr(x.at[index], method)(v), lambda x, v: reference(x, index, v)
    )


MASK, REPEATS = np.array([True, False, True, False]), [2, 0, 2]


def with_diagonal(cells, values, k=0):
    result = cells.copy()
    on_diagonal = np.argwhere(np.eye(*cells.shape, k))
    each = values if np.ndim(values) else [values] * len(on_diagonal)
    for cell, value in zip(on_diagonal, each, strict=False):
        result[tuple(cell)] = value
    return result


def set_diagonal(x, source):
    k, shape = source.between(-2, 2), source.shape(source.between(0, 1))
    values = (source.sparse if shape and source.chance(0.4) else source.dense)(shape, x.dtype)

    def oracle():
        if x.ndim != 2 or (k and not -x.shape[0] < k < x.shape[1]):
            raise ValueError
        return like(x, with_diagonal(x.dense, values.dense, k))

    return lambda: sk.set_diagonal(x.value, values.value, k), oracle


ROWS = [
    Op(
        "x[index]",
        function=lambda x, index: x[index],
        methods=(),
        sample=lambda: {"index": np.array(REPEATS)},
        trial=rearrangement(operator.getitem, operator.getitem, lambda *args: [any_index(*args)]),
        vast=lambda x, y: x[[-1, 0], ..., [-2, -1]],
        gradients=[
            Gradient([(2, 3, 4)], lambda x: x[::-1, REPEATS, None]),
            Gradient([(2, 3)], lambda x: x[1, 2]),
            Gradient([(3, 4)], lambda x: x[:, MASK]),
            Gradient([(3, 4)], lambda x: x[:0]),
        ],
    ),
    Op(
        "x[sparse mask]",
        function=lambda x, mask: x[mask != 0],
        methods=(),
        trial=masked_read,
        vast=lambda x, y: x[y > 0].sum(),
    ),
    Op(
        "x.at[index].set",
        function=lambda x, index, value: x.at[index].set(value),
        methods=(),
        trial=update("set", np.put),
        vast=lambda x, y: x.at[:, -1].set(y[0]),
        gradients=[
            written("set", assigned, REPEATS, (3, 4), (3, 1)),
            written("set", assigned, (1, 1), (3, 4), ()),
            Gradient([(3, 2)], lambda x: x.at[0].set([1, 0]), lambda x: assigned(x, 0, [1, 0])),
        ],
    ),
    Op(
        "x.at[index].add",
        function=lambda x, index, value: x.at[index].add(value),
        methods=(),
        trial=update("add", np.add.at),
        vast=lambda x, y: x.at[[-1, -1]].add(y[0]),
        gradients=[
            written("add", added, REPEATS, (3, 4), (1, 4)),
            written("add", added, (1, 1), (3, 4), ()),
        ],
    ),
    Op(
        "slice",
        sample=lambda: {"axes": [0], "starts": [1], "ends": [2]},
        trial=rearrangement(sk.slice, window, any_window),
        vast=lambda x, y: sk.slice(x, [0], [-2], [x.shape[0]]),
        gradients=[
            Gradient([(2, 3, 4)], lambda x: sk.slice(x, [1], [1], [3]), lambda x: x[:, 1:3])
        ],
    ),
    Op(
        "select",
        trial=rearrangement(lambda x, i, axis: sk.select(x, axis, int(i)), take, any_take(())),
        vast=lambda x, y: sk.select(x, 1, -1),
        gradients=[Gradient([(2, 3, 4)], lambda x: sk.select(x, 1, 2), lambda x: x[:, 2])],
    ),
    Op(
        "index_select",
        sample=lambda: {"index": [0, 2]},
        trial=rearrangement(sk.index_select, take, any_take((3,))),
        vast=lambda x, y: sk.index_select(x, [-1, 0, -1], 1),
        gradients=[Gradient([(3, 4)], lambda x: sk.index_select(x, REPEATS), lambda x: x[REPEATS])],
    ),
    Op(
        "masked_fill",
        sample=lambda: {"mask": CELLS > 2},
        trial=masked_fill,
        vast=lambda x, y: sk.masked_fill(x, y > 0, 7),
        gradients=[
            Gradient(
                [(3, 4), ()],
                lambda x, v: sk.masked_fill(x, MASK, v),
                lambda x, v: np.where(MASK, v, x),
            )
        ],
    ),
    Op(
        "diagonal",
        np.diagonal,
        trial=rearrangement(sk.diagonal, np.diagonal, any_diagonal),
        vast=lambda x, y: sk.diagonal(x),
        gradients=[Gradient([(3, 2, 3)], lambda x: x.diagonal(1, 2, 0))],
    ),
    Op(
        "tril",
        np.tril,
        trial=triangle(sk.tril, np.tril),
        vast=lambda x, y: sk.tril(x),
        gradients=[Gradient([(2, 3, 3)], sk.tril, np.tril)],
    ),
    Op(
        "triu",
        np.triu,
        trial=triangle(sk.triu, np.triu),
        vast=lambda x, y: sk.triu(x),
        gradients=[Gradient([(3,)], sk.triu, np.triu)],
    ),
    Op(
        "set_diagonal",
        sample=lambda: {"values": np.ones(3)},
        trial=set_diagonal,
        gradients=[
            Gradient(
                [(3, 4), (2,)],
                lambda x, values: sk.set_diagonal(x, values, 1),
                lambda x, values: with_diagonal(x, values, 1),
            ),
            Gradient([(3, 2), ()], sk.set_diagonal, with_diagonal),
        ],
    ),
    Op("nonzero", np.nonzero, trial=nonzero),
    Op("mask_as", trial=mask_as, vast=sk.mask_as),
]
