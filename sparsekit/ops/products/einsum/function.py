"""The public `einsum`, and the rules that decide whether its result is sparse."""

import math
from collections.abc import Collection
from typing import Annotated, Any

import numpy as np

from sparsekit.dispatch.op import op
from sparsekit.dispatch.operands import Passed, data_of, is_plain
from sparsekit.dispatch.results import Mixed
from sparsekit.dispatch.tape import Variable, wrap
from sparsekit.ops.create import conversion
from sparsekit.ops.products.einsum.entries import without_blocks
from sparsekit.ops.products.einsum.formula import Label, lengths_of, parse_formula
from sparsekit.ops.products.einsum.order import Axis, Estimate, cheapest_steps
from sparsekit.ops.products.einsum.steps import Term, contract_step
from sparsekit.storage.annotations import DTypeLike, Layout
from sparsekit.storage.arrays import Array
from sparsekit.storage.sparse import SparseBase

_SAMPLE = 4096  # entries


@op(composite=True)
def einsum(
    formula: str, *operands: Passed, dtype: DTypeLike | None = None
) -> Annotated[Any, Mixed]:
    """Sum products over labelled axes, as NumPy's ``einsum``, which calls this.

    The cost follows the stored entries and the result, in whatever order the operands come.

    The result is sparse if it keeps every axis of a sparse operand, or if all operands are sparse.
    Two cases go as in `sum`: a sparse operand, or the product of operands that all have the same
    labels, stays sparse when summed unless fewer than two axes are left. It is CSR if every sparse
    operand is, and it has two or three axes.

    Parameters
    ----------
    formula : str
        Such as ``"ij,jk->ik"``.
    dtype : optional
        In which to compute, if it is wider than the operands'.

    Examples
    --------
    A low-rank model at the stored cells, and a tensor times two vectors:

    >>> x = sk.sparse_coo_tensor([[0, 1], [1, 0], [1, 1]], [1.0, 2.0])
    >>> u = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> sk.einsum("ijk,ir,jr,kr->ijk", x, u, u, u).values()
    DenseTensor([41., 82.])
    >>> sk.einsum("ijk,j,k->i", x, u[0], u[1])
    array([8., 8.])
    """
    sources = [data_of(x) for x in operands]
    inputs, output = parse_formula(formula, [data.ndim for data in sources])
    lengths = lengths_of(inputs, [data.shape for data in sources])
    common = np.result_type(*(data.dtype for data in sources))
    if dtype is not None and not np.can_cast(common, dtype):
        raise TypeError(f"dtype {np.dtype(dtype)} cannot hold {common}; cast the operands")
    dtype = common if dtype is None else dtype
    given = [
        Term(_as_operand(x, data, dtype, len(operands) == 1), labels).distinct(lengths)
        for x, data, labels in zip(operands, sources, inputs, strict=True)
    ]
    terms, anchors, keeps_arrays = _sum_private_labels(given, output)
    estimates = tuple(_estimate(at, term, at in anchors) for at, term in enumerate(terms))
    known = {estimate.operands: term for estimate, term in zip(estimates, terms, strict=True)}
    axes = _axis_statistics(terms, lengths)
    for parts, result, _ in cheapest_steps(estimates, frozenset(output), axes):
        stays_sparse = result.is_sparse and (result.is_anchor or len(known) > len(parts))
        factors = [known.pop(one.operands) for one in parts]
        known[result.operands] = contract_step(factors, result.labels, stays_sparse)
    (last,) = known.values()
    if not anchors:
        dense = Term(conversion.to_dense(last.x) if last.is_sparse else last.x, last.labels)
        return _as_dense_result(dense.arranged(output), keeps_arrays)
    if not last.is_sparse:  # unstored cells that are not zero may differ
        return last.arranged(output)
    return _as_sparse_result(last, terms, output, sources)


def _as_operand(x: object, data: Array | SparseBase, dtype: DTypeLike, is_copied: bool) -> object:
    """Return ``x`` as a coalesced tensor or an ndarray of ``dtype``, copying only if needed."""
    is_ready = isinstance(x, Variable) or type(x) is np.ndarray
    is_coalesced = not isinstance(data, SparseBase) or data.coalesced is data
    if is_ready and is_coalesced and data.dtype == dtype and not is_copied:
        return x
    return conversion.cast(x, value_dtype=dtype)


