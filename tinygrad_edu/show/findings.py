"""From the readings of `watch` to a diagnosis. The limits are wide, so a healthy net gets none."""

from collections.abc import Iterable

import numpy as np

from .readings import Reading

Layers = dict[str, list[Reading]]  # from the inputs to the output, each with its passes in order


def findings(layers: Layers) -> list[str]:
    if not layers:
        return ["No pass was seen. Call model(x) inside the `with` block, outside no_grad."]
    hidden = dict(list(layers.items())[:-1])
    found = _saturation(hidden) + _dead_units(layers)
    flow = _gradient_flow(hidden)
    # Any of these spoils the size of the updates, and then the rate is not to blame.
    found += flow or _rate(layers, may_be_low=not found)
    broken = [name for name, passes in layers.items() if not np.isfinite(passes[-1].mean)]
    return found or [f"{name} gives NaN or infinity. Check its inputs." for name in broken[:1]]


def median(numbers: Iterable[float]) -> float:
    """Of those that were measured."""
    measured = [x for x in numbers if not np.isnan(x)]
    return float(np.median(measured)) if measured else np.nan


def _saturation(hidden: Layers) -> list[str]:
    # Only at the start: a net that has learned its task may well be sure of itself.
    shares = {name: passes[0].saturated for name, passes in hidden.items()}
    return _above(
        1 / 3,
        shares,
        "Saturation: {} of the outputs of {} start where the activation is flat, so little "
        "gradient gets through. Scale the inputs to about 1, or start with smaller weights.",
    )


def _dead_units(layers: Layers) -> list[str]:
    return _above(
        1 / 2,
        {name: Reading.dead(passes) for name, passes in layers.items()},
        "Dead units: {} of the ReLUs in {} are 0 for every example, so they get no gradient. Lower "
        "the learning rate, start the biases at 0, or use nn.leaky_relu.",
    )


def _above(limit: float, shares: dict[str, float], sentence: str) -> list[str]:
    ill = {name: share for name, share in shares.items() if share > limit}
    names = ", ".join(list(ill)[:3]) + (f" and {len(ill) - 3} more" if len(ill) > 3 else "")
    return [sentence.format(f"{np.mean(list(ill.values())):.0%}", names)] if ill else []


def _gradient_flow(hidden: Layers) -> list[str]:
    """Compare the first and the last hidden layer, at the start."""
    names = [name for name, passes in hidden.items() if passes[0].gradient > 0]
    if not names:
        return []
    ratio = hidden[names[0]][0].gradient / hidden[names[-1]][0].gradient
    symptom = f"the gradient at {names[0]} is {ratio:.2g} times that at {names[-1]}."
    if ratio < 1e-2:
        return [
            f"Vanishing gradients: {symptom} Use tanh or ReLU in place of sigmoid, larger starting "
            "weights, normalization or skip connections."
        ]
    if ratio > 1e2:
        return [
            f"Exploding gradients: {symptom} Start with smaller weights, add normalization, or "
            "use optim.clip_grad_norm."
        ]
    return []


def _rate(layers: Layers, may_be_low: bool) -> list[str]:
    updates = [median(x.update for x in one_pass) for one_pass in zip(*layers.values())]
    largest = max((x for x in updates if not np.isnan(x)), default=np.nan)
    errors = [x.gradient for x in list(layers.values())[-1]]  # as the loss sends them back
    learns = median(errors[-3:]) < errors[0] * (0.5 if len(errors) >= 10 else 1)
    if largest > 1 and not learns:
        return [
            f"The learning rate is far too high: a step is up to {largest:.2g} times the size of "
            "the weights, where about 0.001 is usual. Lower it tenfold at a time."
        ]
    # Small steps from an ordinary rate mean only that the net has converged.
    has_small_rate = any(median(x.rate for x in passes) < 9e-4 for passes in layers.values())
    if may_be_low and largest < 1e-4 and has_small_rate:
        return [
            f"The learning rate is far too low: a step is at most {largest:.0e} times the size of "
            "the weights, where about 0.001 is usual. Raise it tenfold at a time."
        ]
    return []
