"""Rearrangements of a tensor's cells: reshaping, transposing and joining."""
