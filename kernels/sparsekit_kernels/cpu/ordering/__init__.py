"""Kernels that order the unknowns of a sparse matrix so that its factors have little fill."""
