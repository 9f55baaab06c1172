"""The ops that take a tensor first, as methods and operators."""

# Written by `make generate` from the ops' declarations. Do not edit.
# ruff: noqa
# fmt: off

from sparsekit.ops.create import conversion
from sparsekit.ops.elementwise import arithmetic
from sparsekit.ops.elementwise import bitwise
from sparsekit.ops.elementwise import complex_parts
from sparsekit.ops.elementwise import logic
from sparsekit.ops.elementwise import powers
from sparsekit.ops.elementwise import rounding
from sparsekit.ops.elementwise import trigonometry
from sparsekit.ops.elementwise import updates
from sparsekit.ops.elementwise import where_clip
from sparsekit.ops.index import diagonals
from sparsekit.ops.index import indexing
from sparsekit.ops.index import masks
from sparsekit.ops.products import contractions
from sparsekit.ops.products import kronecker
from sparsekit.ops.products import lowrank
from sparsekit.ops.products import matrices
from sparsekit.ops.products import reduced
from sparsekit.ops.products import topk
from sparsekit.ops.reduce import norms
from sparsekit.ops.reduce import reductions
from sparsekit.ops.reduce import sorting
from sparsekit.ops.shape import shapes
from sparsekit.tensor.binding import augmented, forward, in_place, reflected


