"""The functions behind the layers, and those that need no layer."""

import sparsekit.tensor.all_ops as _all_ops  # noqa: F401
from sparsekit.dispatch import registry as _registry

globals().update(_ops := _registry.exported_by("sparsekit.nn.functional"))
__all__ = sorted(_ops)
