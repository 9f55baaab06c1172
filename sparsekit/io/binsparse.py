"""Binsparse 0.1 in HDF5: a JSON header that describes a tensor as levels, and named 1-D arrays.

A level covers some axes. A dense one gives every position of the level above a full grid of
positions; a sparse one gives it a run of listed indices. The last positions hold the values.
"""

import io
import json
import math
import re
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from sparsekit.dispatch.tape import Variable, wrap
from sparsekit.io import hdf5
from sparsekit.io.checks import (
    Json,
    as_indices,
    canonical_data,
    check_mirrored_values,
    field,
    parse_header,
    run_lengths,
)
from sparsekit.storage.arrays import Array, Shape, allocate, as_dtype, as_shape, require_memory
from sparsekit.storage.sparse import CSR, INT32, INT64, Data, Sparse, SparseBase
from sparsekit.storage.validation import validated_coo

VERSION = (0, 1, 0)
_CHECKSUMMED_LAYOUT = ("v110", "v110")  # the oldest in which the indices of chunks have them too
_CHUNK_BYTES = 1 << 20


class Level(NamedTuple):
    """One level of a Binsparse format: "dense" or "sparse", over ``rank`` consecutive axes."""

    kind: str
    rank: int


Levels = tuple[Level, ...]

_DENSE, _SPARSE = Level("dense", 1), Level("sparse", 1)
_BY_ROWS: dict[str, Levels] = {
    "DVEC": (_DENSE,),
    "CVEC": (_SPARSE,),
    "DMATR": (_DENSE, _DENSE),
    "CSR": (_DENSE, _SPARSE),
    "DCSR": (_SPARSE, _SPARSE),
    "COOR": (Level("sparse", 2),),
}
_ALIASES = {"DMAT": "DMATR", "COO": "COOR"}
_BY_COLUMNS = {"DMATC": "DMATR", "CSC": "CSR", "DCSC": "DCSR", "COOC": "COOR"}
_MIRRORS: dict[str, Callable[[Array], Array]] = {
    "symmetric": np.copy,
    "hermitian": np.conj,
    "skew_symmetric": np.negative,
}
_DATA_TYPE = re.compile(
    r"(?P<iso>iso\[)?(?:complex\[(?P<part>float32|float64)\]"
    r"|(?P<real>bint8|float32|float64|u?int(?:8|16|32|64)))(?(iso)\])"
)


def read(file: hdf5.Group) -> Variable:
    """Return the tensor in an open Binsparse file."""
    header = field(parse_header(file.attrs["binsparse"]), "binsparse", dict)
    _check_version(str(field(header, "version")))
    return wrap(_read_tensor(header, _Datasets(file, field(header, "data_types", dict))))


def write(stream: IO[bytes], obj: object) -> None:
    """Write a tensor, an array or a SciPy matrix as a Binsparse file with checksums."""
    h5py = hdf5.import_h5py()
    data = canonical_data(obj)
    levels, arrays = _levels_and_arrays(data)
    encoded = {name: _encode(array) for name, array in arrays.items()}
    header = {
        "version": ".".join(map(str, VERSION)),
        **_format_keys(levels),
        "shape": data.shape,
        "number_of_stored_values": arrays["values"].size,
        "fill": "fill_value" in arrays,
        "data_types": {name: data_type for name, (data_type, _) in encoded.items()},
    }
    text = json.dumps({"binsparse": header}).encode()
    image = io.BytesIO()  # HDF5 does not recover from a write that fails
    with h5py.File(image, "w", libver=_CHECKSUMMED_LAYOUT) as file:
        # A string of variable length would lie in a heap that has no checksum.
        file.attrs.create("binsparse", text, dtype=h5py.string_dtype("utf-8", len(text)))
        for name, (_, array) in encoded.items():
            file.create_dataset(name, data=array, **_checksummed_chunks(array))
    stream.write(image.getbuffer())


def _checksummed_chunks(array: Array) -> dict[str, Any]:
    """Return the options with which h5py stores an array in checksummed chunks.

    The chunks are equally long, since HDF5 pads the last one. An empty dataset can have none.
    """
    if not array.size:
        return {}
    count = math.ceil(array.nbytes / _CHUNK_BYTES)
    return {"chunks": (math.ceil(array.size / count),), "fletcher32": True}


