"""Plumbing that knows nothing of tensors: progress, notices, optional and former imports."""
