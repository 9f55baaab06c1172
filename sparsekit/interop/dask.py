"""Dask arrays whose chunks are blocks of rows of a sparse tensor."""

import functools
import math
import operator
import os
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparsekit.dispatch.errors import errors_named
from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import sparse_operand
from sparsekit.dispatch.tape import is_tracked, wrap
from sparsekit.io.files import load, peek
from sparsekit.io.single_cell import h5ad
from sparsekit.ops.create.generators import zeros
from sparsekit.storage.annotations import Number, OperandLike
from sparsekit.storage.arrays import Array, DType, Shape, differs
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.positions import run_starts
from sparsekit.support.extras import require

if TYPE_CHECKING:
    from dask.array import Array as DaskArray

_INDEX_BYTES = 4


class Shard(NamedTuple):
    """One chunk on disk: a file, or a block of its rows, with the file's size and time."""

    path: Path
    key: str | None
    version: tuple[int, int]
    shape: Shape
    dtype: DType
    layout: str
    fill: Number
    first_row: int | None = None  # of a block


@public
def to_dask(x: OperandLike, chunks: int | None = None) -> "DaskArray":
    """Split a sparse tensor into blocks of rows that store about equally many entries.

    Parameters
    ----------
    x : sparse tensor or SciPy sparse matrix
    chunks : int, optional
        The number of blocks, not their length. A row is never split, and no block is left without
        entries, so there may be fewer. By default, enough to keep the average block within
        Dask's ``array.chunk-size`` setting.

    Returns
    -------
    dask.array.Array

    Examples
    --------
    >>> x = sk.from_dense([[1, 2, 3], [0, 4, 0], [5, 0, 0], [0, 0, 6]], "csr")
    >>> blocks = sk.to_dask(x, chunks=2)
    >>> blocks.chunks
    ((1, 3), (3,))
    >>> (blocks @ np.ones(3)).compute()
    array([6., 4., 5., 6.])
    """
    require("dask.array", "to_dask")
    dask = require("dask", "to_dask")
    if is_tracked(x):
        raise ValueError("x needs a gradient, which Dask would lose; detach() it first")
    data = sparse_operand("x", x)
    tensor = wrap(data)
    if chunks is None:
        chunks = max(math.ceil(tensor.nbytes / _chunk_bytes(dask)), 1)
    if operator.index(chunks) < 1:
        raise ValueError(f"chunks is the number of blocks, and must be at least 1, not {chunks}")
    cuts = _balanced_cuts(data.pattern, chunks)
    blocks = [tensor[start:stop] for start, stop in pairwise(cuts)]
    name = f"to_dask-{dask.base.tokenize(tensor, cuts)}"
    return _stack_blocks(dask, name, blocks, [block.shape for block in blocks], tensor[:0])


@public
def load_dask(
    paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str], *, key: str | None = None
) -> "DaskArray":
    """Stack files of sparse tensors along the first axis, lazily.

    An ``.h5ad`` is cut into CSR blocks of rows within Dask's ``array.chunk-size`` setting, so it
    may be larger than memory. Any other file that has rows is one chunk.

    Dask's workers read the header of each file now, and its entries when a task needs them.
    FROSTT, Binsparse and 10x files, and an ``.npz`` with a key, are read in full both times.

    Parameters
    ----------
    paths : iterable of str or path, or the path of one ``.h5ad``
        Files that `load` reads, in the order of their rows, at the same paths on every worker.
        They must agree on the fill value and on the lengths of the other axes.
    key : str, optional
        Which matrix to read from each file, as for `load`.

    Returns
    -------
    dask.array.Array
        Its chunks have the layout of the first file, and the common dtype of all.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     paths = [pathlib.Path(folder, name) for name in ("top.mtx", "bottom.mtx")]
    ...     sk.save(paths[0], sk.from_dense([[1, 0], [0, 2]]))
    ...     sk.save(paths[1], sk.from_dense([[3, 0]]))
    ...     sk.load_dask(paths).sum(axis=0).compute()
    array([4, 2])
    """
    require("dask.array", "load_dask")
    dask = require("dask", "load_dask")
    if isinstance(paths, str | os.PathLike) and _is_h5ad(Path(paths)):
        paths = [paths]
    if isinstance(paths, str | bytes | os.PathLike | set | frozenset):
        raise TypeError(f"paths must be a list of files, in the order of their rows, not {paths!r}")
    describe, size = dask.delayed(_describe_shards), _chunk_bytes(dask)
    by_file = dask.compute(*(describe(Path(path).absolute(), key, size) for path in paths))
    shards = [shard for of_file in by_file for shard in of_file]
    if not shards:
        raise ValueError("paths is empty; there must be at least one file")
    dtype = np.result_type(*{shard.dtype for shard in shards})
    _check_stackable(shards, dtype)
    first = shards[0]
    shards = [one for one in shards if one.shape[0]] or [first]  # Dask's max fails on no rows
    tasks = [(functools.partial(_load_shard, shard, dtype, first.layout),) for shard in shards]
    empty = zeros((0, *first.shape[1:]), dtype, layout=first.layout).with_fill(first.fill)
    name = f"load_dask-{dask.base.tokenize(shards, empty)}"
    return _stack_blocks(dask, name, tasks, [shard.shape for shard in shards], empty)


