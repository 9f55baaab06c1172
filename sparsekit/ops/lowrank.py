"""Principal components by randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""

import math
import operator
from typing import Any

import numpy as np

from sparsekit.autograd.operands import Operand
from sparsekit.autograd.primitive import primitive
from sparsekit.ops.engine.product import product
from sparsekit.ops.engine.reduction import WIDE, inexact, reduction
from sparsekit.storage.arrays import Array, as_dtype, computed_in, require_memory
from sparsekit.storage.records import Sparse

_DEFAULT_RANK = 6
_MAX_GRAM_CONDITION = 1e10  # up to here, two rounds of whitening are as good as Householder's QR
_MIN_GRAM_EIGENVALUE = 1e-280  # below this, the squares may have underflowed


@primitive
def pca_lowrank(
    x: Operand,
    q: int | None = None,
    center: bool = True,
    niter: int = 2,
    name: str | None = None,
    *,
    seed: Any = 0,
) -> Any:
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
    S : shape (q,), falling
    V : shape (n, q)
        ``U * S`` are the scores and ``V`` the principal directions. float32 stays float32.

    Examples
    --------
    >>> U, S, V = sk.pca_lowrank(sk.from_dense([[4.0, 0], [0, 0], [0, 0], [4, 0]]), q=1)
    >>> S.numpy().round(6), abs(V.numpy()).round(6).T
    (array([4.]), array([[1., 0.]]))
    """
    rank = _checked_rank(x, q, center)
    if operator.index(niter) < 0:
        raise ValueError(f"niter must not be negative, but is {niter}")
    with np.errstate(all="ignore"):
        matrix = _Centred(x, center)
        start = np.random.default_rng(seed).standard_normal((x.shape[-1], rank), np.float32)
        left = _orthonormal(matrix.times(start))
        for _ in range(niter):
            left = _orthonormal(matrix.times(_orthonormal(matrix.adjoint_times(left))))
        left = _orthonormal(left)

        projected = matrix.adjoint_times(left)
        right = _orthonormal(_orthonormal(projected))
        u, s, vh = np.linalg.svd(_adjoint(projected) @ right)
        u, v = (one.astype(matrix.dtype) for one in (left @ u, right @ _adjoint(vh)))
        return u, s.astype(u.real.dtype), v


def _checked_rank(x: Any, q: int | None, center: bool) -> int:
    if x.ndim < 2 or (center and x.ndim > 2):
        raise ValueError(f"expected a matrix, or with center=False a batch, not shape {x.shape}")
    limit: int = min(x.shape[-2:])
    rank = min(_DEFAULT_RANK, limit) if q is None else operator.index(q)
    if not 0 <= rank <= limit:
        raise ValueError(f"q must be from 0 to {limit} for shape {x.shape}, not {q}")
    cells = math.prod(x.shape[:-2]) * (x.shape[-2] + x.shape[-1]) * max(rank, 1)
    require_memory(8 * cells, f"{rank} components of shape {x.shape}")
    return rank


class _Centred:
    """``x`` minus its column means, if asked, as something to multiply by."""

    def __init__(self, x: Any, center: bool) -> None:
        if isinstance(x, Sparse):
            x.require_zero_fill()
        if not np.isfinite(x.values if isinstance(x, Sparse) else x).all():
            raise ValueError("x holds inf or NaN; replace those cells first")
        self.dtype, self.means = computed_in(as_dtype(inexact(x.dtype))), None
        self.x = x if isinstance(x, Sparse) else x.astype(self.dtype, copy=False)
        if center:
            columns, wide = reduction("pca_lowrank", x, 0, keepdims=True), WIDE[self.dtype.kind]
            self.means = columns.result(columns.total(wide) / max(x.shape[0], 1), wide)

    def times(self, block: Array) -> Array:
        result = self._product(self.x, block)
        if self.means is not None:
            result -= self.means @ block
        return result

    def adjoint_times(self, block: Array) -> Array:
        result = self._product(self.x.mT, block.conj())
        if self.means is not None:
            result -= self.means.T * block.sum(axis=0).conj()
        return result.conj()

    def _product(self, x: Any, block: Array) -> Array:
        """The large factor stays in its precision; the thin blocks are kept in double."""
        result = product(x, block.astype(self.dtype, copy=False))
        return result.astype(WIDE[self.dtype.kind], copy=False)


def _adjoint(block: Array) -> Array:
    return block.conj().mT


def _orthonormal(block: Array) -> Array:
    """A basis for the columns of a tall block: nearly orthonormal, and fully so if done twice.

    Whitening by the small Gram matrix takes two matrix products, a fraction of the time of QR.
    """
    gram = _adjoint(block) @ block
    if np.isfinite(gram).all():
        squares, directions = np.linalg.eigh(gram)
        floor = np.maximum(squares[..., -1:] / _MAX_GRAM_CONDITION, _MIN_GRAM_EIGENVALUE)
        if (squares > floor).all():
            return block @ (directions / np.sqrt(squares)[..., None, :])
    return np.linalg.qr(block).Q
