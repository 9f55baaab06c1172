"""The largest cells of each row of a dense product, which is computed one tile at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from sparsekit.ops.products.engine import product, product_shape
from sparsekit.ops.reduce.sorting import new_sparse
from sparsekit.storage.arrays import Array, DType, Shape, computed_in, padded, require_entries
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Data, Sparse
from sparsekit_kernels.cpu.reduce.dense_topk import RowHeaps
from sparsekit_kernels.csr import CsrMatrix, starts_of

TILE_CELLS = 1 << 20  # enough to repay a call of BLAS, and still in the cache when they are ranked
MIN_TILE_WIDTH = 1 << 10
# Between these, a kernel that ranks the cells as it computes them is faster than BLAS and tiles.
MIN_FUSED_HEIGHT, MAX_FUSED_DEPTH = 48, 1024


class TopKOptions(NamedTuple):
    """How many entries each row keeps, and which cells are not candidates."""

    k: int
    threshold: float | None
    excluded: Pattern | None

    def kernel_threshold(self, dtype: DType) -> Array:
        """Return the threshold as an array of one value of ``dtype``, or empty if all exceed it."""
        threshold, lowest, highest = self.threshold, -math.inf, math.inf
        if dtype.kind != "f":
            lowest, highest = (
                (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            )
        if threshold is None or threshold < lowest:
            return np.empty(0, computed_in(dtype))
        with np.errstate(over="ignore"):
            floor = threshold if dtype.kind == "f" else math.floor(min(threshold, highest))
            return np.array([floor], dtype).astype(computed_in(dtype))


def largest_by_tiles(a: Data, b: Data, options: TopKOptions) -> Sparse:
    """Compute `matmul_topk` for flat factors, one or both dense. ``b`` is not a vector."""
    shape, dtype = product_shape(a.shape, b.shape), np.promote_types(a.dtype, b.dtype)
    k, floor = min(options.k, shape[-1]), options.kernel_threshold(dtype)
    pattern, values = Pattern.without_entries(shape), np.empty(0, dtype)
    if k and math.prod(shape):
        require_entries(math.prod(shape[:-1]) * (1 if len(floor) else k))
        blocks, count, excluded = [], 0, (options.excluded or pattern).rows
        for block in _select_by_block(_row_blocks(a, b, k, dtype), excluded, k, floor, dtype):
            columns = block.indices.astype(coordinate_dtype(shape))
            blocks.append((np.diff(block.indptr), columns, converted(block.values, dtype)))
            require_entries(count := count + block.nnz)
        lengths, columns, values = map(np.concatenate, zip(*blocks, strict=True))
        pattern = Pattern.from_rows(shape, starts_of(lengths), columns)
    model = a if isinstance(a, Sparse) else b
    if isinstance(model, Sparse):
        return model.like(pattern, values, dtype.type(0))
    return new_sparse(pattern, values)


def _select_by_block(
    blocks: Iterator[tuple[Data, Data]], excluded: CsrMatrix, k: int, floor: Array, dtype: DType
) -> Iterator[CsrMatrix]:
    """Yield the ``k`` largest entries of each row of each block's product, as CSR."""
    first = 0
    for a, b in blocks:
        own = excluded.indptr  # a single row applies to all
        if excluded.height > 1:
            own = own[first : first + a.shape[0] + 1]
        leaders = RowHeaps(a.shape[0], excluded._replace(indptr=own), k, floor)
        if _is_fused(a, b, dtype):
            leaders.offer_product(cast(Array, a), cast(Array, b))
        else:
            for column, tile in _tiles(a, b):
                leaders.offer(converted(converted(tile, dtype), floor.dtype), column)
        yield leaders.rows()
        first += a.shape[0]


def _is_fused(a: Data, b: Data, dtype: DType) -> bool:
    """Return whether one kernel multiplies and ranks, so that no tile is stored."""
    if isinstance(a, Sparse) or isinstance(b, Sparse) or dtype not in (np.float32, np.float64):
        return False
    return padded(a.shape, 2)[-2] >= MIN_FUSED_HEIGHT and a.shape[-1] <= MAX_FUSED_DEPTH


def _tiles(a: Data, b: Data) -> Iterator[tuple[int, Array]]:
    """Yield the first column and the cells of each tile of ``a @ b``. Tiles share one buffer."""
    if isinstance(a, Sparse) or isinstance(b, Sparse):
        yield 0, np.asarray(product(a, b))
        return
    height, width = len(a), b.shape[1]
    step = min(max(TILE_CELLS // height, 1), width)
    cells = np.empty(height * step, a.dtype)
    for first in range(0, width, step):
        columns = b[:, first : first + step]
        tile = cells[: height * columns.shape[1]].reshape(height, -1)
        with np.errstate(all="ignore"):
            np.matmul(a, columns, out=tile)
        yield first, tile


def _row_blocks(a: Data, b: Data, k: int, dtype: DType) -> Iterator[tuple[Data, Data]]:
    """Yield a block of rows of ``a`` and its matrix of ``b``, in the product's row order."""
    a, b, width = _as_factor(a, computed_in(dtype)), _as_factor(b, computed_in(dtype)), b.shape[-1]
    if isinstance(a, Sparse) or isinstance(b, Sparse):
        b = b if isinstance(b, Sparse) else converted(b)
        step = max(TILE_CELLS // width, 1)
    elif _is_fused(a, b, dtype):  # a block then has only its heaps and a copy of its rows
        step = max(4 * TILE_CELLS // (8 * k + a.shape[-1]), MIN_FUSED_HEIGHT)
    else:
        step = max(TILE_CELLS // min(max(MIN_TILE_WIDTH, 4 * k), width), 1)
    height, depth = padded(a.shape, 2)[-2:]
    for index in np.ndindex(np.broadcast_shapes(a.shape[:-2], b.shape[:-2])):
        right = _rows(b, index, 0, depth)
        for first in range(0, height, step):
            yield _rows(a, index, first, min(first + step, height)), right


def _as_factor(x: Data, dtype: DType) -> Data:
    """Return ``x`` in ``dtype``. A dense one is not copied if BLAS can read it as it is."""
    if isinstance(x, Sparse):
        return x if x.dtype == dtype else x.with_values(converted(x.values, dtype), dtype.type(0))
    is_ready = x.dtype == dtype and x.flags.aligned and x.flags.f_contiguous
    return x if is_ready else converted(x, dtype)


def _rows(x: Data, index: Shape, first: int, end: int) -> Data:
    """Return rows ``first:end`` of the matrix that ``x`` has at the batch position ``index``."""
    *batch, height, width = padded(x.shape, len(index) + 2)
    index = tuple(at % length for at, length in zip(index, batch, strict=True))
    if not isinstance(x, Sparse):
        rows: Array = x.reshape(*batch, height, width)[index][first:end]
        return rows
    if x.shape == (end - first, width):
        return x
    before = int(np.ravel_multi_index(index, batch)) * height if batch else 0
    indptr = x.pattern.indptr[before + first : before + end + 1]
    entries = slice(indptr[0], indptr[-1])
    pattern = Pattern.from_rows((end - first, width), indptr - indptr[0], x.pattern.cols[entries])
    return x.like(pattern, x.values[entries])
