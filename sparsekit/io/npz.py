"""Our own format: a ZIP archive of ``.npy`` arrays and a JSON manifest.

It is specified in docs/reference/npz.md.

The manifest lists objects, each of which refers only to earlier ones. So what is shared is stored
once, no cycle can be expressed, and reading needs no recursion.

Every later release must read what this module writes. Any change to that takes a new `VERSION`.
"""

import json
import math
import reprlib
import zipfile
from typing import IO, Any

import numpy as np

from sparsekit.dispatch.tape import Variable, wrap
from sparsekit.io import layers, pydata_npz, scipy_npz
from sparsekit.io.archive import Archive, write_archive
from sparsekit.io.checks import Json, as_indices, choose_key, field, host_data, parse_header
from sparsekit.io.summary import Summary
from sparsekit.nn import Layer
from sparsekit.storage.arrays import Array, as_array, as_dtype, as_fill, as_shape
from sparsekit.storage.places import converted
from sparsekit.storage.positions import can_count, pointers
from sparsekit.storage.scipy_exchange import is_scipy
from sparsekit.storage.sparse import COO, CSR, SparseBase
from sparsekit.storage.validation import restarting_pointers, validated_coo, validated_csr
from sparsekit_kernels.cpu.structure.checks import is_sorted
from sparsekit_kernels.runtime.buffers import is_mapped

VERSION = 2
MANIFEST = "sparsekit.json"
MAX_NESTING = 64
NOT_MAPPABLE = "mmap=True needs an .npz that sparsekit saved; load this file and save it as one"

_CONTAINERS = (list, tuple, dict, Layer)
_SCALARS = (type(None), int, float, complex, str, np.generic)
_TOO_DEEP = f"lists, tuples, dicts and layers nest more than {MAX_NESTING} deep, which is the limit"

Entry = dict[str, Any]


def read(stream: IO[bytes], key: str | None = None, mmap: bool = False) -> object:
    """Return the object in an ``.npz`` of ours, SciPy's or pydata/sparse's, or its item ``key``."""
    with zipfile.ZipFile(stream) as file:
        archive = Archive(file, np.asarray(np.memmap(stream, mode="r")) if mmap else None)
        if MANIFEST in archive:
            root = _Reader(archive).root()
        elif mmap:
            raise ValueError(NOT_MAPPABLE)
        else:
            root = wrap((pydata_npz.read if _is_from_pydata(archive) else scipy_npz.read)(archive))
    if key is None:
        return root
    if not isinstance(root, dict):
        raise ValueError(f"the file holds a {type(root).__name__}, and only a dict takes a key")
    return root[choose_key(root, key)]


def peek(stream: IO[bytes]) -> Summary:
    """Describe the one tensor in an ``.npz`` without reading its entries."""
    with zipfile.ZipFile(stream) as file:
        archive = Archive(file)
        if MANIFEST in archive:
            return _Reader(archive).summary()
        return (pydata_npz.peek if _is_from_pydata(archive) else scipy_npz.peek)(archive)


def write(stream: IO[bytes], obj: object) -> None:
    """Write an object, and everything that it contains, as an ``.npz``."""
    writer = _Writer()
    root = writer.value(obj)
    manifest = {"version": writer.version, "root": root, "objects": writer.entries}
    text = json.dumps(manifest, allow_nan=False, separators=(",", ":"))
    write_archive(stream, {MANIFEST: text.encode(), **writer.members})


def _is_from_pydata(archive: Archive) -> bool:
    """Return True for an archive of pydata/sparse, False for one of SciPy; refuse any other."""
    archive.check_directory()  # damage that hid one member would lose the fill value
    if pydata_npz.MARK not in archive and scipy_npz.MARK not in archive:
        raise ValueError(
            "neither sparsekit, scipy.sparse nor pydata/sparse wrote this archive; read plain "
            "arrays with numpy.load"
        )
    return pydata_npz.MARK in archive


