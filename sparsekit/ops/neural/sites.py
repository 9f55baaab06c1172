"""Argument checks for ops on the sites of channels-last tensors, and sliding-window geometry."""

from typing import NamedTuple

import numpy as np

from sparsekit.storage.annotations import Integers, Padding
from sparsekit.storage.arrays import MAX_LENGTH, Array, DType, Shape, as_dtype, as_integer
from sparsekit.storage.sparse import Data, Sparse

FORMATS = {1: "NLC", 2: "NHWC", 3: "NDHWC"}  # by the number of spatial axes


def check_format(data_format: str, rank: int) -> None:
    """Raise unless ``data_format`` is the channels-last one for ``rank`` spatial axes."""
    if data_format != FORMATS[rank]:
        raise ValueError(
            f"data_format must be {FORMATS[rank]!r}, not {data_format!r}; move the channels last"
        )


def check_axes(x: Data, rank: int) -> None:
    """Raise unless ``x`` has a batch axis, ``rank`` spatial axes and a channel axis."""
    if x.ndim != rank + 2 or rank not in FORMATS:
        axes = FORMATS.get(rank) or " or ".join(FORMATS.values())
        raise ValueError(f"x must have the axes {axes}, but has shape {x.shape}")


def check_sites(x: Sparse, rank: int) -> None:
    """Raise unless ``x`` is hybrid COO with ``rank`` spatial axes, dense channels and zero fill."""
    check_axes(x, rank)
    if x.sparse_dim != rank + 1:
        raise ValueError(
            f"x must be COO with {rank + 1} sparse axes and dense channels, but is "
            f"{x.layout.upper()} with {x.sparse_dim}; build it from values of shape "
            f"(sites, channels), or call to_sparse_coo({rank + 1}) on a dense tensor"
        )
    x.require_zero_fill()


def check_channels(channels: int, **vectors: Array | None) -> None:
    """Raise unless each vector that is given has one item for each channel."""
    for name, vector in vectors.items():
        if vector is not None and vector.shape != (channels,):
            raise ValueError(f"{name} has shape {vector.shape}, but there are {channels} channels")


def float_dtype(*operands: Data | None) -> DType:
    """Return the promoted dtype of the operands that are not None. It must be a real float."""
    dtype = as_dtype(np.result_type(*(one.dtype for one in operands if one is not None)))
    if dtype.kind != "f":
        raise TypeError(f"the operands must be real floats, not {dtype}; cast them with astype()")
    return dtype


def per_axis(name: str, given: object, rank: int, least: int = 1) -> Shape:
    """Return ``rank`` integers of at least ``least``, given that many or one for all axes."""
    wanted = "an integer" if rank == 1 else f"one or {rank} integers"
    try:
        numbers = tuple(map(as_integer, given if np.iterable(given) else [given] * rank))
    except TypeError:
        raise TypeError(f"{name} must be {wanted}, not {given!r}") from None
    if len(numbers) != rank or not all(least <= number <= MAX_LENGTH for number in numbers):
        raise ValueError(f"{name} must be {wanted} from {least} to 2**63 - 1, not {given!r}")
    return numbers


class Slide(NamedTuple):
    """The movement of a window along one axis.

    Output ``i`` reads input ``i * stride + tap * dilation - before``.
    """

    taps: int
    stride: int
    dilation: int
    before: int
    outputs: int


class Geometry(NamedTuple):
    """The settings of a transposed convolution."""

    stride: Shape
    padding: Padding
    dilation: Shape
    output_padding: Shape
    output_size: Integers | None


def slides(
    lengths: Shape,
    kernel_size: Integers,
    stride: Integers,
    padding: Padding,
    dilation: Integers,
    ceil_mode: bool,
) -> tuple[Slide, ...]:
    """Return the `Slide` of a window along each spatial axis, given the lengths of the axes."""
    rank, result = len(lengths), []
    for length, taps, step, gap, margins in zip(
        lengths,
        per_axis("kernel_size", kernel_size, rank),
        per_axis("stride", stride, rank),
        per_axis("dilation", dilation, rank),
        as_margins(padding, rank),
        strict=True,
    ):
        reach = gap * (taps - 1) + 1
        before, after = margins or _same_margins(length, reach, step)
        padded = before + length + after
        outputs = (padded - reach + (step - 1 if ceil_mode else 0)) // step + 1
        if outputs < 1 and length:
            raise ValueError(
                f"the kernel spans {reach} cells, but an axis of {lengths} has only {padded} with "
                "its padding; pad more, or use a smaller kernel"
            )
        if max(padded, reach) > MAX_LENGTH:
            raise ValueError(f"padding {padding!r} or the kernel is longer than 2**63 - 1 cells")
        result.append(Slide(taps, step, gap, before, max(outputs, 0)))
    return tuple(result)


def _same_margins(length: int, reach: int, stride: int) -> Shape:
    """Return the padding before and after an axis for 'SAME', for a window of ``reach`` cells."""
    total = max(reach - 1 - (length - 1) % stride, 0)
    return total // 2, total - total // 2


def as_margins(padding: Padding, rank: int) -> list[Shape | None]:
    """Return each axis's padding as (before, after), or None for 'SAME', from Paddle's forms."""
    if isinstance(padding, str):
        if padding.upper() not in ("SAME", "VALID"):
            raise ValueError(f"padding must be 'SAME', 'VALID' or integers, not {padding!r}")
        return [None if padding.upper() == "SAME" else (0, 0)] * rank
    items: list[object] = list(padding) if np.iterable(padding) else [padding] * rank
    if len(items) == 2 * rank and not any(map(np.iterable, items)):
        items = list(zip(items[::2], items[1::2], strict=True))
    pairs = [per_axis("padding", item, 2, least=0) for item in items]
    if len(pairs) == rank + 2 and all(map(np.iterable, items)) and pairs[0] == pairs[-1] == (0, 0):
        pairs = pairs[1:-1]
    if len(pairs) != rank:
        raise ValueError(
            f"padding must be 1, {rank} or {2 * rank} integers, or a pair for each axis with "
            f"(0, 0) for batch and channels, not {padding!r}"
        )
    return [*pairs]
