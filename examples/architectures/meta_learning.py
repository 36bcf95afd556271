"""Can a net learn where to start, so that one step on ten points fits a sine wave it never saw?

This is MAML (Finn, Abbeel and Levine, 2017). Its loss is the error *after* a step of gradient
descent, so its gradient runs through that step's gradient. The net that it is compared with trains
on the same waves with no such step, and can only learn their average.
"""

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

INNER_RATE = 0.01


def wave(rng):
    """Ten points to learn from and fifty to be tested on, of a random amplitude and phase."""
    x = rng.uniform(-5, 5, (60, 1))
    y = rng.uniform(0.1, 5) * np.sin(x + rng.uniform(0, np.pi))
    return (x[:10], y[:10]), (x[10:], y[10:])


def error_after(steps, net, examples, test):
    """The test error of weights that start as the net's, and take `steps` on the examples."""

    def error(weights, x, y):
        return nn.mse(nn.functional_call(net, weights, x), y)

    weights = dict(net.named_parameters())
    for _ in range(steps):
        grads = tg.grad(error)(weights, *examples)
        weights = {name: w - INNER_RATE * grads[name] for name, w in weights.items()}
    return error(weights, *test)


def train(inner_steps, updates=2000, seed=0):
    rng = np.random.default_rng(seed)
    net = nn.MLP([1, 40, 40, 1], rng=rng)
    optimizer = optim.Adam(net.parameters())
    for i in range(updates):
        optimizer.lr = 0.01 * (1 - i / updates)
        optimizer.zero_grad()
        sum(error_after(inner_steps, net, *wave(rng)) for _ in range(4)).backward()
        optimizer.step()
    return net


def error_on_new_waves(net, steps):
    rng = np.random.default_rng(1000)
    return np.mean([error_after(steps, net, *wave(rng)).item() for _ in range(100)])


if __name__ == "__main__":
    print("mean squared error   before   after one step")
    for name, net in {"plain training": train(0), "MAML": train(1)}.items():
        print(f"{name:18} {error_on_new_waves(net, 0):8.2f} {error_on_new_waves(net, 1):16.2f}")
    print("Expected: after the step, MAML has less than half the error of plain training.")
