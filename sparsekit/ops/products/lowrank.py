"""Principal components by randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""

import math
import operator
from typing import cast

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Operand
from sparsekit.dispatch.results import Dense
from sparsekit.ops.arguments import as_count
from sparsekit.ops.create import seeding
from sparsekit.ops.products.engine import product
from sparsekit.ops.reduce.engine import WIDE, inexact, reduction
from sparsekit.storage.annotations import Seed
from sparsekit.storage.arrays import Array, DType, as_dtype, computed_in, require_memory
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Data, Sparse

_DEFAULT_RANK = 6
_MAX_GRAM_CONDITION = 1e10  # up to here, two rounds of whitening are as good as Householder's QR
_MIN_GRAM_EIGENVALUE = 1e-280  # below this, the squares may have underflowed


@op(method=True)
def pca_lowrank(
    x: Operand,
    q: int | None = None,
    center: bool = True,
    niter: int = 2,
    name: str | None = None,
    *,
    seed: Seed | None = 0,
) -> tuple[Dense, Dense, Dense]:
    """Estimate the ``q`` leading singular triplets of ``x`` minus its column means.

    The centred matrix is never formed. The last few triplets are the least accurate, so ask for
    some more than you need.

    Parameters
    ----------
    x : shape (m, n), or (..., m, n) if ``center`` is False
    q : int, optional
        From 0 to ``min(m, n)``; by default ``min(6, m, n)``.
    center : bool
        Whether to subtract the column means.
    niter : int
        Rounds of refinement, of two products each.
    seed : int, numpy.random.Generator or None
        For the random start. None gives another on each call.

    Returns
    -------
    U : shape (m, q)
    S : shape (q,), in descending order
    V : shape (n, q)
        ``U * S`` are the scores and ``V`` the principal directions. float32 stays float32.

    Examples
    --------
    >>> U, S, V = sk.pca_lowrank(sk.from_dense([[4.0, 0], [0, 0], [0, 0], [4, 0]]), q=1)
    >>> S.numpy().round(6), abs(V.numpy()).round(6).T
    (array([4.]), array([[1., 0.]]))
    """
    rank = _as_rank(x, q, center)
    niter = as_count("niter", niter)
    with np.errstate(all="ignore"):
        return _randomised_svd(_BlockProducts(x, center), rank, niter, seed)


def _randomised_svd(
    matrix: "_BlockProducts", rank: int, niter: int, seed: Seed | None
) -> tuple[Array, Array, Array]:
    """Return the leading U, S and V of ``matrix``.

    It works on the adjoint of a wide matrix, so that the power iterations orthonormalise on the
    short side only, where it is cheap.
    """
    is_wide = matrix.x.shape[-2] < matrix.x.shape[-1]
    tall, wide = matrix.times, matrix.adjoint_times
    if is_wide:
        tall, wide = wide, tall
    right = seeding.generator_from(seed).standard_normal((min(matrix.x.shape[-2:]), rank))
    for _ in range(niter):
        right = _whiten(wide(tall(right / matrix.scale)))
    left = _whiten(_whiten(tall(right)))
    projected = wide(left)
    right = _whiten(_whiten(projected))
    u, s, vh = np.linalg.svd(_adjoint(projected) @ right)
    u, v = (one.astype(matrix.dtype, copy=False) for one in (left @ u, right @ _adjoint(vh)))
    s = s.astype(u.real.dtype)
    return (v, s, u) if is_wide else (u, s, v)


def _as_rank(x: Data, q: int | None, center: bool) -> int:
    """Check the shape of ``x`` and ``q``, and return the number of components."""
    if x.ndim < 2 or (center and x.ndim > 2):
        raise ValueError(f"expected a matrix, or with center=False a batch, not shape {x.shape}")
    limit: int = min(x.shape[-2:])
    rank = min(_DEFAULT_RANK, limit) if q is None else operator.index(q)
    if not 0 <= rank <= limit:
        raise ValueError(f"q must be from 0 to {limit} for shape {x.shape}, not {q}")
    cells = math.prod(x.shape[:-2]) * (x.shape[-2] + x.shape[-1]) * max(rank, 1)
    require_memory(8 * cells, f"{rank} components of shape {x.shape}")
    return rank


class _BlockProducts:
    """Multiplies blocks of vectors by ``x`` or its adjoint, with the column means subtracted.

    The means are computed once, and only if ``center``. Otherwise ``x`` may be a batch.
    """

    def __init__(self, x: Data, center: bool) -> None:
        self.dtype = computed_in(as_dtype(inexact(x.dtype)))
        self.means: Array | None = None
        if isinstance(x, Sparse):
            x.require_zero_fill()
        else:
            x = x.astype(self.dtype, copy=False)
        self.x = x

        # Dividing by the largest magnitude keeps two products in a row from squaring it.
        values = converted(x.unordered_values, self.dtype) if isinstance(x, Sparse) else x
        largest = float(np.abs(values).max(initial=0))
        if not math.isfinite(largest):
            raise ValueError("x holds inf or NaN; replace those cells first")
        limits = np.finfo(self.dtype)
        self.scale = max(largest, float(limits.tiny / limits.eps))

        if center:
            columns = reduction("pca_lowrank", x, 0, keepdims=True)
            means = columns.total(self._wide) / max(x.shape[0], 1)
            self.means = cast(Array, columns.result(means, self._wide))

    @property
    def _wide(self) -> DType:
        return WIDE[self.dtype.kind]

    def times(self, block: Array) -> Array:
        """Return ``(x - means) @ block``."""
        block = block.astype(self.dtype, copy=False)
        result = product(self.x, block)
        if self.means is not None:
            result -= (self.means @ block).astype(self.dtype)
        return result

    def adjoint_times(self, block: Array) -> Array:
        """Return ``(x - means).H @ block``."""
        block = block.astype(self.dtype, copy=False).conj()
        result = product(self.x.mT, block)
        if self.means is not None:
            result -= self.means.T * block.sum(axis=0, dtype=self._wide)
        return result.conj()


def _adjoint(block: Array) -> Array:
    return block.conj().mT


def _whiten(block: Array) -> Array:
    """Return a nearly orthonormal basis of a tall block's columns. A second call completes it.

    Whitening by the small Gram matrix takes two matrix products, a fraction of the time of QR.
    """
    block = block.astype(WIDE[block.dtype.kind], copy=False)
    gram = _adjoint(block) @ block
    if np.isfinite(gram).all():
        squares, directions = np.linalg.eigh(gram)
        floor = np.maximum(squares[..., -1:] / _MAX_GRAM_CONDITION, _MIN_GRAM_EIGENVALUE)
        if (squares > floor).all():
            return cast(Array, block @ (directions / np.sqrt(squares)[..., None, :]))
    return np.linalg.qr(block).Q