def _sum_private_labels(
    given: list[Term], output: list[Label]
) -> tuple[list[Term], list[int], bool]:
    """Sum each term over the labels that occur nowhere else.

    Return the new terms, the positions of the anchors, and whether a dense result is an ndarray.
    """
    terms, sparse = [], []
    for at, term in enumerate(given):
        needed = set(output).union(*(one.labels for one in given if one is not term))
        terms.append(term.summed_to(needed, stays_sparse=len(given) > 1))
        if terms[-1].is_sparse and len(terms[-1].labels) >= min(len(term.labels), 2):
            sparse.append(at)
    dense = [one.x for at, one in enumerate(terms) if at not in sparse and one.labels]
    keeps_arrays = bool(dense) and all(type(x) is np.ndarray for x in dense)
    return terms, _find_anchors(terms, sparse, output), keeps_arrays


def _find_anchors(terms: list[Term], sparse: list[int], output: Collection[Label]) -> list[int]:
    """Return the positions of the *anchors*: the sparse terms that make the result sparse."""
    whole = [at for at in sparse if {*terms[at].labels} <= {*output}]
    if whole or not output:
        return whole
    if all({*one.labels} == {*terms[0].labels} for one in terms):
        return sparse if len(output) > 1 else []
    return sparse if len(sparse) == len(terms) else []


def _estimate(at: int, term: Term, is_anchor: bool) -> Estimate:
    """Return the size and kind of the term at position ``at``, for the search for an order."""
    data = data_of(term.x)
    entries = data.unordered_values.size if isinstance(data, SparseBase) else math.prod(data.shape)
    labels = frozenset(term.labels)
    return Estimate(
        frozenset([at]), labels, entries, term.is_sparse, term.allows_one_pass, is_anchor
    )


def _axis_statistics(
    terms: list[Term], lengths: dict[Label, int]
) -> tuple[tuple[Label, Axis], ...]:
    """Return the length of each axis, and how evenly the entries spread over its indices.

    The spread is sampled only if it can affect the order: with three terms, two of them sparse.
    """
    spreads = {label: float(length) for label, length in lengths.items()}
    sparse = [(data, x.labels) for x in terms if isinstance(data := data_of(x.x), SparseBase)]
    for data, labels in sparse if len(terms) > 2 and len(sparse) > 1 else ():
        sample = data.coords_of(np.arange(0, len(data.values), len(data.values) // _SAMPLE + 1))
        for label, indices in zip(labels, sample, strict=False):
            counts = np.unique(indices, return_counts=True)[1]
            if matches := int(counts @ (counts - 1)):
                spreads[label] = min(spreads[label], len(indices) * (len(indices) - 1) / matches)
    return tuple((label, Axis(lengths[label], spreads[label])) for label in lengths)


def _as_sparse_result(
    last: Term, terms: list[Term], output: list[Label], sources: list[Array | SparseBase]
) -> object:
    """Return the last term with the axes of ``output``, in the result's layout.

    If there is a sum, axes that come from dense operands alone remain dense blocks.
    """
    sparse = [one for one in sources if isinstance(one, SparseBase)]
    is_summed = not all({*one.labels} <= {*output} for one in terms)
    is_new = not {label for one in terms if one.is_sparse for label in one.labels} >= {*output}
    if not (is_summed and is_new) and all(one.sparse_dim == one.ndim for one in sparse):
        last = Term(without_blocks(last.x), last.labels)
    is_csr = all(one.layout == "csr" for one in sparse) and not (is_summed and is_new)
    layout: Layout = "csr" if is_csr and len(output) in (2, 3) else "coo"
    x = last.arranged(output)
    return x if x.layout == layout else conversion.relayout(x, layout)


def _as_dense_result(x: Variable | Array, keeps_arrays: bool) -> object:
    """Return ``x`` as an ndarray if ``keeps_arrays`` and it is untracked, or else as a tensor."""
    if isinstance(x, Variable):
        return x.numpy() if keeps_arrays and is_plain(x) else x  # type: ignore[attr-defined]
    return x if keeps_arrays else wrap(x)
