"""What does it take to add an op and a layer of your own?

An op is a forward function and one rule per input. A layer is a class with a `forward`.
Here is the "snake", x + sin(a x)**2 / a (Ziyin, Hartwig and Ueda), whose frequency `a` is learned.
"""

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import Value, nn

# g is the gradient from above and y the output. The engine sums a's gradient over the batch.
snake = tg.Op(
    "snake",
    lambda x, a: x + np.sin(a * x) ** 2 / a,
    lambda g, y, x, a: g * (1 + np.sin(2 * a * x)),
    lambda g, y, x, a: g * (x * np.sin(2 * a * x) - (y - x)) / a,
)


class Snake(nn.Module):
    def __init__(self, features):
        self.frequency = Value(np.linspace(1, 3, features))  # a leaf in an attribute is a parameter

    def forward(self, x):
        return snake(x, self.frequency)


def network():
    rng = np.random.default_rng(0)
    return nn.Sequential(nn.Linear(1, 8, rng=rng), Snake(8), nn.Linear(8, 1, rng=rng))


def data():
    """A wave on a slope."""
    x = np.linspace(-3, 3, 100)[:, None]
    return x, x / 2 + np.sin(3 * x)


def check(model):
    """Compare the rules with finite differences: the op's to second order, then the model's."""
    x, y = data()
    return (
        tg.gradcheck(snake, np.array([[0.3, -1.2], [2.0, 0.7]]), np.array([0.5, 2.0]), order=2),
        tg.gradcheck(lambda: nn.mse(model(x), y), wrt=model),
    )


def train(model):
    return tg.fit(model, *data(), epochs=1000, batch_size=None).loss[-1]


if __name__ == "__main__":
    model = network()
    print(model)
    print("The op's and the model's gradients:", *(report.verdict for report in check(model)))
    print(f"Mean squared error: {train(model):.2g} (expected below 0.01; a straight line has 0.5)")