class _Datasets:
    """The datasets that the header declares. Sizes are checked before any of them is read."""

    def __init__(self, file: hdf5.Group, data_types: dict[str, Any]) -> None:
        self._data_types = data_types
        self._datasets = {
            name: member
            for name, member in hdf5.members(file).items()
            if name in data_types and not hdf5.is_group(member)
        }
        sizes = (math.prod(one.shape or ()) * one.dtype.itemsize for one in self._datasets.values())
        require_memory(sum(sizes), "the tensor")

    def read(self, name: str, length: int | None = None) -> Array:
        """Return a dataset as a flat array of its declared type, and check its ``length``."""
        declared = field(self._data_types, name, str)
        data_type = _DATA_TYPE.fullmatch(declared)
        if not data_type:
            raise ValueError(f"{name!r} has the unknown data type {declared!r}")
        if name not in self._datasets:
            raise ValueError(f"the file itself holds no dataset {name!r}")
        dataset, is_bool = self._datasets[name], data_type["real"] == "bint8"
        dtype = np.dtype(bool if is_bool else data_type["real"] or data_type["part"])
        if not np.can_cast(dataset.dtype, np.int16 if is_bool else dtype):
            raise ValueError(f"{name!r} is declared as {declared}, but holds {dataset.dtype}")
        found = dataset.size or 0
        length = found if length is None else length
        needed = (1 if data_type["iso"] else length) * (2 if data_type["part"] else 1)
        if found != needed or dataset.shape is None or dataset.ndim > 1:
            raise ValueError(f"{name!r} must hold {needed} numbers, but has shape {dataset.shape}")
        hdf5.require_filters(dataset)
        array = np.ravel(dataset[()]).astype(dtype, copy=False)
        if data_type["part"]:
            array = array.view(np.result_type(dtype, np.complex64))
        return allocate((length,), array[0]) if data_type["iso"] else array

    def indices(self, name: str, length: int | None = None) -> Array:
        """Return a dataset of integers as int32 or int64."""
        array = as_indices(name, self.read(name, length))
        return array if array.dtype == INT32 else array.astype(INT64, copy=False)


def _check_version(version: str) -> None:
    """Raise ValueError if the file's version is unreadable, or newer than `VERSION`."""
    numbers = re.match(r"([0-9]+)\.([0-9]+)", version)
    if not numbers or (int(numbers[1]), int(numbers[2])) > VERSION[:2]:
        raise ValueError(
            f"the file has Binsparse version {version!r}, but this release reads versions up to "
            f"{VERSION[0]}.{VERSION[1]}; upgrade sparsekit"
        )


def _read_tensor(header: dict[str, Any], arrays: _Datasets) -> Data:
    """Read and validate the sparse data or the dense array that a header describes."""
    shape = as_shape([*map(_as_int, field(header, "shape", list))])
    levels, order = _parse_levels(header, len(shape))
    stored_shape = tuple(shape[axis] for axis in order)
    coords, block = _read_coordinates(levels, stored_shape, arrays)
    values_shape = (len(coords[0]), *block) if coords else block
    count = field(header, "number_of_stored_values", int)
    if count != math.prod(values_shape):
        raise ValueError(
            f"the header promises {count} values, but the levels have {math.prod(values_shape)}"
        )
    values = arrays.read("values", count).reshape(values_shape)
    axes, structure = tuple(map(order.index, range(len(shape)))), header.get("structure", "general")
    if not coords:
        if structure != "general":
            raise ValueError(f"a dense format cannot have the structure {structure!r}")
        return values.transpose(axes)
    fill = arrays.read("fill_value", 1)[0] if header.get("fill") else 0
    data = validated_coo(coords, values, stored_shape, fill).coalesced.permuted(axes)
    if structure != "general":
        data = _expand_triangle(data, str(structure))
    is_csr = len(shape) in (2, 3) and levels[-1] == _SPARSE
    is_csr = is_csr and all(level.kind == "dense" for level in levels[:-1])
    return data.as_layout(CSR) if is_csr else data


def _as_int(length: Json) -> Json:
    """Convert a whole float to an int: the reference C library prints lengths such as 1e+15."""
    return int(length) if isinstance(length, float) and length.is_integer() else length


def _parse_levels(header: dict[str, Any], ndim: int) -> tuple[Levels, list[int]]:
    """Return the format's levels, and the tensor's axes in the order that the levels cover."""
    is_unnamed = "custom" in header and "format" not in header  # as the C reference writes it
    stated = "custom" if is_unnamed else field(header, "format", str)
    name, order = stated, [*range(ndim)]
    if name in _BY_COLUMNS:
        name, order = _BY_COLUMNS[name], order[::-1]
    levels = _BY_ROWS.get(_ALIASES.get(name, name), ())
    if name == "custom":
        part = field(header, "custom", dict)
        order = part.get("transpose", order)
        while (kind := field(part := field(part, "level"), "level_desc")) != "element":
            if kind not in ("dense", "sparse") or field(part, "rank", int) < 1:
                raise ValueError(f"there is no {kind!r} level of rank {part.get('rank')}")
            levels += (Level(kind, part["rank"]),)
    elif not levels:
        raise ValueError(f"there is no Binsparse format {name!r}")
    if sum(level.rank for level in levels) != ndim:
        raise ValueError(f"the format {stated} does not cover a shape of {ndim} axes")
    if sorted(order) != [*range(ndim)]:
        raise ValueError(f"transpose is {order}, which is not a permutation of {ndim} axes")
    return levels, order


