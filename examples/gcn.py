"""Classify the nodes of a graph with the two-layer network of Kipf and Welling (2017).

The folder holds adjacency.mtx.gz, features.mtx.gz, labels.txt, and the node numbers of each part of
the split in train.txt, val.txt and test.txt. Every setting is the paper's.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import trange

import sparsekit as sk
from sparsekit.nn import functional as F

HIDDEN = 16
DROPOUT = 0.5
LEARNING_RATE = 0.01
WEIGHT_DECAY = 5e-4  # of the first layer only
EPOCHS = 200
PATIENCE = 10


class Graph(NamedTuple):
    adjacency: sk.CSRTensor
    features: sk.CSRTensor
    labels: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


def prepared(adjacency, features, labels, train, val, test):
    """Add self-loops, scale the links by both ends' degrees, and make each feature row sum to 1."""
    looped = adjacency.to_sparse_csr().astype("float64") + sk.eye(len(labels))
    scale = np.sum(looped, 1) ** -0.5
    features = features.to_sparse_csr().astype("float64")
    matrices = looped * scale[:, None] * scale, features / np.sum(features, 1)[:, None]
    return Graph(*(one.astype("float32") for one in matrices), labels, train, val, test)


def read(folder):
    matrices = (sk.load(Path(folder, f"{name}.mtx.gz")) for name in Graph._fields[:2])
    lists = (np.loadtxt(Path(folder, f"{name}.txt"), int, ndmin=1) for name in Graph._fields[2:])
    return prepared(*matrices, *lists)


def generate(nodes=2800, words=1400, classes=7):
    """Return a random citation graph, whose links and words mostly follow the papers' classes."""
    rng = np.random.default_rng(0)

    def choices(each, among, loyalty):
        rows = np.repeat(np.arange(nodes), each)
        shifts = np.where(rng.random(len(rows)) < loyalty, 0, rng.integers(classes, size=len(rows)))
        cols = rng.integers(among // classes, size=len(rows)) * classes + (rows + shifts) % classes
        return sk.sparse_coo_tensor([rows, cols], np.ones(len(rows), bool), (nodes, among))

    links, features = choices(2, nodes, 0.75), choices(18, words, 0.3)
    split = np.split(np.arange(nodes), [20 * classes, nodes // 2])
    return prepared(links + links.T, features, np.arange(nodes) % classes, *split)


class GCN(sk.nn.Layer):
    def __init__(self, features, classes):
        self.first = sk.nn.Linear(features, HIDDEN, bias_attr=False)
        self.second = sk.nn.Linear(HIDDEN, classes, bias_attr=False)
        self.dropout = sk.nn.Dropout(DROPOUT)

    def forward(self, adjacency, features):
        hidden = F.relu(adjacency @ self.first(self.dropout(features)))
        return adjacency @ self.second(self.dropout(hidden))


class Trainer:
    def __init__(self, graph):
        self.graph = graph
        self.model = model = GCN(graph.features.shape[1], graph.labels.max() + 1)
        self.optimizers = [
            sk.optim.Adam(LEARNING_RATE, parameters=layer.parameters(), weight_decay=decay)
            for layer, decay in [(model.first, WEIGHT_DECAY), (model.second, 0)]
        ]

    def epoch(self):
        graph = self.graph
        scores = self.model(graph.adjacency, graph.features)
        F.cross_entropy(scores[graph.train], graph.labels[graph.train]).backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.clear_grad()

    @sk.no_grad()
    def evaluate(self, nodes):
        """Return the loss, weight decay included, and the accuracy on these nodes."""
        scores = self.model.eval()(self.graph.adjacency, self.graph.features).numpy()[nodes]
        self.model.train()
        labels = self.graph.labels[nodes]
        penalty = WEIGHT_DECAY / 2 * np.square(self.model.first.weight.numpy()).sum()
        return F.cross_entropy(scores, labels) + penalty, np.mean(scores.argmax(1) == labels)


def run(graph, seed):
    """Train until the validation loss exceeds its recent mean, and return the test accuracy."""
    sk.seed(seed)
    trainer, losses = Trainer(graph), []
    for _ in (bar := trange(EPOCHS, unit="epoch", disable=None)):
        trainer.epoch()
        loss, accuracy = trainer.evaluate(graph.val)
        bar.set_postfix_str(f"validation loss {loss:.3f}, accuracy {accuracy:.1%}", refresh=False)
        if len(losses) > PATIENCE and loss > np.mean(losses[-PATIENCE:]):
            break
        losses.append(loss)
    return trainer.evaluate(graph.test)[1]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="Cora's files (default: a random graph)")
    parser.add_argument("--seeds", type=int, default=10, help="how many runs (default: 10)")
    options = parser.parse_args(arguments)
    if options.seeds < 1:
        parser.error(f"--seeds must be 1 or more, not {options.seeds}")
    try:
        graph = read(options.folder) if options.folder else generate()
    except (OSError, ValueError) as error:
        parser.error(str(error))

    accuracies = []
    for seed in range(options.seeds):
        accuracies.append(run(graph, seed))
        print(f"seed {seed}: test accuracy {accuracies[-1]:.1%}")
    print(f"mean test accuracy {np.mean(accuracies):.1%} (deviation {np.std(accuracies):.1%})")


if __name__ == "__main__":
    main()
