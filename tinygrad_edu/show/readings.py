"""What `watch` measures in the graph of one pass. A layer is a weight matrix and its activation."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..engine import NOT_KEPT, Node, Value, ancestors, backpropagate
from ..ops.op import Array
from ..training.checks import op_name, saturated

SQUASHING, RECTIFYING = ("tanh", "sigmoid"), ("relu", "maximum")
ACTIVATIONS = SQUASHING + RECTIFYING
MOST_ENTRIES = 5000  # in a histogram


class Reading(NamedTuple):
    """One layer in one pass. What could not be measured is NaN."""

    number: int  # of the pass
    activation: str
    mean: float
    std: float
    saturated: float  # the share of the outputs of a tanh or a sigmoid
    fired: Array  # for each ReLU, whether any example made it positive; else None
    examples: int
    gradient: float  # the length of the gradient at the activations
    update: float  # the length of the weights' next step, over that of the weights
    rate: float  # that step's length over their gradient's: for plain descent, the learning rate


def dead_share(passes: list[Reading]) -> float:
    """The share of ReLUs that none of the last 200 or so examples made positive."""
    fired, examples = False, 0
    for reading in reversed(passes):
        if examples < 200 and np.shape(reading.fired) == np.shape(passes[-1].fired) != ():
            fired, examples = fired | reading.fired, examples + reading.examples
    return 1 - float(np.mean(fired)) if examples >= 16 else np.nan


def median(numbers: Iterable[float]) -> float:
    """Of those that were measured."""
    measured = [x for x in numbers if not np.isnan(x)]
    return float(np.median(measured)) if measured else np.nan


def readings(
    number: int, output: Node, names: dict[Value, str], before: dict[Value, Node]
) -> Iterator[tuple[str, Reading, tuple[Array, Array]]]:
    """Each layer's name, its Reading, and a sample of its activations and their gradients.

    The weights were `before` when `output` was computed. By now they have taken their step.
    """
    order = ancestors(output)
    layers = _layers(order, {node: p for p, node in before.items()})
    wanted = {*layers.values(), *before.values()}
    has_seed = output.grad is not None and output.grad is not NOT_KEPT
    grads = {x: g for x, g in backpropagate(order, output.grad) if x in wanted} if has_seed else {}
    for p, node in layers.items():
        y, g, w = np.atleast_1d(node.y), grads.get(node, np.nan), before[p].y
        name = node.op.name if node.op.name in ACTIVATIONS else ""
        units = np.moveaxis(y, 1 if y.ndim == 4 else -1, 0)  # in images, the channels
        units = units.reshape(len(units), -1)
        step = np.nan if p.node.y is w else _length(p.node.y - w)
        reading = Reading(
            number,
            name,
            y.mean(),
            y.std(),
            saturated(name, y).mean() if name in SQUASHING else np.nan,
            units.any(axis=1) if name in RECTIFYING else None,
            units.shape[1],
            _length(g),
            step / (_length(w) or np.nan),
            step / _length(grads.get(before[p], np.nan)),
        )
        some = np.random.default_rng(0).choice(y.size, min(y.size, MOST_ENTRIES), replace=False)
        yield names[p], reading, (y.flat[some], np.broadcast_to(g, y.shape).flat[some])


def _layers(order: list[Node], weights: dict[Node, Value]) -> dict[Value, Node]:
    """For each weight, the activation after its last use; or with none, the op that used it."""
    # A gate is a sigmoid that multiplies another signal, as in an LSTM. It may saturate on purpose.
    products = [node.inputs for node in order if op_name(node) == "multiply"]
    gates = {x for pair in products if all(x.needs_grad for x in pair) for x in pair}
    layers, latest = {}, None
    for node in order:
        used = [weights[x] for x in node.inputs if x in weights]
        if used and node.op.name in ("transpose", "reshape", "astype"):  # W.T stands for W
            weights[node] = used[0]
        elif used:
            layers[latest := used[0]] = node
        elif latest is not None and op_name(node) in ACTIVATIONS:
            if node not in gates:
                layers[latest] = node
            latest = None
    return dict(sorted(layers.items(), key=lambda layer: layer[1].time))


def _length(x: Array) -> Array:
    return np.linalg.norm(np.asarray(x, float).ravel())
