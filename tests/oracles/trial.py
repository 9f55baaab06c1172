"""One call of sparsekit, checked against what NumPy and docs/semantics.md say that it gives.

A trial is a function ``trial(x, source)``. It takes a sparse `Operand`, draws the other arguments
of its op from a `Source`, and returns two functions: the call, and the call's oracle. The oracle
returns an `Expected`, or a list of them, or raises what the call must raise.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import sparsekit as sk
from tests.oracles.invariants import checked_cells, same
from tests.oracles.operands import Operand

REFUSALS = (TypeError, IndexError, ValueError)
ULPS = 5  # for transcendental functions: the 4 of docs/accuracy.md, and NumPy's own
WAYS_OUT = {"with_fill": "with_fill", "to_dense": r"to_dense\(\)"}


@dataclass
class Expected:
    """A result: sparse in ``layout`` if it has one. It is exact unless ``ulps`` says otherwise."""

    dense: Any
    layout: str | None = None
    stored: Any = None
    ulps: int = 0
    is_canonical: bool = True
    dense_type: Any = None  # where the operands do not decide it
    masked: Any = False  # those of `stored` that are dropped if they hold the result's fill


def like(first, dense, stored=None, ulps=0):
    """A result in the layout of the sparse operand ``first``, as far as its rank allows."""
    rank = np.ndim(dense)
    layout = first.layout if rank in (2, 3) else "coo" if rank else None
    return Expected(dense, layout, stored, ulps)


def require_zero_fill(*operands):
    if any(one.fill for one in operands):
        raise ValueError("with_fill")


def require_real(x):
    if x.dtype.kind == "c":
        raise TypeError


def run_trial(trial, x, source):
    """Check one random call. Return its sparse results, or None if it was rightly refused."""
    call, oracle = trial(x, source)
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = oracle()
    except REFUSALS as error:
        assert_refuses(call, error)
        _overwrite_arrays(source)
        results = None
    else:
        with warnings.catch_warnings(action="error"):
            returned = call()
        _overwrite_arrays(source)
        if isinstance(expected, Expected):
            returned, expected = [returned], [expected]
        pairs = zip(returned, expected, strict=True)
        results = [one for pair in pairs if (one := check_result(*pair, source.operands))]
    for one in source.operands:
        if one.is_sparse:
            assert_unchanged(one)
    return results


def assert_refuses(call, error):
    """``call`` raises the same kind of error as its oracle, and names the same way out."""
    kind = next(one for one in REFUSALS if isinstance(error, one))
    with pytest.raises(kind, match=WAYS_OUT.get(str(error))):
        call()


def assert_unchanged(operand):
    dense, stored = checked_cells(operand.value)
    assert same(dense, operand.dense), f"{operand} was {operand.dense}"
    assert same(stored, operand.stored), f"{operand} stored {operand.stored}"


def _overwrite_arrays(source):
    """The arrays passed to sparsekit are unchanged. Spoil them, in case a tensor kept one."""
    for array, contents, was_writable in source.arrays:
        assert same(array, contents), f"the caller's {contents} became {array}"
        assert array.flags.writeable == was_writable, "the caller's array was frozen"
        if was_writable:
            array[...] = np.array(10**9 + 7).astype(np.int16 if array.itemsize < 4 else np.int32)


def check_result(result, expected, operands):
    """Compare a result with what was expected. Return it as an `Operand` if it is sparse."""
    if expected.layout is None:
        assert isinstance(result, expected.dense_type or _dense_type(operands)), type(result)
        _assert_values(np.asarray(result), expected)
        return None
    assert getattr(result, "layout", type(result)) == expected.layout, (result, expected.layout)
    assert result.is_coalesced() == expected.is_canonical, result
    dense, stored = checked_cells(result)
    _assert_values(dense, expected)
    if expected.stored is not None:
        wanted = _unmasked(expected, result, dense)
        assert same(stored, wanted), f"{result} should store {wanted}"
    return Operand(result, dense, stored)


def _unmasked(expected, result, dense):
    """The cells that the result must store. A dense block stays if any of its cells does."""
    if expected.masked is False:
        return expected.stored
    fill = result.fill_value
    is_fill = (dense == fill) | (np.isnan(dense) & np.isnan(fill))
    stays = expected.stored & ~(is_fill & expected.masked)
    blocks = tuple(range(result.ndim - result.dense_dim(), result.ndim))
    return np.broadcast_to(stays.any(blocks, keepdims=True), dense.shape)


def _dense_type(operands):
    given = {type(one.value) for one in operands if one.ndim and not one.is_sparse}
    return np.ndarray if given and sk.DenseTensor not in given else sk.DenseTensor


def _assert_values(found, expected):
    wanted = np.asarray(expected.dense)
    if found.dtype == wanted.dtype and same(found, wanted):
        return
    if found.dtype.kind == wanted.dtype.kind == "c":
        # Which part of a complex infinity is NaN varies among NumPy's own loops.
        found, wanted = (np.where(np.isfinite(one), one, np.nan) for one in (found, wanted))
    rtol = expected.ulps * np.finfo(wanted.dtype).eps if wanted.dtype.kind in "fc" else 0
    if rtol:
        np.testing.assert_allclose(found, wanted, rtol=rtol, strict=True)
    else:
        np.testing.assert_array_equal(found, wanted, strict=True)
