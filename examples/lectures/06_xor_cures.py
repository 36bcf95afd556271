"""How often does Minnesota's XOR training fail, why, and what cures it?

One run proves nothing, so this trains a thousand; side_by_side.py shows how. A run has solved XOR
when all four outputs are within 0.1 of their targets. Try: add a row to CURES.
"""

import numpy as np
from lesson import panels, report, run
from side_by_side import PATTERNS, TARGETS, Networks, train

from tinygrad_edu import nn

CURES = {  # each with the share of seeds 0 to 999 that it solves
    "biases": ({"bias": True}, 0.001),
    "weights in ±2": ({"spread": 2}, 0.117),
    "biases, ±2": ({"bias": True, "spread": 2}, 0.895),
    "biases, ±1, 8 units": ({"bias": True, "spread": 1, "hidden": 8}, 0.999),
}


def solved(nets, steps, **settings):
    return np.mean(train(nets, nets.random_order(steps), **settings).misses() < 0.1)


def why_it_fails(nets):
    # Units that start almost equal get almost equal gradients, so the three act as one for long.
    order = nets.random_order(1500)
    w = train(nets, order[:250]).weights[0].data
    directions = w / np.linalg.norm(w, axis=-1, keepdims=True)
    cosines = (directions @ directions.mT).min(axis=(1, 2))
    report("at step 250, the cosine between hidden units", np.median(cosines), "about 1")

    # They end up off for P1. With no bias, the output unit then has no input, and sigmoid(0) = 0.5.
    outputs = train(nets, order[250:])(PATTERNS).data
    hidden = nn.sigmoid(nets.weights[0].data @ PATTERNS[0])
    report("at the end, a hidden unit's activation on P1", np.median(hidden), "about 0", ".3f")
    report("the output on P1, whose target is 0.1", np.median(outputs[:, 0]), "about 0.5")
    errors = np.mean((outputs - TARGETS) ** 2, axis=(1, 2))
    report("the median error (the lecture's run has 0.0856)", np.median(errors), 0.0823, ".4f")


def main(seeds=range(1000)):
    standard = Networks(seeds)
    why_it_fails(standard)
    shares = {"standard": np.mean(standard.misses() < 0.1)}
    report("solved: standard", shares["standard"], 0, ".1%")
    shares["momentum"] = solved(Networks(seeds), 1300, eta=2, alpha=0.9, skip_below=0.1)
    report("solved: momentum with skipping", shares["momentum"], 0.003, ".1%")

    # Biases alone do not help, and larger weights alone help little. Together they are the cure.
    for name, (options, expected) in CURES.items():
        shares[name] = solved(Networks(seeds, **options), 1500)
        report(f"solved: {name}", shares[name], expected, ".1%")

    # The lecture expects nothing from more hidden units. Given time, they help a great deal.
    for hidden, expected in ((3, "about 20%"), (8, "about 95%")):
        name = f"5,000 steps, {hidden} units"
        shares[name] = solved(Networks(seeds[:200], hidden), 5000)
        report(f"solved: {name}", shares[name], expected, ".1%")

    figure, (left, right) = panels(1, 2)
    for number, outputs in enumerate(standard(PATTERNS).data[..., 0].T):
        label = f"P{number + 1}, target {TARGETS[number, 0]}"
        left.hist(outputs, np.linspace(0, 1, 51), histtype="step", label=label)
    left.set(title="standard runs leave P1 near 0.5", xlabel="final output", ylabel="seeds")
    left.legend()
    right.bar_label(right.barh(list(shares), list(shares.values())), fmt=" {:.1%}")
    right.set(title="the share of seeds solved", xlim=(0, 1.2), xticks=[])
    right.invert_yaxis()
    return figure


if __name__ == "__main__":
    run(main, __file__)
