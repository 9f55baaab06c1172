"""NumPy's spellings of the ops that have Paddle's names."""

from sparsekit.ops import arithmetic, parts, powers, trigonometry

absolute = parts.abs
arccos = trigonometry.acos
arccosh = trigonometry.acosh
arcsin = trigonometry.asin
arcsinh = trigonometry.asinh
arctan = trigonometry.atan
arctanh = trigonometry.atanh
around = parts.round
conjugate = parts.conj
degrees = trigonometry.rad2deg
negative = parts.neg
power = powers.pow
radians = trigonometry.deg2rad
true_divide = arithmetic.divide
