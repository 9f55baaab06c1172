"""NumPy's spellings of the ops that have Paddle's names."""

from sparsekit.ops import arithmetic, joining, parts, powers, reductions, shapes, trigonometry

absolute = parts.abs
arccos = trigonometry.acos
arccosh = trigonometry.acosh
arcsin = trigonometry.asin
arcsinh = trigonometry.asinh
arctan = trigonometry.atan
arctanh = trigonometry.atanh
around = parts.round
conjugate = parts.conj
concat = joining.concatenate
degrees = trigonometry.rad2deg
expand_dims = shapes.unsqueeze
max = reductions.amax
min = reductions.amin
negative = parts.neg
power = powers.pow
radians = trigonometry.deg2rad
true_divide = arithmetic.divide
