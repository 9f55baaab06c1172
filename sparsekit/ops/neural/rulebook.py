"""Convolution of sites, by a rulebook: for each tap of the kernel, which site feeds which."""

import math
from typing import NamedTuple

import numpy as np

from sparsekit.ops.neural.sites import (
    Slide,
    as_margins,
    check_channels,
    check_sites,
    float_dtype,
    per_axis,
    slides,
)
from sparsekit.storage.annotations import Integers, Padding
from sparsekit.storage.arrays import MAX_LENGTH, Array, Shape, computed_in, require_memory
from sparsekit.storage.cache import RULEBOOK, SUBMANIFOLD_RULEBOOK
from sparsekit.storage.pattern import Pattern, coordinate_dtype
from sparsekit.storage.places import converted
from sparsekit.storage.sparse import Sparse
from sparsekit_kernels.cpu.neural.convolve import Pairs, convolve
from sparsekit_kernels.cpu.neural.neighbours import neighbours
from sparsekit_kernels.cpu.structure.sort import group
from sparsekit_kernels.runtime import index_dtype


class Rulebook(NamedTuple):
    """The pattern of a convolution's output, and the pairs of sites that each tap connects."""

    pattern: Pattern
    pairs: Pairs


def check_groups(groups: int) -> None:
    if groups != 1:
        raise ValueError(f"groups must be 1, not {groups!r}; convolve each group on its own")


def check_operands(rank: int, x: Sparse, weight: Array, bias: Array | None, groups: int) -> None:
    """Raise unless the operands suit a convolution over ``rank`` spatial axes."""
    check_groups(groups)
    check_sites(x, rank)
    if weight.ndim != rank + 2 or weight.shape[-2] != x.shape[-1]:
        raise ValueError(
            f"weight has shape {weight.shape}, but x has {x.shape[-1]} channels, so it must be "
            f"({rank} kernel sizes, {x.shape[-1]}, output channels)"
        )
    check_channels(weight.shape[-1], bias=bias)
    float_dtype(x, weight, bias)


def apply_rulebook(rulebook: Rulebook, x: Sparse, weight: Array, bias: Array | None) -> Sparse:
    """Return the convolution of ``x`` with ``weight``, plus ``bias``, on the rulebook's pattern."""
    dtype, count, width = float_dtype(x, weight, bias), rulebook.pattern.nnz, weight.shape[-1]
    require_memory(count * width * dtype.itemsize, f"{count:,} sites of {width:,} channels")
    operands = x.values, by_tap(weight), np.zeros(width) if bias is None else bias
    values, weight, bias = (converted(one, computed_in(dtype)) for one in operands)
    out = convolve(rulebook.pairs, values, weight, bias, count)
    return x.like(rulebook.pattern, converted(out, dtype), dtype.type(0))


def by_tap(weight: Array) -> Array:
    """Reshape the weights to (taps, input channels, output channels)."""
    return weight.reshape(math.prod(weight.shape[:-2]), *weight.shape[-2:])


def submanifold_rulebook(
    pattern: Pattern, kernel_size: Shape, stride: Integers, padding: Padding, dilation: Integers
) -> Rulebook:
    """Return the cached rulebook whose output sites are the input sites.

    ``stride`` and ``padding`` are only checked.
    """
    rank = len(kernel_size)
    per_axis("stride", stride, rank)
    as_margins(padding, rank)
    sizes, gaps = per_axis("kernel_size", kernel_size, rank), per_axis("dilation", dilation, rank)
    shifts = [range(1)]  # batches do not mix
    for taps, gap in zip(sizes, gaps, strict=True):
        if taps * gap > MAX_LENGTH:
            raise ValueError(f"dilation {dilation!r} makes the kernel longer than 2**63 - 1 cells")
        shifts.append(range(-(taps // 2) * gap, (taps - taps // 2) * gap, gap))

    def build() -> Pairs:
        require_memory(8 * math.prod(sizes) * pattern.nnz, "the table of neighbours")
        return neighbours(pattern.coords, shifts)

    return Rulebook(pattern, pattern.cache.fetch(SUBMANIFOLD_RULEBOOK, build, (sizes, gaps)))


def regular_rulebook(
    pattern: Pattern, kernel_size: Shape, stride: Integers, padding: Padding, dilation: Integers
) -> Rulebook:
    """Return the cached rulebook with an output site wherever the window touches an input site."""
    axes = slides(pattern.shape[1:], kernel_size, stride, padding, dilation, ceil_mode=False)
    return Rulebook(*pattern.derive(RULEBOOK, lambda: build_rulebook(pattern, axes), axes))


def build_rulebook(
    pattern: Pattern, axes: tuple[Slide, ...], is_transposed: bool = False
) -> Rulebook:
    """Build a rulebook by listing the output that each site reaches through each tap."""
    shape = (pattern.shape[0], *(slide.outputs for slide in axes))
    taps = math.prod(slide.taps for slide in axes)
    require_memory(taps * pattern.nnz, "the table of neighbours")
    # For each axis, by tap and site: the output that is reached, and whether there is one.
    outputs, is_pair = [], np.ones(pattern.nnz, bool)
    for slide, positions in zip(axes, pattern.coords[1:], strict=True):
        shifts = slide.before - slide.dilation * np.arange(slide.taps)[:, None]
        if is_transposed:
            output, exists = positions * np.int64(slide.stride) - shifts, True
        else:
            output = (shifted := positions + shifts) // slide.stride
            exists = output * slide.stride == shifted
        exists &= (output >= 0) & (output < slide.outputs)
        outputs.append(output.astype(coordinate_dtype(shape)))
        is_pair = is_pair[..., None, :] & exists
    by_taps = [np.flatnonzero(row) for row in is_pair.reshape(taps, pattern.nnz)]
    starts = np.cumsum([0, *map(len, by_taps)])
    coords = np.empty((len(shape), starts[-1]), coordinate_dtype(shape))
    for tap, index in enumerate(np.ndindex(is_pair.shape[:-1])):
        rows = pattern.coords[0], *(output[at] for output, at in zip(outputs, index, strict=True))
        coords[:, starts[tap] : starts[tap + 1]] = [row.take(by_taps[tap]) for row in rows]
    sites = group(coords, shape)
    dtype = index_dtype(max(len(sites.order), pattern.nnz))
    targets = np.empty(len(sites.order), dtype)
    targets[sites.order] = np.arange(len(sites.starts) - 1, dtype=dtype).repeat(
        np.diff(sites.starts)
    )
    pairs = Pairs(starts, np.concatenate(by_taps, dtype=dtype), targets)
    return Rulebook(Pattern.from_coords(shape, sites.coords), pairs)
