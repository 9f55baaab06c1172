"""Our versions of SciPy's routines. They are imported, with Numba, when one is first needed."""

from sparsekit.support import compile_notice

compile_notice.register()
