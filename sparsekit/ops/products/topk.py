"""The largest entries of each row of a product, which is never stored."""

import math

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import MaskOperand, Operand
from sparsekit.dispatch.results import Dense, SparseProduct
from sparsekit.ops.arguments import as_count
from sparsekit.ops.products.engine import product_shape
from sparsekit.ops.products.masks import marked_cells, require_mask, restricted
from sparsekit.ops.products.sparse_sparse import Factors, is_cheap_to_repeat
from sparsekit.ops.products.topk_tiles import TopKOptions, largest_by_tiles
from sparsekit.ops.reduce.sorting import as_rankable, empty_result, ranked_rows
from sparsekit.storage.arrays import (
    Array,
    Shape,
    as_array,
    broadcast_shapes,
    padded,
    require_entries,
)
from sparsekit.storage.keys import find_cells, unique_cells
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.rearrange import Rearrangement
from sparsekit.storage.sparse import Data, Sparse, sparsified
from sparsekit_kernels.cpu.products import symbolic, topk
from sparsekit_kernels.csr import CsrMatrix, starts_of

MAX_REPEATED_ENTRIES = 1 << 18  # held at one time, in copies of a factor that a batch shares


@op(method=True)
def matmul_topk(
    a: Operand,
    b: Operand,
    k: int,
    threshold: float | None = None,
    *,
    exclude: MaskOperand | None = None,
    ranked: bool = False,
) -> SparseProduct | tuple[Dense, Dense]:
    """Return ``topk(a @ b, k)``, without ever storing ``a @ b``.

    Each factor may be sparse or dense. If one is dense, so is the product, and every cell competes.

    Parameters
    ----------
    a : shape (..., m, p) or (p,)
    b : shape (..., p, n)
    k : int
        The most entries that a row keeps. It may exceed ``n``.
    threshold : float, optional
        Only entries strictly above it compete, which NaN is not. For a floating-point product it
        is first rounded to that dtype.
    exclude : broadcasts to the product, optional
        A mask, not a list of indices. The cells where it is nonzero do not compete, such as the
        items that each user has seen.
    ranked : bool
        Return dense ``values`` and ``indices`` of shape (..., m, k), best first, as `topk` does.

    Examples
    --------
    >>> a = sk.from_dense([[1, 2, 0], [0, 1, 1], [3, 0, 0]])
    >>> sk.matmul_topk(a, a.T, 2, threshold=2).to_numpy()
    array([[5, 0, 3],
           [0, 0, 0],
           [3, 0, 9]])
    """
    shape = product_shape(a.shape, b.shape)
    if b.ndim < 2:
        raise ValueError(f"b must be a matrix, not of shape {b.shape}; use topk(a @ b, k)")
    if threshold is not None and not isinstance(threshold, int):
        threshold = as_array(threshold).item()  # Python compares its numbers exactly
        if np.isnan(threshold):
            raise ValueError("threshold is NaN, which nothing exceeds; pass a number or None")
    a, b, k = as_rankable("a", a), as_rankable("b", b), as_count("k", k)
    if ranked:
        require_entries(math.prod(shape[:-1]) * k)
    listed = None if exclude is None else _as_exclusion(exclude, shape)
    if isinstance(a, Sparse) and isinstance(b, Sparse):
        if listed is not None and (pair := restricted(a, b, listed, allows_zero=True)):
            (a, b), listed = pair, None
        marked = shape
    else:
        is_one_row = listed is not None and math.prod(listed.shape[:-1]) == 1
        marked = padded(shape[-1:], len(shape)) if is_one_row else shape
    kept = largest_of_product(a, b, TopKOptions(k, threshold, _excluded_cells(listed, marked)))
    return ranked_rows(kept, k) if ranked else kept


def largest_of_product(a: Data, b: Data, options: TopKOptions) -> Sparse:
    """Compute `matmul_topk` for flat real factors whose shapes fit."""
    if isinstance(a, Sparse) and isinstance(b, Sparse):
        return _of_sparse(a, b, options)
    return largest_by_tiles(a, b, options)


def _excluded_cells(listed: Sparse | None, shape: Shape) -> Pattern | None:
    return None if listed is None else marked_cells(listed, shape)


