"""Sums, extremes, norms and ranks along axes. Reductions are built from the steps in `engine`."""
