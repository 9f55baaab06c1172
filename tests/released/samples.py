"""What the stored files hold. Each folder here is named for the release that ran `write` into it.

They stand for users' files, so never write them again: give a later release a folder of its own.
A folder lacks the samples that were added after its release.
"""

import pickle

import numpy as np

import sparsekit as sk
from sparsekit import nn

MATRIX = np.array([[0.0, 1.5, 0.0], [-2.0, 0.0, 1e-300]])
MATRIX_FILES = ["matrix.mtx", "matrix.tns", "matrix.h5", "matrix.npz"]


def layers():
    """Every built-in layer, with an input that it takes."""
    sk.seed(0)
    rng = np.random.default_rng(0)
    voxels, pixels = (
        sk.to_tensor(rng.random(shape, np.float32) * (rng.random((*shape[:-1], 1)) < 0.4))
        for shape in [(1, 4, 4, 4, 2), (1, 4, 4, 2)]
    )
    voxels, pixels = voxels.to_sparse_coo(4), pixels.to_sparse_coo(3)
    rows = sk.from_dense(MATRIX.astype(np.float32), "csr")
    return [
        (nn.Sequential(nn.Linear(3, 4), nn.LeakyReLU(0.2), nn.Dropout(0.5), nn.Softmax()), rows),
        (nn.Sequential(nn.SubmConv3D(2, 3, 3), nn.BatchNorm(3), nn.ReLU()), voxels),
        (nn.Sequential(nn.Conv3D(2, 3, 2), nn.SyncBatchNorm(3), nn.MaxPool3D(2)), voxels),
        (nn.Sequential(nn.SubmConv2D(2, 3, 3), nn.Conv2D(3, 2, 2), nn.ReLU6()), pixels),
        (nn.Sequential(nn.Conv3DTranspose(2, 3, 2, stride=2)), voxels),
        (nn.Sequential(nn.Conv2DTranspose(2, 3, 2, stride=2)), pixels),
        (nn.Embedding(6, 3, padding_idx=1, sparse=True), sk.to_tensor([4, 1, 4, 0])),
    ]


def tensors():
    """A tensor in each state that is stored in a way of its own, with the array that it equals."""
    rows = sk.from_dense(MATRIX, "csr")
    blocks = np.stack([MATRIX, 2 * MATRIX], axis=-1)
    return {
        "lazy transpose": (rows.T, MATRIX.T),
        "fill": (rows + 1, MATRIX + 1),
        "stored False": (rows.with_values([True, False, True]), MATRIX > 0),
        "duplicates": (sk.sparse_coo_tensor([[2, 0, 2]], [1, 2, 3], (3,)), np.array([2, 0, 4])),
        "hybrid": (sk.to_tensor(blocks).to_sparse_coo(2), blocks),
        "batch": (sk.from_dense(blocks.T * 1j, "csr"), blocks.T * 1j),
        "leaf": (sk.to_tensor(MATRIX, stop_gradient=False), MATRIX),
    }


def step(layer, x, optimizer):
    """Train for one step, and return the parameters as arrays."""
    optimizer.clear_grad()
    layer(x).square().sum().backward()
    optimizer.step()
    return [one.numpy().copy() for one in layer.parameters()]


def write(folder):
    runs = []
    for at, (layer, x) in enumerate(layers()):
        layer(x)  # moves the running statistics
        kind = (sk.optim.Adam, sk.optim.SGD)[at % 2]
        optimizer = kind(0.01, parameters=layer.eval().parameters(), weight_decay=0.1)
        step(layer, x, optimizer)
        saved = pickle.dumps((layer, x, optimizer))
        sk.save(folder / f"layer_{at}.npz", {"layer": layer, "x": x})
        runs.append((saved, layer(x).to_numpy().copy(), step(layer, x, optimizer)))
    (folder / "training.pickle").write_bytes(pickle.dumps(runs))

    # A user's layer may hold a function of ours, which a pickle names by its module.
    owners = {"": sk, "nn.": nn, "nn.functional.": nn.functional, "optim.": sk.optim}
    owners["linalg."] = sk.linalg
    named = {
        prefix + name: getattr(module, name)
        for prefix, module in owners.items()
        for name in module.__all__
        if callable(getattr(module, name))
    }
    named |= {"COOTensor.values": sk.COOTensor.values, "COOTensor.to_dense": sk.COOTensor.to_dense}
    named["DenseTensor.to_sparse_coo"] = sk.DenseTensor.to_sparse_coo
    (folder / "functions.pickle").write_bytes(pickle.dumps(named))
    for name in MATRIX_FILES:
        sk.save(folder / name, sk.from_dense(MATRIX, "csr"))

    states = {name: tensor for name, (tensor, _) in tensors().items()}
    (folder / "tensors.pickle").write_bytes(pickle.dumps(states))
    sk.save(folder / "tensors.npz", states)


def write_torch(folder):
    """Save a module, and a function, as PyTorch's users do."""
    import torch

    layer, x = layers()[1]
    module = sk.torch_module(layer).eval()
    saved = module, module.state_dict(), x, module(x).to_dense().detach(), sk.torch_function(sk.sin)
    torch.save(saved, folder / "module.pt")
