"""Waterloo's analysis, part 3: how does a network overfit, and what cures it?

With 121 weights and 20 noisy points, a network can learn the noise. Early stopping keeps the
weights that did best on held-out data. An L2 penalty keeps them small, and so the curve smooth.
Try: ten times the data, or a hundred times the penalty.
"""

import numpy as np
from lesson import panels, report, run

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

POINTS, NOISE = 20, 0.3
CURES = {  # the strength of the penalty, the epochs to wait for a better held-out error, the result
    "no cure": (0, None, "> 0.1"),
    "early stopping": (0, 100, "< 0.05"),
    "L2 penalty": (0.005, None, "< 0.05"),
}


def main(epochs=5000):
    rng = np.random.default_rng(0)
    x, held_x = rng.uniform(-3, 3, (2, POINTS, 1))
    y, held_y = (np.sin(points) + rng.normal(0, NOISE, points.shape) for points in (x, held_x))
    grid = np.linspace(x.min(), x.max(), 200)[:, None]

    figure, (losses, curves) = panels(1, 2)
    curves.plot(x, y, ".", color="0.3")
    curves.plot(grid, np.sin(grid), ":", color="0.3", label="truth")
    for name, (decay, patience, expected) in CURES.items():
        model = nn.MLP([1, 40, 1], rng=0)
        optimizer = optim.Adam(model.parameters(), lr=0.02, weight_decay=decay)
        watching = {"validation": (held_x, held_y), "patience": patience}
        history = tg.fit(model, x, y, nn.mse, optimizer, epochs, batch_size=None, **watching)
        error = nn.mse(model(grid), np.sin(grid)).item()
        report(f"{name}: error against the true curve", error, expected)
        curves.plot(grid, model(grid).data, label=name)
        if name == "no cure":
            below_noise = f"< {NOISE**2:.2g}, the noise"
            report(f"{name}: error on its own data", nn.mse(model(x), y).item(), below_noise)
            history.plot(losses).set(title="with no cure, the two errors part", xscale="log")
    curves.set(title="the fits", xlabel="x", ylabel="y", ylim=(-2.5, 2.5))
    curves.legend()
    return figure


if __name__ == "__main__":
    run(main, __file__)
