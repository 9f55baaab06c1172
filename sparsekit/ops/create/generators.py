"""Generators of tensors: ranges, and empty, banded or random sparse tensors."""

import math
import operator
from fractions import Fraction
from typing import Annotated, Any, TypeAlias, cast

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Kind, OperandOrNumber
from sparsekit.dispatch.results import InLayout, NewDense
from sparsekit.dispatch.tape import Variable
from sparsekit.ops.arguments import as_integers
from sparsekit.ops.create import seeding
from sparsekit.ops.index.assignment import as_assigned
from sparsekit.ops.index.diagonals import diagonal_length
from sparsekit.ops.index.indexing import select
from sparsekit.storage.annotations import DTypeLike, Integers, Layout, OperandLike, Seed, ShapeLike
from sparsekit.storage.arrays import (
    Array,
    DType,
    Shape,
    as_array,
    as_dtype,
    as_shape,
    require_entries,
    require_memory,
)
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.positions import can_count, unraveled
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.sparse import COO, INT64, Sparse, layout_named
from sparsekit.storage.uncoalesced import UncoalescedPattern
from sparsekit_kernels.cpu.structure.bands import banded

Diagonals: TypeAlias = Annotated[list[Any], Kind(is_sequence=True, keeps_literals=True)]

_LARGEST_RANDOM_INTEGER = 100


@op()
def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    layout: Layout = "coo",
) -> InLayout:
    """Make a sparse tensor that stores nothing, by default of float64.

    Examples
    --------
    >>> sk.zeros((10**9, 10**9)).nnz()
    0
    """
    pattern = Pattern.without_entries(_sparse_shape(shape))
    return _with_zero_fill(pattern, np.empty(0, as_dtype(dtype)), layout)


@op()
def eye(
    num_rows: int,
    num_columns: int | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    k: int = 0,
    layout: Layout = "coo",
) -> InLayout:
    """Make a sparse matrix, by default square and float64, with ones on the diagonal ``k``.

    Examples
    --------
    >>> sk.eye(2, 3, k=1).to_numpy()
    array([[0., 1., 0.],
           [0., 0., 1.]])
    """
    shape = as_shape((num_rows, num_rows if num_columns is None else num_columns))
    return _banded([np.array([1], as_dtype(dtype))], (operator.index(k),), shape, layout)


@op(composite=True)
def diags(
    diagonals: OperandLike,
    offsets: Integers = 0,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    layout: Layout = "coo",
) -> Annotated[Any, InLayout]:
    """Make a sparse matrix from its diagonals, as SciPy's ``diags_array`` does.

    Parameters
    ----------
    diagonals : vector, or sequence of vectors
        One for each offset. A single number is repeated, and too long a vector is cut short.
    offsets : int or sequence of int
        0 is the main diagonal, and positive ones are above it.
    shape : (m, n), optional
        By default, the square that the first diagonal fills.
    dtype : dtype, optional
        By default, the common type of the diagonals.
    layout : {"coo", "csr"}

    Examples
    --------
    >>> sk.diags([1, [4, 5, 6]], [-1, 0], shape=(3, 3)).to_numpy()
    array([[4, 0, 0],
           [1, 5, 0],
           [0, 1, 6]])
    """
    if not isinstance(offsets, list | tuple) and not np.ndim(cast(Array, offsets)):
        diagonals = [diagonals]
    elif isinstance(diagonals, Variable) and diagonals._storage.ndim:
        diagonals = [select(diagonals, 0, at) for at in range(diagonals._storage.shape[0])]
    elif isinstance(diagonals, np.ndarray) and diagonals.ndim:
        diagonals = list(diagonals)
    return from_diagonals(cast(list[Any], diagonals), offsets, shape, dtype, layout)


