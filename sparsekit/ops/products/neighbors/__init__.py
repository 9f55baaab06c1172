"""Exact nearest neighbours, from the largest entries of a product."""
