"""The second step of a factorisation: the symbolic factor, which is cached with the pattern."""

import functools
import hashlib
from typing import NamedTuple

import numpy as np

from sparsekit.linalg.direct.ordering import Ordering, dissected_if_worthwhile, ordered
from sparsekit.linalg.direct.scaling import ScaledMatrix
from sparsekit.linalg.direct.singletons import Singletons, split_singletons
from sparsekit.linalg.matrices import diagonal_of
from sparsekit.storage.align import locate
from sparsekit.storage.arrays import Array
from sparsekit.storage.cache import ANALYSIS, ORDERING
from sparsekit.storage.merging import union
from sparsekit.storage.pattern import Pattern
from sparsekit_kernels.cpu.factors import multifrontal
from sparsekit_kernels.cpu.factors.assembly import PlacedMatrix
from sparsekit_kernels.cpu.factors.fronts import find_fronts
from sparsekit_kernels.cpu.ordering.graph import INDEX, mirror_entries
from sparsekit_kernels.cpu.solvers.entries import are_conjugates
from sparsekit_kernels.cpu.solvers.matching import pair_leaders
from sparsekit_kernels.cpu.structure.locate import locate_in_rows
from sparsekit_kernels.cpu.structure.transpose import transpose
from sparsekit_kernels.csr import CsrMatrix

_WEAK = 0.02  # a diagonal entry of an equilibrated matrix that would often fail as a pivot
_FEW_WEAK = 0.2  # of the rows. So few cost less as delayed pivots than pairs cost in fill
_MOSTLY_MIRRORED = 0.7
_SAMPLES = 500


class Symmetrised(NamedTuple):
    """The pattern of ``A + A.T``, for a matrix ``A`` with its columns in the order ``columns``.

    ``numbers`` has the number in the matrix of each entry, or -1. None stands for no change.
    With ``singletons``, it is that of their core and the diagonal alone.
    """

    pattern: CsrMatrix
    mirrors: Array
    numbers: Array | None
    columns: Array | None
    singletons: Singletons | None = None


class Analysis:
    """The fronts of a factorisation, and where each entry of the matrix goes in them."""

    def __init__(self, structure: Symmetrised, ordering: Ordering) -> None:
        self.ordering, self.nnz, self.flops = ordering.name, ordering.tree.nnz, ordering.tree.flops
        self.order, self.tree, entries = find_fronts(
            structure.pattern, ordering.groups, ordering.tree
        )
        self.singletons, self._columns = structure.singletons, structure.columns
        self.is_only_for_lu = self._columns is not None or self.singletons is not None
        self.column_order = self.columns_of(self.order)
        self._places, numbers = (entries.starts, entries.rows, entries.columns), structure.numbers
        lower, upper = entries.numbers, structure.mirrors.take(entries.numbers)
        self._numbers = (lower, upper) if numbers is None else (numbers[lower], numbers[upper])
        self.schedule = functools.lru_cache(1)(functools.partial(multifrontal.plan, self.tree))

    def columns_of(self, rows: Array) -> Array:
        """Return the columns that are matched with some rows, as their diagonal."""
        return rows if self._columns is None else self._columns[rows]

    def is_exactly_hermitian(self, values: Array) -> bool:
        """Return whether the matrix with these values equals its adjoint in every bit."""
        return bool(are_conjugates(values, *self._numbers))

    def entries(self, values: Array) -> PlacedMatrix:
        """Return a matrix with these values, as the kernels assemble it."""
        return PlacedMatrix(*self._places, self._numbers, values)


