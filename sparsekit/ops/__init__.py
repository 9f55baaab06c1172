"""The public functions, written on storage records and arrays."""