class TensorMethods:
    """The methods of every tensor."""

    __slots__ = ()

    cast = conversion.cast
    to_dense = conversion.to_dense
    add = arithmetic.add
    __add__ = forward(arithmetic.add)
    __radd__ = reflected(arithmetic.add)
    subtract = arithmetic.subtract
    __sub__ = forward(arithmetic.subtract)
    __rsub__ = reflected(arithmetic.subtract)
    multiply = arithmetic.multiply
    __mul__ = forward(arithmetic.multiply)
    __rmul__ = reflected(arithmetic.multiply)
    divide = arithmetic.divide
    true_divide = divide
    __truediv__ = forward(arithmetic.divide)
    __rtruediv__ = reflected(arithmetic.divide)
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    __floordiv__ = forward(arithmetic.floor_divide)
    __rfloordiv__ = reflected(arithmetic.floor_divide)
    __mod__ = forward(arithmetic.remainder)
    __rmod__ = reflected(arithmetic.remainder)
    neg = arithmetic.neg
    negative = neg
    __neg__ = arithmetic.neg
    abs = arithmetic.abs
    absolute = abs
    __abs__ = arithmetic.abs
    sign = arithmetic.sign
    __and__ = forward(bitwise.bitwise_and)
    __rand__ = reflected(bitwise.bitwise_and)
    __or__ = forward(bitwise.bitwise_or)
    __ror__ = reflected(bitwise.bitwise_or)
    __xor__ = forward(bitwise.bitwise_xor)
    __rxor__ = reflected(bitwise.bitwise_xor)
    __invert__ = bitwise.bitwise_not
    __lshift__ = forward(bitwise.left_shift)
    __rlshift__ = reflected(bitwise.left_shift)
    __rshift__ = forward(bitwise.right_shift)
    __rrshift__ = reflected(bitwise.right_shift)
    conj = complex_parts.conj
    conjugate = conj
    real = complex_parts.real
    imag = complex_parts.imag
    angle = complex_parts.angle
    isnan = logic.isnan
    isinf = logic.isinf
    isfinite = logic.isfinite
    logical_not = logic.logical_not
    logical_and = logic.logical_and
    logical_or = logic.logical_or
    logical_xor = logic.logical_xor
    equal = logic.equal
    __eq__ = forward(logic.equal)
    not_equal = logic.not_equal
    __ne__ = forward(logic.not_equal)
    less_than = logic.less_than
    less = less_than
    __lt__ = forward(logic.less_than)
    less_equal = logic.less_equal
    __le__ = forward(logic.less_equal)
    greater_than = logic.greater_than
    greater = greater_than
    __gt__ = forward(logic.greater_than)
    greater_equal = logic.greater_equal
    __ge__ = forward(logic.greater_equal)
    allclose = logic.allclose
    square = powers.square
    sqrt = powers.sqrt
    exp = powers.exp
    expm1 = powers.expm1
    log = powers.log
    log1p = powers.log1p
    pow = powers.pow
    power = pow
    __pow__ = forward(powers.pow)
    __rpow__ = reflected(powers.pow)
    floor = rounding.floor
    ceil = rounding.ceil
    trunc = rounding.trunc
    round = rounding.round
    around = round
    sin = trigonometry.sin
    cos = trigonometry.cos
    tan = trigonometry.tan
    asin = trigonometry.asin
    arcsin = asin
    acos = trigonometry.acos
    arccos = acos
    atan = trigonometry.atan
    arctan = atan
    sinh = trigonometry.sinh
    cosh = trigonometry.cosh
    tanh = trigonometry.tanh
    asinh = trigonometry.asinh
    arcsinh = asinh
    acosh = trigonometry.acosh
    arccosh = acosh
    atanh = trigonometry.atanh
    arctanh = atanh
    deg2rad = trigonometry.deg2rad
    radians = deg2rad
    rad2deg = trigonometry.rad2deg
    degrees = rad2deg
    addcmul = updates.addcmul
    addcdiv = updates.addcdiv
    addr = updates.addr
    where = where_clip.where
    clip = where_clip.clip
    nan_to_num = where_clip.nan_to_num
    tril = diagonals.tril
    triu = diagonals.triu
    diagonal = diagonals.diagonal
    set_diagonal = diagonals.set_diagonal
    slice = indexing.slice
    select = indexing.select
    index_select = indexing.index_select
    masked_fill = indexing.masked_fill
    mask_as = masks.mask_as
    nonzero = masks.nonzero
    tensordot = contractions.tensordot
    addmv = contractions.addmv
    addbmm = contractions.addbmm
    kron = kronecker.kron
    pca_lowrank = lowrank.pca_lowrank
    mv = matrices.mv
    matmul = matrices.matmul
    __matmul__ = forward(matrices.matmul)
    __rmatmul__ = reflected(matrices.matmul)
    masked_matmul = matrices.masked_matmul
    addmm = matrices.addmm
    matmul_reduce = reduced.matmul_reduce
    matmul_topk = topk.matmul_topk
    norm = norms.norm
    sum = reductions.sum
    mean = reductions.mean
    var = reductions.var
    std = reductions.std
    amax = reductions.amax
    max = amax
    amin = reductions.amin
    min = amin
    aminmax = reductions.aminmax
    argmax = reductions.argmax
    argmin = reductions.argmin
    any = reductions.any
    all = reductions.all
    count_nonzero = reductions.count_nonzero
    topk = sorting.topk
    squeeze = shapes.squeeze
    unsqueeze = shapes.unsqueeze
    expand_dims = unsqueeze
    broadcast_to = shapes.broadcast_to
    is_same_shape = shapes.is_same_shape


class SparseMethods:
    """The methods that only sparse tensors have."""

    __slots__ = ()

    coalesce = conversion.coalesce
    values = conversion.values
    with_values = conversion.with_values
    with_fill = conversion.with_fill
    prune = conversion.prune


