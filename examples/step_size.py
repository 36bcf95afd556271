"""Is there one step size that suits every finite difference?

No: each function has a valley between rounding and bending, and the valleys lie far apart.
This draws step_size.png, or the file that you name: python examples/step_size.py figure.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_edu as tg

FUNCTIONS = {  # f, its derivative, and the point
    "log x at 1e-7": (np.log, lambda x: 1 / x, 1e-7),
    "sin x at 1": (np.sin, np.cos, 1.0),
    "sin x at 1, in float32": (lambda x: np.float64(np.sin(np.float32(x))), np.cos, 1.0),
    "√x at 1e12": (np.sqrt, lambda x: 0.5 / np.sqrt(x), 1e12),
}
STEPS = np.logspace(-18, 12, 240)
USUAL_STEP = 1e-6


def relative_error(f, derivative, x, step):
    with np.errstate(invalid="ignore"):  # a long step leaves the domain
        return np.abs((f(x + step) - f(x - step)) / (2 * step) / derivative(x) - 1)


def draw(path):
    figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    for name, function in FUNCTIONS.items():
        axes.loglog(STEPS, relative_error(*function, STEPS).clip(1e-13, 1), label=name, lw=1.2)
    axes.axvline(USUAL_STEP, color="grey", linestyle="--", label="the usual step, 1e-6")
    axes.set(xlabel="step h", ylabel="relative error of the central difference")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)
    plt.close(figure)


if __name__ == "__main__":
    print("Every derivative here is right.")
    for name, (f, derivative, x) in FUNCTIONS.items():
        error = relative_error(f, derivative, x, USUAL_STEP)
        verdict = tg.gradcheck(f, x, grad=derivative).verdict
        print(f"{name:24} the usual step is off by {error:<7.0e} gradcheck says {verdict}")
    draw(sys.argv[1] if len(sys.argv) > 1 else "step_size.png")
