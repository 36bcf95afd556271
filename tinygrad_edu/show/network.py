"""A network as the lectures draw it: a circle for each unit, and a line for each weight."""

from typing import Any

import numpy as np

from .. import nn
from ..check.delta import autograd_deltas, layers_and_activations
from ..check.names import printable
from ..engine import no_grad
from ..ops.conversion import as_floats
from ..ops.op import Array, numbers_of
from .drawing import BLUE, FILLS, GREY, RED, Drawing, colored, new_graph, table
from .formulas import format_number

MOST_UNITS, MOST_LAYERS = 10, 30  # the rest of a wider layer is left out, and counted
POSITIVE, NEGATIVE = "#e0603f", "#3d8bdb"
UNIT_STYLE = {"shape": "circle", "fixedsize": "shape", "fontsize": 11}
WEIGHT_STYLE = {"shape": "box", "style": "rounded,filled", "margin": "0.03,0.01", "fontsize": 10}


def network(model: nn.Module, x: Any, y: Any, blank: bool) -> Drawing:
    layers, functions = layers_and_activations(model, "draw")
    if len(layers) > MOST_LAYERS:
        raise ValueError(
            f"draw: the network has more than {MOST_LAYERS} layers. Draw a shallower one, or see "
            "all its layers at once with tg.plot_gradients."
        )
    sizes = [layers[0].weight.shape[1], *(len(layer.weight) for layer in layers)]
    activations, deltas = [], []
    if x is not None or y is not None:
        activations.append(_example(x, "x", sizes[0]).astype(layers[0].weight.dtype))
        with no_grad():
            for layer, activation in zip(layers, functions):
                activations.append(np.asarray(numbers_of(activation(layer(activations[-1])))))
    if y is not None:
        deltas = autograd_deltas(model, activations[0], _example(y, "y", sizes[-1]))

    signs = f"{colored('positive', POSITIVE)} and {colored('negative', NEGATIVE)}"
    meaning = "Δ = −∂E/∂(net input), for E = half the squared error" if deltas else ""
    legend = table(f"{signs} weights, the thicker the larger", meaning, align="center")
    graph = new_graph("tg.draw", label=legend, splines="line", outputorder="edgesfirst")
    graph.node_attr.update(style="filled", fillcolor="white", width=0, height=0)
    top = _height(0, max(sizes)) + 0.85  # of the titles
    for k, (size, name) in enumerate(zip(sizes, ["input", *map(_name, functions)])):
        count = size if size <= MOST_UNITS else f"first {MOST_UNITS} of {size:,}"
        title = table(colored(f"{name} ({count})", GREY))
        graph.add_node(f"title{k}", label=title, pos=_pos(k, top), shape="plain", style="")
        for j in range(min(size, MOST_UNITS)):
            a = f"a = {format_number(activations[k][j], 3)}" if activations else ""
            delta = ""
            if deltas and k:
                delta = "Δ = ______" if blank else f"Δ = {format_number(deltas[k - 1][j], 3)}"
            label = table(colored(a, BLUE), colored(delta, RED), align="center") if a else str(j)
            style = UNIT_STYLE | {"width": 1.2 if a else 0.6, "class": f"unit{k}_{j}"}
            style["fillcolor"] = FILLS["op" if k else "leaf"]
            graph.add_node(f"{k}_{j}", label=label, pos=_pos(k, _height(j, size)), **style)
    weights = [_weights(layer) for layer in layers]
    largest = max(np.abs(w[np.isfinite(w)]).max(initial=0) for w in weights) or 1
    for k, w in enumerate(weights):
        _connect(graph, k, w, min(sizes[k], MOST_UNITS), largest)
    return Drawing(graph, "nop2")  # the layout that leaves each node where it was put


def _connect(graph: Any, k: int, weights: Array, inputs: int, largest: float) -> None:
    """The lines from layer `k` to the next. A bias is the weight from a unit that is always 1."""
    if weights.shape[1] > inputs:
        style = {"shape": "square", "width": 0.3, "margin": 0, "fillcolor": FILLS["constant"]}
        graph.add_node(f"{k}_{inputs}", label="1", pos=_pos(k, _height(inputs, inputs)), **style)
    # Write each weight near the layer whose units have at most three lines, so that none overlap.
    along = 0.25 if len(weights) <= 3 else 0.75
    for (j, i), weight in np.ndenumerate(weights):
        color = POSITIVE if weight > 0 else NEGATIVE if weight < 0 else GREY
        width = 0.4 + 4 * abs(weight) / largest if np.isfinite(weight) else 0.4
        style = {"color": color, "penwidth": f"{width:.2f}", "class": f"weight{k}_{j}_{i}"}
        graph.add_edge(f"{k}_{i}", f"{k + 1}_{j}", arrowhead="none", **style)
        if weights.size <= 12:  # more numbers would crowd the lines
            height = (1 - along) * _height(i, inputs) + along * _height(j, len(weights))
            place = _pos(k + along, height)
            label = format_number(weight, 2)
            graph.add_node(f"w{k}_{j}_{i}", label=label, pos=place, color=color, **WEIGHT_STYLE)


def _height(unit: int, size: int) -> float:
    """How many rows above the middle a `unit` stands, in a layer of this `size`."""
    return (min(size, MOST_UNITS) - 1) / 2 - unit


def _pos(layer: float, height: float) -> str:
    return f"{280 * layer:.1f},{90 * height:.1f}"  # in points


def _example(data: Any, name: str, size: int) -> Array:
    if data is not None:
        data = as_floats(numbers_of(data), "draw")
        if data.size == size and data.shape[-1:] in ((), (size,)):
            return data.ravel()
    found = "is missing" if data is None else f"has shape {data.shape}"
    raise ValueError(
        f"draw: {name} {found}, but the picture shows one example, of shape ({size},). "
        "From a batch, write draw(model, x[0], y[0])."
    )


def _name(activation: Any) -> str:
    name = getattr(activation, "__name__", None) or getattr(activation, "name", None)
    return printable(name or type(activation).__name__)


def _weights(layer: nn.Linear) -> Array:
    """The weights that are drawn, (out, in), with the bias as a last column."""
    weight = layer.weight.node.y[:MOST_UNITS, :MOST_UNITS]
    return weight if layer.bias is None else np.c_[weight, layer.bias.node.y[:MOST_UNITS]]
