"""Does backprop learn XOR the way Minnesota runs it?

A 2-3-1 sigmoid network with no biases starts from weights in ±0.1, and sees one random pattern a
step. The second run adds momentum, and skips a pattern that is already within 0.1 of its target.
Try: other seeds. Success is rare, and 06_xor_cures.py says why.
"""

import numpy as np
from lesson import panels, report, run
from side_by_side import PATTERNS, TARGETS

from tinygrad_edu import nn, optim

PRINTED_WEIGHTS = (
    [[-4.21221, -8.00302], [-3.32035, -6.66567], [-0.13548, -5.89153]],
    [[-12.2988, -2.2086, 5.15553]],
)


def network(rng):
    def small(rng, shape):
        return rng.uniform(-0.1, 0.1, shape)

    return nn.MLP([2, 3, 1], "sigmoid", "sigmoid", bias=False, init=small, rng=rng)


def lecture_run(seed, steps, eta, alpha=0.0, skip_below=0.0):
    """The trained network, and the squared error of each step."""
    rng = np.random.default_rng(seed)
    model = network(rng)
    optimizer = optim.SGD(model.parameters(), lr=eta, momentum=alpha)
    errors = []
    for p in rng.integers(0, 4, steps):
        output = model(PATTERNS[p])
        miss = abs(output.item() - TARGETS[p].item())
        errors.append(miss**2)
        if miss >= skip_below:
            optimizer.zero_grad()
            nn.half_squared_error(output, TARGETS[p]).backward()
            optimizer.step()
    return model, errors


def main():
    standard, standard_errors = lecture_run(seed=0, steps=1500, eta=5)
    expected = [0.5238130025, 0.1669255166, 0.8304907702, 0.8394838629]
    report("standard, seed 0", standard(PATTERNS).data, expected, ".10f")
    lucky, lucky_errors = lecture_run(seed=223, steps=1300, eta=2, alpha=0.9, skip_below=0.1)
    expected = [0.1385297951, 0.1621094762, 0.8194572498, 0.8056378838]
    report("momentum with skipping, seed 223", lucky(PATTERNS).data, expected, ".10f")

    # The lecture offers these weights as a success, but two of their outputs sit at 0.5.
    printed = network(rng=0)
    printed.layers[0].weight.data, printed.layers[1].weight.data = PRINTED_WEIGHTS
    expected = [0.505536, 0.172073, 0.503818, 0.820374]
    report("the lecture's weights", printed(PATTERNS).data, expected, ".5f")
    report("their mean squared error", nn.mse(printed(PATTERNS), TARGETS).item(), 0.0832385, ".6f")

    figure, axes = panels(1, 2, sharey=True)
    for ax, errors in zip(axes, (standard_errors, lucky_errors)):
        ax.plot(errors, ".", markersize=2)
        ax.set_xlabel("step")
    axes[0].set(title="standard: one pattern is never learned", ylabel="squared error of the step")
    axes[1].set(title="momentum with skipping: a rare success")
    return figure


if __name__ == "__main__":
    run(main, __file__)