class _Nesting:
    """The depth of containers within each object of the manifest, which is limited."""

    def __init__(self) -> None:
        self._levels: list[int] = []

    def add(self, obj: object, referred: list[int]) -> None:
        """Record the depth of the next object, which holds the entries ``referred``."""
        below = max((self._levels[at] for at in referred), default=0)
        self._levels.append(below + 1 if isinstance(obj, _CONTAINERS) else 0)
        if self._levels[-1] > MAX_NESTING:
            raise ValueError(_TOO_DEEP)


class _Writer:
    """Collects the manifest's entries and the archive's arrays for an object and its contents."""

    def __init__(self) -> None:
        self.version = 1  # the oldest format version that can hold the entries so far
        self.entries: list[Entry] = []
        self.members: dict[str, Array] = {}
        self._nesting = _Nesting()
        self._index_of: dict[int, tuple[int, Any]] = {}  # the object keeps its id in use
        self._unfinished: dict[int, list[int]] = {}  # by id, the entries that each refers to

    def value(self, obj: object) -> Json:
        """Return ``obj`` if JSON holds it exactly, or else a reference to its manifest entry."""
        if _is_literal(obj):
            return obj
        if id(obj) not in self._index_of:
            self._append(obj)
        at, _ = self._index_of[id(obj)]
        if self._unfinished:
            next(reversed(self._unfinished.values())).append(at)
        return {"ref": at}

    def _append(self, obj: object) -> None:
        """Add the entries of an object's contents to the manifest, and then its own."""
        if id(obj) in self._unfinished:
            raise ValueError(f"a {type(obj).__name__} contains itself; a cycle cannot be saved")
        if isinstance(obj, _CONTAINERS) and len(self._unfinished) == MAX_NESTING:
            raise ValueError(_TOO_DEEP)
        self._unfinished[id(obj)] = []
        entry = self._entry(obj)
        self._nesting.add(obj, self._unfinished.pop(id(obj)))
        self._index_of[id(obj)] = len(self.entries), obj
        self.entries.append(entry)

    def _entry(self, obj: object) -> Entry:
        """Return the manifest entry that describes an object."""
        match obj:
            case np.generic():
                dtype = as_dtype(obj.dtype)
                return {"type": "scalar", "dtype": dtype.name, "value": self.value(obj.item())}
            case int():
                return {"type": "int", "hex": hex(obj)}
            case float():
                sign = "-" if math.copysign(1, obj) < 0 else ""  # which `str` drops from a NaN
                return {"type": "float", "text": f"{sign}{abs(float(obj))}"}
            case complex():
                return {"type": "complex", "parts": [self.value(obj.real), self.value(obj.imag)]}
            case list() | tuple():
                kind = "list" if isinstance(obj, list) else "tuple"
                return {"type": kind, "items": [self.value(item) for item in obj]}
            case dict():
                keys = [self.value(_as_key(key)) for key in obj]
                return {"type": "dict", "keys": keys, "items": [*map(self.value, obj.values())]}
            case np.ndarray():
                return {"type": "ndarray", "values": self._member("values", as_array(obj))}
            case Layer():
                return self._layer(obj)
        if isinstance(obj, Variable) or is_scipy(obj):
            stop_gradient = getattr(obj, "stop_gradient", True)
            return self._tensor(host_data(obj)) | {"stop_gradient": stop_gradient}
        raise TypeError(
            f"cannot save a {type(obj).__name__}, only tensors, arrays, built-in layers, numbers, "
            "strings, bools and None, and dicts, lists and tuples of those"
        )

    def _layer(self, layer: Layer) -> Entry:
        """Return the manifest entry of a built-in layer."""
        parts = layers.disassemble(layer)
        entry = {
            "type": "layer",
            "class": parts.class_name,
            "arguments": {name: self.value(one) for name, one in parts.arguments.items()},
            "attributes": {name: self.value(one) for name, one in parts.attributes.items()},
            "parameters": parts.parameters,
            "buffers": parts.buffers,
            "training": parts.training,
        }
        layers.assemble(parts)  # its attributes may have been changed to what loading refuses
        return entry

    def _tensor(self, data: SparseBase | Array) -> Entry:
        """Return a tensor's entry. A lone plain matrix is stored so that SciPy can read it too."""
        if not isinstance(data, SparseBase):
            return {"type": "dense", "values": self._member("values", data)}
        is_for_scipy = len(self._unfinished) == 1 and scipy_npz.is_plain(data)
        if is_for_scipy:
            self.members |= scipy_npz.description(data)

        def member(role: str, array: Array) -> str:
            return self._member(role, array, scipy_npz.NAMES[role] if is_for_scipy else None)

        entry = {
            "type": data.layout,
            "shape": data.shape,
            "fill_value": self.value(data.fill.item()),
            "index_dtype": data.index_dtype.name,
            "values": member("values", data.values),
        }
        if isinstance(data, CSR):
            crows = member("crows", restarting_pointers(data))
            return entry | {"crows": crows, "cols": member("cols", data.pattern.cols)}
        if is_for_scipy:
            rows = enumerate(data.coords)
            return entry | {"indices": [member(f"indices_{axis}", row) for axis, row in rows]}
        self.version = 2
        return entry | {"coords": member("coords", data.coords)}

    def _member(self, role: str, array: Array, name: str | None = None) -> str:
        """Add an array to the archive's members, and return the name that it gets."""
        name = name or f"{len(self.entries)}/{role}.npy"
        self.members[name] = array
        return name


