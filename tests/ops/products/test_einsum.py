import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsekit as sk
from tests.gradients.numeric import check_gradients, generic, with_generic_values
from tests.memory import peak_bytes, scattered
from tests.strategies import assert_matches, dense_arrays, seeds, sparse_with_dense

DTYPES = ["float64"]


def problem(data, dtypes=DTYPES):
    """Each operand's labels, the output's, and the operands beside their dense arrays."""
    lengths = {label: data.draw(st.sampled_from([2, 3, 2, 3, 1, 0])) for label in "ijkL"}
    texts = data.draw(st.lists(st.text("ijkL", min_size=1, max_size=3), min_size=1, max_size=4))
    sparse_at = data.draw(st.integers(0, len(texts) - 1))
    pairs = []
    for at, text in enumerate(texts):
        narrow = data.draw(st.sampled_from(["", "", "i"]))
        shape = [1 if label == narrow else lengths[label] for label in text]
        if at == sparse_at or not data.draw(st.integers(0, 2)):
            pairs.append(data.draw(sparse_with_dense(shape, dtypes)))
        else:
            pairs.append([data.draw(dense_arrays(shape, dtypes))] * 2)
    output = data.draw(st.lists(st.sampled_from(sorted("".join(texts))), unique=True))
    return texts, data.draw(st.sampled_from(["->" + "".join(output), ""])), pairs


@settings(max_examples=120)
@given(st.data())
def test_any_formula_matches_numpy_with_one_type_in_any_order(both_paths, data):
    texts, output, pairs = problem(data)
    ours, theirs = zip(*pairs, strict=True)
    formula = ",".join(texts) + output
    result = sk.einsum(formula, *ours)
    assert_matches(result, np.einsum(formula, *theirs))
    order = data.draw(st.permutations(range(len(texts))))
    other = sk.einsum(",".join(texts[at] for at in order) + output, *(ours[at] for at in order))
    assert type(other) is type(result)
    assert_matches(other, np.einsum(formula, *theirs))


@given(st.data(), seeds)
def test_any_formula_has_gradients(data, seed):
    (texts, output, pairs), rng = problem(data), np.random.default_rng(seed)
    assert_gradients(",".join(texts) + output, rng, float, *(x for x, _ in pairs))


def assert_gradients(formula, rng, dtype, *operands):
    def contract(*operands):
        return np.einsum(formula, *operands)

    operands = [
        generic(rng, x.shape, dtype)
        if type(x) is np.ndarray
        else with_generic_values(rng, x, dtype)
        for x in operands
    ]
    check_gradients(rng, contract, contract, *operands)


@pytest.mark.parametrize(
    ("formula", "kinds", "is_sparse"),
    [
        ("ijk,ir,kr->jr", "sdd", False),
        ("ijk,jr,ks->sir", "sdd", False),
        ("ijk,j,k->i", "sdd", False),
        ("ijk,j->ki", "sd", False),
        ("ijk,ir,jr,kr->ijk", "sddd", True),
        ("ijk,ir,jr,kr->", "sddd", False),
        ("ij,jr->irj", "sd", True),
        ("ijk,j,kr->ir", "ssd", False),
        ("ij,ik,kj->ij", "sss", True),
        ("ij,jk,k->i", "sss", True),
    ],
)
def test_common_contractions_in_every_order(both_paths, formula, kinds, is_sparse):
    (*texts, output), rng = formula.replace("->", ",").split(","), np.random.default_rng(0)
    lengths = {"i": 14, "j": 9, "k": 5, "r": 11, "s": 2}
    arrays = [rng.integers(-1, 2, [lengths[label] for label in text]) * 1.0 for text in texts]
    ours = [sk.from_dense(x) if kind == "s" else x for x, kind in zip(arrays, kinds, strict=True)]
    for pairs in itertools.permutations(zip(texts, ours, strict=True)):
        result = sk.einsum(
            f"{','.join(text for text, _ in pairs)}->{output}", *(x for _, x in pairs)
        )
        assert_matches(result, np.einsum(formula, *arrays))
        assert type(result) is (sk.COOTensor if is_sparse else np.ndarray)
    assert_gradients(formula, rng, complex if formula == "ijk,ir,kr->jr" else float, *ours)


