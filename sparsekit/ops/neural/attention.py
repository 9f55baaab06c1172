"""Attention on a sparse pattern."""

import math
from typing import Annotated, Any

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.op import neural_op
from sparsekit.dispatch.operands import Passed, dense_operand, sparse_operand
from sparsekit.dispatch.results import Dense
from sparsekit.dispatch.tape import wrap
from sparsekit.ops.arguments import require_real
from sparsekit.ops.elementwise.arithmetic import multiply
from sparsekit.ops.neural.activations import softmax
from sparsekit.ops.products.matrices import masked_matmul, matmul
from sparsekit.ops.shape.transposes import transpose
from sparsekit.storage.align import values_on
from sparsekit.storage.annotations import ArrayLike
from sparsekit.storage.arrays import Array, Shape
from sparsekit.storage.cache import ATTENTION_PATTERN
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.places import require_cpu
from sparsekit.storage.sparse import Data, Sparse


@neural_op(composite=True)
def attention(
    query: Passed,
    key: Passed,
    value: Passed,
    sparse_mask: Passed,
    key_padding_mask: ArrayLike | None = None,
    attn_mask: ArrayLike | None = None,
    name: str | None = None,
) -> Annotated[Any, Dense]:
    """Return ``softmax(query @ key.mT / sqrt(D)) @ value``, over the pairs that a mask stores.

    A query that is left with no key gives zeros. No gradient flows to the masks.

    Parameters
    ----------
    query : dense, shape (B, H, L, D)
    key : dense, shape (B, H, S, D)
    value : dense, shape (B, H, S, E)
    sparse_mask : sparse, shape (B * H, L, S)
        Only its pattern counts, but for cells that hold False. Its matrices may store different
        numbers of entries.
    key_padding_mask : dense, shape (B, S), optional
    attn_mask : dense, shape (L, S), optional
        A zero in either removes the pair. They are not added to the scores, so a negative entry,
        the mark of an additive mask, is refused.

    Returns
    -------
    dense, shape (B, H, L, E)

    Examples
    --------
    >>> x = np.array([[[[1.0], [3.0]]]])
    >>> mask = sk.from_dense([[[1, 1], [0, 0]]], "csr")
    >>> sk.nn.functional.attention(0 * x, x, x, mask).ravel()
    array([2., 0.])
    """
    q, k, v = _as_dense("query", query), _as_dense("key", key), _as_dense("value", value)
    fit = q.ndim == k.ndim == v.ndim == 4 and q.shape[:2] == k.shape[:2]
    if not (fit and q.shape[3] == k.shape[3] and k.shape[:3] == v.shape[:3]):
        raise ValueError(
            "query, key and value must have shapes (B, H, L, D), (B, H, S, D) and "
            f"(B, H, S, E), not {q.shape}, {k.shape} and {v.shape}"
        )
    pairs = _allowed_pairs((*q.shape[:3], k.shape[2]), sparse_mask, key_padding_mask, attn_mask)
    scaled = multiply(query, 1 / math.sqrt(q.shape[3] or 1))
    scores = masked_matmul(scaled, transpose(key, (0, 1, 3, 2)), wrap(pairs))
    return matmul(softmax(scores), value)


def _check_operand(label: str, data: Data, shape: Shape | None) -> None:
    """Raise unless ``data`` is on the CPU and, if one is given, has ``shape``."""
    require_cpu(data)
    if shape is not None and data.shape != shape:
        raise ValueError(f"{label} must have shape {shape}, not {data.shape}")


def _as_dense(label: str, given: object, shape: Shape | None = None) -> Array:
    """Return an argument as a real array on the CPU, checking its shape if one is given."""
    array = dense_operand(label, given)
    _check_operand(label, array, shape)
    require_real(array, label)
    return array


def _allowed_pairs(
    shape: Shape, sparse_mask: object, key_padding_mask: object, attn_mask: object
) -> Sparse:
    """Return the (query, key) pairs that all masks allow, as a tensor of shape (B, H, L, S)."""
    batch, heads, queries, keys = shape
    mask = sparse_operand("sparse_mask", sparse_mask)
    _check_operand("sparse_mask", mask, (batch * heads, queries, keys))
    with errors_named("sparse_mask"):
        mask.require_zero_fill()
    rows = mask.without_false.flat.pattern
    pattern, _ = rows.derive(
        ATTENTION_PATTERN, lambda: (Pattern.from_rows(shape, rows.indptr, rows.cols), None), shape
    )
    filters = []
    if key_padding_mask is not None:
        padding = _as_dense("key_padding_mask", key_padding_mask, (batch, keys))
        filters.append(padding[:, None, None])
    if attn_mask is not None:
        filters.append(_as_dense("attn_mask", attn_mask, (queries, keys)))
    if filters and pattern.nnz:
        flags = [values_on(one, pattern, 4) for one in filters]
        if any((one < 0).any() for one in flags):
            raise ValueError(
                "key_padding_mask and attn_mask are not added to the scores, but one "
                "has a negative entry; pass mask == 0 to keep the pairs where it is zero"
            )
        kept = np.flatnonzero(np.all([one != 0 for one in flags], axis=0))
        pattern = Pattern.from_rows(shape, kept.searchsorted(pattern.indptr), pattern.cols[kept])
    pairs: Sparse = mask.like(pattern, np.ones(pattern.nnz, bool), np.False_)
    return pairs
