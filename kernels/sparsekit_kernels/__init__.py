"""Numba kernels behind sparsekit: arrays in, arrays out. Nothing here is public."""
