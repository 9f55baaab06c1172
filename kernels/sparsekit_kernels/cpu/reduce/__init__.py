"""Kernels that reduce or rank the values of rows or groups."""
