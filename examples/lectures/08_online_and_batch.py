"""Should the weights move after every example, or once all of them have been seen?

A batch step goes down the total error. An online step goes down one example's error, and may climb
the total. That looks like a flaw, but it can carry the weights out of a local minimum.
Try: lower RATE until online learning is trapped too.
"""

import numpy as np
from lesson import panels, report, run

from tinygrad_edu import Value, nn, optim

RATE, EPOCHS, START = 2.0, 40, -3.0
# The data has a low hill on the left and a high one on the right.
X = np.linspace(-4, 4, 9)
Y = 0.4 * nn.Gaussian(mu=-2)(X) + nn.Gaussian(mu=2)(X)


def error(centre, chosen=slice(None)):
    """E for one Gaussian unit, whose only weight is its centre, on the chosen examples."""
    return nn.half_squared_error(nn.Gaussian()(X[chosen] - centre), Y[chosen])


def descend(batches):
    """The centre at the start and after each step, for a step on each batch of examples."""
    centre = Value(START)
    optimizer = optim.SGD([centre], lr=RATE)
    path = [centre.data]
    for chosen in batches:
        optimizer.zero_grad()
        error(centre, chosen).backward()
        optimizer.step()
        path.append(centre.data)
    return np.array(path)


def online(seed):
    rng = np.random.default_rng(seed)
    return descend(np.concatenate([rng.permutation(len(X)) for _ in range(EPOCHS)]))


def totals(path):
    return np.array([error(centre) for centre in path])


def climbs(path):
    return np.diff(totals(path)) > 1e-12  # more than rounding


def main(seeds=range(20)):
    # Gradients add up from pass to pass, so one pass per example builds the batch gradient.
    by_example, at_once = Value(START), Value(START)
    for i in range(len(X)):
        error(by_example, i).backward()
    error(at_once).backward()
    report("the examples' gradients add up to the batch's", by_example.grad, at_once.grad)

    paths = {"batch": descend(EPOCHS * [slice(None)]), "online": online(seed=0)}
    report("batch steps that climb the total error", climbs(paths["batch"]).mean(), 0, ".0%")
    report("online steps that do", climbs(paths["online"]).mean(), "about half", ".0%")
    report("batch learning ends at the centre", paths["batch"][-1], "near -2, the low hill")
    ends = np.array([online(seed)[-1] for seed in seeds])
    report("online runs that end on the high hill", np.mean(ends > 0), "most", ".0%")

    figure, (landscape, weights, errors) = panels(1, 3)
    centres = np.linspace(-4, 4, 200)
    landscape.plot(centres, totals(centres), "k")
    landscape.set(title="two minima", xlabel="centre", ylabel="total error")
    for name, path in paths.items():
        epochs = np.linspace(0, EPOCHS, len(path))
        weights.plot(epochs, path, label=name)
        errors.plot(epochs, totals(path))
    up = np.flatnonzero(climbs(paths["online"])) + 1
    errors.plot(up / len(X), totals(paths["online"][up]), "C3^", markersize=3, label="a climb")
    weights.set(title="online learning escapes", xlabel="epoch", ylabel="centre")
    errors.set(title="by steps that climb", xlabel="epoch", ylabel="total error")
    weights.legend()
    errors.legend()
    return figure


if __name__ == "__main__":
    run(main, __file__)
