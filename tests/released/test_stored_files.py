"""What users stored with a release opens, whole, in every later one."""

import operator
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sparsekit as sk
from tests.released.samples import MATRIX, MATRIX_FILES, step, tensors

FOLDER = Path(__file__).parent
RELEASES = ["e59dbb3", "e161a4c"]
RUNS = {
    (release, at): run
    for release in RELEASES
    for at, run in enumerate(pickle.loads((FOLDER / release / "training.pickle").read_bytes()))
}


@pytest.mark.parametrize(("release", "at"), RUNS)
def test_pickled_layers_and_optimizers_resume_training(release, at):
    saved, output, parameters = RUNS[release, at]
    layer, x, optimizer = pickle.loads(saved)
    np.testing.assert_allclose(layer(x).to_numpy(), output, rtol=1e-4, atol=1e-6)
    for found, expected in zip(step(layer, x, optimizer), parameters, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("release", "at"), RUNS)
def test_saved_layers_compute_what_they_did(release, at):
    loaded = sk.load(FOLDER / release / f"layer_{at}.npz")
    output = loaded["layer"](loaded["x"]).to_numpy()
    np.testing.assert_allclose(output, RUNS[release, at][1], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("release", RELEASES)
def test_pickled_functions_and_classes_are_todays(release):
    named = pickle.loads((FOLDER / release / "functions.pickle").read_bytes())
    assert len(named) > 170
    assert [name for name, one in named.items() if operator.attrgetter(name)(sk) is not one] == []


def test_a_pickled_function_opens_before_sparsekit_is_imported():
    pickled = b"csparsekit.autograd.tape\nno_grad\n."
    code = f"import pickle; print(pickle.loads({pickled}).__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "no_grad\n"


@pytest.mark.parametrize("name", MATRIX_FILES)
@pytest.mark.parametrize("release", RELEASES)
def test_saved_matrices_load(release, name):
    np.testing.assert_array_equal(sk.load(FOLDER / release / name).to_numpy(), MATRIX, strict=True)


@pytest.mark.parametrize("name", ["tensors.pickle", "tensors.npz"])
def test_tensors_keep_their_cells_and_entries(name):
    path = FOLDER / "e161a4c" / name
    loaded = sk.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())
    for state, (tensor, cells) in tensors().items():
        found = loaded[state]
        np.testing.assert_array_equal(found.to_numpy(), cells, strict=True)
        assert (found.layout, found.stop_gradient) == (tensor.layout, tensor.stop_gradient)
        assert found.is_dense() or found.nnz == tensor.nnz


def test_a_saved_torch_module_computes_what_it_did_and_trains():
    torch = pytest.importorskip("torch")
    saved = torch.load(FOLDER / "e161a4c" / "module.pt", weights_only=False)
    module, state, x, output, sine = saved
    torch.testing.assert_close(module(x).to_dense(), output)
    torch.testing.assert_close(sine(output), output.sin())

    module(x).to_dense().sum().backward()
    torch.optim.SGD(module.parameters(), 0.1).step()
    assert not torch.equal(module(x).to_dense(), output)
    assert set(module.state_dict()) == set(state)
