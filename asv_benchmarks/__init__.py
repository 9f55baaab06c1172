"""Benchmarks that follow sparsekit from commit to commit; see docs/performance.md."""
