"""Kernels of the multifrontal factorisations: Cholesky, LDL and LU."""
