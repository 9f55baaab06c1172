"""The layer between a user's call and an op: it unwraps, checks, names errors and records."""
