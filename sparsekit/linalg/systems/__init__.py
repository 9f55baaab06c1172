"""`solve`, which chooses a method for a square system and answers for its accuracy."""

from sparsekit.linalg.systems.functions import solve, solve_triangular

__all__ = ["solve", "solve_triangular"]
