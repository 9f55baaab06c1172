"""One step of smoothed aggregation: from a matrix to the prolongator of its coarse space."""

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

_STRONG = 0.2  # of the largest coupling in its row
_MAX_TERMS = 25  # for each entry, in the coarse matrix's products. Beyond it, hubs would fill that


class Coarsening(NamedTuple):
    prolongator: Sparse
    restrictor: Sparse
    matrix: Sparse
    null_space: Array | None


def coarsened(a: Sparse, damping: Array, null_space: Array | None) -> Coarsening | None:
    """None if no unknown is coupled to another. ``damping`` is that of a Jacobi step, by row."""
    rows, cols = a.pattern.coords
    is_diagonal = rows == cols
    strengths = _strengths(a, damping, null_space is None, is_diagonal)
    largest = fold_runs(fold_by(np.maximum, strengths.dtype), a.pattern.indptr, strengths)
    # Several vectors need large aggregates, with all the unknowns of each node.
    bars = largest * (_STRONG if null_space is None else 0)
    labels, count = aggregate(a.rows()._replace(values=strengths), bars)
    if not count:
        return None
    tentative, coarse_space = _tentative(a, labels, count, null_space)
    is_kept = is_diagonal | (strengths >= bars[rows])
    jacobi = _jacobi_step(a, damping, is_kept, is_diagonal)
    smooth = _times(jacobi, tentative)
    is_cheap = _terms(a, smooth) @ np.diff(smooth.pattern.indptr) <= _MAX_TERMS * a.pattern.nnz
    prolongator = smooth if is_cheap or null_space is not None else tentative
    adjoint = adjoint_of(prolongator)
    restrictor = adjoint.with_values(adjoint.values, adjoint.fill)  # by rows, as it is used often
    matrix = _times(restrictor, _times(a, prolongator))
    return Coarsening(prolongator, restrictor, matrix, coarse_space)


def _times(a: Sparse, b: Sparse) -> Sparse:
    return cast(Sparse, product(a, b))


def _terms(a: Sparse, b: Sparse) -> Array:
    """Of each row of the product."""
    return np.diff(count_flops(a.rows(), b.rows())[0]).astype(float)


def _strengths(a: Sparse, damping: Array, is_scalar: bool, is_diagonal: Array) -> Array:
    """Smooth errors vary slowly only along the couplings whose sign is not the diagonal's."""
    if is_scalar and a.dtype.kind == "f":
        strengths = a.values * -np.sign(damping).repeat(np.diff(a.pattern.indptr))
    else:
        strengths = np.abs(a.values)
    strengths[is_diagonal] = 0
    return cast(Array, np.maximum(strengths, 0, out=strengths))


def _jacobi_step(a: Sparse, damping: Array, is_kept: Array, is_diagonal: Array) -> Sparse:
    """``I - damping * a``, with the weak entries moved onto the diagonal, which keeps constants."""
    weak = fold_runs(fold_by(np.add, a.dtype), a.pattern.indptr, a.values * ~is_kept)
    strong = a.keeping(is_kept)
    values = strong.values * -damping.repeat(np.diff(strong.pattern.indptr))
    rows = a.pattern.cols[is_diagonal]
    values[is_diagonal[is_kept]] += 1 - (damping * weak)[rows]
    return strong.with_values(values, a.fill)


def _tentative(
    a: Sparse, labels: Array, count: int, null_space: Array | None
) -> tuple[Sparse, Array | None]:
    """A basis for the null space's piece on each aggregate, and that space in the new basis."""
    is_member = labels >= 0
    own = labels[is_member]
    pattern = Pattern.from_rows((len(labels), count), starts_of(is_member), own)
    members = a.like(pattern, np.ones(len(own), a.dtype))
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
    into = bases / scales[:, :, None] / lengths
    values = sum(null_space[is_member, at, None] * into[own, at] for at in range(width))
    numbers = is_used.cumsum().reshape(is_used.shape) - 1
    indptr = starts_of(is_used.sum(axis=1)[labels] * is_member)
    pattern = Pattern.from_rows(
        (len(labels), int(is_used.sum())), indptr, numbers[own][is_used[own]]
    )
    coarse = (bases * lengths * scales[:, :, None]).conj().mT[is_used]
    return a.like(pattern, np.asarray(values)[is_used[own]].astype(a.dtype)), coarse
