"""The types that users see. mypy checks each line, and a test checks it on the real value."""

from typing import Any, Literal, assert_type

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

import sparsekit as sk
from sparsekit import COOTensor, CSRTensor, DenseTensor, SparseTensor, Tensor
from sparsekit.nn import functional

Array = NDArray[Any]

array: Array = np.array([[1.0, 0.0], [2.0, 3.0]])
vector = np.ones(2)
coo, csr, dense = sk.from_dense(array), sk.from_dense(array, "csr"), sk.to_tensor(array)
layout: Literal["coo", "csr"] = "csr"
sparse = sk.from_dense(array, layout)
tensor = csr[0]
sites = sk.to_tensor(np.ones((1, 2, 2, 2, 1))).to_sparse_coo(4)

# Making and converting
assert_type(coo, COOTensor)
assert_type(csr, CSRTensor)
assert_type(dense, DenseTensor)
assert_type(sparse, SparseTensor)
assert_type(tensor, Tensor)
assert_type(sites, COOTensor)
assert_type(sk.sparse_coo_tensor([[0]], [1.0]), COOTensor)
assert_type(sk.sparse_csr_tensor([0, 1], [0], [1.0]), CSRTensor)
assert_type(sk.from_scipy(scipy.sparse.eye_array(2)), SparseTensor)
assert_type(sk.to_tensor(csr), CSRTensor)
assert_type(sk.to_tensor(1.0), DenseTensor)
assert_type((sk.eye(2), sk.zeros((2, 2), layout="csr")), tuple[COOTensor, CSRTensor])
assert_type((sk.diags([1, 2]), sk.random((2, 2), layout="csr")), tuple[COOTensor, CSRTensor])
assert_type(sk.arange(3), DenseTensor)
assert_type(sk.from_dlpack(array), DenseTensor)
assert_type((coo.to_sparse_csr(), csr.to_sparse_coo()), tuple[CSRTensor, COOTensor])
assert_type((dense.to_sparse_csr(), csr.to_dense()), tuple[CSRTensor, DenseTensor])
assert_type(
    (csr.values(), csr.crows(), coo.indices()), tuple[DenseTensor, DenseTensor, DenseTensor]
)
assert_type(csr.to_numpy(), Array)
assert_type(csr.astype("float32").prune().coalesce().with_fill(1).clone(), CSRTensor)
assert_type(sk.with_values(coo, np.ones(3)), COOTensor)
assert_type(csr.grad, CSRTensor | None)

# Element-wise ops
assert_type((sk.sin(csr), coo.tanh(), abs(dense)), tuple[CSRTensor, COOTensor, DenseTensor])
assert_type((sk.arcsin(array), sk.sqrt(2.0)), tuple[Array, DenseTensor])
assert_type(sk.sqrt(csr, out=array.copy()), Array)
assert_type(sk.sqrt(csr, out=dense.clone()), DenseTensor)
assert_type((-csr, 2 * csr, csr + csr, csr > 0), tuple[CSRTensor, CSRTensor, CSRTensor, CSRTensor])
assert_type((coo * csr, csr * coo, csr + dense), tuple[COOTensor, SparseTensor, Tensor])
assert_type(csr == 1, CSRTensor)
assert_type(csr + vector, SparseTensor | Array)
assert_type(sk.add(array, csr), SparseTensor | Array)
assert_type((dense / array, sk.add(array, dense)), tuple[DenseTensor, DenseTensor])
assert_type(sk.maximum(array, array), Array)
assert_type(tensor - 1, Tensor)
assert_type(dense.clone().add_(csr).sqrt_(), DenseTensor)
assert_type((csr.clip(0, 1), sk.where(csr > 1, coo, 0)), tuple[CSRTensor, SparseTensor])
assert_type(sk.addcmul(dense, dense, 2.0), DenseTensor)
assert_type(sk.allclose(csr, array), bool)
assert_type(sk.fuse(sk.sin)(csr), CSRTensor)

# Products
assert_type((csr @ vector, sk.matmul(array, coo), sk.mv(csr, [1, 2])), tuple[Array, Array, Array])
assert_type((csr @ dense, dense @ csr, dense @ array), tuple[DenseTensor, DenseTensor, DenseTensor])
assert_type((csr @ csr, coo @ csr, coo @ coo), tuple[CSRTensor, SparseTensor, Tensor])
assert_type(tensor @ vector, DenseTensor | Array)
assert_type((sk.addmm(array, csr, array), sk.addmm(dense, csr, array)), tuple[Array, DenseTensor])
assert_type(sk.tensordot(csr, csr), Tensor)
assert_type(sk.masked_matmul(array, array, coo), COOTensor)
assert_type((sk.kron(csr, array), sk.matmul_topk(csr, csr, 1)), tuple[SparseTensor, SparseTensor])
assert_type(csr.pca_lowrank(1), tuple[DenseTensor, DenseTensor, DenseTensor])

# Reductions, indexing and shapes
assert_type((csr.sum(), csr.sum(0), dense.max(1)), tuple[DenseTensor, Tensor, DenseTensor])
assert_type(sk.mean(array, 0), Array)
assert_type(sk.aminmax(csr), tuple[DenseTensor, DenseTensor])
assert_type(csr.nonzero(), tuple[DenseTensor, ...])
assert_type((csr[:1], csr[[1]], csr[0, :]), tuple[CSRTensor, SparseTensor, SparseTensor])
assert_type((csr[0, 0], dense[0]), tuple[Tensor, DenseTensor])
assert_type((csr.at[0, 0].set(5), csr.topk(1), csr.tril()), tuple[CSRTensor, CSRTensor, CSRTensor])
assert_type((csr.T, csr.transpose(1, 0), dense.mT), tuple[CSRTensor, CSRTensor, DenseTensor])
assert_type((csr.reshape(4), sk.reshape(csr, (1, 4))), tuple[SparseTensor, SparseTensor])
assert_type((csr.unsqueeze(0), coo.diagonal()), tuple[SparseTensor, COOTensor])
assert_type((sk.stack([csr, csr]), sk.concat([dense, dense])), tuple[SparseTensor, DenseTensor])

# Solvers under SciPy's names
assert_type(
    (sk.linalg.spsolve(csr, vector), sk.linalg.splu(csr).solve(vector)), tuple[Array, Array]
)
assert_type(sk.linalg.spsolve(csr, dense), DenseTensor)
assert_type(sk.linalg.spsolve_triangular(csr, dense), DenseTensor)
assert_type(sk.linalg.eigs(sk.eye(4), 1, return_eigenvectors=False), Array)
assert_type(sk.linalg.norm(csr, axis=0), Array)

# Networks
assert_type((functional.relu(csr), functional.dropout(dense)), tuple[CSRTensor, DenseTensor])
assert_type(functional.subm_conv3d(sites, np.ones((1, 1, 1, 1, 1))), COOTensor)
assert_type(functional.adaptive_max_pool3d(sites, 1), COOTensor)
assert_type(functional.adaptive_max_pool3d(sites, 1, True), tuple[COOTensor, COOTensor])
assert_type(functional.cross_entropy(dense, [0, 1]), DenseTensor)
assert_type((sk.nn.ReLU()(csr), sk.nn.Linear(2, 1)(csr)), tuple[CSRTensor, DenseTensor])
assert_type(sk.nn.BatchNorm(1)(sk.nn.SubmConv3D(1, 1, 1)(sites)), COOTensor)
