import sys

import numpy as np
import pytest
from hypothesis import given, settings
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import ndimage

import sparsekit as sk
from tests.strategies import shapes, sparse_with_dense, stored_cells

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def blue_pixels(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba(), int)
    return pixels[..., 2] > pixels[..., 0] + 40


@settings(max_examples=30)
@given(shapes(2, 2).flatmap(lambda shape: sparse_with_dense(shape, ["float64"], [0, np.nan])))
def test_a_small_matrix_is_drawn_cell_by_cell(pair):
    x, ax = pair[0], Figure().subplots()
    image, stored = sk.spy(x, ax=ax), stored_cells(x)
    assert image.axes is ax
    assert ax.figure.axes == [ax]
    assert not pyplot.get_fignums()
    counts = image.get_array().filled(0)
    assert counts.sum() == stored.sum()
    if stored.size:
        assert np.array_equal(np.broadcast_to(counts > 0, x.shape), stored)


@pytest.mark.parametrize("shape", [(2**40, 2**40), (2**63 - 1, 1001), (777, 10**7), (150, 150)])
def test_lone_entries_are_seen_where_they_are(shape):
    m, n = shape
    cells = np.array([[0, 0], [0, n - 1], [m // 3, n // 2], [m - 1, n - 1]])
    image = sk.spy(sk.sparse_coo_tensor(cells.T, np.ones(4), shape))
    blue = blue_pixels(image.figure)
    spots, count = ndimage.label(blue)
    assert count == 4
    rows, cols = np.transpose(ndimage.center_of_mass(blue, spots, range(1, 5)))
    expected = image.axes.transData.transform(cells[:, ::-1].astype(float))
    assert abs(np.c_[cols, len(blue) - rows] - expected).max() < 5
    assert image.axes.yaxis_inverted()


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (7, 0), (2**40, 9)])
def test_an_empty_matrix_is_a_blank_frame(shape):
    assert not blue_pixels(sk.spy(sk.zeros(shape)).figure).any()


def test_blocks_get_a_colour_bar():
    image = sk.spy(sk.eye(10_000).to_scipy())
    counts = image.get_array().filled(0)
    assert counts.trace() == counts.sum() == 10_000
    assert image.colorbar.ax.get_ylabel().startswith(f"entries in a block of {counts.max()} ")
    assert blue_pixels(image.figure).any()


def test_bad_input_opens_no_figure():
    with pytest.raises(ValueError, match=r"^spy: .* not shape \(3,\)"):
        sk.spy(sk.zeros(3))
    with pytest.raises(TypeError, match=r"^spy: .*from_dense"):
        sk.spy(np.eye(2))
    with pytest.raises(TypeError, match=r"^spy: ax must be one matplotlib Axes, not ndarray"):
        sk.spy(sk.eye(2), ax=Figure().subplots(2))
    assert not pyplot.get_fignums()


def test_a_missing_matplotlib_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="spy needs matplotlib: pip install matplotlib"):
        sk.spy(sk.eye(2))
