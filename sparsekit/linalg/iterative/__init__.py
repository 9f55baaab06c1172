"""Krylov methods for square systems and for least squares."""