def _as_exclusion(exclude: Data, shape: Shape) -> Sparse:
    """Check ``exclude``, and return it as a sparse tensor of zero fill."""
    require_mask("exclude", exclude, shape)
    if not isinstance(exclude, Sparse):
        return sparsified(np.atleast_1d(exclude), exclude.ndim or 1)
    exclude.require_zero_fill()
    return exclude


def _of_sparse(a: Sparse, b: Sparse, options: TopKOptions) -> Sparse:
    """Compute `matmul_topk` for flat sparse factors whose shapes fit. ``b`` is not a vector."""
    if a.ndim == 1:
        if (cells := options.excluded) is not None:
            shape = (*cells.shape[:-1], 1, cells.shape[-1])
            cells = Pattern.from_coords(shape, np.insert(cells.coords, -1, 0, axis=0))
        product = _of_sparse(a.with_axis(0), b, options._replace(excluded=cells))
        product = product.without_axis(product.ndim - 2)
        return product.in_layout_of(a)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if not (options.k and a.pattern.nnz and b.pattern.nnz and math.prod(batch)):
        return empty_result(a, product_shape(a.shape, b.shape), np.promote_types(a.dtype, b.dtype))
    if is_cheap_to_repeat(a, b, batch):
        return _of_matrices(a, b, options)
    return _in_chunks(a, b.with_rank(len(batch) + 2), batch, options)


def _of_matrices(a: Sparse, b: Sparse, options: TopKOptions) -> Sparse:
    """Compute `matmul_topk` by the sparse kernel, with ``a`` broadcast to the whole batch."""
    factors = Factors(
        a.broadcast_to(broadcast_shapes(a.shape[:-2], b.shape[:-2]) + a.shape[-2:]), b
    )
    k, threshold = min(options.k, factors.right.width), options.kernel_threshold(factors.dtype)
    matrices = factors.left, factors.right, (excluded := factors.cells_of(options.excluded))
    flops, longest = symbolic.count_flops(factors.left, factors.right)
    if not len(threshold):
        factors.require_room(int(np.minimum(longest, k).sum()) - excluded.nnz, is_exact=False)
    is_half, blocks, count = factors.dtype == np.float16, [], 0
    for block in topk.largest_of_product(*matrices, flops, k, threshold, is_half):
        blocks.append(block)
        count += len(block[1])
        factors.require_room(count, is_exact=False)
    lengths, cols, values = (
        np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in zip(*blocks, strict=True)
    )
    return factors.result(CsrMatrix(starts_of(lengths), cols, factors.right.width, values))


def _in_chunks(a: Sparse, b: Sparse, batch: Shape, options: TopKOptions) -> Sparse:
    """Compute `matmul_topk` for a few matrices of ``b`` at a time, to limit the copies of ``a``."""
    shape, own = (*batch, a.shape[-2], b.shape[-1]), a.with_rank(b.ndim).shape
    shared = [axis for axis, length in enumerate(batch) if own[axis] != length]
    lengths = tuple(batch[axis] for axis in shared)
    names, (labels,) = unique_cells(lengths, b.coords[shared])
    excluded = options.excluded or Pattern.without_entries(shape)
    excluded_labels = find_cells(lengths, names, excluded.coords[shared])
    step = 1 + max(MAX_REPEATED_ENTRIES, b.pattern.nnz) // a.pattern.nnz

    def chunk_of(pattern: Pattern, labels: Array, first: int) -> Rearrangement:
        """Select the matrices labelled ``first:first + step``, and stack them along one axis."""
        entries = np.flatnonzero((labels >= first) & (labels < first + step))
        coords = pattern.coords[:, entries]
        coords[shared] = 0
        coords[shared[0]] = labels[entries] - first
        lengths = [1 if axis in shared else length for axis, length in enumerate(pattern.shape)]
        lengths[shared[0]] = min(step, names.shape[1] - first)
        return Rearrangement.sorting(tuple(lengths), coords, entries)

    cells, values = [], []
    for first in range(0, names.shape[1], step):
        some = b.like(*chunk_of(b.pattern, labels, first).move(b.values))
        skipped = chunk_of(excluded, excluded_labels, first).pattern
        product = _of_matrices(a, some, options._replace(excluded=skipped))
        coords = product.coords.astype(coordinate_dtype(shape))
        coords[shared] = names[:, first + product.coords[shared[0]]]
        cells.append(coords)
        values.append(product.values)
    order = Rearrangement.sorting(shape, np.concatenate(cells, axis=1))
    return a.like(*order.move(np.concatenate(values)), product.fill)
