"""Factorisations, and the scaling and refinement that make their solutions accurate."""