class _Reader:
    """Rebuilds the objects of a manifest, in order, from the arrays of its archive."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._objects: list[Any] = []
        self._referred: list[int] = []  # by the entry that is being read

    def root(self) -> object:
        """Build every object, and return the one that was saved."""
        manifest = self._manifest()
        nesting = _Nesting()
        for entry in field(manifest, "objects", list):
            self._referred = []
            self._objects.append(self._object(entry))
            nesting.add(self._objects[-1], self._referred)
        return self._value(field(manifest, "root"))

    def summary(self) -> Summary:
        """Describe the file's one tensor. Its entry is last, after the parts of its fill value."""
        manifest = self._manifest()
        *numbers, entry = field(manifest, "objects", list) or [{"type": "none"}]
        kind = field(entry, "type", str)
        if kind not in ("coo", "csr", "dense", "ndarray"):
            raise ValueError("the file must hold one tensor and nothing else")
        shape, stored = self._archive.take_header(field(entry, "values", str))
        dtype = as_dtype(stored)
        if kind in ("dense", "ndarray"):
            return Summary(shape, dtype, "dense")
        for number in numbers:
            self._objects.append(self._object(number))
        fill = as_fill(self._number(field(entry, "fill_value")), dtype)
        return Summary(as_shape(field(entry, "shape", list)), dtype, kind, fill)

    def _manifest(self) -> Json:
        """Parse the manifest, and check its version."""
        manifest = parse_header(self._archive.take_bytes(MANIFEST))
        version = field(manifest, "version", int)
        if not 1 <= version <= VERSION:
            raise ValueError(
                f"the file has format version {version}, but this release reads versions up to "
                f"{VERSION}; upgrade sparsekit"
            )
        return manifest

    def _value(self, value: Json) -> object:
        """Return a JSON literal as it is, or the earlier object that a reference names."""
        if not isinstance(value, dict | list):
            return value
        at = field(value, "ref", int)
        if not 0 <= at < len(self._objects):
            raise ValueError(f"the header refers to object {at}, which does not come earlier")
        self._referred.append(at)
        return self._objects[at]

    def _values(self, entry: Entry, key: str) -> list[object]:
        return [self._value(one) for one in field(entry, key, list)]

    def _number(self, value: Json) -> complex:
        number = self._value(value)
        if not isinstance(number, int | float | complex):
            raise ValueError(f"the header has a {type(number).__name__} in place of a number")
        return number

    def _array(self, entry: Entry, key: str) -> Array:
        return as_array(self._archive.take_array(field(entry, key, str)))

    def _object(self, entry: Entry) -> object:
        """Build the object that a manifest entry describes."""
        match kind := field(entry, "type", str):
            case "scalar":
                dtype = as_dtype(field(entry, "dtype", str))
                return as_fill(self._number(field(entry, "value")), dtype)
            case "int":
                return int(field(entry, "hex", str), 16)
            case "float":
                return float(field(entry, "text", str))
            case "complex":
                real, imaginary = map(self._number, field(entry, "parts", list))
                return complex(real, imaginary)
            case "list":
                return self._values(entry, "items")
            case "tuple":
                return tuple(self._values(entry, "items"))
            case "dict":
                keys = map(_as_key, self._values(entry, "keys"))
                return dict(zip(keys, self._values(entry, "items"), strict=True))
            case "ndarray":
                return self._array(entry, "values")
            case "dense" | "coo" | "csr":
                values = self._array(entry, "values")
                tensor = wrap(values if kind == "dense" else self._sparse(entry, values))
                tensor.stop_gradient = field(entry, "stop_gradient", bool)
                return tensor
            case "layer":
                return self._layer(entry)
        raise ValueError(f"the header has an object of the unknown type {kind!r}")

    def _sparse(self, entry: Entry, values: Array) -> SparseBase:
        """Read and validate the indices of a sparse tensor, and return its data."""
        values = converted(values, as_dtype(values.dtype))
        rest = values, field(entry, "shape", list), self._number(field(entry, "fill_value"))
        data: SparseBase
        if entry["type"] == "csr":
            crows, cols = self._array(entry, "crows"), self._array(entry, "cols")
            data = validated_csr(crows, cols, *rest, copy_indices=False).coalesced.as_layout(CSR)
        elif "coords" in entry:
            data = validated_coo(self._array(entry, "coords"), *rest, copy_indices=False)
        else:
            names = field(entry, "indices", list)
            rows = [as_indices(name, self._archive.take_array(name)) for name in names]
            data = _mapped_coo(rows, *rest) or validated_coo(rows, *rest)
        index_dtype = as_dtype(field(entry, "index_dtype", str))
        if index_dtype.kind not in "iu":
            raise ValueError(f"index_dtype must be an integer type, not {index_dtype}")
        return data.with_values(data.values, data.fill, index_dtype)

    def _layer(self, entry: Entry) -> Layer:
        """Build the layer that a manifest entry describes."""
        arguments, attributes = (
            {name: self._value(one) for name, one in field(entry, key, dict).items()}
            for key in ("arguments", "attributes")
        )
        parameters, buffers = (tuple(field(entry, key, list)) for key in ("parameters", "buffers"))
        class_name, training = field(entry, "class", str), field(entry, "training", bool)
        parts = layers.Parts(class_name, arguments, attributes, parameters, buffers, training)
        return layers.assemble(parts)


