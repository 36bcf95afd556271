"""What do the five activation functions look like, and how steep is each?

Backprop multiplies by a unit's slope, so a unit learns where it is steep and not where it is flat.
Try: put np.sin, with the slope np.cos, in the place of the identity.
"""

import numpy as np
from lesson import panels, report, run

from tinygrad_edu import Value, nn

ACTIVATIONS = {  # each with the slope that calculus gives
    "threshold": (nn.threshold, np.zeros_like),
    "sigmoid": (nn.sigmoid, lambda x: np.exp(-x) / (1 + np.exp(-x)) ** 2),
    "Gaussian": (nn.Gaussian(mu=0, sigma=1), lambda x: -x * np.exp(-(x**2) / 2)),
    "tanh": (nn.tanh, lambda x: 1 / np.cosh(x) ** 2),
    "identity": (nn.identity, np.ones_like),
}


def values_and_slopes(g, points):
    x = Value(points)
    y = g(x)
    y.sum().backward()  # each y depends on its own x alone, so this leaves dy/dx at every point
    return y.data, x.grad


def main():
    x = np.linspace(-3, 3, 601)
    curves = {}
    for name, (g, by_calculus) in ACTIVATIONS.items():
        _, slope = curves[name] = values_and_slopes(g, x)
        report(f"{name}: autograd's slope is off by", abs(slope - by_calculus(x)).max(), "< 1e-12")

    # Minnesota's logistic function. Its slope follows from its output, with no second exp.
    f, slope = curves["f(x) = σ(x − 0.5)"] = values_and_slopes(lambda x: nn.sigmoid(x - 0.5), x)
    report("f' differs from f(1 - f) by", abs(slope - f * (1 - f)).max(), "< 1e-12")

    # Make it steeper, and the chain rule brings the steepness out in front.
    f2, slope = values_and_slopes(lambda x: nn.sigmoid(100 * (x - 0.5)), 0.51)
    report("the steep f2: f2' / (f2 (1 - f2))", slope / (f2 * (1 - f2)), 100)

    figure, axes = panels(2, 3, size=(10, 5.6), sharex=True)
    for ax, (name, (y, slope)) in zip(axes.flat, curves.items()):
        ax.plot(x, y, label="activation")
        ax.plot(x, slope, "--", label="slope, from autograd")
        ax.set_title(name)
        ax.grid(alpha=0.3)
    axes[1, 1].legend(loc="lower right")
    figure.supxlabel("net input x", size="medium")
    return figure


if __name__ == "__main__":
    run(main, __file__)
