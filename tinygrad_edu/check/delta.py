"""The lectures' Back-Prop-Learning in closed form, as an independent check on the engine.

Every activation and slope is written out again here on purpose, in plain NumPy, so that an
agreement with autograd means something.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import nn
from ..engine import Value, no_grad
from ..ops.conversion import as_floats
from ..ops.op import Array, numbers_of
from ..transforms import grad
from .report import aligned

MOST_ROWS = 12  # printed for each layer
_FUNCTIONS: dict[type, Any] = {nn.Sigmoid: nn.sigmoid, nn.Tanh: nn.tanh, nn.ReLU: nn.relu}


@dataclass(frozen=True, eq=False)
class LayerDeltas:
    """One layer's part in the algorithm. Each array but the last is (..., out)."""

    net_input: Array
    activation: Array
    delta: Array  # g'(in) * (y - a) at the output, which is minus dE/d(in)
    autograd_delta: Array  # the same, as the engine finds it
    weight_step: Array  # delta times the input activation: (out, in), summed over the batch


class DeltaTable(list[LayerDeltas]):
    """The layers, from the first hidden one to the output. It prints as a table."""

    def __repr__(self) -> str:
        rows = [["layer", "unit", "net input", "activation", "delta (rule)", "delta (autograd)"]]
        for number, layer in enumerate(self):
            columns = (layer.net_input, layer.activation, layer.delta, layer.autograd_delta)
            for _, index in zip(range(MOST_ROWS), np.ndindex(layer.delta.shape)):
                unit = ",".join(map(str, index))
                rows.append([str(number), unit, *(f"{x[index]:.10g}" for x in columns)])
            if layer.delta.size > MOST_ROWS:
                rows.append([str(number), f"{layer.delta.size - MOST_ROWS} more", *["..."] * 4])
        if self and self[0].delta.ndim > 1:
            rows[0][1] = "example,unit"
        return "\n".join(aligned(rows))

    def _repr_html_(self) -> str:
        return f"<pre>{self}</pre>"


def layers_and_activations(model: Any, who: str) -> tuple[list[nn.Linear], list[Any]]:
    """The Linear layers of an MLP or a Sequential, and the function that follows each."""
    forward = getattr(type(model), "forward", None)  # a subclass may compute something else
    if forward is nn.MLP.forward:
        return list(model.layers), model.activations
    layers, activations = list[Any](), list[Any]()
    for item in model if forward is nn.Sequential.forward else [None]:
        function = _FUNCTIONS.get(type(item), item)
        if getattr(type(item), "forward", None) is nn.Linear.forward:
            layers.append(item)
            activations.append(nn.identity)
        elif activations[-1:] == [nn.identity] and not isinstance(function, nn.Module):
            activations[-1] = function
        else:
            layers = []
            break
    if not layers:
        raise TypeError(
            f"{who}: this {type(model).__name__} is not a plain nn.MLP, or an nn.Sequential of "
            "Linear layers with at most one activation after each. For any other model, use "
            "tg.draw(model(x)) or tg.gradcheck."
        )
    return layers, activations


def delta_rule(model: nn.Module, x: Any, y: Any) -> DeltaTable:
    """Each layer's deltas for E = half the squared error on one example (in,) or a batch (..., in).

    A step of learning is `weight += rate * weight_step`. The model is left as it is.

    >>> table = delta_rule(nn.MLP([2, 3, 1], rng=0), [1.0, 0.5], [1.0])
    >>> all(np.allclose(layer.delta, layer.autograd_delta) for layer in table)
    True
    """
    layers, functions = layers_and_activations(model, "delta_rule")
    forms = [_closed_form(function) for function in functions]
    dtype = layers[0].weight.dtype
    x, y = (as_floats(numbers_of(v), "delta_rule").astype(dtype) for v in (x, y))
    by_autograd = autograd_deltas(model, x, y)

    net_inputs, activations = [], [x]
    for layer, (g, _) in zip(layers, forms):
        bias = 0 if layer.bias is None else layer.bias.data
        net_inputs.append(activations[-1] @ layer.weight.data.T + bias)
        activations.append(g(net_inputs[-1]).astype(dtype))

    table = DeltaTable()
    error = y - activations[-1]
    for i in reversed(range(len(layers))):
        delta = forms[i][1](net_inputs[i]).astype(dtype) * error
        batch_axes = list(range(delta.ndim - 1))
        step = np.tensordot(delta, activations[i], (batch_axes, batch_axes))
        table.insert(0, LayerDeltas(net_inputs[i], activations[i + 1], delta, by_autograd[i], step))
        error = delta @ layers[i].weight.data  # each unit's blame: the sum of W * delta
    return table


def _closed_form(activation: Any) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    """The activation g and its slope g', both as functions of the net input."""

    def logistic(z: Array) -> Array:
        return np.exp(-np.logaddexp(0, -z))

    def bell(z: Array) -> Array:
        return np.exp(-((z - activation.mu) ** 2) / (2 * activation.sigma**2))

    activation = _FUNCTIONS.get(type(activation), activation)
    if type(activation) is nn.Gaussian:
        return bell, lambda z: (activation.mu - z) / activation.sigma**2 * bell(z)
    if activation is nn.sigmoid or activation is Value.sigmoid:
        return logistic, lambda z: logistic(z) * (1 - logistic(z))
    if activation in (nn.tanh, np.tanh, Value.tanh):
        return np.tanh, lambda z: 1 - np.tanh(z) ** 2
    if activation is nn.relu or activation is Value.relu:
        return lambda z: np.maximum(z, 0), lambda z: np.heaviside(z, 0)
    if activation is nn.threshold:
        return lambda z: 2 * np.heaviside(z, 1) - 1, np.zeros_like
    if activation is nn.identity:
        return lambda z: z, np.ones_like
    name = getattr(activation, "__name__", None) or getattr(activation, "name", repr(activation))
    raise ValueError(
        f"delta_rule: the activation {name} has no closed form here. Use one of the named "
        "activations or nn.Gaussian, or check this model with tg.gradcheck."
    )


def autograd_deltas(model: nn.Module, x: Array, y: Array) -> list[Array]:
    """Minus the engine's gradient at each net input, found by adding a zero there."""
    layers, functions = layers_and_activations(model, "delta_rule")

    def error(nudges: list[Value]) -> Value:
        a = x
        for layer, activation, nudge in zip(layers, functions, nudges):
            a = activation(layer(a) + nudge)
        return nn.half_squared_error(a, y)

    zeros = [np.zeros((*x.shape[:-1], len(layer.weight)), x.dtype) for layer in layers]
    with no_grad():
        return [0 - g for g in grad(error)(zeros)]
