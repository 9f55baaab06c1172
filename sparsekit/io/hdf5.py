"""What the HDF5 formats share: opening a file, and finding what it holds itself."""

import math
from typing import IO, Any

from sparsekit.storage.arrays import Array, as_dtype, require_memory
from sparsekit.support.extras import require


def library() -> Any:
    return require("h5py", "an HDF5 file")


def opened(stream: IO[bytes]) -> Any:
    return library().File(stream, "r")


def members(group: Any) -> dict[str, Any]:
    """The groups and datasets in ``group``, without any that would reach into another file."""
    h5py = library()
    own = (name for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink))
    return {
        name: member
        for name in own
        if is_group(member := group[name])
        or (isinstance(member, h5py.Dataset) and not (member.external or member.is_virtual))
    }


def is_group(member: Any) -> bool:
    return isinstance(member, library().Group)


def vector(group: Any, name: str) -> Any:
    """The dataset of one axis that ``group`` must hold."""
    found = members(group).get(name)
    if getattr(found, "ndim", None) != 1:
        raise ValueError(f"the group {group.name!r} itself holds no 1-D dataset {name!r}")
    require_filters(found)
    return found


def require_filters(dataset: Any) -> None:
    """Refuse a dataset whose compression HDF5 cannot undo, which would pass for damage."""
    settings = dataset.id.get_create_plist()
    for code, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not library().h5z.filter_avail(code):
            raise ValueError(
                f"{dataset.name!r} is packed with HDF5's filter {code} ({text(name)[:40]!r}), "
                "which h5py lacks; for zstd, Blosc and LZ4, pip install hdf5plugin, and import "
                "hdf5plugin before loading"
            )


def numbers(dataset: Any, start: int = 0, stop: int | None = None) -> Array:
    """Part of a dataset along its first axis, in native byte order."""
    dtype, stop = as_dtype(dataset.dtype), dataset.shape[0] if stop is None else stop
    require_memory((stop - start) * math.prod(dataset.shape[1:]) * dtype.itemsize, dataset.name)
    array: Array = dataset[start:stop].astype(dtype, copy=False)
    return array


def text(value: Any) -> str:
    """A string, which h5py gives as bytes if the file states a fixed length for it."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