class Analyser:
    """Finds the ordering and the analysis for a matrix, or takes them from its pattern's cache.

    They depend on the values only where the diagonal is weak. A matching then moves large entries
    onto the diagonal or, if that would spoil a symmetric pattern, into 2 x 2 blocks.
    """

    def __init__(self, system: ScaledMatrix, how: str | Array, flops_per_product: int) -> None:
        self._pattern, self._how = system.matrix.pattern, how
        self._flops_per_product = flops_per_product if isinstance(how, str) and how == "auto" else 0
        self._matching: tuple[Array, Array] | None = None
        if system.matching is not None and isinstance(how, str):
            is_weak = np.abs(diagonal_of(system.matrix)) < _WEAK
            limit = _FEW_WEAK if system.symmetry else 0
            self._matching = (system.matching, is_weak) if is_weak.mean() > limit else None
        is_general = system.symmetry is None and not system.is_structurally_singular
        self._may_permute = is_general and isinstance(how, str)
        self._method = "amd" if self._flops_per_product else how
        arrays = self._matching or ([] if isinstance(how, str) else [how])
        digest = hashlib.blake2b(b"".join(one.tobytes() for one in arrays)).digest()
        name = self._method if isinstance(self._method, str) else ""
        self._key = name, digest, self._may_permute

    def first_ordering(self) -> tuple[Symmetrised, Ordering]:
        """Return the ordering that was asked for, which for "auto" is at first minimum degree."""
        return self._pattern.cache.fetch(ORDERING, self._order, self._key)

    def analysis(self) -> Analysis:
        """Return the symbolic factor, for the best ordering that is worth finding."""

        def build() -> Analysis:
            """Settle the ordering and find its fronts. The first ordering is then not needed."""
            structure, ordering = self.first_ordering()
            self._pattern.cache.pop((ORDERING, self._key), None)
            return Analysis(structure, dissected_if_worthwhile(ordering, self._flops_per_product))

        return self._pattern.cache.fetch(ANALYSIS, build, (self._key, self._flops_per_product))

    def _order(self) -> tuple[Symmetrised, Ordering]:
        """Apply the matching where it helps, and order the symmetrised pattern."""
        columns = pairs = None
        if self._matching:
            if self._may_permute and mirrored_share(self._pattern) < _MOSTLY_MIRRORED:
                columns = self._matching[0]
            elif self._matching[1].mean() > _FEW_WEAK:
                pairs = pair_leaders(*self._matching)
        structure = symmetrised(self._pattern, columns, self._may_permute)
        return structure, ordered(structure.pattern, self._method, pairs)


def mirrored_share(pattern: Pattern) -> float:
    """Estimate for what share of the entries (i, j) the pattern has (j, i) too."""
    rows, columns = pattern.coords_of(np.linspace(0, pattern.nnz - 1, _SAMPLES).astype(int))
    return float((locate_in_rows(pattern.indptr, pattern.cols, columns, rows) >= 0).mean())


def symmetrised(pattern: Pattern, columns: Array | None, may_split: bool) -> Symmetrised:
    """Return the symmetric pattern that covers a square one, after any reordering of columns.

    With ``may_split``, large triangular parts are set aside first.
    """
    if pattern.nnz + pattern.height >= 2**30:
        raise MemoryError(f"a matrix of {pattern.nnz:,} entries is past the limit of 2**30")
    if columns is None and (mirrors := mirror_entries(pattern.rows)) is not None:
        return Symmetrised(pattern.rows, mirrors, None, None)
    rows, singletons = pattern.rows._replace(values=np.arange(pattern.nnz, dtype=INDEX)), None
    if columns is None:
        swapped = transpose(rows)
    else:
        columns = columns.astype(INDEX)
        swapped = transpose(rows._replace(indices=np.argsort(columns).astype(INDEX)[rows.indices]))
        rows = transpose(swapped)
    if may_split and (split := split_singletons(rows, swapped)):
        singletons, rows = split
        swapped = transpose(rows)
    pattern = Pattern.from_rows(pattern.shape, *rows[:2])
    both = union(pattern, Pattern.from_rows(pattern.shape, *swapped[:2]))
    mirrors = mirror_entries(both.rows)
    assert mirrors is not None
    numbers = np.append(rows.values, INDEX.type(-1))[locate(pattern, both)]
    return Symmetrised(both.rows, mirrors, numbers, columns, singletons)
