"""``np.cov`` and ``np.corrcoef`` of sparse matrices, from one sparse product."""

from typing import Any

import numpy as np

from sparsekit.dispatch.operands import data_of, sparse_operand
from sparsekit.dispatch.tape import wrap
from sparsekit.numpy_api.table import Tensor, sparse_only
from sparsekit.ops.reduce.statistics import means_of_full_fibres
from sparsekit.ops.shape import joining
from sparsekit.storage.annotations import DTypeLike
from sparsekit.storage.arrays import require_array


@sparse_only(np.cov)
def cov(
    m: Tensor,
    y: Tensor | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return the covariances, as the product of the variables less that of their means."""
    covariances = _covariances(m, y, rowvar, int(not bias) if ddof is None else ddof)
    return (covariances if dtype is None else covariances.astype(dtype)).squeeze()


@sparse_only(np.corrcoef)
def corrcoef(
    x: Tensor, y: Tensor | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Return Pearson's correlations. Those of a constant variable are NaN."""
    covariances = _covariances(x, y, rowvar, 0)
    deviations = covariances.diagonal().real().sqrt()
    correlations = covariances / deviations[:, None] / deviations
    if correlations.dtype.kind == "f":  # rounding may have left some just outside
        correlations = correlations.clip(-1, 1)
    return (correlations if dtype is None else correlations.astype(dtype)).squeeze()


def _covariances(m: Tensor, y: Tensor | None, rowvar: bool, ddof: int) -> Any:
    """Return the dense matrix of covariances, in double precision."""
    if ddof != int(ddof):
        raise ValueError(f"ddof must be an integer, not {ddof}")
    parts = [_variables(one, rowvar) for one in (m, y) if one is not None]
    x: Any = joining.concatenate(parts) if len(parts) > 1 else parts[0]
    count, observations = x.shape
    x = x.astype(np.promote_types(x.dtype, np.float64), copy=False)
    require_array((count, count), x.dtype)
    if x.fill_value:
        x = (
            (x - x.fill_value).with_fill(0)
            if np.isfinite(x.fill_value)
            else x.to_dense().to_sparse_coo()
        )
    x = x - wrap(means_of_full_fibres(sparse_operand("m", x), 1))
    sums = x.sum(1, keepdims=True)
    sums = sums + (sums - sums)  # NaN unless finite, which spreads to its whole row and column
    products = (x @ x.conj().T).to_dense() - sums * sums.conj().T / observations
    return products / max(observations - ddof, 0)


def _variables(given: Any, rowvar: bool) -> Any:
    """Return an operand with a row for each variable."""
    x = given if isinstance(given, Tensor) else wrap(data_of(given))
    ndim = data_of(x).ndim
    if ndim > 2:
        raise ValueError(f"the observations have {ndim} axes, but may have two at most")
    if ndim < 2:
        return x.reshape(1, -1)
    return x if rowvar else x.T
