"""Why does a network need hidden layers, and why must they be non-linear?

Linear layers multiply out to one matrix, so stacking them gains nothing. And one layer with a
monotone activation draws a straight boundary, which cannot part XOR's two classes.
Try: the targets of AND (0, 0, 0, 1), or the seed 0, from which the Gaussian unit gets stuck.
"""

import numpy as np
from lesson import panels, report, run

import tinygrad_edu as tg
from tinygrad_edu import nn

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
XOR = np.array([[0], [1], [1], [0]])


def distance_from_one_matrix(activation):
    """How far three layers are from the product of their weight matrices."""
    model = nn.MLP([2, 5, 4, 3], activation, bias=False, rng=0)
    w0, w1, w2 = (layer.weight.data for layer in model.layers)
    x = np.random.default_rng(0).normal(size=(100, 2))
    return abs(model(x).data - x @ (w2 @ w1 @ w0).T).max()


def main():
    linear, squashed = map(distance_from_one_matrix, ("identity", "tanh"))
    report("linear layers differ from one matrix by", linear, "< 1e-12")
    report("with tanh between them, by", squashed, "> 0.1")

    # Whatever the weights, in(01) + in(10) = in(00) + in(11). XOR needs both net inputs on the left
    # to be above a monotone unit's threshold, and both on the right below it. So no unit can do it.
    rng = np.random.default_rng(0)
    outputs = nn.sigmoid(X @ rng.normal(size=(2, 100_000)) + rng.normal(size=100_000))
    patterns_right = np.sum((outputs > 0.5) == XOR, axis=0)
    report("patterns right, best of 100,000 sigmoid units", patterns_right.max(), 3)

    models = {  # each with the mean squared error that it can reach
        "one sigmoid unit": (nn.MLP([2, 1], output="sigmoid", rng=1), 0.25),
        "one Gaussian unit": (nn.MLP([2, 1], output="gaussian", rng=1), "< 0.01"),  # not monotone
        "a hidden layer of tanh": (nn.MLP([2, 3, 1], "tanh", "sigmoid", rng=1), "< 0.01"),
    }
    figure, axes = panels(1, 3, size=(10, 4))
    for ax, (name, (model, expected)) in zip(axes, models.items()):
        tg.fit(model, X, XOR, epochs=400)
        error = nn.mse(model(X), XOR).item()
        report(f"error after training {name}", error, expected)
        tg.plot_boundary(model, X, XOR, ax).set_title(f"{name}\nerror {error:.3f}")
    return figure


if __name__ == "__main__":
    run(main, __file__)