class DenseMethods:
    """The methods that only dense tensors have, such as those that write in place."""

    __slots__ = ()

    to_sparse_coo = conversion.to_sparse_coo
    add_ = in_place(arithmetic.add)
    __iadd__ = augmented(arithmetic.add)
    subtract_ = in_place(arithmetic.subtract)
    __isub__ = augmented(arithmetic.subtract)
    multiply_ = in_place(arithmetic.multiply)
    __imul__ = augmented(arithmetic.multiply)
    divide_ = in_place(arithmetic.divide)
    true_divide_ = divide_
    __itruediv__ = augmented(arithmetic.divide)
    maximum_ = in_place(arithmetic.maximum)
    minimum_ = in_place(arithmetic.minimum)
    __ifloordiv__ = augmented(arithmetic.floor_divide)
    __imod__ = augmented(arithmetic.remainder)
    neg_ = in_place(arithmetic.neg)
    negative_ = neg_
    abs_ = in_place(arithmetic.abs)
    absolute_ = abs_
    sign_ = in_place(arithmetic.sign)
    __iand__ = augmented(bitwise.bitwise_and)
    __ior__ = augmented(bitwise.bitwise_or)
    __ixor__ = augmented(bitwise.bitwise_xor)
    __ilshift__ = augmented(bitwise.left_shift)
    __irshift__ = augmented(bitwise.right_shift)
    conj_ = in_place(complex_parts.conj)
    conjugate_ = conj_
    real_ = in_place(complex_parts.real)
    imag_ = in_place(complex_parts.imag)
    angle_ = in_place(complex_parts.angle)
    isnan_ = in_place(logic.isnan)
    isinf_ = in_place(logic.isinf)
    isfinite_ = in_place(logic.isfinite)
    logical_not_ = in_place(logic.logical_not)
    logical_and_ = in_place(logic.logical_and)
    logical_or_ = in_place(logic.logical_or)
    logical_xor_ = in_place(logic.logical_xor)
    equal_ = in_place(logic.equal)
    not_equal_ = in_place(logic.not_equal)
    less_than_ = in_place(logic.less_than)
    less_ = less_than_
    less_equal_ = in_place(logic.less_equal)
    greater_than_ = in_place(logic.greater_than)
    greater_ = greater_than_
    greater_equal_ = in_place(logic.greater_equal)
    square_ = in_place(powers.square)
    sqrt_ = in_place(powers.sqrt)
    exp_ = in_place(powers.exp)
    expm1_ = in_place(powers.expm1)
    log_ = in_place(powers.log)
    log1p_ = in_place(powers.log1p)
    pow_ = in_place(powers.pow)
    power_ = pow_
    __ipow__ = augmented(powers.pow)
    floor_ = in_place(rounding.floor)
    ceil_ = in_place(rounding.ceil)
    trunc_ = in_place(rounding.trunc)
    round_ = in_place(rounding.round)
    around_ = round_
    sin_ = in_place(trigonometry.sin)
    cos_ = in_place(trigonometry.cos)
    tan_ = in_place(trigonometry.tan)
    asin_ = in_place(trigonometry.asin)
    arcsin_ = asin_
    acos_ = in_place(trigonometry.acos)
    arccos_ = acos_
    atan_ = in_place(trigonometry.atan)
    arctan_ = atan_
    sinh_ = in_place(trigonometry.sinh)
    cosh_ = in_place(trigonometry.cosh)
    tanh_ = in_place(trigonometry.tanh)
    asinh_ = in_place(trigonometry.asinh)
    arcsinh_ = asinh_
    acosh_ = in_place(trigonometry.acosh)
    arccosh_ = acosh_
    atanh_ = in_place(trigonometry.atanh)
    arctanh_ = atanh_
    deg2rad_ = in_place(trigonometry.deg2rad)
    radians_ = deg2rad_
    rad2deg_ = in_place(trigonometry.rad2deg)
    degrees_ = rad2deg_
    addcmul_ = in_place(updates.addcmul)
    addcdiv_ = in_place(updates.addcdiv)
    addr_ = in_place(updates.addr)
    clip_ = in_place(where_clip.clip)
    nan_to_num_ = in_place(where_clip.nan_to_num)
    addmv_ = in_place(contractions.addmv)
    addbmm_ = in_place(contractions.addbmm)
    __imatmul__ = augmented(matrices.matmul)
    addmm_ = in_place(matrices.addmm)
    argsort = sorting.argsort
    as_strided = shapes.as_strided