def _chunk_bytes(dask: ModuleType) -> int:
    """Return Dask's ``array.chunk-size`` setting in bytes."""
    return int(dask.utils.parse_bytes(dask.config.get("array.chunk-size")))


def _stack_blocks(
    dask: ModuleType, name: str, blocks: Sequence[object], shapes: list[Shape], meta: object
) -> "DaskArray":
    """Return the Dask array that stacks tensors, or tasks that make them, along axis 0."""
    others = shapes[0][1:]
    graph = {(name, at, *[0] * len(others)): block for at, block in enumerate(blocks)}
    chunks = (tuple(shape[0] for shape in shapes), *((length,) for length in others))
    return dask.array.Array(graph, name, chunks, meta=meta)


def _balanced_cuts(pattern: Pattern, count: int) -> list[int]:
    """Return the row boundaries of up to ``count`` blocks with about equally many entries."""
    rows, starts = _occupied_rows(pattern)
    starts = np.append(starts, pattern.nnz)
    cuts, at = [0], 0
    for left in range(min(count, len(rows)), 1, -1):
        goal = starts[at] + (pattern.nnz - starts[at]) // left
        above = int(np.searchsorted(starts, goal, "right"))
        nearest = above - (goal - starts[above - 1] <= starts[above] - goal)
        at = min(max(nearest, at + 1), len(rows) - left + 1)
        cuts.append(int(rows[at]))
    return [*cuts, pattern.shape[0]]


def _occupied_rows(pattern: Pattern) -> tuple[Array, Array]:
    """Return the indices along axis 0 that have entries, and the first entry of each."""
    if pattern.nnz and len(pattern.shape) > 1 and pattern.has_cheap_rows:
        starts = pattern.indptr[:: pattern.height // pattern.shape[0]]
        rows = np.flatnonzero(np.diff(starts))
        return rows, starts[rows]
    starts = run_starts(pattern.coords[:1])[:-1]
    return pattern.coords[0, starts], starts


def _file_version(path: Path) -> tuple[int, int]:
    """Return a file's size and modification time, which reveal whether it has changed."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _is_h5ad(path: Path) -> bool:
    return path.name.lower().endswith(h5ad.SUFFIX)


def _describe_shards(path: Path, key: str | None, chunk_bytes: int) -> list[Shard]:
    """Return the shards of a file: blocks of rows for an ``.h5ad``, or else the whole file."""
    version = _file_version(path)
    if not _is_h5ad(path):
        return [Shard(path, key, version, *peek(path, key))]
    with errors_named(str(path)), h5ad.open_matrix(path, key) as matrix:
        width, dtype = matrix.shape[1], matrix.dtype
        cuts = _cuts_by_bytes(matrix.row_pointers(), chunk_bytes, dtype.itemsize + _INDEX_BYTES)
    return [
        Shard(path, key, version, (stop - start, width), dtype, "csr", 0, start)
        for start, stop in pairwise(cuts)
    ]


def _cuts_by_bytes(pointers: Array, chunk_bytes: int, entry_bytes: int) -> list[int]:
    """Return the row boundaries of blocks of at most ``chunk_bytes``, or of one larger row."""
    height = len(pointers) - 1
    before = pointers * entry_bytes + np.arange(height + 1) * _INDEX_BYTES
    cuts = [0]
    while cuts[-1] < height:
        last = int(before.searchsorted(before[cuts[-1]] + chunk_bytes, "right")) - 1
        cuts.append(max(last, cuts[-1] + 1))
    return cuts if height else [0, 0]


def _check_stackable(shards: Sequence[Shard], dtype: DType) -> None:
    """Raise ValueError unless all shards are sparse, with one fill and the same other axes."""
    first = shards[0]
    for shard in shards:
        if shard.layout == "dense":
            raise ValueError(f"{shard.path} holds a dense tensor; save from_dense() of it instead")
        if shard.shape[1:] != first.shape[1:]:
            raise ValueError(
                f"{first.path} has shape {first.shape} and {shard.path} has {shard.shape}, but "
                "shards may differ only on axis 0"
            )
        if differs(dtype.type(shard.fill), dtype.type(first.fill)):
            raise ValueError(
                f"{first.path} has fill value {first.fill} and {shard.path} has {shard.fill}; "
                "save them with one fill value"
            )


def _load_shard(shard: Shard, dtype: DType, layout: str) -> Any:
    """Read a shard in the given dtype and layout; raise ValueError if its file has changed."""
    try:
        x = (
            load(shard.path, key=shard.key)
            if shard.first_row is None
            else _load_h5ad_block(shard, shard.first_row)
        )
    finally:
        # A lost chunk is read again, and must not bring other numbers into the same computation.
        if _file_version(shard.path) != shard.version:
            raise ValueError(f"load_dask: {shard.path} has changed since; call load_dask again")
    x = x.detach().coalesce().astype(dtype, copy=False)
    return x.to_sparse_csr() if layout == "csr" else x.to_sparse_coo()


def _load_h5ad_block(shard: Shard, start: int) -> Any:
    """Read a shard's rows from its ``.h5ad`` file, as CSR."""
    with (
        errors_named(f"load_dask: {shard.path}"),
        h5ad.open_matrix(shard.path, shard.key) as matrix,
    ):
        return wrap(matrix.rows(start, start + shard.shape[0])).to_sparse_csr()
