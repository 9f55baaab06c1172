"""Immutable sparsity patterns and the values on them. Nothing here knows of tensors."""
