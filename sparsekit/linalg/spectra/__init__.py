"""Eigenvalues, singular values and the matrix exponential."""
