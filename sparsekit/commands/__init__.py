"""The commands of ``python -m sparsekit``."""
