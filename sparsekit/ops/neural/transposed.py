"""Transposed convolution: each site spreads over the cells that a convolution would gather."""

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import DenseOperand, SparseOperand
from sparsekit.dispatch.results import NewCoo
from sparsekit.ops.neural.rulebook import (
    Rulebook,
    apply_rulebook,
    build_rulebook,
    check_operands,
    regular_rulebook,
)
from sparsekit.ops.neural.sites import Geometry, as_margins, per_axis, slides
from sparsekit.storage.align import locate
from sparsekit.storage.arrays import Shape, as_shape
from sparsekit.storage.cache import RULEBOOK
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.neural.convolve import Pairs


@op(export=None)
def conv_transpose(
    x: SparseOperand,
    weight: DenseOperand,
    geometry: Geometry,
    bias: DenseOperand | None = None,
    sites: SparseOperand | None = None,
) -> NewCoo:
    """Return the transposed convolution of ``x``. With ``sites``, it is computed only there."""
    rank = len(geometry.stride)
    check_operands(rank, x, weight, bias, groups=1)
    if sites is not None and sites.sparse_dim != rank + 1:
        raise ValueError(
            f"sites must have {rank + 1} sparse axes, as x has, not {sites.sparse_dim}"
        )
    return apply_rulebook(
        transposed_rulebook(x.pattern, weight.shape[:-2], sites, geometry), x, weight, bias
    )


def transposed_rulebook(
    coarse: Pattern, kernel_size: Shape, sites: Sparse | None, geometry: Geometry
) -> Rulebook:
    """Return the rulebook from ``coarse`` up to ``sites``, or to every cell that it reaches."""
    geometry = Geometry(*geometry)  # the tape stores it as a plain tuple
    stride, padding, dilation, _, output_size = geometry
    if sites is not None:
        grid = sites.pattern.shape
    elif output_size is not None:
        grid = (coarse.shape[0], *per_axis("output_size", output_size, len(stride)))
    else:
        grid = as_shape(
            (coarse.shape[0], *_default_output_lengths(coarse.shape[1:], kernel_size, geometry))
        )
    axes = slides(grid[1:], kernel_size, stride, padding, dilation, ceil_mode=False)
    if (shrunk := (grid[0], *(slide.outputs for slide in axes))) != coarse.shape:
        raise ValueError(
            f"the result cannot have the grid {grid}: a convolution with this kernel, stride and "
            f"padding makes that {shrunk}, but x has {coarse.shape}"
        )
    if sites is None:
        axes = tuple(one._replace(outputs=n) for one, n in zip(axes, grid[1:], strict=True))
        return Rulebook(
            *coarse.derive(RULEBOOK, lambda: build_rulebook(coarse, axes, True), ("up", axes))
        )
    down, pairs = regular_rulebook(sites.pattern, kernel_size, stride, padding, dilation)
    return Rulebook(
        sites.pattern,
        (pairs if down.same_as(coarse) else _restrict_pairs(coarse, down, pairs)).reversed(),
    )


def _default_output_lengths(lengths: Shape, kernel_size: Shape, geometry: Geometry) -> list[int]:
    """Return the spatial lengths of the result when neither its size nor its sites are given."""
    stride, padding, dilation, extra, _ = geometry
    result = []
    for n, taps, step, gap, margins, more in zip(
        lengths, kernel_size, stride, dilation, as_margins(padding, len(stride)), extra, strict=True
    ):
        length = (
            n * step if margins is None else (n - 1) * step + gap * (taps - 1) + 1 - sum(margins)
        )
        if length + more < 1:
            raise ValueError(f"padding {padding!r} leaves nothing of an axis of {lengths}")
        result.append(length + more)
    return result


def _restrict_pairs(coarse: Pattern, down: Pattern, pairs: Pairs) -> Pairs:
    """Keep the pairs whose target in ``down`` is a site of ``coarse``, and renumber it for that."""
    targets = locate(coarse, down)[pairs.targets].astype(pairs.targets.dtype)
    kept = np.flatnonzero(targets >= 0)
    return Pairs(kept.searchsorted(pairs.starts), pairs.sources[kept], targets[kept])
