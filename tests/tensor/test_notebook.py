import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from PIL import Image

import sparsekit as sk
from tests.memory import peak_bytes
from tests.strategies import shapes, sparse_with_dense

pytestmark = pytest.mark.filterwarnings("error")


def text_of(x):
    parser, pieces = HTMLParser(), []
    parser.handle_data = pieces.append
    parser.feed(x._repr_html_())
    return " ".join(" ".join(pieces).split())


def opacity_of(x):
    encoded = re.search('base64,(.*?)"', x._repr_html_())[1]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))))[..., 3]


@given(shapes(1, 4).flatmap(lambda shape: sparse_with_dense(shape, ["float64"], [0, np.nan])))
def test_any_sparse_tensor_states_its_facts(pair):
    x, text = pair[0], text_of(pair[0])
    assert text.startswith((type(x).__name__, "axes"))
    assert f"shape {x.shape} dtype float64 nnz {x.nnz():,}" in text
    assert ("not coalesced" in text) != x.is_coalesced()
    assert ("fill value nan" in text) == np.isnan(x.fill_value)
    assert opacity_of(x).any() == (x.nnz() > 0)


def test_the_thumbnail_shows_the_cells():
    dense = np.array([[1, 0, 2], [0, 3, 0]])
    x = sk.from_dense(dense, "csr")
    assert np.array_equal(opacity_of(x), np.kron(dense > 0, np.full((48, 48), 255)))
    assert "density 50% memory 48 B" in text_of(x)


def test_a_vast_shape_keeps_its_corners():
    n = 2**63 - 1
    x = sk.sparse_coo_tensor([[5, 0], [n - 1, 0], [0, n - 1]], [1.0, 2.0], (n, n, n))
    opacity = opacity_of(x)
    assert opacity[-1, 0] == opacity[0, -1] == 255
    assert np.count_nonzero(opacity) == 8
    assert text_of(x).startswith("axes 1 and 2")


def test_a_large_tensor_is_sampled_in_little_memory(monkeypatch):
    monkeypatch.setattr("sparsekit.tensor.notebook.MAX_PICTURED_ENTRIES", 2000)
    n = 500_000
    cols = np.arange(n)[:, None] // 2 + [0, n // 2]
    x = sk.sparse_csr_tensor(np.arange(n + 1) * 2, cols.ravel(), np.ones(2 * n), (n, n))
    assert peak_bytes(x._repr_html_) < x.nbytes / 10
    assert text_of(x).startswith("a sample")
    assert "memory 13.4 MiB" in text_of(x)
    opacity = opacity_of(x)
    assert opacity[:, :72].any(axis=1).all()
    assert opacity[:, 72:].any(axis=1).all()


def test_a_dense_tensor_shows_its_values():
    x = sk.to_tensor(2.5, stop_gradient=False)
    assert text_of(x) == f"DenseTensor shape () dtype float64 memory 8 B gradient tracked {x!r}"


def test_users_text_stays_text():
    name = "<script>&amp;"
    with np.printoptions(formatter={"all": lambda _: "<i>"}):
        text = text_of(type(name, (sk.DenseTensor,), {})(np.ones(1)))
        assert "(0,) <i>" in text_of(sk.from_dense([1.0]))
    assert text.startswith(name)
    assert "[<i>]" in text
