"""What can three tanh units fit, and what part does each unit play?

The network is 1-3-1 with an identity output, so its curve is a sum of three scaled steps. Smooth
functions are easy; a corner or a jump is not. Its ten weights stand in one vector here, so that
SciPy's optimizer can use our gradient too. Try: np.sin(6 * x), and then more units.
"""

import numpy as np
from lesson import panels, report, run
from scipy.optimize import minimize

import tinygrad_edu as tg
from tinygrad_edu import Value, optim

UNITS = 3
X = np.linspace(-1, 1, 50)
TARGETS = {"x²": X**2, "sin x": np.sin(X), "|x|": abs(X), "step": np.heaviside(X, 1)}
Y = np.array(list(TARGETS.values()))
TYPICAL = {  # the median RMS error on each target
    "gradient descent": [0.016, 0.0028, 0.028, 0.13],
    "Adam": [0.0041, 0.0012, 0.026, 0.041],
    "L-BFGS": [0.00015, 0.00026, 0.017, 2e-7],
}


def parts(w, x):
    """What each unit adds to the output, (..., units, points), for weights (..., 3 * units + 1)."""
    slopes, offsets, heights = (w[..., i * UNITS : (i + 1) * UNITS, None] for i in range(3))
    return heights * np.tanh(slopes * x + offsets)


def predict(w, x):
    return parts(w, x).sum(axis=-2) + w[..., -1:]


def mse(w, y):
    return np.mean((predict(w, X) - y) ** 2, axis=-1)


def descend(starts, method, lr, steps):
    """Weights (targets, starts, 10). All train at once; side_by_side.py says why that works."""
    w, y = Value([starts] * len(Y)), Y[:, None]
    optimizer = method([w], lr)
    backprop = tg.compile(lambda: mse(w, y).sum())
    for _ in range(steps):
        optimizer.zero_grad()
        backprop()
        optimizer.step()
    return w.data


def lbfgs(start, y, steps):
    """A method that also learns the error's curvature from the gradients that it sees."""
    options = {"maxiter": steps, "ftol": 0, "gtol": 1e-12}
    return minimize(tg.value_and_grad(mse), start, (y,), "L-BFGS-B", jac=True, options=options).x


def main(seeds=range(5), steps=5000):
    starts = np.array([np.random.default_rng(seed).normal(size=3 * UNITS + 1) for seed in seeds])
    fits = {
        "gradient descent": descend(starts, optim.SGD, 0.1, steps),
        "Adam": descend(starts, optim.Adam, 0.05, steps),
        "L-BFGS": np.array([[lbfgs(start, y, steps // 10) for start in starts] for y in Y]),
    }
    print(f"Median RMS error over {len(seeds)} seeds, on {', '.join(TARGETS)}.")
    print("Expect the same size, and not the same digits: they vary from seed to seed.")
    for method, w in fits.items():
        report(method, np.median(np.sqrt(mse(w, Y[:, None])), axis=1), TYPICAL[method], ".1e")

    figure, axes = panels(2, len(TARGETS), size=(10, 5), sharex=True)
    for (top, bottom), (name, y), weights in zip(axes.T, TARGETS.items(), fits["Adam"]):
        w = weights[0]
        top.plot(X, y, ".", color="0.6", label="data")
        top.plot(X, predict(w, X), "k", label="network")
        top.set_title(name)
        bottom.plot(X, parts(w, X).T)
    axes[0, 0].legend()
    axes[0, 0].set_ylabel("the fit, by Adam")
    axes[1, 0].set_ylabel("each unit's part")
    return figure


if __name__ == "__main__":
    run(main, __file__)
