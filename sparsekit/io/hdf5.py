"""What the HDF5 formats share: opening a file, and finding the datasets stored inside it."""

import math
from types import ModuleType
from typing import IO, TYPE_CHECKING, TypeAlias

from sparsekit.storage.arrays import Array, as_dtype, require_memory
from sparsekit.support.extras import require

if TYPE_CHECKING:
    import h5py

Group: TypeAlias = "h5py.Group"
Dataset: TypeAlias = "h5py.Dataset"


def import_h5py() -> ModuleType:
    return require("h5py", "an HDF5 file")


def open_file(stream: IO[bytes]) -> "h5py.File":
    return import_h5py().File(stream, "r")


def members(group: Group) -> "dict[str, Group | Dataset]":
    """Return the groups and datasets in ``group``, except links and data kept in other files."""
    h5py = import_h5py()
    own = (name for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink))
    return {
        name: member
        for name in own
        if is_group(member := group[name])
        or (isinstance(member, h5py.Dataset) and not (member.external or member.is_virtual))
    }


def is_group(member: object) -> bool:
    return isinstance(member, import_h5py().Group)


def vector_dataset(group: Group, name: str) -> Dataset:
    """Return the 1-D dataset ``name`` of a group, or raise ValueError."""
    found = members(group).get(name)
    if getattr(found, "ndim", None) != 1:
        raise ValueError(f"the group {group.name!r} itself holds no 1-D dataset {name!r}")
    require_filters(found)
    return found


def require_filters(dataset: Dataset) -> None:
    """Raise ValueError if HDF5 lacks a dataset's filter, which would otherwise look like damage."""
    settings = dataset.id.get_create_plist()
    for code, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not import_h5py().h5z.filter_avail(code):
            raise ValueError(
                f"{dataset.name!r} is packed with HDF5's filter {code} ({as_text(name)[:40]!r}), "
                "which h5py lacks; for zstd, Blosc and LZ4, pip install hdf5plugin, and import "
                "hdf5plugin before loading"
            )


def read_rows(dataset: Dataset, start: int = 0, stop: int | None = None) -> Array:
    """Read ``dataset[start:stop]`` in native byte order, if it fits in memory."""
    dtype, stop = as_dtype(dataset.dtype), dataset.shape[0] if stop is None else stop
    require_memory((stop - start) * math.prod(dataset.shape[1:]) * dtype.itemsize, dataset.name)
    array: Array = dataset[start:stop].astype(dtype, copy=False)
    return array


def as_text(value: object) -> str:
    """Convert a value to str. h5py gives bytes for strings of a fixed length."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
