"""What `watch` measures in a layer, and which measurements say that a net has a problem."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..ops.op import Array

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
EXPLODING = "Exploding gradients: {}. Use smaller weights, normalization or optim.clip_grad_norm."
RATE = (
    "The learning rate is far too {}: a step is up to {:.2g} times the size of the weights, where "
    "about 0.001 is usual. {} it tenfold at a time."
)


class Reading(NamedTuple):
    """One layer in one pass. What could not be measured is NaN."""

    number: int  # of the pass
    activation: str
    mean: float
    std: float
    saturated: float  # the share of the outputs of a tanh or a sigmoid
    fired: Array  # for each ReLU, whether any example made it positive; else None
    examples: int
    gradient: float  # the norm of the gradient at the activations
    update: float  # the norm of the weights' next step, over that of the weights
    rate: float  # that step's norm over their gradient's: for plain descent, the learning rate


def dead_share(passes: list[Reading]) -> float:
    """The share of ReLUs that none of the last 200 or so examples made positive."""
    fired, examples = False, 0
    for reading in reversed(passes):
        if examples < 200 and np.shape(reading.fired) == np.shape(passes[-1].fired) != ():
            fired, examples = fired | reading.fired, examples + reading.examples
    return 1 - float(np.mean(fired)) if examples >= 16 else np.nan


def median(numbers: Iterable[float]) -> float:
    measured = [x for x in numbers if not np.isnan(x)]
    return float(np.median(measured)) if measured else np.nan


def findings(layers: dict[str, list[Reading]]) -> Iterator[str]:
    """A sentence for each problem. The limits are wide, so that a healthy net gets none."""
    *hidden, output = layers
    # Saturation counts only at the start: a net that has learned its task may be sure of itself.
    saturated = {name: x for name in hidden if (x := layers[name][0].saturated) > 1 / 3}
    dead = {name: x for name in layers if (x := dead_share(layers[name])) > 1 / 2}
    for sentence, shares in (SATURATION, saturated), (DEAD, dead):
        if shares:
            names = ", ".join(list(shares)[:3]) + (" and others" if len(shares) > 3 else "")
            yield sentence.format(f"{np.mean([*shares.values()]):.0%}", names)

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
        return  # they would explain each of the symptoms below
    elif cut_off and len(errors) > 2 and errors[-1] > 0:
        yield VANISHING.format(f"the gradient at {cut_off[-1]} is always 0")
    elif largest < 1e-4 and has_small_rate:
        yield RATE.format("low", largest, "Raise")
    elif broken := [name for name in layers if not np.isfinite(layers[name][-1].mean)]:
        yield f"{broken[0]} gives NaN or infinity. Check its inputs."
