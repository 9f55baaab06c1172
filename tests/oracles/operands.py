"""Operands beside the dense arrays that they stand for, and a source of random ones."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

import sparsekit as sk
from tests.strategies import whole_numbers


@dataclass
class Operand:
    """``value`` goes to sparsekit, and the equal array ``dense`` to NumPy.

    If the value is sparse, ``stored`` is True at the cells that it stores.
    """

    value: Any
    dense: Any
    stored: Any = None

    @property
    def is_sparse(self):
        return self.stored is not None

    @property
    def shape(self):
        return np.shape(self.dense)

    @property
    def ndim(self):
        return np.ndim(self.dense)

    @property
    def dtype(self):
        return self.dense.dtype

    @property
    def fill(self):
        return self.value.fill_value if isinstance(self.value, sk.SparseTensor) else 0

    @property
    def layout(self):
        return (
            sk.from_scipy(self.value) if scipy.sparse.issparse(self.value) else self.value
        ).layout

    @property
    def counted(self):
        """The cells that take part in a product."""
        return self.stored if self.is_sparse else np.ones(self.shape, bool)

    @property
    def edges(self):
        """The cells that count in a mask or a graph, where a stored False does not."""
        is_flags = self.is_sparse and self.dtype == bool and not self.fill
        return self.stored & self.dense if is_flags else self.counted

    def __repr__(self):
        return repr(self.value)


class Source:
    """Draws random operands and settings. It keeps the operands, to check that none changes.

    To draw a kind of awkward input, override an attribute or a method, here or in a subclass.
    """

    dtypes = ("float64",)
    layouts = ("coo", "csr")
    lengths = (3, 3, 3, 4, 4, 2, 2, 1, 5)
    ranks = (2, 2, 2, 3, 3, 1, 4)
    densities = (0.5, 0.5, 0.15, 1.5, 4)
    fills = (0,)
    specials = ()  # values that replace some of the whole numbers, in dtypes that hold them
    hybrid_share = 0.2

    def __init__(self, seed, folder=None, **choices):
        self.rng, self.folder = np.random.default_rng(seed), folder
        self.operands, self.arrays = [], []
        vars(self).update(choices)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def axes(self, rank):
        """Some distinct axes, in any order."""
        return tuple(self.rng.permutation(rank)[: self.between(1, rank)].tolist())

    def shape(self, rank=None):
        rank = self.pick(*self.ranks) if rank is None else rank
        return tuple(self.pick(*self.lengths) for _ in range(rank))

    def narrower(self, shape):
        """A shape that broadcasts to ``shape``."""
        kept = shape[self.between(0, max(len(shape) - 1, 0)) :]
        return tuple(1 if self.chance(0.3) else length for length in kept)

    def partner(self, shape):
        """A shape that broadcasts with ``shape``, in either direction."""
        wider = tuple(self.pick(*self.lengths) if length == 1 else length for length in shape)
        return self.pick(shape, shape, shape, self.narrower(shape), self.narrower((2, *wider)))

    def numbers(self, shape, dtype=None):
        numbers = whole_numbers(self.rng, shape, dtype or self.pick(*self.dtypes))
        specials = [one for one in self.specials if numbers.dtype.kind == "f" or type(one) is int]
        if specials and self.chance(0.6):
            where = self.rng.random(shape) < 0.3
            numbers[where] = self.rng.choice(specials, np.count_nonzero(where))
        return numbers

    def in_memory(self, array):
        """A copy of ``array``, laid out as the caller has it."""
        return np.array(array)

    def array(self, contents):
        """An array to pass to sparsekit, which must neither change it nor keep it."""
        array = self.in_memory(np.asarray(contents))
        self.arrays.append((array, array.copy(), array.flags.writeable))
        return array

    def used(self, operand):
        self.operands.append(operand)
        return operand

    def scalar(self):
        number = self.pick(0, 1, 2, 2.5, -1.0, True, self.numbers(())[()])
        return Operand(number, number)

    def dense(self, shape, dtype=None):
        numbers = self.numbers(shape, dtype)
        array = self.array(numbers)
        return self.used(Operand(sk.DenseTensor(array) if self.chance(0.3) else array, numbers))

    def sparse(self, shape, dtype=None, fill=None):
        dtype = np.dtype(dtype or self.pick(*self.dtypes))
        if fill is None:
            fill = self.pick(*(one for one in self.fills if dtype.kind == "f" or one in (0, 1)))
        is_csr = len(shape) in (2, 3) and self.pick(*self.layouts) == "csr"
        is_hybrid = not is_csr and self.chance(self.hybrid_share)
        leading = shape[: self.between(1, len(shape))] if is_hybrid else shape
        count = math.ceil(math.prod(leading) * self.pick(*self.densities))
        coords = np.array([self.rng.integers(0, max(n, 1), count) for n in leading])
        coords = coords.astype(self.pick(np.int32, np.int64))
        values = self.numbers((count, *shape[len(leading) :]), dtype)

        dense, stored = np.full(shape, fill, dtype), np.zeros(shape, bool)
        dense[tuple(coords)], stored[tuple(coords)] = 0, True
        with np.errstate(all="ignore"):
            np.add.at(dense, tuple(coords), values)
        build = self.csr if is_csr else self.coo
        return self.used(Operand(build(coords, values, shape, fill), dense, stored))

    def operand(self, shape):
        return self.sparse(shape) if shape and self.chance(0.6) else self.dense(shape)

    def coo(self, coords, values, shape, fill):
        return sk.sparse_coo_tensor(self.array(coords), self.array(values), shape, fill_value=fill)

    def csr(self, coords, values, shape, fill):
        parts = map(self.array, compressed(coords, values, shape))
        return sk.sparse_csr_tensor(*parts, shape, fill_value=fill)


def compressed(coords, values, shape):
    """Paddle's crows, cols and values, with each row's disorder and repeats left in."""
    order = np.lexsort(coords[-2::-1])
    counts = np.zeros((*shape[:-2], shape[-2] + 1), coords.dtype)
    np.add.at(counts[..., 1:], tuple(coords[:-1]), 1)
    return counts.cumsum(-1, coords.dtype).ravel(), coords[-1, order], values[order]
