"""What the comparison runs on: the user's files, and generated stand-ins."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse

import sparsekit as sk
from asv_benchmarks import matrices
from sparsekit.io.files import FORMATS

TENSOR_SUFFIXES = (".tns", ".tns.gz")


@dataclass
class Inputs:
    """SciPy arrays by name."""

    matrices: dict = field(default_factory=dict)  # patterns, with random values
    counts: dict = field(default_factory=dict)  # the files that hold counts, with their own values
    tensors: dict = field(default_factory=dict)

    def read(self, path):
        """Add a file, or the files of a folder."""
        if path.is_dir():
            suffixes = (*FORMATS, *TENSOR_SUFFIXES)
            found = sorted(each for each in path.iterdir() if each.name.lower().endswith(suffixes))
            if not found:
                raise ValueError(f"{path} has no file that ends in one of {', '.join(suffixes)}")
            for each in found:
                self.read(each)
        elif path.name.lower().endswith(TENSOR_SUFFIXES):
            self.tensors[_name(path, self.tensors)] = _read_tensor(path)
        else:
            matrix, name = sk.load(path).to_sparse_csr().to_scipy(), _name(path, self.matrices)
            if not matrix.nnz:
                raise ValueError(f"{path} has no entries")
            self.matrices[name] = matrices.with_random_values(matrix)
            if matrix.dtype.kind in "iu" and matrix.data.min() >= 0:
                self.counts[name] = matrix

    def generate_matrices(self, entries):
        self.matrices |= {name: kind(entries) for name, kind in matrices.KINDS.items()}

    def generate_tensor(self, entries):
        self.tensors["relations"] = matrices.relations(entries)


def _name(path, taken):
    name = path.name.partition(".")[0]
    return str(path) if name in taken else name


def _read_tensor(path):
    """A FROSTT file: on each line, indices that count from 1, and a value."""
    try:
        coords = np.loadtxt(path, ndmin=2)[:, :-1].T.astype(np.int64) - 1
        if len(coords) != 3:
            raise ValueError(f"the tensor must have three axes, not {len(coords)}")
        values, shape = matrices.dense(coords.shape[1]), tuple(coords.max(axis=1) + 1)
        tensor = scipy.sparse.coo_array((values, tuple(coords)), shape)
    except (EOFError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
    tensor.sum_duplicates()
    return tensor