@op(export=None)
def from_diagonals(
    diagonals: Diagonals,
    offsets: Integers,
    shape: ShapeLike | None,
    dtype: DTypeLike | None,
    layout: Layout,
) -> InLayout:
    """Implement `diags` for a list in which each diagonal is a separate operand."""
    offsets = as_integers(offsets, "offsets")
    if not offsets or not len(diagonals) == len(offsets) == len(set(offsets)):
        raise ValueError(f"{len(diagonals)} diagonals need as many distinct offsets, not {offsets}")
    diagonals = [_as_diagonal(one, dtype) for one in diagonals]
    for one in diagonals:
        if one.ndim > 1:
            raise ValueError(f"a diagonal is a vector or a number, but one has shape {one.shape}")
    vectors = [one.to_array() if isinstance(one, Sparse) else one.reshape(-1) for one in diagonals]
    shape = as_shape([len(vectors[0]) + abs(offsets[0])] * 2 if shape is None else shape)
    if len(shape) != 2:
        raise ValueError(f"a matrix has two axes, not shape {shape}")
    for vector, offset in zip(vectors, offsets, strict=True):
        if not -shape[0] <= offset <= shape[1]:
            raise ValueError(f"offset {offset} is outside shape {shape}")
        length = diagonal_length(shape[0], shape[1], offset)
        if len(vector) != 1 and len(vector) < length:
            raise ValueError(
                f"the diagonal at offset {offset} of shape {shape} has {length} cells, "
                f"but {len(vector)} values were given"
            )
    dtype = as_dtype(np.result_type(*{one.dtype for one in vectors}))
    return _banded([as_assigned(one, dtype) for one in vectors], offsets, shape, layout)


def _as_diagonal(given: Any, dtype: DTypeLike | None) -> Any:
    """Return one diagonal as an array or sparse data, cast to ``dtype`` if that is given."""
    if dtype is not None:
        return as_assigned(given, as_dtype(dtype))
    return given if isinstance(given, Sparse) else as_array(given)


@op()
def random(
    shape: ShapeLike,
    density: float = 0.01,
    dtype: DTypeLike | None = None,
    *,
    layout: Layout = "coo",
    seed: Seed | None = None,
    rng: Seed | None = None,
) -> InLayout:
    """Make a sparse tensor with exactly ``round(density * cells)`` nonzeros, placed uniformly.

    Parameters
    ----------
    shape : sequence of int
    density : float, from 0 to 1
    dtype : dtype, optional
        By default float64. Floats, and both parts of complex numbers, are uniform in (0, 1];
        integers are uniform from 1 to 100.
    layout : {"coo", "csr"}
    seed, rng : int or numpy.random.Generator, optional
        Two names for one argument. The same seed gives the same tensor.
        By default, the state that `seed` sets is used.

    Examples
    --------
    >>> sk.random((10**9, 10**9), 1e-15, seed=0).nnz()
    1000
    """
    shape, dtype = _sparse_shape(shape), as_dtype(dtype)
    density = float(density)
    if not 0 <= density <= 1:
        raise ValueError(f"density must be from 0 to 1, not {density}")
    if seed is not None and rng is not None:
        raise TypeError("pass seed or rng, not both")
    source = rng if seed is None else seed
    generator = seeding.generator() if source is None else seeding.generator_from(source)
    count = round(Fraction(str(density)) * math.prod(shape))  # the decimal, as written
    require_entries(count)
    pattern = Pattern.from_coords(shape, _random_cells(generator, shape, count))
    return _with_zero_fill(pattern, _random_values(generator, count, dtype), layout)


def _sparse_shape(shape: ShapeLike) -> Shape:
    """Return ``shape`` as a tuple, and raise ValueError if it has no axes."""
    lengths = as_shape(as_integers(shape, "shape"))
    if not lengths:
        raise ValueError("a sparse tensor needs at least one axis, but the shape is ()")
    return lengths


def _with_zero_fill(pattern: Pattern, values: Array, layout: Layout) -> Sparse:
    """Return sparse data in ``layout`` whose unstored cells are zero."""
    kind, zero = layout_named(layout), values.dtype.type(0)
    if len(pattern.shape) == 2:
        return kind(pattern, values, zero, INT64)
    return COO(pattern, values, zero, INT64).as_layout(kind)


