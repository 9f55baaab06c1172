"""What an element-wise op must give, by docs/semantics.md, and operands in every form for it."""

import functools

import numpy as np
import scipy.sparse
from hypothesis import strategies as st

import sparsekit as sk
from tests.oracles.invariants import same
from tests.oracles.operands import Operand
from tests.oracles.trial import Expected, assert_refuses, check_result, like
from tests.strategies import (
    DTYPES,
    assert_matches,
    dense_arrays,
    shapes,
    sparse_with_dense,
    stored_cells,
)

nan, inf = np.nan, np.inf
FILLS = (0, 0, 0, 1, nan, inf)
SCALARS = [2, 0, -1, True, 0.5, inf, nan, 1j, np.float32(2), np.int8(3), np.array(2.0)]


def elementwise(function, *operands, ulps=0):
    """NumPy's ``function`` of the operands, under the rules for unstored zeros and patterns."""
    try:
        dense = np.asarray(function(*(one.dense for one in operands)))
    except OverflowError as error:
        raise ValueError from error
    sparse = [one for one in operands if one.is_sparse]
    if not sparse:
        return Expected(dense, ulps=ulps)
    if masks := _nonzero_only_within(function, operands, dense.shape):
        stored = functools.reduce(np.logical_and, masks, np.ones(dense.shape, bool))
        dense = np.where(stored, dense, np.zeros_like(dense))
        return _masked(like(sparse[0], dense, stored, ulps), function, operands)
    masks = [one.stored for one in sparse]
    stored = functools.reduce(np.logical_or, masks, np.zeros(dense.shape, bool))
    rest = dense[~stored]
    if same(rest.real[1:], rest.real[:-1]) and same(rest.imag[1:], rest.imag[:-1]):
        return _masked(like(sparse[0], dense, stored, ulps), function, operands)
    is_full = any(one.shape == dense.shape and not one.is_sparse for one in operands)
    if is_full or function in (np.add, np.subtract):
        return Expected(dense, ulps=ulps)
    raise ValueError("to_dense")


def _masked(expected, function, operands):
    """Mark the cells that must not be stored if they hold the fill: "False masks a cell"."""
    if expected.dense.dtype == bool:
        expected.masked = function not in (np.isnan, np.isinf, np.isfinite)
    elif function is np.multiply:
        masks = [one.dense for one in operands if one.ndim and one.dtype == bool]
        expected.masked = ~masks[0] if masks else False
    elif function is np.where:
        x, y = (
            ~one.stored if one.is_sparse else not (one.ndim or isinstance(one.value, sk.Tensor))
            for one in operands[1:]
        )
        expected.masked = np.where(operands[0].dense, x, y)
    return expected


def _nonzero_only_within(function, operands, shape):
    """The stored cells of each operand whose unstored zeros stay zero in the result."""
    if function is np.divide:
        operands = [] if operands[1].is_sparse and operands[1].shape == shape else operands[:1]
    elif function is not np.multiply:
        return []
    return [one.stored for one in operands if one.is_sparse and not one.fill]


def check_elementwise(ours, function, operands, ulps=0):
    """``ours`` gives what `elementwise` says, in memory of its own, or refuses as it says."""
    values = [one.value for one in operands]
    try:
        with np.errstate(all="ignore"):
            expected = elementwise(function, *operands, ulps=ulps)
    except (TypeError, ValueError) as error:
        # Where several operands broadcast to no cell, we need not refuse what NumPy refuses.
        has_cells = len(operands) == 1 or np.broadcast(*(one.dense for one in operands)).size
        if has_cells or str(error) == "to_dense":
            assert_refuses(lambda: ours(*values), error)
        return
    result = ours(*values)
    check_result(result, expected, operands)
    is_inexact = expected.dense.dtype.kind in "fc"
    assert_matches(result, expected.dense, is_inexact and ulps * np.finfo(result.dtype).eps)
    cells = np.asarray(result.values() if expected.layout else result)
    dense = [np.asarray(one.value) for one in operands if one.ndim and not one.is_sparse]
    assert not any(np.may_share_memory(cells, one) for one in dense)


def operand(value, dense):
    """The `Operand` of anything that an op takes, given the array that it stands for."""
    tensor = sk.from_scipy(value) if scipy.sparse.issparse(value) else value
    is_sparse = isinstance(tensor, sk.SparseTensor)
    return Operand(value, dense, stored_cells(tensor) if is_sparse else None)


@st.composite
def operands(draw, count, dtypes=DTYPES):
    """Operands that broadcast together. At least one is a sparse tensor."""
    full = draw(shapes(max_rank=4))
    forms = ["sparse"] * 4 + ["array", "tensor", "list", "scipy", "scalar"]
    pairs = []
    for form in draw(
        st.permutations(["sparse", *(draw(st.sampled_from(forms)) for _ in range(count - 1))])
    ):
        shape = full
        if draw(st.booleans()):
            kept = full[draw(st.integers(0, len(full) - 1)) :]
            shape = tuple(draw(st.sampled_from([length, 1])) for length in kept)
        if form == "scalar":
            pairs.append((draw(st.sampled_from(SCALARS)),) * 2)
        elif form == "sparse":
            pairs.append(draw(sparse_with_dense(shape, dtypes, FILLS)))
        elif form == "scipy" and len(shape) == 2:
            array = draw(dense_arrays(shape, [dtype for dtype in dtypes if dtype != np.float16]))
            kind = draw(st.sampled_from(["coo_array", "csr_matrix", "csc_array"]))
            pairs.append((getattr(scipy.sparse, kind)(array), array))
        else:
            array = draw(dense_arrays(shape, dtypes))
            if form == "list" and array.size:
                pairs.append((array.tolist(), np.array(array.tolist())))
            elif form == "tensor":
                pairs.append((sk.to_tensor(array), array))
            else:
                swapped = array.astype(array.dtype.newbyteorder())
                pairs.append((draw(st.sampled_from([array, array.T.copy().T, swapped])), array))
    return [operand(*pair) for pair in pairs]
