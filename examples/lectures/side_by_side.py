"""A thousand XOR networks that train at once, for lessons 6 and 7.

Give every weight a leading axis, with one entry per network, and add up the networks' errors. A
weight touches its own network's error alone, so the gradient of the sum holds each network's own
gradient. One backward pass serves them all, and backprop needs no change.
"""

import numpy as np

from tinygrad_edu import Value, nn

PATTERNS = np.array([[0.9, 0.9], [0.1, 0.1], [0.1, 0.9], [0.9, 0.1]])  # P1 to P4
TARGETS = np.array([[0.1], [0.1], [0.9], [0.9]])


class Networks(nn.Module):
    """One 2-`hidden`-1 sigmoid network per seed, with weights uniform in ±`spread`."""

    def __init__(self, seeds, hidden=3, bias=False, spread=0.1):
        self.rngs = [np.random.default_rng(seed) for seed in seeds]

        def draw(*shape):
            return Value([rng.uniform(-spread, spread, shape) for rng in self.rngs])

        self.weights = [draw(hidden, 2), draw(1, hidden)]
        self.biases = [draw(1, hidden), draw(1, 1)] if bias else [0, 0]

    def forward(self, x):
        """From (networks, patterns, 2) to (networks, patterns, 1)."""
        for weight, bias in zip(self.weights, self.biases):
            x = nn.sigmoid(x @ weight.mT + bias)
        return x

    def random_order(self, steps):
        """Each network's own random pattern for each step: (steps, networks, 1)."""
        return np.stack([rng.integers(0, 4, (steps, 1)) for rng in self.rngs], axis=1)

    def misses(self):
        """How far each network is from the target on its worst pattern: (networks,)."""
        return np.abs(self(PATTERNS).data - TARGETS).max(axis=(1, 2))


def train(networks, order, eta=5.0, alpha=0.0, skip_below=0.0):
    """Take a step for each entry of `order`, which holds the indices of the patterns to show.

    `eta` and `alpha` are numbers, or (networks, 1, 1) to give each network its own.
    """
    weights = networks.parameters()
    velocities = [np.zeros(w.shape) for w in weights]
    for shown in order:
        outputs, targets = networks(PATTERNS[shown]), TARGETS[shown]
        for w in weights:
            w.grad = 0
        nn.half_squared_error(outputs, np.broadcast_to(targets, outputs.shape)).backward()
        # The lecture's update. A network that skips this pattern keeps its weights and velocity.
        learning = np.abs(outputs.data - targets).max(axis=1, keepdims=True) >= skip_below
        for w, v in zip(weights, velocities):
            np.copyto(v, alpha * v - eta * w.grad, where=learning)
            w.data += learning * v
    return networks
