"""Layers with no parameters of their own."""

import copy
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine import refuse_if_tracing
from ..ops.op import Array
from .activations import relu, sigmoid, tanh
from .inputs import as_array, as_input, check_fraction
from .module import Module
from .parameters import Rng
from .roles import wrapped

Layer = Callable[[Any], Any]


class Sequential(Module):
    """Layers or plain functions, each applied to the result of the one before.

    >>> from tinygrad_edu.nn import Linear
    >>> list(Sequential(Linear(2, 3), np.sin, Linear(3, 1, bias=False)).state_dict())
    ['0.weight', '0.bias', '2.weight']
    """

    def __init__(self, *layers: Layer) -> None:
        for i, layer in enumerate(layers):
            if isinstance(layer, type) or not callable(layer):
                raise TypeError(
                    f"Sequential: item {i} is {layer!r:.60}, not a layer or a function. "
                    "Write nn.ReLU(), not nn.ReLU, and spread a list out: Sequential(*layers)."
                )
            setattr(self, str(i), layer)

    def __iter__(self) -> Iterator[Layer]:
        """As in PyTorch, `model.head = Linear(...)` adds a layer at the end."""
        return (x for name, x in vars(self).items() if name.isdigit() or isinstance(x, Module))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        layers = list(self)
        if not isinstance(index, slice):
            return layers[index]
        part = Sequential(*layers[index])
        if self.input_columns and layers[index][:1] == layers[:1]:
            part.input_columns = self.input_columns
        return part

    @wrapped  # since a user's function among the layers may keep activations
    def forward(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x


class ReLU(Module):
    """`nn.relu` as a layer."""

    def forward(self, x: Array) -> Array:
        return relu(x)


class Tanh(Module):
    """`nn.tanh` as a layer."""

    def forward(self, x: Array) -> Array:
        return tanh(x)


class Sigmoid(Module):
    """`nn.sigmoid` as a layer."""

    def forward(self, x: Array) -> Array:
        return sigmoid(x)


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch's.

    >>> Flatten()(np.ones((5, 2, 3))).shape
    (5, 6)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = operator.index(start_dim), operator.index(end_dim)

    def forward(self, x: Any) -> Array:
        x = as_array(x, "Flatten")
        start = normalize_axis_index(self.start_dim, x.ndim, "Flatten")
        stop = normalize_axis_index(self.end_dim, x.ndim, "Flatten") + 1
        if start >= stop:
            raise ValueError(f"Flatten: in shape {x.shape}, start_dim follows end_dim. Swap them.")
        return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])


class Dropout(Module):
    """In training, zeroes each entry with probability `p`, and scales the rest to keep the mean.

    >>> Dropout(0.5, rng=0)(np.ones(4))
    array([2., 0., 0., 0.])
    """

    def __init__(self, p: float = 0.5, *, rng: Rng = None) -> None:
        check_fraction("Dropout", "p", p)
        self.p, self.rng = float(p), np.random.default_rng(rng)
        self._unseeded = self.rng if rng is None else None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Dropout":
        """Copies of one block must not all drop the same entries, unless a seed asks for that."""
        if getattr(self, "_unseeded", None) is self.rng:
            memo.setdefault(id(self.rng), np.random.default_rng())
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def forward(self, x: Any) -> Array:
        return dropout(as_input(x, "Dropout"), self.p if self.training else 0, self.rng)


def dropout(x: Array, p: float, rng: Rng) -> Array:
    if not p:
        return x
    refuse_if_tracing("Dropout in training")
    kept = np.random.default_rng(rng).random(x.shape) >= p
    return x * (kept * x.dtype.type(1 / (1 - p) if p < 1 else 0))
