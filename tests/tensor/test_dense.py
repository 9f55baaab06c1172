import array
import operator

import numpy as np
import pytest

import sparsekit as sk
from tests.strategies import assert_matches

CELLS = np.arange(12.0).reshape(3, 4)


def test_attributes():
    x = sk.to_tensor(CELLS)
    assert (x.shape, x.ndim, x.size, x.numel()) == ((3, 4), 2, 12, 12)
    assert (x.dtype, x.place, x.layout, x.nbytes, len(x)) == (np.float64, "cpu", "dense", 96, 3)
    assert x.tolist() == CELLS.tolist()


@pytest.mark.parametrize(
    "view",
    [
        sk.DenseTensor,
        sk.DenseTensor.alias,
        sk.DenseTensor.contiguous,
        sk.DenseTensor.to_dense,
        sk.from_dlpack,
        np.asarray,
        np.from_dlpack,
        lambda x: x.astype("float64", copy=False),
        lambda x: x[1:, ::2],
        lambda x: x.reshape(4, 3),
    ],
)
def test_views_share_memory(view):
    x = sk.to_tensor(CELLS)
    assert np.shares_memory(np.asarray(view(x)), x.numpy())


@pytest.mark.parametrize(
    "copy",
    [
        sk.DenseTensor.clone,
        sk.to_tensor,
        operator.pos,
        np.array,
        lambda x: x.astype("float64"),
        lambda x: x.T.contiguous().T,
    ],
)
def test_copies_do_not(copy):
    x = sk.to_tensor(CELLS)
    assert_matches(copy(x), CELLS)
    assert not np.shares_memory(np.asarray(copy(x)), x.numpy())


def test_contiguous():
    x = sk.to_tensor(CELLS)
    assert x.is_contiguous()
    assert not x.T.is_contiguous()
    assert x.T.contiguous().is_contiguous()


@pytest.mark.parametrize("method", ["alias", "to_dense", "contiguous"])
def test_sharing_keeps_the_gradient(method):
    x = sk.to_tensor([1.0, 2.0], stop_gradient=False)
    getattr(x, method)().backward()
    assert_matches(x.grad, np.ones(2))


def test_one_cell_acts_as_a_number():
    assert (float(sk.to_tensor([2.5])), int(sk.to_tensor(2.5))) == (2.5, 2)
    assert f"{sk.to_tensor(2.5):.2f}" == "2.50"
    assert (round(sk.to_tensor(2.567), 1), round(sk.to_tensor(2.567))) == (2.6, 3)
    assert "abc"[sk.to_tensor(1)] == "b"
    with pytest.raises(TypeError):
        operator.index(sk.to_tensor(1.0))
    with pytest.raises(ValueError, match=r"item: .*\(3, 4\)"):
        sk.to_tensor(CELLS).item()


def test_from_buffer_shares_and_pins_the_buffer():
    buffer = array.array("i", range(6))
    x = sk.DenseTensor.from_buffer(buffer, (2, 3), "int32")
    x[1, 2] = 50
    assert buffer[5] == 50
    with pytest.raises(BufferError):
        buffer.append(0)


def test_from_buffer_keeps_byte_order_and_read_only():
    x = sk.DenseTensor.from_buffer(b"\0\1\0\2", 2, ">i2")
    assert (x + 0).tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        x[0] = 1


def test_from_buffer_takes_no_cells_and_no_axes():
    assert sk.DenseTensor.from_buffer(b"", (0, 3), "float32").shape == (0, 3)
    assert sk.DenseTensor.from_buffer(b"\7", (), "uint8").item() == 7


@pytest.mark.parametrize(
    ("buffer", "shape", "dtype", "error", "words"),
    [
        (bytes(8), (3,), "int32", ValueError, "12 bytes"),
        (bytes(8), (1,), "int32", ValueError, "4 bytes"),
        (b"", (2**62, 4), "uint8", ValueError, "has 0"),
        (bytes(8), (-1,), "int32", ValueError, "lengths"),
        (bytes(8), (1,), object, TypeError, "not supported"),
        (np.array([None]), (1,), "int64", TypeError, "objects"),
        (memoryview(bytes(8))[::2], (4,), "uint8", ValueError, "contiguous"),
        ([1], (1,), "int64", TypeError, "list"),
    ],
)
def test_from_buffer_refuses(buffer, shape, dtype, error, words):
    with pytest.raises(error, match=words):
        sk.DenseTensor.from_buffer(buffer, shape, dtype)


def test_dlpack_with_torch():
    torch = pytest.importorskip("torch")
    theirs = torch.zeros(2, 3)
    ours = sk.from_dlpack(theirs.T)
    ours[2, 1] = 7
    torch.from_dlpack(ours)[0, 1] = 8
    assert theirs.tolist() == [[0, 0, 0], [8, 0, 7]]
    with pytest.raises(TypeError, match="from_dlpack"):
        sk.from_dlpack(theirs.bfloat16())


@pytest.mark.parametrize("source", [[1, 2], sk.from_dense([1, 0])])
def test_from_dlpack_refuses(source):
    with pytest.raises(TypeError):
        sk.from_dlpack(source)


@pytest.mark.parametrize(
    ("index", "value"),
    [
        (1, 7),
        ((-1, 2), 7.5),
        (np.s_[::2, None, 1:], [1, 2, 3]),
        (([0, 2], [1, 3]), np.array([8, 9])),
        (CELLS > 4, -1),
        ((..., np.array([True, False, True, False])), np.array([8, 9])),
        (np.array([2, 0]), np.eye(2, 4)),
        ((), 1),
    ],
)
@pytest.mark.parametrize("convert", [np.asarray, sk.to_tensor, sk.from_dense])
def test_assignment_matches_numpy(index, value, convert):
    def converted(item):
        if isinstance(item, tuple):
            return tuple(map(converted, item))
        return convert(item) if isinstance(item, np.ndarray) else item

    x, expected = sk.to_tensor(CELLS), CELLS.copy()
    x[converted(index)] = converted(value)
    expected[index] = value
    assert_matches(x, expected)


@pytest.mark.parametrize(
    ("index", "value", "error"),
    [
        (3, 0, IndexError),
        (0.5, 0, IndexError),
        (0, [1, 2], ValueError),
        (0, 1000, ValueError),
        (0, [1000], ValueError),
        (0, np.array(1j), TypeError),
        (0, "1", TypeError),
        (0, None, TypeError),
    ],
)
def test_assignment_refuses(index, value, error):
    x = sk.to_tensor(CELLS, "int8")
    with pytest.raises(error, match="setitem"):
        x[index] = value
    assert_matches(x, CELLS.astype("int8"))


def test_augmented_assignment_to_a_part():
    x = sk.arange(4)
    x[1:3] += 10
    x[[0]] -= 1
    x[3] *= 2
    assert x.tolist() == [-1, 11, 12, 6]
