"""The fully connected layer, and the multi-layer perceptron."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..engine.arrays import as_dtype, as_numbers
from ..engine.value import Value
from ..ops.op import Op, Shape
from ..ops.products import as_rows
from .activations import Activation, activation_for
from .module import Module

Rng = int | np.random.Generator | None
Init = Callable[[np.random.Generator, Shape], Any]

# x is one example (in,) or a batch (n, in). On matrices `dot` is `@`, with half its overhead.
linear = Op(
    "linear",
    lambda x, weight, bias: x.dot(weight.T) + bias,
    lambda g, y, x, weight, bias: g.dot(weight),
    lambda g, y, x, weight, bias: g.T.dot(x) if x.ndim == 2 else g[:, None] * x,
    lambda g, y, x, weight, bias: g.sum(axis=0) if x.ndim == 2 else g,
)


def glorot(rng: np.random.Generator, shape: Shape) -> Any:
    """Uniform weights (out, in, ...) that keep the variance level both forwards and backwards."""
    limit = np.sqrt(6 / ((shape[0] + shape[1]) * np.prod(shape[2:])))
    return rng.uniform(-limit, limit, shape)


def parameter(numbers: Any, label: str, dtype: Any) -> Value:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"dtype is {np.dtype(dtype)}. Write np.float32 or np.float64.")
    return Value(np.asarray(numbers, dtype), label)


def check_sizes(who: str, *sizes: Any) -> None:
    if not all(isinstance(size, (int, np.integer)) and size > 0 for size in sizes):
        raise ValueError(f"{who}: the sizes are {list(sizes)}. Write whole numbers of 1 or more.")


class Linear(Module):
    """x @ weight.T + bias, from (..., in) to (..., out). `weight` is (out, in) and `bias` (out,).

    >>> Linear(3, 2, rng=0)(np.ones((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        init: Init = glorot,
        dtype: Any = np.float64,
        rng: Rng = None,
    ) -> None:
        check_sizes("Linear", in_features, out_features)
        shape = (out_features, in_features)
        self.weight = parameter(init(np.random.default_rng(rng), shape), "weight", dtype)
        self.bias = parameter(np.zeros(out_features), "bias", dtype) if bias else None
        if self.weight.shape != shape:
            raise ValueError(f"Linear: init returned shape {self.weight.shape}. Return {shape}.")

    def forward(self, x: Any) -> Value:
        if not isinstance(x, Value):
            x = np.stack(x) if _holds_values(x) else as_numbers(x, "Linear")
        weight, shape = self.weight, x.shape
        if shape[-1:] != weight.shape[1:]:
            width = weight.shape[1]
            fix = "Pass x[:, None]." if width == 1 and len(shape) == 1 else "Put the features last."
            raise ValueError(
                f"Linear: the input has shape {shape}, but this layer takes {width} features: "
                f"one example ({width},) or a batch (..., {width}). {fix}"
            )
        x = as_dtype(x, weight.dtype)
        if self.bias is None:
            return x @ weight.T
        if len(shape) > 2:
            return linear(as_rows(x), weight, self.bias).reshape(*shape[:-1], len(weight))
        return linear(x, weight, self.bias)


def _holds_values(x: Any) -> bool:
    return isinstance(x, (list, tuple)) and any(isinstance(item, Value) for item in x)


class MLP(Module):
    """Linear layers of the given `sizes`, inputs first.

    `activation` follows each hidden layer and `output` the last. Each is a name ("sigmoid", "tanh",
    "gaussian", "threshold", "identity", "relu") or any function of a Value.

    >>> [layer.weight.shape for layer in MLP([2, 3, 1], rng=0).layers]
    [(3, 2), (1, 3)]
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str | Activation = "tanh",
        output: str | Activation = "identity",
        bias: bool = True,
        *,
        init: Init = glorot,
        dtype: Any = np.float64,
        rng: Rng = None,
    ) -> None:
        if np.ndim(sizes) != 1 or len(sizes) < 2:
            raise ValueError(f"MLP: sizes is {sizes}. List inputs to outputs, as in [2, 3, 1].")
        check_sizes("MLP", *sizes)
        rng = np.random.default_rng(rng)
        self.layers = [
            Linear(inputs, outputs, bias, init=init, dtype=dtype, rng=rng)
            for inputs, outputs in pairwise(sizes)
        ]
        self.activation, self.output = activation_for(activation), activation_for(output)

    @property
    def activations(self) -> list[Activation]:
        """The function that follows each layer."""
        return [self.activation] * (len(self.layers) - 1) + [self.output]

    def forward(self, x: Any) -> Value:
        *hidden, last = self.layers
        for layer in hidden:
            x = self.activation(layer(x))
        return self.output(last(x))
