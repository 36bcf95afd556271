"""How can sigmoid units approximate any function?

Two opposite cliffs make a ridge, two crossed ridges make a bump, and bumps tile the plane. This
takes TWO hidden layers, one of cliffs and one of bumps, and biases in both. One hidden layer is
known to be enough, but that needs another proof.
Try: another target function.
"""

import numpy as np
from lesson import panels, report, run

from tinygrad_edu import nn


def cliff(x):
    return nn.sigmoid(5 * (x + 1))


def ridge(x):
    return cliff(x) + cliff(-x) - 1


def bump(x, y):
    return nn.sigmoid(10 * (ridge(x) + ridge(y) - 1.5))


def target(x, y):
    return np.sin(3 * x) * np.cos(2 * y)


def tiled(n, steepness):
    """A network with an n by n grid of bumps on [-1, 1]², each as high as the target under it."""
    model = nn.MLP([2, 4 * n, n * n, 1], "sigmoid", init=lambda rng, shape: np.zeros(shape))
    cliffs, bumps, output = model.layers
    centres = (2 * np.arange(n) + 1) / n - 1
    # Ridge number i runs across x, and n + i across y. Ridge r is made of cliffs 2r and 2r + 1.
    for r in range(2 * n):
        axis, i = divmod(r, n)
        for unit, sign in ((2 * r, 1), (2 * r + 1, -1)):
            cliffs.weight.data[unit, axis] = steepness * sign * n
            cliffs.bias.data[unit] = steepness * (1 - sign * n * centres[i])
    # A ridge is only a sum, so it needs no unit: a bump's net input adds up its four cliffs.
    for unit, (i, j) in enumerate(np.ndindex(n, n)):
        bumps.weight.data[unit, [2 * i, 2 * i + 1, 2 * (n + j), 2 * (n + j) + 1]] = 2 * steepness
        bumps.bias.data[unit] = -3.5 * 2 * steepness
        output.weight.data[0, unit] = target(centres[i], centres[j])
    return model


def rmse(model):
    points = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    return np.sqrt(nn.mse(model(points)[:, 0], target(*points.T)).item())


def main():
    report("the ridge at 0", ridge(0), 0.986614, ".6f")
    report("the bump at (0, 0)", bump(0, 0), 0.991271, ".6f")

    # Where four bumps meet, none is on, which leaves a hole. At a fixed steepness the holes
    # keep their share of the plane however many bumps there are, so the cliffs must steepen too.
    sides = np.array([2, 4, 8, 16, 32])
    fixed = [rmse(tiled(n, steepness=5)) for n in sides]
    steeper = [rmse(tiled(n, steepness=5 * n**2)) for n in sides]
    print("With these numbers of bumps:", *sides**2)
    report("error at a fixed steepness", fixed, "to fall, then stall", ".3f")
    report("error with ever steeper cliffs", steeper, "to halve as the bumps' width does", ".3f")

    figure, axes = panels(2, 3, size=(10, 5.6), subplot_kw={"projection": "3d"})
    x, y = np.meshgrid(*2 * [np.linspace(-1, 1, 80)])
    surfaces = {
        "cliff": (3, cliff(3 * x)),
        "ridge: two cliffs": (3, ridge(3 * x)),
        "bump: two ridges": (3, bump(3 * x, 3 * y)),
        "the target": (1, target(x, y)),
        "64 steep bumps": (1, tiled(8, 320)(np.stack([x, y], axis=-1)).data[..., 0]),
    }
    for ax, (title, (reach, z)) in zip(axes.flat, surfaces.items()):
        ax.plot_surface(reach * x, reach * y, z, cmap="viridis", rcount=80, ccount=80, aa=False)
        ax.set(title=title, xticks=[-reach, 0, reach], yticks=[-reach, 0, reach], zticks=[0, 1])
    axes[1, 2].remove()
    ax = figure.add_subplot(axes[1, 2].get_subplotspec(), xlabel="bumps", ylabel="RMS error")
    ax.loglog(sides**2, fixed, "o-", label="fixed steepness")
    ax.loglog(sides**2, steeper, "o-", label="ever steeper")
    ax.legend()
    return figure


if __name__ == "__main__":
    run(main, __file__)
