"""The ops that the package exports, under their names and their aliases."""

from sparsekit.dispatch.registry import exported_by

globals().update(exported_by("sparsekit"))
