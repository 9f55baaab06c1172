"""The ops that the package exports, under their names and their aliases."""

import sparsekit.tensor.all_ops  # noqa: F401  (another thread may still be registering them)
from sparsekit.dispatch.registry import exported_by

globals().update(exported_by("sparsekit"))