def _banded(vectors: list[Array], offsets: tuple[int, ...], shape: Shape, layout: Layout) -> Sparse:
    """Build the matrix that has each vector on the diagonal at the matching offset."""
    diagonals = [
        (offset, length, np.ascontiguousarray(vector[:length]))
        for offset, vector in sorted(zip(offsets, vectors, strict=True))
        if (length := diagonal_length(shape[0], shape[1], offset))
    ]
    count = sum([length for _, length, _ in diagonals])
    require_entries(count)
    if count and can_count(shape[0], count):
        indptr, cols, _, values = banded(shape[0], shape[1], diagonals)
        return _with_zero_fill(Pattern.from_rows(shape, indptr, cols), values, layout)
    coords = np.empty((2, count), coordinate_dtype(shape))
    values, start = np.empty(count, vectors[0].dtype), 0
    for offset, length, vector in diagonals:
        corner = np.array([[max(-offset, 0)], [max(offset, 0)]])
        coords[:, start : start + length] = corner + np.arange(length)
        values[start : start + length] = vector
        start += length
    return _with_zero_fill(*Rearrangement.sorting(shape, coords).move(values), layout)


def _random_cells(generator: np.random.Generator, shape: Shape, count: int) -> Array:
    """Return the coordinates of ``count`` distinct random cells, in row-major order.

    Draws slightly too many with replacement, removes the repeats, and drops the surplus at random.
    The cost follows ``count``, not the shape.
    """
    cells = math.prod(shape)
    if 2 * count > cells:
        return unraveled(np.sort(generator.permutation(cells)[:count]), shape)
    density = count / max(cells, 1)
    draws_per_cell = -math.log1p(-density) / density if density else 1  # to make up for repeats
    found = np.empty((len(shape), 0), np.int64)
    while found.shape[1] < count:
        draws = int(count * draws_per_cell + 4 * math.sqrt(count))
        drawn = np.array([generator.integers(length, size=draws) for length in shape])
        found = UncoalescedPattern(shape, drawn).pattern.coords
    surplus = generator.choice(found.shape[1], found.shape[1] - count, replace=False)
    is_kept = np.ones(found.shape[1], bool)
    is_kept[surplus] = False
    return np.array([axis[is_kept] for axis in found])


def _random_values(generator: np.random.Generator, count: int, dtype: DType) -> Array:
    """Return ``count`` random nonzeros, distributed as `random` describes."""
    if dtype.kind not in "fc":
        return generator.integers(1, _LARGEST_RANDOM_INTEGER + 1, count).astype(dtype)
    limits = np.finfo(dtype)
    parts = 1 - generator.random(count * (2 if dtype.kind == "c" else 1))
    return cast(
        Array, np.maximum(parts, limits.smallest_subnormal).astype(limits.dtype).view(dtype)
    )


@op()
def arange(
    start: OperandOrNumber = 0,
    end: OperandOrNumber | None = None,
    step: OperandOrNumber = 1,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> NewDense:
    """Return evenly spaced numbers from ``start`` up to ``end``, which is left out.

    A single argument is ``end``.

    Examples
    --------
    >>> sk.arange(3), sk.arange(1, 2, 0.5)
    (DenseTensor([0, 1, 2]), DenseTensor([1. , 1.5]))
    """
    first, last = (0, start) if end is None else (start, end)
    return _evenly_spaced(first, last, step, dtype)


def _evenly_spaced(start: Any, end: Any, step: Any, dtype: DTypeLike | None) -> Array:
    """Return ``np.arange`` of the arguments, after checking them and the memory needed."""
    for label, number in (("start", start), ("end", end), ("step", step)):
        if getattr(number, "ndim", 0):
            raise ValueError(f"{label} must be one number, but has shape {number.shape}")
        if np.iscomplexobj(number) or not np.isfinite(float(number)):
            raise ValueError(f"{label} must be real and finite, but is {number}")
    if step == 0:
        raise ValueError("step must not be zero")
    dtype = None if dtype is None else as_dtype(dtype)
    count = (float(end) - float(start)) / float(step)
    require_memory(int(count) * (dtype.itemsize if dtype else 8), f"a range of {count:g} numbers")
    numbers = np.arange(start, end, step, dtype=dtype)
    return numbers.astype(as_dtype(numbers.dtype), copy=False)
