"""Small operands that ask for huge results. As a script, it makes each request under a cap."""

import json
import re
import sys
from pathlib import Path

import numpy as np

import sparsekit as sk

HEADROOM = 3 * 2**28  # the cap, above what the imports take
F = sk.nn.functional


def corner(*shape):
    """One stored entry."""
    return sk.sparse_coo_tensor([[0]] * len(shape), [1.0], shape)


def site(length):
    return sk.sparse_coo_tensor([[0]] * 4, [[1.0]], (1, length, length, length, 1))


def endless(*shape):
    """A dense operand that takes no memory."""
    return np.broadcast_to(1.0, shape)


def requests(n):
    """Calls whose results each have ``n * n`` cells or entries, or more."""
    big = n * n
    square, tall, long = corner(n, n), corner(big, 2), corner(big)
    vector = np.ones(n)
    full = sk.from_dense(vector)
    column, row = full[:, None], full[None]
    return {
        "to_dense": square.to_dense,
        "to_numpy": square.to_numpy,
        "to_numpy/fill": (square + 1).to_numpy,
        "crows": tall.to_sparse_csr().crows,
        "to_tensor": lambda: sk.to_tensor(endless(n, n)),
        "from_dense": lambda: sk.from_dense(endless(n, n)),
        "to_scipy": sk.zeros((big, 2), layout="csr").to_scipy,
        "eye": lambda: sk.eye(big),
        "diags": lambda: sk.diags(1.0, 0, (big, big)),
        "random": lambda: sk.random((n, n), 0.4),
        "random/full": lambda: sk.random((n, n), 1),
        "arange": lambda: sk.arange(big),
        "sum": lambda: tall.sum(1),
        "mean": lambda: tall.mean(1),
        "var": lambda: tall.var(1),
        "amax": lambda: tall.max(1),
        "argmax": lambda: tall.argmax(1),
        "count_nonzero": lambda: tall.count_nonzero(1),
        "norm": lambda: tall.norm(axis=1),
        "nonzero": (square + 1).nonzero,
        "mv": lambda: sk.mv(tall, np.ones(2)),
        "matmul/dense result": lambda: column @ vector[None],
        "matmul/dense first": lambda: np.ones(2) @ tall.T,
        "matmul/sparse result": lambda: column @ row,
        "matmul/both dense": lambda: sk.matmul(vector[:, None], vector[None]),
        "matmul_topk": lambda: sk.matmul_topk(column, row, n),
        "addmm": lambda: sk.addmm(square, column, vector[None]),
        "addr": lambda: sk.addr(square, full, full),
        "tensordot": lambda: sk.tensordot(full, full, 0),
        "tensordot/dense": lambda: sk.tensordot(full, vector, 0),
        "masked_matmul": lambda: sk.masked_matmul(endless(big, 1, 1), [[1.0]], corner(1, 1)),
        "pca_lowrank": lambda: sk.pca_lowrank(tall),
        "kron": lambda: sk.kron(full, full),
        "kron/dense": lambda: sk.kron(full, vector),
        "broadcast_to": lambda: full.broadcast_to((n, n)),
        "broadcast_to/blocks": lambda: site(1).broadcast_to((1, 1, 1, 1, big)),
        "multiply": lambda: column * row,
        "multiply/dense": lambda: column * vector,
        "add": lambda: column + row,
        "add/dense result": lambda: square + np.arange(n),
        "add/both dense": lambda: sk.add(vector[:, None], vector),
        "where": lambda: sk.where(column > 0, row, 0),
        "tril": lambda: sk.tril(full),
        "index_select": lambda: row.index_select(np.zeros(n, int)),
        "getitem": lambda: square[np.zeros((n, 1), int), np.zeros(n, int)],
        "at[].set": lambda: square.at[:].set(1),
        "at[].add": lambda: square.at[:].add(1),
        "masked_fill": lambda: square.masked_fill(column > 0, 2),
        "concatenate": lambda: sk.concatenate([long, endless(big)]),
        "block_diag": lambda: sk.block_diag([vector[:, None], vector]),
        "dropout": lambda: F.dropout(long, axis=0),
        "conv3d": lambda: F.conv3d(site(n), endless(n, n, 1, 1, 1), padding=n),
        "max_pool3d": lambda: F.max_pool3d(site(n), n, 1, n),
        "adaptive_avg_pool3d": lambda: F.adaptive_avg_pool3d(site(1), (n, n, 1)),
        "affine_grid": lambda: F.affine_grid(np.ones((1, 2, 3)), (1, 1, n, n)),
        "Linear": lambda: sk.nn.Linear(n, n),
        "Conv2D": lambda: sk.nn.Conv2D(n, n, 1),
        "BatchNorm": lambda: sk.nn.BatchNorm(big),
    }


def ending(request):
    try:
        request()
    except Exception as error:
        return type(error).__name__, str(error)
    return "no error", ""


def peak_resident_bytes():
    """Not ``ru_maxrss``, which starts at the peak of the process that launched this one."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main():
    import resource

    pages = int(Path("/proc/self/statm").read_text().split()[0])
    cap = pages * resource.getpagesize() + HEADROOM
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for n in map(int, sys.argv[1:]):
        for name, request in requests(n).items():
            peak = peak_resident_bytes()
            kind, message = ending(request)
            growth = peak_resident_bytes() - peak
            print(json.dumps([name, kind, message, growth]), flush=True)


if __name__ == "__main__":
    main()
