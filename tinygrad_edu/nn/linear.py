"""The fully connected layer, and the multi-layer perceptron."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..engine import Value
from ..ops.op import Array, Op, Rule
from ..ops.products import as_rows
from ..ops.shape import sum_to
from .activations import Activation, activation_for
from .inputs import as_input, check_sizes, misfit
from .module import Module
from .parameters import Init, Rng, drawn, glorot, parameter
from .tables import in_column_order

# x is one example (in,) or a batch (n, in). On matrices `dot` is `@`, with half its overhead.
_RULES: tuple[Rule, ...] = (
    lambda g, y, x, weight, bias=None: g.dot(weight),
    lambda g, y, x, weight, bias=None: g.T.dot(x) if x.ndim == 2 else g[:, None] * x,
    lambda g, y, x, weight, bias: sum_to(g, bias.shape),
)
linear = Op("linear", lambda x, weight, bias: x.dot(weight.T) + bias, *_RULES)
unbiased = Op("linear", lambda x, weight: x.dot(weight.T), *_RULES[:2])


def affine(x: Array, weight: Value, bias: Value | None) -> Value:
    if x.ndim > 2:
        return affine(as_rows(x), weight, bias).reshape(*x.shape[:-1], len(weight))
    return unbiased(x, weight) if bias is None else linear(x, weight, bias)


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
        self.weight = drawn("weight", (out_features, in_features), init, rng, dtype)
        self.bias = parameter(np.zeros(out_features), "bias", dtype) if bias else None

    def forward(self, x: Any) -> Value:
        x = in_column_order(x, self.input_columns, "Linear") if self.input_columns else x
        x, width = as_input(x, "Linear", self.weight), self.weight.shape[1]
        if x.shape[-1:] != (width,):
            fix = "Pass np.array(x)[:, None]." if width == x.ndim == 1 else "Put the features last."
            wanted = f"{width} features: one example ({width},) or a batch (..., {width})"
            raise misfit("Linear", x, wanted, fix)
        return affine(x, self.weight, self.bias)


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
        x = in_column_order(x, self.input_columns, "MLP") if self.input_columns else x
        *hidden, last = self.layers
        for layer in hidden:
            x = self.activation(layer(x))
        return self.output(last(x))
