"""Waterloo's analysis, part 2: how fast does gradient descent converge, and to what?

One Gaussian unit, with a centre and a height, tries to fit two hills. Its rate is "linear": each
step multiplies the distance to the optimum by the same factor, so each further digit costs as many
steps as the last. And the optimum is only the nearest one. Try: RATE = 2, and then 20.
"""

import numpy as np
from lesson import panels, report, run

import tinygrad_edu as tg
from tinygrad_edu import nn

RATE, STEPS = 0.5, 1000
X = np.linspace(-5, 5, 41)
HILLS = 0.6 * nn.Gaussian(mu=-2.5)(X) + nn.Gaussian(mu=2.5)(X)


def unit(w):
    centre, height = w
    return height * nn.Gaussian()(X - centre)


def error(w):
    return nn.mse(unit(w), HILLS)


def descend(start):
    path = [np.array(start)]
    for _ in range(STEPS):
        path.append(path[-1] - RATE * tg.grad(error)(path[-1]))
    return np.array(path)


def least_curvature(w):
    return np.linalg.eigvalsh(tg.hessian(error)(w))[0]


def main():
    paths = {"from the left": descend([-1.0, 0.2]), "from the right": descend([1.0, 0.2])}
    local, best = (path[-1] for path in paths.values())

    # The flattest direction of the valley is the slowest, so it sets the factor.
    distances = {}
    for name, path in paths.items():
        distance = np.linalg.norm(path - path[-1], axis=1)
        distances[name] = distance[distance > 1e-6]  # any nearer, and rounding would show
        factor = distances[name][-1] / distances[name][-2]
        expected = 1 - RATE * least_curvature(path[-1])
        report(f"{name}, a step scales the distance by", factor, expected)

    # No slope, and curved upwards in every direction: a true minimum, and yet not the best one.
    report("the gradient at the left end", np.linalg.norm(tg.grad(error)(local)), "< 1e-8")
    report("the least curvature there", least_curvature(local), "> 0")
    report("its error / the error at the right end", error(local) / error(best), "> 1")

    figure, (rates, surface, fits) = panels(1, 3)
    centres, heights = np.linspace(-4.5, 4.5, 60), np.linspace(0, 1.3, 40)
    errors = [[error((centre, height)) for centre in centres] for height in heights]
    surface.contour(centres, heights, errors, 20, colors="0.6", linewidths=0.6)
    fits.plot(X, HILLS, ".", color="0.6")
    for name, path in paths.items():
        rates.semilogy(distances[name], label=name)
        surface.plot(*path.T, "o-", markevery=[-1])
        fits.plot(X, unit(path[-1]))
    rates.set(title="a linear rate: a straight line", xlabel="step", ylabel="distance to the end")
    rates.legend()
    surface.set(title="the error has two valleys", xlabel="centre", ylabel="height")
    fits.set(title="a local optimum, and the best", xlabel="x", ylabel="y")
    return figure


if __name__ == "__main__":
    run(main, __file__)
