"""The overloads that tell a type checker what each of `sparsekit.dispatch.results` means.

A rule yields rows: the types of the deciding operands, further annotations by parameter, and the
result. The first row that fits a call counts. Wherever a row takes arrays it takes nothing else,
since mypy gives Any for an ndarray that fits several rows in different ways.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

DENSE, TENSOR, SPARSE, COO, CSR = "DenseTensor", "Tensor", "SparseTensor", "COOTensor", "CSRTensor"
SCIPY, NUMBER, ARRAYS, NDARRAY, OWN = "SciPySparse", "Number", "ArrayLike", "Array", "T"

ANY_SPARSE = f"{SPARSE} | {SCIPY}"
NO_ARRAY = f"{TENSOR} | {SCIPY} | {NUMBER}"


class Row(NamedTuple):
    """One overload: the types of the operands, of the result, and of any settings that matter."""

    operands: tuple[str, ...]
    result: str
    settings: Mapping[str, str] = {}


Rule = Callable[[int], Iterator[Row]]  # takes the number of operands


def _with_arrays(count: int) -> Iterator[Callable[[str], tuple[str, ...]]]:
    """For each choice of which operands are arrays, yield a function that types the others."""
    for is_array in itertools.product([False, True], repeat=count):
        if any(is_array):
            yield lambda other, flags=is_array: tuple(ARRAYS if one else other for one in flags)


def _one_is(first: str, types: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield ``types`` with each item in turn, unless it is an array, replaced by ``first``."""
    for at, one in enumerate(types):
        if one != ARRAYS:
            yield *types[:at], first, *types[at + 1 :]


def broadcast(count: int) -> Iterator[Row]:
    """Yield the rows of an element-wise op."""
    yield from (Row(types, OWN) for types in _one_is(OWN, (NUMBER,) * count))
    if count == 2:
        yield from [Row((COO, ANY_SPARSE), COO), Row((CSR, CSR), CSR)]
    yield Row((f"{DENSE} | {NUMBER}",) * count, DENSE)
    yield Row((f"{ANY_SPARSE} | {NUMBER}",) * count, SPARSE)
    yield Row((NO_ARRAY,) * count, TENSOR)
    for others in _with_arrays(count):
        yield Row(others(NUMBER), NDARRAY)
        yield Row(others(f"{DENSE} | {NUMBER}"), DENSE)
        yield Row(others(f"{ANY_SPARSE} | {NUMBER}"), f"{SPARSE} | {NDARRAY}")
        yield Row(others(NO_ARRAY), f"{TENSOR} | {NDARRAY}")


def product(count: int) -> Iterator[Row]:
    """Yield the rows of a matrix product.

    The product of two sparse vectors is dense, so only a CSR factor guarantees a sparse result.
    """
    yield Row((CSR,) * count, CSR)
    if count == 2:
        yield from (Row(types, SPARSE) for types in _one_is(CSR, (ANY_SPARSE,) * count))
    yield from (Row(types, DENSE) for types in _one_is(DENSE, (NO_ARRAY,) * count))
    yield Row((NO_ARRAY,) * count, TENSOR)
    for others in _with_arrays(count):
        yield Row(others(f"{ANY_SPARSE} | {NUMBER}"), NDARRAY)
        yield from (Row(types, DENSE) for types in _one_is(DENSE, others(NO_ARRAY)))
        yield Row(others(NO_ARRAY), f"{DENSE} | {NDARRAY}")


def contraction(count: int) -> Iterator[Row]:
    """Yield the rows of a contraction, which may be 0-d and so dense even for CSR factors."""
    return (row for row in product(count) if row.result not in (CSR, SPARSE))


def joined(count: int) -> Iterator[Row]:
    """Yield the rows of an op whose result is sparse if any operand is."""
    yield from (Row(types, SPARSE) for types in _one_is(ANY_SPARSE, (NO_ARRAY,) * count))
    yield Row((f"{DENSE} | {NUMBER}",) * count, DENSE)
    yield Row((NO_ARRAY,) * count, TENSOR)
    for others in _with_arrays(count):
        yield from (Row(types, SPARSE) for types in _one_is(ANY_SPARSE, others(NO_ARRAY)))
        yield Row(others(NUMBER), NDARRAY)
        yield Row(others(f"{DENSE} | {NUMBER}"), DENSE)
        yield Row(others(NO_ARRAY), f"{TENSOR} | {NDARRAY}")


def dense(count: int) -> Iterator[Row]:
    """Yield the rows of an op whose result is always dense."""
    yield Row((NO_ARRAY,) * count, DENSE)
    for others in _with_arrays(count):
        yield Row(others(f"{ANY_SPARSE} | {NUMBER}"), NDARRAY)
        yield from (Row(types, DENSE) for types in _one_is(DENSE, others(NO_ARRAY)))
        yield Row(others(NO_ARRAY), f"{DENSE} | {NDARRAY}")


def _by_first(*rows: Row, of_arrays: str = NDARRAY) -> Rule:
    """Return a rule in which only the first operand counts. ``rows`` cover the sparse cases."""
    rest = Row((f"{DENSE} | {NUMBER}",), DENSE), Row((TENSOR,), TENSOR), Row((ARRAYS,), of_arrays)
    return lambda count: iter([*rows, *rest])


def _always(*rows: Row) -> Rule:
    """Return a rule with the same rows for any number of operands."""
    return lambda count: iter(rows)


_SAME = Row((OWN,), OWN), Row((SCIPY,), SPARSE)
_HAS_AXES = {"shape": "int | tuple[int, *tuple[int, ...]]"}

RULES: dict[str, Rule] = {
    "Same": _by_first(*_SAME),
    "AsTensor": _by_first(*_SAME, of_arrays=DENSE),
    "StaysSparse": _by_first(Row((COO,), COO), Row((ANY_SPARSE,), SPARSE)),
    "SparseIfAxes": _by_first(Row((ANY_SPARSE,), SPARSE, _HAS_AXES), Row((ANY_SPARSE,), TENSOR)),
    "Reduced": _by_first(Row((NO_ARRAY,), DENSE, {"axis": "None"}), Row((ANY_SPARSE,), TENSOR)),
    "Broadcast": broadcast,
    "Product": product,
    "Contraction": contraction,
    "Joined": joined,
    "Dense": dense,
    "Sparsified": _always(Row((COO,), COO), Row((CSR,), CSR), Row((), SPARSE)),
    "SparseProduct": _always(Row((COO,), COO), Row((), SPARSE)),
    "LikeMask": _always(Row((), COO, {"mask": COO}), Row((), SPARSE)),
    "InLayout": _always(
        Row((), COO, {"layout": 'Literal["coo"]'}),
        Row((), CSR, {"layout": 'Literal["csr"]'}),
        Row((), SPARSE),
    ),
    "NewDense": _always(Row((), DENSE)),
    "NewSparse": _always(Row((), SPARSE)),
    "NewCoo": _always(Row((), COO)),
    "NewCsr": _always(Row((), CSR)),
    "bool": _always(Row((), "bool")),
}

# For a list of operands: the type of its items, and that of the result.
LISTS = [
    (f"{DENSE} | {NUMBER}", DENSE),
    (f"{ANY_SPARSE} | {NUMBER}", SPARSE),
    (NO_ARRAY, TENSOR),
    ("TensorLike", f"{TENSOR} | {NDARRAY}"),
]
