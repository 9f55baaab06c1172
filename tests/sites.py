"""Random sites, and convolution and pooling of dense NumPy arrays to compare with."""

import numpy as np
from hypothesis import strategies as st

import sparsekit as sk
from tests.strategies import seeds, whole_numbers

rngs = seeds.map(np.random.default_rng)


def random_sites(rng, lengths, channels, dtype="float64"):
    """A batch of sites in any order, with duplicates and stored zeros; now and then none."""
    grid = (rng.integers(1, 3), *lengths)
    count = int(np.prod(grid) * rng.choice([0, 0.1, 0.3, 0.6, 1, 4]))
    coords = np.array([rng.integers(0, max(length, 1), count) for length in grid])
    values = whole_numbers(rng, (count, channels), dtype)
    return sk.sparse_coo_tensor(coords, values, (*grid, channels))


def occupied(x):
    """An array shaped like ``x`` but with one channel, which is True at the sites."""
    mask = np.zeros((*x.shape[:-1], 1), bool)
    mask[tuple(x.indices().numpy())] = True
    return mask


@st.composite
def geometries(draw, rank, max_dilation=2):
    """Spatial lengths, kernel sizes, strides, (before, after) pairs and dilations that fit."""
    axes = []
    for _ in range(rank):
        taps, stride = draw(st.integers(1, 4)), draw(st.integers(1, 3))
        dilation = draw(st.integers(1, max_dilation))
        margins = draw(st.integers(0, 2)), draw(st.integers(0, 2))
        least = max(dilation * (taps - 1) + 1 - sum(margins), 1)
        axes.append((least + draw(st.integers(0, 4)), taps, stride, margins, dilation))
    return [list(one) for one in zip(*axes, strict=True)]


def windows(array, kernel, stride, margins, dilation, outside=0):
    """Shape (N, *outputs, C, *kernel)."""
    padded = np.pad(array, [(0, 0), *margins, (0, 0)], constant_values=outside)
    reach = [gap * (taps - 1) + 1 for gap, taps in zip(dilation, kernel, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(padded, reach, range(1, array.ndim - 1))
    outputs, taps = ([slice(None, None, step) for step in steps] for steps in (stride, dilation))
    return view[:, *outputs, :, *taps]


def dense_conv(array, weight, stride, margins, dilation):
    view = windows(array, weight.shape[:-2], stride, margins, dilation)
    return np.tensordot(view, np.moveaxis(weight, -2, 0), weight.ndim - 1)


def in_a_row(*values):
    """One site of one channel for each value, along the last of three spatial axes."""
    coords = np.zeros((4, len(values)), int)
    coords[3] = np.arange(len(values))
    return sk.sparse_coo_tensor(coords, np.reshape(values, (-1, 1)), (1, 1, 1, 4, 1))
