"""Plumbing that knows nothing of tensors: progress bars, notices and optional imports."""
