"""NumPy's protocols, and the adapters from its functions to our ops."""

# Importing these modules registers their functions in the table.
from sparsekit.numpy_api import adapters, covariance, nan_reductions, ordering, rearranging  # noqa: F401
