"""What `watch` measures in the graph of one pass. A layer is a weight matrix and its activation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..engine import Node, Value, ancestors, backpropagate
from ..ops.op import Array
from ..training.first_batch import op_name, saturated

SQUASHING, RECTIFYING = ("tanh", "sigmoid"), ("relu", "maximum")
ACTIVATIONS = SQUASHING + RECTIFYING
MOST_ENTRIES = 5000  # in a histogram


class Reading(NamedTuple):
    """One layer in one pass. What could not be measured is NaN."""

    activation: str
    mean: float
    std: float
    saturated: float  # the share of the outputs of a tanh or a sigmoid
    fired: Array  # for each ReLU, whether any example made it positive; else None
    examples: int
    gradient: float  # the length of the gradient at the activations
    update: float  # the length of the weights' next step, over that of the weights
    rate: float  # that step's length over their gradient's: for plain descent, the learning rate

    @staticmethod
    def dead(history: list[Reading]) -> float:
        """The share of ReLUs that no recent example made positive."""
        fired, examples = False, 0
        for reading in reversed(history):
            if examples < 200 and np.shape(reading.fired) == np.shape(history[-1].fired) != ():
                fired, examples = fired | reading.fired, examples + reading.examples
        return 1 - float(np.mean(fired)) if examples >= 16 else np.nan


@np.errstate(all="ignore")
def readings(
    output: Node, seed: Array, names: dict[Value, str], before: dict[Value, Node]
) -> tuple[dict[str, Reading], dict[str, tuple[Array, Array]]]:
    """A Reading of each layer below `output`, and some of its activations and their gradients."""
    order = ancestors(output)
    layers = _layers(order, {node: p for p, node in before.items()})
    wanted = {*layers.values(), *before.values()}
    grads = {} if seed is None else {x: g for x, g in backpropagate(order, seed) if x in wanted}
    found, entries = {}, {}
    for p, node in layers.items():
        y, g, w = np.atleast_1d(node.y), grads.get(node, np.nan), before[p].y
        name = node.op.name if node.op.name in ACTIVATIONS else ""
        units = np.moveaxis(y, 1 if y.ndim == 4 else -1, 0)  # in images, the channels
        units = units.reshape(len(units), -1)
        step = np.nan if p.node.y is w else _length(p.node.y - w)
        found[names[p]] = Reading(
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
        entries[names[p]] = y.flat[some], np.broadcast_to(g, y.shape).flat[some]
    return found, entries


def _layers(order: list[Node], weights: dict[Node, Value]) -> dict[Value, Node]:
    """For each weight, the activation after its last use; or with none, the op that used it."""
    # A sigmoid that multiplies another signal, as in an LSTM or silu, may be shut on purpose.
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
