"""Why were deep sigmoid networks so hard to train?

On its way back, a delta is multiplied by a weight matrix and a slope at every layer. The sigmoid's
slope is 1/4 at most, so next to nothing reaches the first layers. Tanh's slope is 1 at the origin,
and relu's is 1 wherever the unit is on. Try: relu with Glorot's weights, and 30 layers.
"""

import numpy as np
from lesson import panels, report, run

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

DEPTH, WIDTH = 10, 32
X = np.random.default_rng(0).normal(size=(128, 2))
Y = np.sign(X[:, :1] * X[:, 1:])  # XOR of the signs. Guessing 0 has a mean squared error of 1.


def he(rng, shape):
    """Relu switches half the units off, so its weights need twice the variance."""
    return rng.normal(0, np.sqrt(2 / shape[1]), shape)


def shrinkage(model):
    """The factor by which a hidden layer scales the deltas, on average."""
    first, *_, last, _ = (np.linalg.norm(layer.delta) for layer in tg.delta_rule(model, X, Y))
    return (first / last) ** (1 / (DEPTH - 1))


def main(epochs=100):
    sizes = [2, *DEPTH * [WIDTH], 1]
    models = {  # each with the factor, the illness and the final error to expect
        "sigmoid": (nn.MLP(sizes, "sigmoid", rng=0), "about 1/4", "Vanishing gradients", "about 1"),
        "tanh": (nn.MLP(sizes, "tanh", rng=0), "about 1", "nothing", "< 0.3"),
        "relu": (nn.MLP(sizes, "relu", init=he, rng=0), "about 1", "nothing", "< 0.3"),
    }
    figure, (left, right) = panels(1, 2)
    for name, (model, factor, illness, error) in models.items():
        report(f"{name}: each layer scales the deltas by", shrinkage(model), factor, ".2f")
        nn.mse(model(X), Y).backward()
        tg.plot_gradients(model, left, label=name)

        optimizer = optim.SGD(model.parameters(), lr=0.01)
        with tg.watch(model) as record:
            history = tg.fit(model, X, Y, optimizer=optimizer, epochs=epochs, rng=0)
        found = ", ".join(finding.partition(":")[0] for finding in record.findings)
        report(f"{name}: tg.watch finds", found or "nothing", illness)
        report(f"{name}: error after training", history.loss[-1], error, ".2f")
        history.plot(right)
    left.set_title("the gradient before training")
    right.set_title("training")
    right.legend(models)
    return figure


if __name__ == "__main__":
    run(main, __file__)
