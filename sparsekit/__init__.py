"""Fast COO and CSR tensors on Numba kernels, with NumPy's answers."""

# Written by `make generate` from the ops' declarations. Do not edit.
# ruff: noqa
# fmt: off

from sparsekit import linalg, nn, optim
from sparsekit.acceleration.switch import accelerate
from sparsekit.dispatch.callers import SparsekitWarning
from sparsekit.dispatch.custom import custom_gradient
from sparsekit.dispatch.mode import no_grad
from sparsekit.fusion.tracing import fuse
from sparsekit.interop.dask import load_dask, to_dask
from sparsekit.interop.plots import spy
from sparsekit.interop.pytorch import from_torch, to_torch, torch_function, torch_module
from sparsekit.interop.solvers import as_linear_operator
from sparsekit.io.edges.reader import load_edges
from sparsekit.io.files import load, save
from sparsekit.ops.create.seeding import seed
from sparsekit.tensor.base import Tensor
from sparsekit.tensor.dense import DenseTensor, from_dlpack
from sparsekit.tensor.sparse import COOTensor, CSRTensor, SparseTensor
from sparsekit.threads import get_num_threads, set_num_threads
from sparsekit.version import __version__
from sparsekit.ops.create.constructors import sparse_coo_tensor
from sparsekit.ops.create.constructors import sparse_csr_tensor
from sparsekit.ops.create.constructors import to_tensor
from sparsekit.ops.create.constructors import from_dense
from sparsekit.ops.create.constructors import from_scipy
from sparsekit.ops.create.conversion import coalesce
from sparsekit.ops.create.conversion import cast
from sparsekit.ops.create.conversion import with_values
from sparsekit.ops.create.conversion import with_fill
from sparsekit.ops.create.conversion import prune
from sparsekit.ops.create.generators import zeros
from sparsekit.ops.create.generators import eye
from sparsekit.ops.create.generators import diags
from sparsekit.ops.create.generators import random
from sparsekit.ops.create.generators import arange
from sparsekit.ops.elementwise.arithmetic import add
from sparsekit.ops.elementwise.arithmetic import subtract
from sparsekit.ops.elementwise.arithmetic import multiply
from sparsekit.ops.elementwise.arithmetic import divide
from sparsekit.ops.elementwise.arithmetic import maximum
from sparsekit.ops.elementwise.arithmetic import minimum
from sparsekit.ops.elementwise.arithmetic import neg
from sparsekit.ops.elementwise.arithmetic import abs
from sparsekit.ops.elementwise.arithmetic import sign
from sparsekit.ops.elementwise.complex_parts import conj
from sparsekit.ops.elementwise.complex_parts import real
from sparsekit.ops.elementwise.complex_parts import imag
from sparsekit.ops.elementwise.complex_parts import angle
from sparsekit.ops.elementwise.logic import isnan
from sparsekit.ops.elementwise.logic import isinf
from sparsekit.ops.elementwise.logic import isfinite
from sparsekit.ops.elementwise.logic import logical_not
from sparsekit.ops.elementwise.logic import logical_and
from sparsekit.ops.elementwise.logic import logical_or
from sparsekit.ops.elementwise.logic import logical_xor
from sparsekit.ops.elementwise.logic import equal
from sparsekit.ops.elementwise.logic import not_equal
from sparsekit.ops.elementwise.logic import less_than
from sparsekit.ops.elementwise.logic import less_equal
from sparsekit.ops.elementwise.logic import greater_than
from sparsekit.ops.elementwise.logic import greater_equal
from sparsekit.ops.elementwise.logic import allclose
from sparsekit.ops.elementwise.powers import square
from sparsekit.ops.elementwise.powers import sqrt
from sparsekit.ops.elementwise.powers import exp
from sparsekit.ops.elementwise.powers import expm1
from sparsekit.ops.elementwise.powers import log
from sparsekit.ops.elementwise.powers import log1p
from sparsekit.ops.elementwise.powers import pow
from sparsekit.ops.elementwise.rounding import floor
from sparsekit.ops.elementwise.rounding import ceil
from sparsekit.ops.elementwise.rounding import trunc
from sparsekit.ops.elementwise.rounding import round
from sparsekit.ops.elementwise.trigonometry import sin
from sparsekit.ops.elementwise.trigonometry import cos
from sparsekit.ops.elementwise.trigonometry import tan
from sparsekit.ops.elementwise.trigonometry import asin
from sparsekit.ops.elementwise.trigonometry import acos
from sparsekit.ops.elementwise.trigonometry import atan
from sparsekit.ops.elementwise.trigonometry import sinh
from sparsekit.ops.elementwise.trigonometry import cosh
from sparsekit.ops.elementwise.trigonometry import tanh
from sparsekit.ops.elementwise.trigonometry import asinh
from sparsekit.ops.elementwise.trigonometry import acosh
from sparsekit.ops.elementwise.trigonometry import atanh
from sparsekit.ops.elementwise.trigonometry import deg2rad
from sparsekit.ops.elementwise.trigonometry import rad2deg
from sparsekit.ops.elementwise.updates import addcmul
from sparsekit.ops.elementwise.updates import addcdiv
from sparsekit.ops.elementwise.updates import addr
from sparsekit.ops.elementwise.where_clip import where
from sparsekit.ops.elementwise.where_clip import clip
from sparsekit.ops.elementwise.where_clip import nan_to_num
from sparsekit.ops.index.diagonals import tril
from sparsekit.ops.index.diagonals import triu
from sparsekit.ops.index.diagonals import diagonal
from sparsekit.ops.index.diagonals import set_diagonal
from sparsekit.ops.index.indexing import slice
from sparsekit.ops.index.indexing import select
from sparsekit.ops.index.indexing import index_select
from sparsekit.ops.index.indexing import masked_fill
from sparsekit.ops.index.masks import mask_as
from sparsekit.ops.index.masks import nonzero
from sparsekit.ops.products.contractions import tensordot
from sparsekit.ops.products.contractions import addmv
from sparsekit.ops.products.contractions import addbmm
from sparsekit.ops.products.einsum.function import einsum
from sparsekit.ops.products.kronecker import kron
from sparsekit.ops.products.kronecker import kronsum
from sparsekit.ops.products.lowrank import pca_lowrank
from sparsekit.ops.products.matrices import mv
from sparsekit.ops.products.matrices import matmul
from sparsekit.ops.products.matrices import masked_matmul
from sparsekit.ops.products.matrices import addmm
from sparsekit.ops.products.reduced import matmul_reduce
from sparsekit.ops.products.topk import matmul_topk
from sparsekit.ops.reduce.norms import norm
from sparsekit.ops.reduce.reductions import sum
from sparsekit.ops.reduce.reductions import mean
from sparsekit.ops.reduce.reductions import var
from sparsekit.ops.reduce.reductions import std
from sparsekit.ops.reduce.reductions import amax
from sparsekit.ops.reduce.reductions import amin
from sparsekit.ops.reduce.reductions import aminmax
from sparsekit.ops.reduce.reductions import argmax
from sparsekit.ops.reduce.reductions import argmin
from sparsekit.ops.reduce.reductions import any
from sparsekit.ops.reduce.reductions import all
from sparsekit.ops.reduce.reductions import count_nonzero
from sparsekit.ops.reduce.sorting import argsort
from sparsekit.ops.reduce.sorting import topk
from sparsekit.ops.shape.joining import concatenate
from sparsekit.ops.shape.joining import stack
from sparsekit.ops.shape.joining import block_diag
from sparsekit.ops.shape.joining import block_array
from sparsekit.ops.shape.shapes import reshape
from sparsekit.ops.shape.shapes import squeeze
from sparsekit.ops.shape.shapes import unsqueeze
from sparsekit.ops.shape.shapes import broadcast_to
from sparsekit.ops.shape.shapes import as_strided
from sparsekit.ops.shape.shapes import is_same_shape
from sparsekit.ops.shape.transposes import transpose

