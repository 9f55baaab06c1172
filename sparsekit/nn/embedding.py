"""A table of trainable vectors."""

import math
import operator
from typing import TYPE_CHECKING, cast

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.mode import no_grad
from sparsekit.dispatch.op import public
from sparsekit.nn.layer import Layer, ParameterAttr, parameter, require_weight
from sparsekit.ops.create import seeding
from sparsekit.ops.neural.embedding import as_ids, embedding
from sparsekit.ops.neural.sites import per_axis
from sparsekit.storage.arrays import Array, require_memory
from sparsekit.tensor.dense import DenseTensor
from sparsekit.tensor.likes import TensorLike


class Embedding(Layer):
    """Look up the rows ``weight[x]``, for integers ``x`` of any shape.

    ``weight``, of shape (num_embeddings, embedding_dim), is float32 and starts uniform as in Glorot
    and Bengio (2010).

    Parameters
    ----------
    num_embeddings, embedding_dim : int
    padding_idx : int, optional
        A row that reads as zeros and gets no gradient. A negative one counts from the end.
    max_norm : float, optional
        A row that is read is first scaled down to this norm, in place, if it is longer.
    norm_type : float
        The order of that norm.
    sparse : bool
        If True, ``weight.grad`` is a COO tensor of the rows that were read, and ``SGD`` and
        ``Adam(lazy_mode=True)`` change only those. A step's cost then follows the batch.
    scale_grad_by_freq : bool
        Divide the gradient of a row by how often the call read it.

    Examples
    --------
    >>> table = sk.nn.Embedding(1000, 2, sparse=True)
    >>> table([7, 3, 7]).sum().backward()
    >>> table.weight.grad
    COOTensor(shape=(1000, 2), dtype=float32, nnz=2)
      (3,)  [1. 1.]
      (7,)  [2. 2.]
    """

    @public
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        sparse: bool = False,
        scale_grad_by_freq: bool = False,
        weight_attr: ParameterAttr = None,
        name: str | None = None,
    ) -> None:
        require_weight(weight_attr)
        (count,) = per_axis("num_embeddings", num_embeddings, 1)
        (width,) = per_axis("embedding_dim", embedding_dim, 1)
        if padding_idx is not None and not -count <= operator.index(padding_idx) < count:
            raise ValueError(f"padding_idx must be from {-count} to {count - 1}, not {padding_idx}")
        if not norm_type > 0 or not (max_norm is None or max_norm > 0):
            raise ValueError(
                f"max_norm and norm_type must be positive, not {max_norm} and {norm_type}"
            )
        self.num_embeddings, self.embedding_dim, self.name = count, width, name
        self.padding_idx = None if padding_idx is None else operator.index(padding_idx) % count
        self.max_norm = None if max_norm is None else float(max_norm)
        self.norm_type = float(norm_type)
        self.sparse, self.scale_grad_by_freq = bool(sparse), bool(scale_grad_by_freq)
        require_memory(8 * count * width, f"a weight of shape {count, width}")  # drawn, then copied
        values = seeding.generator().random((count, width), np.float32)
        values -= 0.5
        values *= 2 * math.sqrt(6 / (count + width))
        if self.padding_idx is not None:
            values[self.padding_idx] = 0
        self.weight = parameter(values)

    @errors_named("Embedding")
    def forward(self, x: TensorLike) -> DenseTensor:
        if self.weight.ndim != 2:
            raise ValueError(f"weight must be a matrix, not of shape {self.weight.shape}")
        ids = as_ids(x, self.weight.shape[0])
        if self.max_norm is not None:
            self._clip_row_norms(np.unique(ids), self.max_norm)
        options = self.padding_idx, self.sparse, self.scale_grad_by_freq
        return cast(DenseTensor, embedding(ids, self.weight, *options))

    if TYPE_CHECKING:
        __call__ = forward

    @no_grad()
    def _clip_row_norms(self, rows: Array, limit: float) -> None:
        """Scale down, in place, those of the weight's ``rows`` whose norm exceeds ``limit``."""
        vectors = self.weight[rows].numpy()
        norms = np.linalg.norm(vectors.astype(float), self.norm_type, axis=1)
        if (is_long := norms > limit).any():
            self.weight[rows[is_long]] = vectors[is_long] * (limit / norms[is_long, None])
