"""Checks that several formats make of what they read or write."""

import json
import reprlib
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from sparsekit.dispatch.operands import data_of
from sparsekit.storage.arrays import Array
from sparsekit.storage.places import require_cpu
from sparsekit.storage.sparse import Data, SparseBase

Json: TypeAlias = Any  # a part of a parsed header, whose type only `field` finds out


def host_data(obj: object) -> SparseBase | Array:
    """Return the sparse data or ndarray of a tensor, array or SciPy matrix that is on the CPU."""
    data = data_of(obj)
    require_cpu(data, "writing a file")
    return data


def canonical_data(obj: object) -> Data:
    """Return `host_data` as other programs expect it: coalesced, and without a stored False."""
    data = host_data(obj)
    return data.coalesced.without_false if isinstance(data, SparseBase) else data


def parse_header(text: str | bytes) -> Json:
    """Parse a JSON header, and raise ValueError if it is malformed."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the header is not valid JSON: {error}") from None


def field(part: Json, key: str, kind: type = object) -> Json:
    """Return ``part[key]`` of a JSON header, which must be present and of type ``kind``."""
    if not isinstance(part, dict) or key not in part:
        raise ValueError(f"the header lacks {key!r} in {reprlib.repr(part)}")
    if not isinstance(part[key], kind):
        raise ValueError(
            f"{key!r} in the header must be of type {kind.__name__}, not {reprlib.repr(part[key])}"
        )
    return part[key]


def choose_key(keys: Collection[str], key: str | None) -> str:
    """Return ``key`` if the file has it, or the file's only key if ``key`` is None."""
    if key is None and len(keys) == 1:
        return next(iter(keys))
    if key is not None and key in keys:
        return key
    fault = "there are several matrices" if key is None else f"there is no matrix {key!r}"
    if not keys:
        raise ValueError(f"{fault}, nor any other: the file has no keys to choose from")
    raise ValueError(f"{fault}; pass key= with one of {', '.join(map(repr, keys))}")


def as_indices(name: str, array: Array) -> Array:
    """Return ``array`` if it holds integers, before a cast could hide that it does not."""
    if array.dtype.kind not in "iu":
        raise ValueError(f"{name!r} must hold integers, not {array.dtype}")
    return array


def run_lengths(name: str, pointers: Array, count: int) -> Array:
    """Return the differences of CSR-style ``pointers``, which must go from 0 to ``count``."""
    if pointers[0] != 0 or pointers[-1] != count or (pointers[1:] < pointers[:-1]).any():
        raise ValueError(f"{name!r} must start at 0, never decrease, and end at {count}")
    return np.diff(pointers)


def check_mirrored_values(symmetry: str, values: Array, diagonal: Array) -> None:
    """Raise ValueError if a triangle's values contradict its symmetry, or overflow when negated."""
    if symmetry == "hermitian" and diagonal.imag.any():
        raise ValueError(
            "a Hermitian matrix has a real diagonal, but this one has "
            f"{diagonal[diagonal.imag != 0][0]} on it; fix the value, or call the matrix symmetric "
            "if its mirror images are not conjugated"
        )
    if symmetry == "skew-symmetric":
        if diagonal.any():
            raise ValueError("a skew-symmetric matrix cannot have nonzeros on its diagonal")
        if values.dtype.kind == "i" and values.min(initial=0) == np.iinfo(values.dtype).min:
            raise ValueError(
                f"the mirror image of {values.min()} in a skew-symmetric matrix does not fit in "
                f"{values.dtype}"
            )
