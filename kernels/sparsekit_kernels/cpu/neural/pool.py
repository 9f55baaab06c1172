"""The argmax of each channel over groups of rows, for max pooling."""

from sparsekit_kernels.runtime import Array, kernel, run_rows
from sparsekit_kernels.runtime.buffers import empty


def first_maxima(starts: Array, rows: Array, values: Array) -> Array:
    """Return, for each group and channel, the first row of ``values`` that holds the maximum.

    Group ``i`` is ``rows[starts[i]:starts[i + 1]]``, and is not empty. As in NumPy's ``argmax``,
    NaN is larger than every number.
    """
    width = values.shape[1]
    out = empty((len(starts) - 1, width), rows.dtype)
    run_rows(_first_maxima, starts, width, rows, values, out, width)
    return out


@kernel
def _first_maxima(
    start: int, stop: int, starts: Array, rows: Array, values: Array, out: Array, width: int
) -> None:
    """Compute `first_maxima` for groups ``start:stop``."""
    for group in range(start, stop):
        for channel in range(width):
            winner = rows[starts[group]]
            best = values[winner * width + channel]
            for position in range(starts[group] + 1, starts[group + 1]):
                value = values[rows[position] * width + channel]
                wins = (best == best) & (not value <= best)
                winner = rows[position] if wins else winner
                best = value if wins else best
            out[group * width + channel] = winner
