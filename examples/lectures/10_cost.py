"""Waterloo's analysis, part 1: is the cost of a gradient linear in the number of weights?

The other way to a gradient is by finite differences: nudge one weight, and see how the error moves.
That takes a forward pass for every weight, where backprop takes one pass each way for them all.
Try: make the network deeper instead of wider.
"""

import timeit

import numpy as np
from lesson import panels, report, run

import tinygrad_edu as tg
from tinygrad_edu import nn

NUDGE = 1e-7
PATIENCE = 3000  # with more weights than this, finite differences are too slow to wait for


def problem(width):
    """A network, and the function that gives its error on a batch."""
    model = nn.MLP([width, width, width], rng=0)
    x = np.random.default_rng(0).normal(size=(128, width))
    return model, lambda: nn.mse(model(x), x)


def by_backprop(model, error):
    model.zero_grad()
    error().backward()
    return [p.grad for p in model.parameters()]


def by_differences(model, error):
    gradients = [np.zeros(p.shape) for p in model.parameters()]
    with tg.no_grad():
        before = error().item()
        for p, gradient in zip(model.parameters(), gradients):
            for i in np.ndindex(p.shape):
                weight = p.data[i]
                p.data[i] = weight + NUDGE
                gradient[i] = (error().item() - before) / NUDGE
                p.data[i] = weight
    return gradients


def seconds(method, width, repeats):
    model, error = problem(width)
    return min(timeit.repeat(lambda: method(model, error), number=1, repeat=repeats))


def power(weights, times):
    """k in time = weights**k, from the largest networks. In small ones, Python's overhead rules."""
    return np.polyfit(np.log(weights[-3:]), np.log(times[-3:]), 1)[0]


def main(widths=(4, 8, 16, 32, 64, 128, 256, 512, 1024)):
    pairs = zip(by_backprop(*problem(4)), by_differences(*problem(4)))
    report("the two gradients differ by", max(abs(a - b).max() for a, b in pairs), "< 1e-6")

    weights = [sum(p.size for p in problem(width)[0].parameters()) for width in widths]
    few = [count for count in weights if count <= PATIENCE]
    backprop = [seconds(by_backprop, width, repeats=9) for width in widths]
    differences = [seconds(by_differences, width, repeats=3) for width in widths[: len(few)]]
    forward = [seconds(lambda model, error: error(), width, repeats=9) for width in widths]
    estimate = np.multiply(forward, weights)

    for name, times, expected in (("backprop", backprop, 1), ("a pass per weight", estimate, 2)):
        found = power(weights, times)
        report(f"{name}: time grows as weights to the power", found, f"about {expected}", ".1f")
    report("a gradient costs, in forward passes", backprop[-1] / forward[-1], "about 3", ".1f")
    slower = differences[-1] / backprop[len(few) - 1]
    report(f"with {few[-1]} weights, differences are slower by", slower, "> 100", ".0f")

    figure, ax = panels(1, 1, size=(6, 3.6))
    ax.loglog(weights, estimate, "C1:", label="a forward pass per weight")
    ax.loglog(few, differences, "C1o", label="finite differences")
    ax.loglog(weights, backprop, "C0o-", label="backprop")
    ax.set(title="the cost of one gradient", xlabel="weights", ylabel="seconds")
    ax.legend()
    return figure


if __name__ == "__main__":
    run(main, __file__)