def _read_coordinates(levels: Levels, shape: Shape, arrays: _Datasets) -> tuple[list[Array], Shape]:
    """Return the coordinates of the entries, and the shape of each entry's dense block."""
    coords: list[Array] = []
    grid: Shape = ()
    for level in levels:
        first = len(coords) + len(grid)
        if level.kind == "dense":
            grid += shape[first : first + level.rank]
            continue
        listed = [arrays.indices(f"indices_{first}")]
        count = len(listed[0])
        require_memory(8 * count * (first + level.rank), f"a tensor of {count:,} entries")
        listed += [arrays.indices(f"indices_{first + at}", count) for at in range(1, level.rank)]
        if first:
            runs = math.prod(grid) * (len(coords[0]) if coords else 1)
            name = f"pointers_to_{first}"
            sizes = run_lengths(name, arrays.indices(name, runs + 1), count)
            # No wider than the indices, or the tensor's accessors would be.
            parents = np.arange(runs, dtype=listed[0].dtype if runs < 2**31 else INT64)
            for length in reversed(grid):
                parents, cells = np.divmod(parents, length if runs else 1)
                listed.insert(0, np.repeat(cells, sizes))
            coords = [np.repeat(row[parents], sizes) for row in coords]
        coords, grid = coords + listed, ()
    return coords, grid


def _expand_triangle(triangle: Sparse, structure: str) -> Sparse:
    """Return the whole symmetric, Hermitian or skew-symmetric matrix, given one triangle."""
    symmetry, _, side = structure.rpartition("_")
    if symmetry not in _MIRRORS or side not in ("lower", "upper"):
        raise ValueError(f"there is no structure {structure!r}")
    is_skew = symmetry == "skew_symmetric"
    if triangle.shape != triangle.shape[:1] * 2 or (is_skew and triangle.dtype.kind in "bu"):
        raise ValueError(f"{triangle.dtype} of shape {triangle.shape} cannot be {structure}")
    triangle = triangle.flat
    (rows, cols), values, fill = triangle.coords, triangle.values, triangle.fill
    mirror = _MIRRORS[symmetry] if values.dtype.kind != "b" else np.copy
    if (rows < cols if side == "lower" else rows > cols).any():
        raise ValueError(f"a {structure} matrix has entries outside its {side} triangle")
    check_mirrored_values(symmetry.replace("_", "-"), values, values[rows == cols])
    if not np.array_equal(mirror(fill), fill, equal_nan=True):
        raise ValueError(f"a {structure} matrix cannot have the fill value {fill}")
    off = rows != cols
    coords = np.hstack([triangle.coords, triangle.coords[::-1, off]])
    whole = validated_coo(coords, np.append(values, mirror(values[off])), triangle.shape, fill)
    return whole.with_values(whole.values, fill, triangle.index_dtype).coalesced


def _levels_and_arrays(data: Data) -> tuple[Levels, dict[str, Array]]:
    """Return the levels and the named arrays that store coalesced sparse data or an ndarray."""
    if not isinstance(data, SparseBase):
        levels = (_DENSE,) * data.ndim if data.ndim <= 2 else (Level("dense", data.ndim),)
        return levels, {"values": data}
    if isinstance(data, CSR):
        last, pattern = data.ndim - 1, data.pattern
        levels = Level("dense", last), _SPARSE
        indices = {f"pointers_to_{last}": pattern.indptr, f"indices_{last}": pattern.cols}
    else:
        both = Level("sparse", data.sparse_dim), Level("dense", data.ndim - data.sparse_dim)
        levels = tuple(level for level in both if level.rank)
        indices = {f"indices_{axis}": row for axis, row in enumerate(data.coords)}
    arrays = {name: one.astype(data.accessor_dtype, copy=False) for name, one in indices.items()}
    return levels, arrays | {"values": data.values, "fill_value": np.asarray(data.fill)}


def _format_keys(levels: Levels) -> dict[str, Any]:
    """Return the header's keys for these levels: a predefined format's name, or a custom format."""
    for name, known in _BY_ROWS.items():
        if levels == known:
            return {"format": name}
    below: dict[str, Any] = {"level_desc": "element"}
    for level in reversed(levels):
        below = {"level_desc": level.kind, "rank": level.rank, "level": below}
    return {"format": "custom", "custom": {"level": below}}


def _encode(array: Array) -> tuple[str, Array]:
    """Return an array's Binsparse data type, and the flat array to store."""
    dtype = as_dtype(array.dtype)
    array = np.ravel(array).astype(np.float32 if dtype == np.float16 else dtype, copy=False)
    if dtype.kind == "b":
        return "bint8", array.view(np.uint8)
    if dtype.kind == "c":
        return f"complex[{array.real.dtype}]", array.view(array.real.dtype)
    return array.dtype.name, array
