"""Wrong calls that strict mypy must reject, and their correct forms, which it must accept.

Strict mypy reports an ignore that hides no error, so each one here pins that a mistake is caught.
The functions are only type-checked, and never called.
"""

import numpy as np

import sparsekit as sk
from sparsekit import CSRTensor, DenseTensor
from sparsekit.nn import functional


def wrong_keywords(a: CSRTensor, x: DenseTensor) -> None:
    sk.sum(a, axsi=0)  # type: ignore[call-overload]
    sk.eye(3, format="csr")  # type: ignore[call-overload]
    a.max(dim=1)  # type: ignore[call-overload]
    a.reshape(shpe=(1, 4))  # type: ignore[call-overload]
    a.transpose(axes=(1, 0))  # type: ignore[call-overload]
    x.reshape(2, 2, order="C")  # type: ignore[call-overload]
    x.add_(1, out=x)  # type: ignore[call-arg]
    x.backward(gradient=x)  # type: ignore[call-arg]
    functional.softmax(a, dim=1)  # type: ignore[call-overload]
    sk.nn.Linear(2, 2, bias_atr=False)  # type: ignore[call-arg]


def misspelt_choices(a: CSRTensor, x: DenseTensor) -> None:
    sk.eye(3, layout="csc")  # type: ignore[call-overload]
    sk.from_dense(x, "CSR")  # type: ignore[call-overload]
    sk.random((2, 2), layout="dense")  # type: ignore[call-overload]
    sk.to_tensor(1.0, place="gpus")  # type: ignore[call-overload]
    sk.matmul_reduce(a, a, "minimun")  # type: ignore[call-overload]
    sk.norm(a, "frob")  # type: ignore[call-overload]
    a.to("tpu")  # type: ignore[arg-type]
    a.toarray("K")  # type: ignore[arg-type]
    functional.cross_entropy(x, [0], reduction="avg")  # type: ignore[call-overload]


def wrong_kinds(a: CSRTensor, x: DenseTensor) -> None:
    sk.sin("a")  # type: ignore[call-overload]
    sk.add(a, {1: 2})  # type: ignore[call-overload]
    sk.eye("three")  # type: ignore[call-overload]
    sk.zeros((2.5, 2))  # type: ignore[arg-type]
    sk.zeros((2, 2), 32)  # type: ignore[call-overload]
    sk.random((2, 2), seed="zero")  # type: ignore[arg-type]
    sk.sparse_coo_tensor([[0]], [1.0], shape="3")  # type: ignore[arg-type]
    sk.masked_matmul(x, x, x)  # type: ignore[call-overload]
    sk.from_scipy(np.eye(2))  # type: ignore[arg-type]
    sk.block_array([a, a])  # type: ignore[list-item]
    sk.load(3)  # type: ignore[arg-type]
    sk.DenseTensor("1")  # type: ignore[arg-type]
    sk.from_dlpack([1, 2])  # type: ignore[arg-type]
    a.sum("rows")  # type: ignore[arg-type]
    a.topk(1.5)  # type: ignore[call-overload]
    a.astype(32)  # type: ignore[arg-type]
    a.reshape(2.0, 2.0)  # type: ignore[call-overload]
    a.transpose("ji")  # type: ignore[arg-type]
    a.matvec("x")  # type: ignore[arg-type]
    a.at[0, 0].set("one")  # type: ignore[arg-type]
    a[1.5]  # type: ignore[call-overload]
    x.set_value(None)  # type: ignore[arg-type]
    x.backward("ones")  # type: ignore[arg-type]


def correct_calls(a: CSRTensor, x: DenseTensor) -> None:
    sk.zeros([2, np.int64(2)], np.float32, layout=a.layout).to(x.place)
    sk.random(np.array([2, 2]), dtype=a.dtype, seed=np.random.default_rng(0))
    sk.block_array([[a, None], [np.eye(2), a.to_scipy()]]), sk.from_scipy(a.tocsc())
    sk.add(a, range(2)).sum()
    a.sum(np.int64(0)), a.sum((0, 1)), a.sum(None, "float32")
    a.reshape(x.shape), a.reshape(shape=[1, 4]), x.reshape(-1), x.reshape((2, 2), "name")
    a.transpose(), a.transpose(1, 0), a.transpose([1, 0]), a.transpose(perm=(1, 0))
    a[np.int64(0)], a[..., None], a[a > 0], a[[0, 1], ::2], x[x > 0]
    a.astype(float).at[0].add(a[1]), sk.from_dlpack(np.ones(2))
    x.backward([1.0, 2.0])


def wrong_solver_calls(a: CSRTensor, x: DenseTensor) -> None:
    sk.linalg.eigsh(a, k="six")  # type: ignore[call-overload]
    sk.linalg.eigsh(a, whihc="LM")  # type: ignore[call-overload]
    sk.linalg.eigsh(a, which="LR")  # type: ignore[call-overload]
    sk.linalg.svds(a, which="LA")  # type: ignore[call-overload]
    sk.linalg.svds(a, return_singular_vectors="v")  # type: ignore[call-overload]
    sk.linalg.cg(a, x, M="jacobi")  # type: ignore[arg-type]
    sk.linalg.cg(a, x, "zero")  # type: ignore[arg-type]
    sk.linalg.gmres(a, x, callback_type="norm")  # type: ignore[arg-type]
    sk.linalg.lsmr(a, x, maxiter="many")  # type: ignore[arg-type]
    sk.linalg.amg("a.mtx")  # type: ignore[arg-type]
    sk.linalg.eigs(a, which="LA")  # type: ignore[call-overload]
    sk.linalg.splu(a).solve(x, "C")  # type: ignore[call-overload]
    sk.linalg.spilu(a)  # type: ignore[attr-defined]


def correct_solver_calls(a: CSRTensor, x: DenseTensor) -> None:
    sk.linalg.cg(a.to_scipy(), [1.0, 2.0], "Mb", maxiter=1e4, M=sk.linalg.amg(a, x))
    sk.linalg.eigsh(np.eye(9), 2, which="SA", rng=0, return_eigenvectors=False).max()
    sk.linalg.svds(a, solver="ARPACK", options={})[1].max()
    sk.linalg.expm_multiply(a, a)
    sk.linalg.lsqr(sk.linalg.LinearOperator(a.shape, a.matvec, a.rmatvec), x)[0].max()
