"""Kernels that sort, merge, select and move entries."""
