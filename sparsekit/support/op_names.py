"""The names of the exported ops."""

# Written by `make generate` from the ops' declarations. Do not edit.
# ruff: noqa
# fmt: off

OP_NAMES = """
abs absolute acos acosh add addbmm addcdiv addcmul addmm addmv addr all allclose amax amin aminmax
angle any arange arccos arccosh arcsin arcsinh arctan arctanh argmax argmin argsort around
as_strided asin asinh atan atanh block_array block_diag broadcast_to cast ceil clip coalesce concat
concatenate conj conjugate cos cosh count_nonzero deg2rad degrees diagonal diags divide einsum equal
exp expand_dims expm1 eye floor from_dense from_scipy greater greater_equal greater_than
group_reduce imag index_select is_same_shape isfinite isinf isnan kron kronsum less less_equal
less_than log log1p logical_and logical_not logical_or logical_xor mask_as masked_fill masked_matmul
matmul matmul_reduce matmul_topk max maximum mean min minimum multiply mv nan_to_num
nearest_neighbors neg negative nonzero norm not_equal pca_lowrank pow power prune rad2deg radians
random rankdata real reshape round select set_diagonal sign sin sinh slice sparse_coo_tensor
sparse_csr_tensor sqrt square squeeze stack std subtract sum tan tanh tensordot to_tensor topk
transpose tril triu true_divide trunc unsqueeze var where with_fill with_values zeros
""".split()
