"""Detection of writes to an array that the tape keeps for `backward`.

Writes by sparsekit are counted for each block of memory. Memory that other code can write to is
*shared*; there the tape also keeps a copy of the bytes, to compare. To spare that copy, memory
counts as shared only once a tensor views a user's array or hands out its own.

Dead entries are removed periodically, since a weak reference's callback would swallow a Ctrl-C.
There is no lock, because a signal handler that reads a tensor could deadlock on it.
"""

import weakref

from sparsekit.storage.arrays import Array
from sparsekit.storage.places import is_on_cpu

_MIN_SWEPT = 64


class Watch:
    """A monitor that tells whether an array has been written to since the tape kept it."""

    __slots__ = ("__weakref__", "_array", "_block", "_bytes", "_writes")

    def __init__(self, array: Array) -> None:
        self._array, self._block = array, _BLOCKS.fetch(array)
        self._writes = self._block.writes
        self._bytes: bytes | None = None
        self._block.watches.add(weakref.ref(self))  # first, in case another thread is sharing it
        if self._block.is_shared:
            self.keep_bytes()

    def keep_bytes(self) -> None:
        """Copy the array's bytes, to detect writes that sparsekit does not make itself."""
        if self._bytes is None and is_on_cpu(self._array):
            self._bytes = self._array.ravel("K").tobytes()

    @property
    def has_changed(self) -> bool:
        """Whether the array has been written to since this watch was created."""
        if self._block.writes != self._writes:
            return True
        # The lengths are equal, and this compares them without a second copy.
        return self._bytes is not None and not self._bytes.startswith(self._array.ravel("K").data)


class _Block:
    """The write counter and the watches of the memory that an array shares with its views."""

    __slots__ = ("is_shared", "owner", "watches", "writes")

    def __init__(self, owner: weakref.ref[object]) -> None:
        self.owner, self.writes, self.is_shared = owner, 0, False
        self.watches: set[weakref.ref[Watch]] = set()  # those that may lack a copy of the bytes


class _Blocks:
    """The table of all blocks, keyed by the identity of the weak reference to each one's owner.

    Python makes only one such reference for an object. The block keeps it alive, so a new array
    cannot be mistaken for a dead one.
    """

    def __init__(self) -> None:
        self._blocks: dict[int, _Block] = {}
        self._until_sweep = _MIN_SWEPT

    def find(self, array: Array) -> _Block | None:
        """Return the block of ``array``, or None if it has none."""
        return self._blocks.get(id(_owner(array))) if self._blocks else None

    def fetch(self, array: Array) -> _Block:
        """Return the block of ``array``, creating it if need be."""
        self._until_sweep -= 1
        if self._until_sweep <= 0:
            self._sweep()
        owner = _owner(array)
        return self._blocks.get(id(owner)) or self._blocks.setdefault(id(owner), _Block(owner))

    def _sweep(self) -> None:
        """Remove the blocks and the watches whose objects have been freed."""
        living = 0
        for key, block in self._blocks.copy().items():
            if block.owner() is None:
                self._blocks.pop(key, None)
            else:
                block.watches -= {watch for watch in block.watches.copy() if watch() is None}
                living += 1 + len(block.watches)
        self._until_sweep = _MIN_SWEPT + living


_BLOCKS = _Blocks()


def _owner(array: object) -> weakref.ref[object]:
    """Return a weak reference to the object that owns an array's memory.

    That is the last in the chain of bases that supports weak references. Those that do not, such as
    a bytearray or a DLPack capsule, hold memory that counts as shared anyway.
    """
    owner = array
    while (array := getattr(array, "base", getattr(array, "owner", None))) is not None:
        if type(array).__weakrefoffset__:
            owner = array
    return weakref.ref(owner)


def note_write(array: Array) -> None:
    """Record that ``array``, and so every view of its memory, has been written to."""
    if (block := _BLOCKS.find(array)) is not None:
        block.writes += 1


def note_shared(array: Array) -> None:
    """Record that from now on other code may write to the memory of ``array``."""
    block = _BLOCKS.fetch(array)
    block.is_shared = True
    for reference in block.watches.copy():
        if (watch := reference()) is not None:
            watch.keep_bytes()
        block.watches.discard(reference)
