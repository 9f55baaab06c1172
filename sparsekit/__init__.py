"""Fast COO and CSR tensors on Numba kernels."""

__version__ = "0.1.0"