true_divide = divide
negative = neg
absolute = abs
conjugate = conj
less = less_than
greater = greater_than
power = pow
around = round
arcsin = asin
arccos = acos
arctan = atan
arcsinh = asinh
arccosh = acosh
arctanh = atanh
radians = deg2rad
degrees = rad2deg
max = amax
min = amin
concat = concatenate
expand_dims = unsqueeze

__all__ = [
    "COOTensor",
    "CSRTensor",
    "DenseTensor",
    "SparseTensor",
    "SparsekitWarning",
    "Tensor",
    "__version__",
    "abs",
    "absolute",
    "accelerate",
    "acos",
    "acosh",
    "add",
    "addbmm",
    "addcdiv",
    "addcmul",
    "addmm",
    "addmv",
    "addr",
    "all",
    "allclose",
    "amax",
    "amin",
    "aminmax",
    "angle",
    "any",
    "arange",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctanh",
    "argmax",
    "argmin",
    "argsort",
    "around",
    "as_linear_operator",
    "as_strided",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "block_array",
    "block_diag",
    "broadcast_to",
    "cast",
    "ceil",
    "clip",
    "coalesce",
    "concat",
    "concatenate",
    "conj",
    "conjugate",
    "cos",
    "cosh",
    "count_nonzero",
    "custom_gradient",
    "deg2rad",
    "degrees",
    "diagonal",
    "diags",
    "divide",
    "einsum",
    "equal",
    "exp",
    "expand_dims",
    "expm1",
    "eye",
    "floor",
    "from_dense",
    "from_dlpack",
    "from_scipy",
    "from_torch",
    "fuse",
    "get_num_threads",
    "greater",
    "greater_equal",
    "greater_than",
    "imag",
    "index_select",
    "is_same_shape",
    "isfinite",
    "isinf",
    "isnan",
    "kron",
    "kronsum",
    "less",
    "less_equal",
    "less_than",
    "linalg",
    "load",
    "load_dask",
    "load_edges",
    "log",
    "log1p",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "mask_as",
    "masked_fill",
    "masked_matmul",
    "matmul",
    "matmul_reduce",
    "matmul_topk",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "multiply",
    "mv",
    "nan_to_num",
    "neg",
    "negative",
    "nn",
    "no_grad",
    "nonzero",
    "norm",
    "not_equal",
    "optim",
    "pca_lowrank",
    "pow",
    "power",
    "prune",
    "rad2deg",
    "radians",
    "random",
    "real",
    "reshape",
    "round",
    "save",
    "seed",
    "select",
    "set_diagonal",
    "set_num_threads",
    "sign",
    "sin",
    "sinh",
    "slice",
    "sparse_coo_tensor",
    "sparse_csr_tensor",
    "spy",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "subtract",
    "sum",
    "tan",
    "tanh",
    "tensordot",
    "to_dask",
    "to_tensor",
    "to_torch",
    "topk",
    "torch_function",
    "torch_module",
    "transpose",
    "tril",
    "triu",
    "true_divide",
    "trunc",
    "unsqueeze",
    "var",
    "where",
    "with_fill",
    "with_values",
    "zeros",
]

import sparsekit.interop.numba as _numba
from sparsekit.dispatch.registry import OPS as _OPS
from sparsekit.support import compile_notice as _compile_notice, former_modules as _former_modules
from sparsekit.tensor.scipy_spellings import module_getattr as __getattr__

_former_modules.register(__name__, _OPS)
_compile_notice.register()
