"""The entries of the table, a module for each area. Importing a module enters its benchmarks."""

from ..table import TABLE

# In the order of the report.
from . import products, structure, elementwise, reductions, indexing  # noqa: F401  # isort: skip
from . import everyday, analysis  # noqa: F401  # isort: skip
from . import convolution, awkward, tensors, contractions, solvers, jobs  # noqa: F401  # isort: skip

__all__ = ["TABLE"]
