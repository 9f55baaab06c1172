"""Pictures drawn with matplotlib, which is imported on first use."""

import math
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from sparsekit.dispatch.op import public
from sparsekit.dispatch.operands import sparse_operand
from sparsekit.storage.annotations import OperandLike
from sparsekit.storage.arrays import Shape
from sparsekit.storage.histogram import aspect_of, block_histogram
from sparsekit.storage.sparse import Sparse
from sparsekit.support.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage
else:
    Axes = object  # `public` evaluates the annotations of arguments

_PIXELS_PER_BLOCK = 2  # so that none vanishes if the layout shrinks the axes afterwards
_FEW_ENTRIES, _BLOCKS_FOR_FEW = 1000, 80  # lone entries need larger blocks to be seen
_MARGIN = 0.012  # of the longer side: keeps the frame off the first and last rows
_BLUE = "#2f7ed0"


@public
def spy(x: OperandLike, *, ax: "Axes | None" = None) -> "AxesImage":
    """Draw where a sparse matrix stores entries. It needs matplotlib.

    A matrix with more cells than the axes have room for is drawn in blocks, shaded on a logarithmic
    scale by the number of entries in each. Stored zeros count; the fill value does not.

    Parameters
    ----------
    x : sparse, shape (m, n)
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made, with a colour bar if it is shaded.

    Returns
    -------
    matplotlib.image.AxesImage
        Its array holds the number of entries in each block.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> image = sk.spy(sk.eye(100_000), ax=Figure().subplots())
    >>> print(image.get_array().sum())
    100000
    """
    data = sparse_operand("x", x).without_false
    if data.ndim != 2:
        raise ValueError(f"expected a matrix, not shape {data.shape}; index or reshape it")
    if not (ax is None or isinstance(ax, _matplotlib("axes").Axes)):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    is_new_figure = ax is None
    if ax is None:
        _, ax = _matplotlib("pyplot").subplots(layout="compressed")
    _set_up_axes(ax, data)

    counts, (tall, wide) = block_histogram(data, _max_blocks(ax, data))
    if data.sparse_dim == 1:  # each entry is a whole row
        counts *= data.shape[1]
    colors, is_shaded = _matplotlib("colors"), counts.max() > 1
    # From near the background's colour to near the text's, which suits light and dark styles.
    paper, blue, ink = colors.to_rgba_array([ax.get_facecolor(), _BLUE, ax.title.get_color()])
    ramp = [0.45 * paper + 0.55 * blue, blue, 0.35 * blue + 0.65 * ink] if is_shaded else [blue] * 2
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        colors.LinearSegmentedColormap.from_list("spy", ramp),
        colors.LogNorm(1, max(counts.max(), 2)),
        aspect="auto",
        interpolation="nearest",
        origin="upper",
        extent=(-0.5, counts.shape[1] * wide - 0.5, len(counts) * tall - 0.5, -0.5),
    )
    if is_new_figure and is_shaded:
        _add_colorbar(image, f"entries in a block of {_format_shape((tall, wide))}")
    return image


def _matplotlib(module: str) -> ModuleType:
    return require(f"matplotlib.{module}", "spy")


def _set_up_axes(ax: "Axes", data: Sparse) -> None:
    """Set the limits, aspect, ticks and title: row 0 at the top, and ticks on whole indices."""
    height, width = (max(length, 1) for length in data.shape)
    aspect = aspect_of(data)
    ax.set_box_aspect(aspect)
    down, across = _MARGIN * height / min(aspect, 1), _MARGIN * width * max(aspect, 1)
    ax.set(xlim=(-0.5 - across, width - 0.5 + across), ylim=(height - 0.5 + down, -0.5 - down))
    ticker = _matplotlib("ticker")
    for axis, room in ((ax.yaxis, aspect), (ax.xaxis, 1 / aspect)):
        ticks = ticker.MaxNLocator(
            6 if room > 0.5 else 3, steps=[1, 2, 5], integer=True, min_n_ticks=1
        )
        axis.set_major_locator(ticks if math.prod(data.shape) else ticker.NullLocator())
    ax.set_title(f"{_format_shape(data.shape)}\n{data.values.size:,} stored", fontsize="medium")


def _format_shape(lengths: Shape) -> str:
    """Format lengths for a label, with a multiplication sign between them."""
    return " \N{MULTIPLICATION SIGN} ".join(f"{n:,}" if n < 10**10 else f"{n:.3g}" for n in lengths)


def _max_blocks(ax: "Axes", data: Sparse) -> tuple[int, int]:
    """Return how many blocks fit down and across the axes, if each is to stay visible."""
    ax.apply_aspect()
    pixels = ax.bbox.height, ax.bbox.width
    size: float = _PIXELS_PER_BLOCK
    if data.pattern.nnz < _FEW_ENTRIES and max(data.shape) * size > max(pixels):
        size = max(size, max(pixels) / _BLOCKS_FOR_FEW)
    return math.ceil(pixels[0] / size), math.ceil(pixels[1] / size)


def _add_colorbar(image: "AxesImage", label: str) -> None:
    """Add a logarithmic colour bar, below a wide matrix or else to its right."""
    ticker = _matplotlib("ticker")
    is_short = image.norm.vmax <= 100
    bar = image.figure.colorbar(
        image,
        label=label,
        location="bottom" if image.axes.get_box_aspect() < 0.5 else "right",
        ticks=ticker.LogLocator(subs=(1, 2, 5) if is_short else (1,)),
        format="{x:,.0f}",
        aspect=30,
    )
    bar.minorticks_off()