def _mapped_coo(
    rows: list[Array], values: Array, shape: list[int], fill: complex
) -> SparseBase | None:
    """Return a COO matrix that shares its memory-mapped columns, or None if it cannot.

    SciPy needs rows and columns in separate members, and stacking them would copy both. If the rows
    are sorted, row pointers can replace them.
    """
    if len(rows) != 2 or len(shape) != 2 or not is_mapped(rows[1]):
        return None
    (height, _), (row, col) = as_shape(shape), rows
    if not (row.size and row.shape == col.shape == (row.size,) and can_count(height, row.size)):
        return None
    if row[0] < 0 or int(row[-1]) >= height or not is_sorted(row[None], strictly=False):
        return None
    indptr = pointers(converted(row, as_dtype(row.dtype)), height)
    data = validated_csr(indptr, col, values, shape, fill, copy_indices=False)
    return data.as_layout(COO) if isinstance(data, CSR) else data


def _is_literal(obj: object) -> bool:
    """Return whether JSON represents the object exactly."""
    if isinstance(obj, int):
        return abs(obj) <= 2**53  # what every JSON parser holds
    if isinstance(obj, float):
        return math.isfinite(obj) and not isinstance(obj, np.generic)
    return obj is None or isinstance(obj, str)


def _as_key(key: object) -> object:
    """Return a dict key if it is a scalar or a flat tuple of scalars, or raise TypeError.

    Hashing nested tuples that share parts would take exponential time.
    """
    if not all(isinstance(part, _SCALARS) for part in (key if isinstance(key, tuple) else [key])):
        raise TypeError(
            "a dict key must be a string, a number, a bool, None or a flat tuple of those, "
            f"not {reprlib.repr(key)}"
        )
    return key
