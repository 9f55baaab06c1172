"""The gradient rule of each op, in a file for each module of `sparsekit.ops`."""
