"""Immutable patterns, and the records that put values on them. Nothing here knows of tensors."""
