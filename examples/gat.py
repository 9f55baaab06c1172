"""A graph attention network inside PyTorch, with all heads of an edge on one sparse pattern.

python examples/gat.py [CORA_FOLDER]

It needs PyTorch. The data are those of gcn.py.
"""

import sys

import numpy as np

import sparsekit as sk
from sparsekit.nn import functional


class Attention(sk.nn.Layer):
    """Each node takes a weighted mean of its neighbours' features, once for each head."""

    def __init__(self, heads, width):
        rng = np.random.default_rng(0)
        start = (
            rng.uniform(-1, 1, (2, heads, width)).astype("float32") * (6 / (heads + width)) ** 0.5
        )
        self.own, self.other = (sk.to_tensor(one, stop_gradient=False) for one in start)

    def forward(self, edges, x):
        """Attend over the neighbours in ``edges``, a sparse matrix of ones."""
        x = x.reshape(-1, *self.own.shape)
        scores = sk.einsum("ij,ihd,hd->ijh", edges, x, self.own)
        scores += sk.einsum("ij,jhd,hd->ijh", edges, x, self.other)
        weights = functional.softmax(functional.leaky_relu(scores, 0.2), axis=1)
        weights = functional.dropout(weights, 0.6, training=self.training)
        return sk.einsum("ijh,jhd->ihd", weights, x).reshape(x.shape[0], -1)


def network(features, classes, heads=8, width=8):
    """Build a PyTorch model of two attention layers."""
    import torch

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            linear = sk.nn.Linear(features, heads * width, bias_attr=False)
            self.encode = sk.torch_module(sk.nn.Sequential(sk.nn.Dropout(0.6), linear))
            self.classify = torch.nn.Linear(heads * width, classes, bias=False)
            self.first = sk.torch_module(Attention(heads, width))
            self.second = sk.torch_module(Attention(1, classes))

        def forward(self, edges, x):
            x = torch.nn.functional.elu(self.first(edges, self.encode(x)))
            x = torch.nn.functional.dropout(x, 0.6, self.training)
            return self.second(edges, self.classify(x))

    return Network()


def trainer(model, edges, features, graph):
    """Return a function that trains for one epoch, and one that gives the test accuracy."""
    import torch

    optimizer = torch.optim.Adam(model.parameters(), 0.005, weight_decay=5e-4)
    labels = torch.from_numpy(graph.labels)

    def epoch():
        scores = model.train()(edges, features)
        torch.nn.functional.cross_entropy(scores[graph.train], labels[graph.train]).backward()
        optimizer.step()
        optimizer.zero_grad()

    def accuracy():
        return float((model.eval()(edges, features).argmax(1) == labels)[graph.test].float().mean())

    return epoch, accuracy


def run(graph, epochs=200):
    """Train the network on a graph, and return its test accuracy."""
    sk.seed(0)
    model = network(graph.features.shape[1], graph.labels.max() + 1)
    epoch, accuracy = trainer(
        model, graph.adjacency.with_values(np.float32(1)), graph.features, graph
    )
    for _ in range(epochs):
        epoch()
    return accuracy()


if __name__ == "__main__":
    import gcn

    print(f"test accuracy {run(gcn.read(sys.argv[1]) if sys.argv[1:] else gcn.generate()):.1%}")
