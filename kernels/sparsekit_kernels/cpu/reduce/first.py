"""argmax and argmin: the first position in each group that holds its extreme, stored or not.

A group's entries come in ascending order of position, as one run or by slot, as in `fold`. Its
candidate starts at 0 if the fill equals the extreme, and moves on past each stored position with
another value. Otherwise it starts at `NOWHERE`.
"""

from sparsekit_kernels.csr import Numeric
from sparsekit_kernels.runtime import Array, inline, kernel, run

NOWHERE = 2**63 - 1


def first_in_runs(starts: Array, values: Array, positions: Array, best: Array, out: Array) -> None:
    """Advance each candidate in ``out`` to the first position of its run's ``best`` value."""
    work = 2 * len(out) + len(values)
    run(_scan_runs, len(out), work, starts, values, positions, best, out, offsets=starts)


@inline
def _advanced(candidate: int, position: int, value: Numeric, best: Numeric) -> int:
    """Return the candidate position after one more entry has been seen."""
    if (value == best) | (value != value):  # if a group has a NaN, that is its extreme
        return min(candidate, position)
    return candidate + (position == candidate)


@kernel
def _scan_runs(
    start: int, stop: int, starts: Array, values: Array, positions: Array, best: Array, out: Array
) -> None:
    for cell in range(start, stop):
        candidate = out[cell]
        for entry in range(starts[cell], starts[cell + 1]):
            candidate = _advanced(candidate, positions[entry], values[entry], best[cell])
        out[cell] = candidate


@kernel
def first_by_slot(slots: Array, values: Array, positions: Array, best: Array, out: Array) -> None:
    """Do as `first_in_runs` does, for entries whose groups are given by ``slots``."""
    for entry in range(len(slots)):
        cell = slots[entry]
        out[cell] = _advanced(out[cell], positions[entry], values[entry], best[cell])
