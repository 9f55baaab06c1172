"""The ufuncs that are approximated."""

import numpy as np

from sparsekit_kernels.elementwise.loops import Formula

FORMULAS: dict[np.ufunc, Formula] = {}
