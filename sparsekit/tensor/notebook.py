"""How a tensor looks in a notebook. Colours are inherited or translucent, to suit any theme."""

import base64
import html
import struct
import zlib
from typing import TYPE_CHECKING

import numpy as np

from sparsekit.storage.arrays import Array
from sparsekit.storage.histogram import aspect_of, block_histogram, pictured_axes
from sparsekit.storage.places import CPU
from sparsekit.storage.sparse import SparseBase

if TYPE_CHECKING:
    from sparsekit.tensor.dense import DenseTensor
    from sparsekit.tensor.sparse import SparseTensor

MAX_PICTURED_ENTRIES = 1 << 18

_SIDE, _PIXELS_PER_BLOCK = 144, 2
_BLUE, _FAINTEST = (48, 132, 226), 0.5
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def sparse_html(x: "SparseTensor") -> str:
    """Return HTML with a thumbnail of the pattern, a summary, and the repr folded away."""
    nnz = f"{x.nnz():,}" + ("" if x.is_coalesced() else ", not coalesced")
    facts = {"nnz": nnz, "density": f"{100 * x.density:.3g}%"}
    if x.dense_dim():
        facts["dense blocks"] = str(x.shape[-x.dense_dim() :])
    if x.fill_value:
        facts["fill value"] = str(x.fill_value)
    return (
        '<div style="display:flex;flex-wrap:wrap;align-items:flex-start;gap:1em">'
        f"{_thumbnail(x._storage)}{_summary(x, facts)}</div>"
        '<details style="margin-top:.5em"><summary style="cursor:pointer">Show as text</summary>'
        f"{_text(x)}</details>"
    )


def dense_html(x: "DenseTensor") -> str:
    """Return HTML with a summary above the values."""
    return _summary(x, {}) + _text(x)


def _text(x: object) -> str:
    return f'<pre style="margin:.5em 0">{html.escape(repr(x))}</pre>'


def _summary(x: "DenseTensor | SparseTensor", own: dict[str, str]) -> str:
    """Return an HTML list of the shape, dtype and memory, and of the further facts in ``own``."""
    facts = {"shape": str(x.shape), "dtype": str(x.dtype), **own, "memory": _format_bytes(x.nbytes)}
    if x.place != CPU:
        facts["place"] = x.place
    if not x.stop_gradient:
        facts["gradient"] = "tracked"
    lines = "".join(
        f'<div><span style="display:inline-block;width:7em;opacity:.75">{name}</span> '
        f"{html.escape(fact)}</div>"
        for name, fact in facts.items()
    )
    return f'<div style="line-height:1.5"><b>{html.escape(type(x).__name__)}</b>{lines}</div>'


def _format_bytes(nbytes: int) -> str:
    """Return a number of bytes in binary units, such as "1.5 MiB"."""
    power = max(nbytes.bit_length() - 1, 0) // 10
    return f"{nbytes / 1024**power:.{1 if power else 0}f} {_UNITS[power]}"


def _thumbnail(data: SparseBase) -> str:
    """Return an HTML image of the pattern. This neither coalesces nor reads the values."""
    notes = ["axes {} and {}".format(*pictured_axes(data))] if data.ndim > 2 else []
    sample = None
    if len(data.values) > MAX_PICTURED_ENTRIES:  # at random: a stride would miss whole diagonals
        sample = np.sort(
            np.random.default_rng(0).integers(len(data.values), size=MAX_PICTURED_ENTRIES)
        )
        notes.append("a sample")
    aspect = aspect_of(data)
    height, width = round(_SIDE * min(aspect, 1)), round(_SIDE / max(aspect, 1))
    most_blocks = height // _PIXELS_PER_BLOCK, width // _PIXELS_PER_BLOCK
    counts = block_histogram(data, most_blocks, sample).counts
    rows, cols = (
        np.arange(height) * len(counts) // height,
        np.arange(width) * counts.shape[1] // width,
    )
    image = base64.b64encode(_png(_shaded(counts)[np.ix_(rows, cols)])).decode()
    return (
        f'<div><img src="data:image/png;base64,{image}" width="{width}" height="{height}" '
        'alt="where entries are stored" style="display:block;margin:0;box-sizing:content-box;'
        'padding:2px;border:1px solid #8888;background:none;image-rendering:pixelated">'
        f'<small style="opacity:.75">{"<br>".join(notes)}</small></div>'
    )


def _shaded(counts: Array) -> Array:
    """Return RGBA pixels whose opacity grows with the logarithm of the count."""
    levels = np.log(np.maximum(counts, 1))
    strength = levels / levels.max() if levels.any() else 1
    pixels = np.full((*counts.shape, 4), (*_BLUE, 0), np.uint8)
    pixels[..., 3] = np.rint(255 * (_FAINTEST + (1 - _FAINTEST) * strength)) * (counts > 0)
    return pixels


def _png(pixels: Array) -> bytes:
    """Encode RGBA pixels as a PNG file."""
    height, width, _ = pixels.shape
    header = struct.pack(">2I5B", width, height, 8, 6, 0, 0, 0)  # 8 bits a channel, RGBA
    lines = np.insert(pixels.reshape(height, -1), 0, 0, axis=1)  # each starts with filter type 0
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(lines.tobytes()), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
