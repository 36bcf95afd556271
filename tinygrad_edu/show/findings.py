"""From the readings of `watch` to a diagnosis. The limits are wide, so a healthy net gets none."""

from collections.abc import Iterator

import numpy as np

from .readings import Reading, dead_share, median

Layers = dict[str, list[Reading]]  # from the inputs to the output, each with its passes in order

NO_PASS = "No pass was seen. Call model(x) inside the `with` block, outside no_grad."
SATURATION = (
    "Saturation: {} of the outputs of {} start where the activation is flat, so little gradient "
    "gets through. Scale the inputs to about 1, or start with smaller weights."
)
DEAD = (
    "Dead units: {} of the ReLUs in {} are 0 for every example, so they get no gradient. Lower the "
    "learning rate, start with random weights and biases of 0, or use nn.leaky_relu."
)
VANISHING = (
    "Vanishing gradients: {}. Use tanh or ReLU in place of sigmoid, larger random starting "
    "weights, normalization or skip connections."
)
EXPLODING = (
    "Exploding gradients: {}. Start with smaller weights, add normalization, or use "
    "optim.clip_grad_norm."
)
RATE = (
    "The learning rate is far too {}: a step is up to {:.2g} times the size of the weights, where "
    "about 0.001 is usual. {} it tenfold at a time."
)


def findings(layers: Layers) -> Iterator[str]:
    """Each illness once. A symptom that an earlier illness explains is not blamed on the rate."""
    *hidden, output = layers
    # Saturation counts only at the start: a net that has learned its task may be sure of itself.
    saturated = {name: x for name in hidden if (x := layers[name][0].saturated) > 1 / 3}
    dead = {name: x for name in layers if (x := dead_share(layers[name])) > 1 / 2}
    for sentence, ill in (SATURATION, saturated), (DEAD, dead):
        if ill:
            names = ", ".join(list(ill)[:3]) + f" and {len(ill) - 3} more" * (len(ill) > 3)
            yield sentence.format(f"{np.mean(list(ill.values())):.0%}", names)

    reached = [name for name in hidden if layers[name][0].gradient > 0] or [output]
    ratio = layers[reached[0]][0].gradient / (layers[reached[-1]][0].gradient or np.nan)
    cut_off = [name for name in hidden if all(x.gradient == 0 for x in layers[name])]
    updates = [median(x.update for x in one_pass) for one_pass in zip(*layers.values())]
    largest = np.fmax.reduce(updates)
    errors = [x.gradient for x in layers[output]]  # as the loss sends them back
    learns = median(errors[-3:]) < errors[0] * (0.5 if len(errors) >= 10 else 1)
    # Small steps at an ordinary rate mean only that the net has converged.
    has_small_rate = any(median(x.rate for x in passes) < 9e-4 for passes in layers.values())
    if ratio < 1e-2 or ratio > 1e2:
        symptom = f"the gradient at {reached[0]} is {ratio:.2g} times that at {reached[-1]}"
        yield (VANISHING if ratio < 1 else EXPLODING).format(symptom)
    elif largest > 1 and not learns:
        yield RATE.format("high", largest, "Lower")
    elif saturated or dead:
        return
    elif cut_off and len(errors) > 2 and errors[-1] > 0:
        yield VANISHING.format(f"the gradient at {cut_off[-1]} is always 0")
    elif largest < 1e-4 and has_small_rate:
        yield RATE.format("low", largest, "Raise")
    elif broken := [name for name in layers if not np.isfinite(layers[name][-1].mean)]:
        yield f"{broken[0]} gives NaN or infinity. Check its inputs."
