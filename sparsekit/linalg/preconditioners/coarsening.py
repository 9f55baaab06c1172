"""One level of smoothed aggregation (Vanek, Mandel and Brezina, 1996).

Strongly connected unknowns are grouped into aggregates, which define a tentative prolongator. One
damped Jacobi step smooths it into ``P``, and the coarse matrix is ``P.H @ A @ P``. The cost is that
of three sparse products.
"""

from typing import NamedTuple, cast

import numpy as np

from sparsekit.linalg.matrices import adjoint_of
from sparsekit.ops.products.engine import product
from sparsekit.storage.arrays import Array
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.products.symbolic import count_flops
from sparsekit_kernels.cpu.reduce.fold import fold_by, fold_runs
from sparsekit_kernels.cpu.solvers.aggregation import aggregate
from sparsekit_kernels.csr import starts_of

_STRONG = 0.2  # a connection is strong if it reaches this fraction of the largest in its row
# The prolongator is left unsmoothed if the Galerkin product would cost more than this per entry
# of the matrix, since dense rows would then fill in the coarse matrix.
_MAX_FLOPS_PER_ENTRY = 25


class Coarsening(NamedTuple):
    """The transfer operators to a coarse level, with that level's matrix and near-null space."""

    prolongator: Sparse
    restrictor: Sparse
    matrix: Sparse
    null_space: Array | None


def coarsened(a: Sparse, damping: Array, null_space: Array | None) -> Coarsening | None:
    """Return the next coarser level, or None if no two unknowns are strongly connected.

    ``damping`` holds each row's weight in the Jacobi step that smooths the prolongator.
    """
    rows, cols = a.pattern.coords
    is_diagonal = rows == cols
    strengths = _strengths(a, damping, null_space is None, is_diagonal)
    largest = fold_runs(fold_by(np.maximum, strengths.dtype), a.pattern.indptr, strengths)
    # A near-null space needs large aggregates that hold all the unknowns of each mesh node.
    thresholds = largest * (_STRONG if null_space is None else 0)
    labels, count = aggregate(a.rows()._replace(values=strengths), thresholds)
    if not count:
        return None
    tentative, coarse_space = _tentative_prolongator(a, labels, count, null_space)
    is_kept = is_diagonal | (strengths >= thresholds[rows])
    jacobi = _jacobi_step(a, damping, is_kept, is_diagonal)
    smooth = _matmul(jacobi, tentative)
    flops_per_row = np.diff(count_flops(a.rows(), smooth.rows())[0]).astype(float)
    is_cheap = (
        flops_per_row @ np.diff(smooth.pattern.indptr) <= _MAX_FLOPS_PER_ENTRY * a.pattern.nnz
    )
    prolongator = smooth if is_cheap or null_space is not None else tentative
    adjoint = adjoint_of(prolongator)
    restrictor = adjoint.with_values(adjoint.values, adjoint.fill)  # materialised, for speed
    matrix = _matmul(restrictor, _matmul(a, prolongator))
    return Coarsening(prolongator, restrictor, matrix, coarse_space)


def _matmul(a: Sparse, b: Sparse) -> Sparse:
    return cast(Sparse, product(a, b))


def _strengths(a: Sparse, damping: Array, is_scalar: bool, is_diagonal: Array) -> Array:
    """Return the strength of connection of each entry, which is 0 on the diagonal.

    In a real scalar problem only entries opposite in sign to the diagonal count, since smooth
    errors vary slowly only along those. Otherwise the strength is the magnitude.
    """
    if is_scalar and a.dtype.kind == "f":
        strengths = a.values * -np.sign(damping).repeat(np.diff(a.pattern.indptr))
    else:
        strengths = np.abs(a.values)
    strengths[is_diagonal] = 0
    return cast(Array, np.maximum(strengths, 0, out=strengths))


def _jacobi_step(a: Sparse, damping: Array, is_kept: Array, is_diagonal: Array) -> Sparse:
    """Return ``I - damping * a``, with weak entries lumped onto the diagonal to keep row sums."""
    weak = fold_runs(fold_by(np.add, a.dtype), a.pattern.indptr, a.values * ~is_kept)
    strong = a.keeping(is_kept)
    values = strong.values * -damping.repeat(np.diff(strong.pattern.indptr))
    rows = a.pattern.cols[is_diagonal]
    values[is_diagonal[is_kept]] += 1 - (damping * weak)[rows]
    return strong.with_values(values, a.fill)


def _tentative_prolongator(
    a: Sparse, labels: Array, count: int, null_space: Array | None
) -> tuple[Sparse, Array | None]:
    """Return the tentative prolongator, and the near-null space on the coarse level.

    Its columns are an orthonormal basis of the near-null space on each aggregate; without such a
    space, they are the aggregates' indicator vectors.
    """
    is_member = labels >= 0
    aggregates = labels[is_member]
    pattern = Pattern.from_rows((len(labels), count), starts_of(is_member), aggregates)
    members = a.like(pattern, np.ones(len(aggregates), a.dtype))
    if null_space is None:
        return members, None
    width = null_space.shape[1]
    outer = null_space.conj()[:, :, None] * null_space[:, None, :]
    grams = product(members.mT, outer.reshape(len(outer), -1)).reshape(count, width, width)
    scales = np.sqrt(np.einsum("aii->ai", grams).real)
    scales[scales == 0] = 1
    squares, bases = np.linalg.eigh(grams / scales[:, :, None] / scales[:, None, :])
    is_used = squares > 1e-12  # on a small aggregate, some vectors depend on the others
    lengths = np.sqrt(np.where(is_used, squares, 1))[:, None, :]
    transforms = bases / scales[:, :, None] / lengths
    values = sum(
        null_space[is_member, at, None] * transforms[aggregates, at] for at in range(width)
    )
    numbers = is_used.cumsum().reshape(is_used.shape) - 1
    indptr = starts_of(is_used.sum(axis=1)[labels] * is_member)
    pattern = Pattern.from_rows(
        (len(labels), int(is_used.sum())), indptr, numbers[aggregates][is_used[aggregates]]
    )
    coarse = (bases * lengths * scales[:, :, None]).conj().mT[is_used]
    return a.like(pattern, np.asarray(values)[is_used[aggregates]].astype(a.dtype)), coarse
