"""Can we recover the constants of a simulation that was written with no thought of derivatives?

Hares breed, lynxes eat hares, and lynxes starve (the Lotka-Volterra equations). `simulate` is
ordinary NumPy, with a buffer and a loop. Only the import has changed. From noisy counts of both
animals, Gauss-Newton steps on its Jacobian find the four rates.
"""

import tinygrad_edu as tg
import tinygrad_edu.numpy as np

NAMES = ["hares born", "hares eaten", "lynxes born", "lynxes starved"]
TRUE_RATES = np.array([1.0, 0.5, 0.25, 0.75])
STEPS, DT, NOISE = 60, 0.1, 0.03


def simulate(rates):
    """Both populations at each step, (STEPS, 2), by the midpoint method."""

    def change(state):
        hares, lynxes = state
        return np.array([rates[0] - rates[1] * lynxes, rates[2] * hares - rates[3]]) * state

    history = np.zeros((STEPS, 2))
    history[0] = 5, 1
    for k in range(STEPS - 1):
        halfway = history[k] + DT / 2 * change(history[k])
        history[k + 1] = history[k] + DT * change(halfway)
    return history


def observe():
    """Every fifth step, each count wrong by about 3%."""
    counts = simulate(TRUE_RATES)[::5]
    return counts * np.exp(np.random.default_rng(0).normal(0, NOISE, counts.shape))


def fit(counts, steps=6):
    def errors(log_rates):  # logarithms keep the rates positive
        return np.log(simulate(np.exp(log_rates))[::5] / counts).ravel()

    log_rates = np.log(np.full(4, 0.5))
    for _ in range(steps):
        slopes = tg.jacobian(errors)(log_rates)
        step = np.linalg.lstsq(slopes, errors(log_rates))[0]
        log_rates -= step / max(1, 2 * np.abs(step).max())  # the slopes hold only nearby
    return np.exp(log_rates)


if __name__ == "__main__":
    print(f"{'rate':16} found   true")
    for name, found, true in zip(NAMES, fit(observe()), TRUE_RATES):
        print(f"{name:15} {found:6.3f} {true:6.3f}")
    print("Expected: each within 5% of the truth, from a first guess of 0.5 for all.")