@pytest.mark.parametrize(
    "formula",
    [
        "jr,kr,ijk->ir",
        "j,k,ijk->i",
        "ir,jr,kr,ijk->ijk",
        "ir,jr,ij->ij",
        "ij,jk,kr->ir",
        "ijk,ilm->",
    ],
)
@pytest.mark.real_thresholds
def test_memory_follows_the_entries_and_the_result(formula):
    n, texts = 20_000, formula.partition("->")[0].split(",")
    operands = [
        np.ones((n, 4)[: len(text)])
        if "r" in text or len(text) == 1
        else scattered((n,) * len(text), n, 0)
        for text in texts
    ]
    sk.einsum(formula, *operands)
    assert peak_bytes(lambda: sk.einsum(formula, *operands)) < 250 * n


def test_a_hub_is_never_squared():
    n = 50_000
    star = sk.sparse_coo_tensor([np.zeros(n, int), np.arange(n)], 1.0, (n, n))
    star = star + star.T
    assert sk.einsum("ij,jk,k->", star, star, np.ones(n)) == (n + 1) ** 2 + n - 1
    assert sk.einsum("ij,jk,ki->", star, star, star).item() == 8 + 6 * (n - 1)


def test_a_hub_in_a_wide_matrix_is_seen():
    n, count = 100_000, 4000
    a = sk.sparse_coo_tensor([np.arange(count), np.zeros(count, int)], 1.0, (n, n))
    assert sk.einsum("ij,kj,k->i", a, a, np.ones(n)).sum() == count**2
    assert peak_bytes(lambda: sk.einsum("ij,kj,k->i", a, a, np.ones(n))) < 50 * n


def test_a_long_chain_and_other_fills():
    cells = np.array([[1, 0], [1, 1]])
    formula = ",".join(map("".join, itertools.pairwise("abcdefghijklm")))
    result = sk.einsum(formula, *[sk.from_dense(cells), cells] * 6)
    assert_matches(result, np.linalg.matrix_power(cells, 12))
    x = sk.from_dense(cells) + 1
    assert_matches(sk.einsum("ij,ij->i", x, x), ((cells + 1) ** 2).sum(1))
    with pytest.raises(ValueError, match="with_fill"):
        sk.einsum("ij,jk", x, cells)


@pytest.mark.parametrize("subscripts", ["...j,...j", "i...,...->...i", "...ij, jk -> ...ik"])
@pytest.mark.parametrize("dtype", ["bool", "int8"])
def test_an_ellipsis_broadcasts_and_sums_keep_their_dtype(subscripts, dtype):
    a = (np.arange(27).reshape(3, 3, 3) % 4 * 40).astype(dtype)
    assert_matches(np.einsum(subscripts, sk.from_dense(a), a[1]), np.einsum(subscripts, a, a[1]))


@pytest.mark.parametrize("output", [[], [[0]], [[1, 0]], [[..., 1]]])
def test_subscripts_may_be_lists(output):
    a, v = np.array([[1.0, 0, 2], [0, 3, 0]]), np.arange(3.0)
    found = np.einsum(sk.from_dense(a), [0, 1], v, [1], *output)
    assert_matches(found, np.einsum(a, [0, 1], v, [1], *output))


def test_sparse_factors_stay_sparse():
    x = sk.sparse_coo_tensor([[7], [8]], [3.0], (10**9, 10**9))
    assert np.einsum("ij,kj->ki", x, x).values().tolist() == [9]
    assert np.einsum("ij,ij", x, x) == 9


def test_a_gradient_flows():
    x = sk.from_dense([[0.0, 2.0]])
    w = sk.to_tensor([1.0, 1.0], stop_gradient=False)
    np.einsum("ij,j->", x, w).backward()
    assert_matches(w.grad, np.array([0.0, 2.0]))


@pytest.mark.parametrize(
    ("subscripts", "cause"),
    [
        ("ij", "1 operands, not 2"),
        ("i,ij", "do not fit 2 axes"),
        ("ij,ji", "lengths of 'j'"),
        ("ii,jk", "lengths of 'i'"),
        ("ij,ij->k", "output"),
        ("ij,ij->ii", "output"),
        ("...j,ij->i", "do not fit"),
        ("i1,ij", "letters"),
    ],
)
def test_bad_subscripts(subscripts, cause):
    with pytest.raises(ValueError, match=f"einsum: .*{cause}"):
        np.einsum(subscripts, sk.zeros((2, 3)), sk.zeros((2, 3)))
