"""Minnesota's two exercises: is there a better η and α, and a better order of the patterns?

Luck decides a single run, so each answer here is a share of many seeds. They train side by side in
seconds; side_by_side.py shows how. A run has solved XOR when all four outputs are within 0.1 of
their targets. Try: find a shorter cycle that works.
"""

import numpy as np
from lesson import panels, report, run
from side_by_side import Networks, train

STEPS = 1500
ETAS, ALPHAS = (1, 2, 5, 10), (0, 0.25, 0.5, 0.75, 0.9)


def success_map(seeds, etas, alphas):
    """The share solved for each α (rows) and η (columns). All settings train at once, too."""
    alpha, eta, seed = np.meshgrid(alphas, etas, seeds, indexing="ij")
    nets = Networks(seed.ravel())
    train(nets, nets.random_order(STEPS), eta.reshape(-1, 1, 1), alpha.reshape(-1, 1, 1))
    return np.mean(nets.misses().reshape(seed.shape) < 0.1, axis=-1)


def cycle(*patterns):
    """The order that repeats these patterns, numbered from 1 as in the lecture."""
    return np.resize(patterns, (STEPS, 1)) - 1


def shuffled_epochs(nets):
    epochs = np.tile(range(4), (STEPS // 4, 1))
    return np.stack([rng.permuted(epochs, axis=1).reshape(-1, 1) for rng in nets.rngs], axis=1)


ORDERS = {  # a function that gives the order, η, and the share of seeds 0 to 999 that it solves
    "random, eta = 5": (lambda nets: nets.random_order(STEPS), 5, 0),
    "shuffled epochs, eta = 5": (shuffled_epochs, 5, 0),
    "all four at once, eta = 5": (lambda nets: np.tile(range(4), (STEPS, 1)), 5, 0),
    # Random runs give up on P1, so show it more often.
    "P1 P1 P1 P3 P4 P2, eta = 5": (lambda nets: cycle(1, 1, 1, 3, 4, 2), 5, 0),
    "P1 P1 P1 P3 P4 P2, eta = 10": (lambda nets: cycle(1, 1, 1, 3, 4, 2), 10, 0.991),
}


def main(seeds=range(1000), map_seeds=range(200), etas=ETAS, alphas=ALPHAS):
    # Exercise 1. No setting is good, since the trouble is in the network and its start (lesson 6).
    shares = success_map(map_seeds, etas, alphas)
    row, column = np.unravel_index(shares.argmax(), shares.shape)
    report("the best eta and alpha", [etas[column], alphas[row]], [5, 0.5])
    # The best of many noisy shares flatters itself, so measure it again on more seeds.
    share = success_map(seeds, [etas[column]], [alphas[row]])
    report("solved with them", share, 0.039, ".1%")

    # Exercise 2. The order matters far more.
    misses = {}
    for name, (order, eta, expected) in ORDERS.items():
        nets = Networks(seeds)
        misses[name] = train(nets, order(nets), eta).misses()
        report(f"solved: {name}", np.mean(misses[name] < 0.1), expected, ".1%")
    right_side = np.mean(misses["P1 P1 P1 P3 P4 P2, eta = 5"] < 0.4)
    report("that cycle, eta = 5: all on the right side of 0.5", right_side, 0.97, ".1%")

    figure, (left, right) = panels(1, 2)
    left.imshow(shares, cmap="Blues", origin="lower", aspect="auto", vmax=2 * shares.max())
    for (row, column), share in np.ndenumerate(shares):
        left.text(column, row, f"{share:.1%}", ha="center", va="center")
    left.set_xticks(range(len(etas)), etas)
    left.set_yticks(range(len(alphas)), alphas)
    left.set(title=f"solved, of {len(map_seeds)} seeds", xlabel="rate η", ylabel="momentum α")
    for row, miss in enumerate(misses.values()):
        right.plot(miss, row + np.linspace(-0.3, 0.3, len(miss)), ".", markersize=2)
    right.axvspan(0, 0.1, color="green", alpha=0.12)
    right.set_yticks(range(len(misses)), list(misses))
    right.set(title="a dot for each seed; green is solved", xlabel="miss on the worst pattern")
    right.set_xlim(left=0)
    right.invert_yaxis()
    return figure


if __name__ == "__main__":
    run(main, __file__)
